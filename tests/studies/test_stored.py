"""The book's studies, and the papers' tables, as they are found on disk."""

from pathlib import Path

import pytest

from fare_lib.experiments import Settings, record_path, to_frame
from fare_lib.records import write_record
from fare_lib.studies import chapter_rows, load_study, stored_studies, study_records, study_runs
from fare_lib.studies.paper import TABLES, table_records

RESULTS = Path(__file__).parents[2] / "notebooks" / "results"


def test_every_committed_record_can_be_run_again_from_itself():
    assert len(stored_studies()) > 30
    assert sum(path.is_file() for path in RESULTS.rglob("*")) <= 120
    for path in stored_studies().values():
        records = load_study(path)
        keys = [Settings.from_dict(record["settings"]).key for record in records]
        assert keys == [record["key"] for record in records] and len(set(keys)) == len(keys)
        places = [(record["row"], record["settings"]["seed"]) for record in records]
        assert places == sorted(places)


def test_the_stored_table_1_is_the_one_that_the_library_defines(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    wanted = sorted(TABLES["paper-test"].runs(), key=lambda run: run[0])
    assert study_runs("paper-test") == wanted
    rows = chapter_rows("paper-test", retrain=False)
    assert rows == table_records("paper-test", RESULTS)
    assert to_frame(rows).loc["sparse-fare, intra", "seed"].tolist() == [0, 1, 2]


def test_table_2_has_every_row_of_the_papers():
    names = {name.removeprefix("cclk, ") for name in TABLES["celeba-paper"].rows()}
    kernels = {"cosine", "rbf", "linear", "polynomial", "laplacian"}
    assert names >= kernels | {"infonce", "fare", "sparse-fare"}


def test_a_folder_of_records_counts_as_a_study_and_nothing_is_trained_unasked(tmp_path):
    with pytest.raises(FileNotFoundError, match="3 of the 3 runs of faircl"):
        study_records("faircl", tmp_path)
    records = study_records("faircl", RESULTS)
    for record, (_, run) in zip(records, study_runs("faircl"), strict=True):
        unnamed = {name: value for name, value in record.items() if name != "row"}
        write_record(record_path(run, tmp_path / "faircl"), unnamed)
    assert study_records("faircl", tmp_path) == records
    assert study_records("faircl", tmp_path, train=True) == records


def write(root, row, seed=0, data="ours", **changes):
    """Leave a record as ``fare reproduce`` would, and return it."""
    run = TABLES["paper-test"].rows()[row].changed(seed=seed, **changes)
    record = chapter_rows("paper-test", retrain=False)[row][seed]
    record["settings"]["schedule"]["epochs"] = run.schedule.epochs
    record |= {"key": run.key, "changes": changes}
    if data != "ours":
        record["data"]["train"]["fingerprint"] = data
    write_record(record_path(run, root / "paper-test"), record)
    return record


def test_a_table_never_pools_other_data_of_the_same_size(tmp_path):
    yours = write(tmp_path, "fare", data="yours")
    assert table_records("paper-test", tmp_path, RESULTS) == {"fare": [yours]}
    two = [write(tmp_path, "cclk", seed, data="third") for seed in (0, 1)]
    assert table_records("paper-test", tmp_path, RESULTS) == {"cclk": two}


def test_a_table_shows_changed_runs_alone_and_only_until_it_has_unchanged_ones(tmp_path):
    short = {row: [write(tmp_path, row, epochs=1)] for row in ("untrained", "fare")}
    write(tmp_path, "cclk", epochs=2)
    assert table_records("paper-test", tmp_path) == short
    assert sum(map(len, table_records("paper-test", tmp_path, RESULTS).values())) == 21
    whole = write(tmp_path, "infonce")
    control = short["untrained"][0] | {"changes": {}}  # epochs=1 changed nothing in it
    assert table_records("paper-test", tmp_path) == {"untrained": [control], "infonce": [whole]}
