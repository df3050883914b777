import json
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from fare_lib.cli import main
from fare_lib.data import mnist
from fare_lib.experiments import Settings, load_record, preset_settings, record_path, run
from fare_lib.records import load_study, write_record
from fare_lib.studies import study_runs
from fare_lib.studies.paper import TABLES, Table, table_records
from fare_lib.studies.reproducing import reproduce
from fare_lib.studies.reproducing.plan import Data, plan

ROOT, CPU = Path(__file__).parents[3], torch.device("cpu")
RESULTS = ROOT / "notebooks" / "results"


@pytest.fixture(autouse=True)
def no_download(monkeypatch, tmp_path):
    monkeypatch.setattr(mnist, "MIRRORS", ())
    monkeypatch.setattr(mnist, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def test_runs_go_in_order_of_value(drawn_celeba, tmp_path):
    jobs = plan([], tmp_path, CPU, download=False)
    names = [job.name for job in jobs[:10]]
    assert names[:5] == ["infonce", "fare", "sparse-fare", "kde-fare", "cclk, cosine"]
    assert sum(name.startswith("cclk") for name in names) == 5
    assert {(job.study, job.settings.seed) for job in jobs[:10]} == {("celeba-paper", 0)}
    last = [job for job in jobs if job.study == "wide-test"]
    jobs, end = jobs[: -len(last)], jobs[-len(last) :]
    assert end == last and {job.settings.data.columns for job in last} >= {8, 32, 128}
    main_tables = [TABLES[job.study].is_main for job in jobs]
    assert main_tables == sorted(main_tables, reverse=True)
    assert {job.settings.preset for job in jobs} == {"paper"}
    assert len({job.work for job in jobs}) == len(jobs)


def test_every_step_is_estimated_to_fit_a_16_gb_card(drawn_celeba, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(
        "fare_lib.studies.reproducing.plan._find_data", lambda *_: Data("CelebA", 162_770)
    )
    jobs = plan([], tmp_path, torch.device("cuda"), download=False)
    assert 2 * 2**30 < max(job.memory for job in jobs) < 8 * 2**30


@pytest.mark.parametrize("study", ["partial-paper", "table5-paper", "table6-paper"])
def test_every_row_of_the_later_tables_trains_from_pixels(drawn_celeba, study):
    small = {"encoder": "cnn", "size": 32, "epochs": 1, "batch_size": 48, "score_every": None}
    for name, settings in TABLES[study].rows().items():
        if study == "table6-paper" and name != "tac, wrong":  # it differs in its columns alone
            continue
        changes = small | ({"known": 0.5} if settings.data.known < 1 else {})
        record = run(settings.changed(**changes), progress=False, accelerator="cpu").record
        assert all(math.isfinite(entry["loss"]) for entry in record["history"]), name
        assert len(record["groups"]) == (4 if study == "partial-paper" else 2)


def test_a_dry_run_lists_states_data_and_memory_and_writes_nothing(drawn_celeba, tmp_path, capsys):
    for record in load_study(RESULTS / "paper-test.jsonl"):
        settings = Settings.from_dict(record["settings"])
        write_record(record_path(settings, tmp_path / "out" / "paper-test"), record)
    next((tmp_path / "out" / "paper-test").glob("fare-seed2*")).unlink()
    before = sorted(tmp_path.rglob("*"))
    assert main(["reproduce", "--dry-run", "--out", str(tmp_path / "out")]) == 0
    text = capsys.readouterr().out
    states = [text.count(f" {state}\n") for state in ("done", "no data", "to do")]
    every = sum(len(table.runs()) for table in TABLES.values()) + len(study_runs("wide-test"))
    assert states == [20, 1, every - 21]
    assert "CelebA: 96 training rows" in text and "DIR/mnist" in text and "GiB" in text
    assert sorted(tmp_path.rglob("*")) == before


def test_missing_and_damaged_data_give_status_1(drawn_celeba, tmp_path, capsys):
    command = ["reproduce", "--out", str(tmp_path / "out")]
    table = Path(os.environ["FARE_DATA"], "celeba", "list_attr_celeba.txt")
    table.write_text("")
    assert main([*command, "partial-paper"]) == 1
    assert "CelebA is damaged, so 15 runs cannot start" in capsys.readouterr().out
    shutil.rmtree(table.parent)
    assert main([*command, "partial-paper"]) == 1
    text = capsys.readouterr().out
    assert "CelebA is missing, so 15 runs cannot start" in text and "jessicali9530" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["celeba-papr"], "Did you mean 'celeba-paper'?"),
        (["--minutes", "0"], "minutes must be a positive"),
        (["--minutes", "nan"], "minutes must be a positive"),
        (["--jobs", "0"], "jobs must be"),
        (["paper-test", "--dry-run", "--only", "far"], "Did you mean 'fare'?"),
        (["--set", "epoch=1"], "Did you mean 'epochs'?"),
        (["--seeds", "0"], "seeds must be"),
        (["--out", __file__], "is a file"),
    ],
)
def test_mistakes_get_one_clear_line(arguments, message, capsys):
    assert main(["reproduce", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_records_of_other_data_are_neither_counted_as_done_nor_pooled(drawn_celeba, tmp_path):
    (stored,) = load_study(RESULTS / "celeba-path.jsonl")
    (_, first), (_, second), (_, third), *_ = TABLES["celeba-paper"].runs()
    for root, settings, rows in [
        ("mine", first, 96),
        ("book", first, 96),
        ("book", second, 96),
        ("book", third, 20_000),
    ]:
        data = {"train": {"rows": rows, "fingerprint": str(rows)}}
        record = stored | {"root": root, "key": settings.key, "data": data}
        write_record(record_path(settings, tmp_path / root / "celeba-paper"), record)
    found = table_records("celeba-paper", tmp_path / "mine", tmp_path / "book")
    assert {name: [one["root"] for one in row] for name, row in found.items()} == {
        "infonce": ["mine"],
        "fare": ["book"],
    }
    with pytest.raises(ValueError, match="20,000 rows of CelebA, and yours has 96"):
        reproduce("celeba-paper", tmp_path / "book", dry_run=True)
    as_many_rows = pytest.raises(ValueError, match="trained on other data: 96 rows")
    with as_many_rows, pytest.warns(RuntimeWarning, match="another copy of CelebA"):
        reproduce("celeba-paper", tmp_path / "mine")


def small_table():
    """One run that takes a few seconds, and one that diverges."""
    long = preset_settings("adult", "fare", "smoke", rows=2048, batch_size=32, epochs=5)
    return {"fare": long, "wild": long.changed(learning_rate=1e30)}


def test_a_killed_command_resumes_to_the_unbroken_result(tmp_path, monkeypatch, capsys):
    start = f"""
from fare_lib.studies.reproducing import reproduce
from fare_lib.studies import paper
from tests.studies.reproducing.test_reproduce import small_table
paper.TABLES["small"] = paper.Table("Small", small_table)
reproduce("small", {str(tmp_path)!r}, accelerator="cpu")
"""
    command = subprocess.Popen([sys.executable, "-c", start], cwd=ROOT, stderr=subprocess.DEVNULL)
    give_up = time.monotonic() + 600  # only so that a fault cannot hang the tests
    while not list(tmp_path.glob("work/*/checkpoint-*")):
        assert command.poll() is None and time.monotonic() < give_up
        time.sleep(0.02)
    (worker,) = psutil.Process(command.pid).children()
    worker.suspend()  # so that it cannot finish while the command is being killed
    command.kill()
    command.wait()
    worker.resume()
    while list(tmp_path.glob("work/*/.fare.lock")):  # the worker notices, saves and ends
        assert time.monotonic() < give_up
        time.sleep(0.02)

    monkeypatch.setitem(TABLES, "small", Table("Small", small_table))
    monkeypatch.setattr("fare_lib.studies.paper.SEEDS", range(1))
    arguments = ["reproduce", "small", "--out", str(tmp_path), "--accelerator=cpu", "--jobs=2"]
    assert main([*arguments, "--dry-run"]) == 0 and "resumes at step" in capsys.readouterr().out
    assert main(arguments) == 1
    text, bar = capsys.readouterr()
    assert "of 2 runs" in bar and "1 of 2 runs done, 1 failed" in text
    assert "FAILED small: wild, seed 0: the loss is nan" in text and "Small (small)" in text

    (path,) = (tmp_path / "small").iterdir()
    record, threads = load_record(path), torch.get_num_threads()
    torch.set_num_threads(record["hardware"]["threads"])
    whole = run(small_table()["fare"], progress=False, accelerator="cpu").record
    torch.set_num_threads(threads)
    assert record["time"]["resumed"] and str(tmp_path) not in json.dumps(record)
    assert (record["history"], record["metrics"]) == (whole["history"], whole["metrics"])
