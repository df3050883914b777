"""Chapters 9 and 10 show the reader's own records, and take their scale from them."""

import re
from dataclasses import asdict

import pytest

from fare_lib.experiments import record_path
from fare_lib.records import write_record
from fare_lib.studies import chapter_rows
from fare_lib.studies.paper import TABLES
from tests.chapter_cells import cells_for, execute
from tools import book

NOTEBOOKS = book.ROOT / "notebooks"
GPU = {"device": "Test Card", "devices": 1}


@pytest.fixture
def shown(monkeypatch, tmp_path):
    def text(name, pattern):
        parts, path = [], NOTEBOOKS / name
        monkeypatch.setattr("fare_lib.notebook.display", lambda part, **_: parts.append(part))
        execute(path, cells_for(path, re.compile(pattern)), preset="smoke", rerun=tmp_path)
        return " ".join(" ".join(getattr(part, "data", "FIGURE") for part in parts).split())

    return text


def test_chapter_10_draws_as_much_of_table_2_as_there_is(shown, tmp_path):
    (model,) = chapter_rows("celeba-path", retrain=False)["sparse-fare"]
    model["data"]["train"]["rows"], model["hardware"] = 162_770, model["hardware"] | GPU
    model["time"] |= {"seconds": 900, "resumed": False}
    runs = TABLES["celeba-paper"].runs()
    for _, settings in [*runs[:2], runs[10]]:  # SimCLR twice, and FARE once
        record = model | {"settings": asdict(settings), "key": settings.key}
        write_record(record_path(settings, tmp_path / "celeba-paper"), record)
    text = shown("10_celeba.ipynb", "protocol")
    assert "3 runs of the `paper` preset. That is 100 epochs, as in the paper, on all of" in text
    assert "We have not run" not in text and "not the paper's experiment" not in text
    assert (
        "1 to 2 seeds" in text
        and "3 runs used 1 GPU (Test Card), where the median one took 15 min" in text
    )
    assert "| kde-fare | – | not run |" in text and "| fare | +0.0 (one run) |" in text
    assert "no record of" not in text and text.count("FIGURE") == 3


def test_chapter_10_says_how_small_a_rehearsal_is(shown, tmp_path):
    (record,) = chapter_rows("celeba-path", retrain=False)["sparse-fare"]
    settings = TABLES["celeba-paper"].rows()["fare"].changed(epochs=1)
    record |= {"settings": asdict(settings), "key": settings.key, "history": [{"epoch": 1}]}
    record |= {"row": "fare", "changes": {"epochs": 1}}
    record["data"]["train"] = {"rows": 20_000, "fingerprint": "0e7e738c88486c1b"}
    record["time"] |= {"cpu_seconds": 1800, "resumed": False}
    write_record(record_path(settings, tmp_path / "celeba-paper"), record)
    text = shown("10_celeba.ipynb", "protocol")
    for sentence in (
        "We have not run the paper's experiment at full size",
        "1 run of the `paper` preset, changed by `epochs=1`. That is 1 epoch, where the paper has "
        "100, on 20,000 (12%) of CelebA's 162,770 training faces, at 128 × 128 pixels, enlarged "
        "from copies of half the size.",
        "Each row has 1 seed. A run trained for 1 epoch on 20,000 faces",
        "1 run used a 2-core AMD EPYC processor, where it took 30 min of processor time.",
        "This is not the paper's experiment",
    ):
        assert sentence in text
    assert "difference from InfoNCE, over the seeds" not in text and text.count("FIGURE") == 3


def test_chapter_9_puts_the_readers_runs_in_place_of_ours(shown, tmp_path):
    settings = TABLES["paper-test"].rows()["fare"]
    record = chapter_rows("paper-test", retrain=False)["fare"][0]
    record["hardware"] |= GPU
    record["metrics"]["mse"] = 1.0  # this overturns a claim, which must not fail the chapter
    write_record(record_path(settings, tmp_path / "paper-test"), record)
    text = shown("09_colormnist.ipynb", "ordering")
    assert "You trained 1 of the 21 runs" in text and "1 run used 1 GPU (Test Card)" in text
    assert "holds against 0 of the 3 baselines" in text
