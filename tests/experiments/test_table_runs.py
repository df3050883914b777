import json

import numpy as np
import pytest
import torch

from fare_lib.cli import main
from fare_lib.data import adult
from fare_lib.experiments import (
    Settings,
    load_record,
    load_splits,
    preset_settings,
    record_path,
    run,
    sweep,
)
from fare_lib.experiments.assembly import build_module
from fare_lib.experiments.settings import RUN_METHODS
from fare_lib.experiments.tasks import TASKS, groups
from fare_lib.experiments.tasks.base import labelled_rows
from fare_lib.records import write_record
from fare_lib.scoring import slide_measures, summarise

TASK = TASKS["adult"]
QUIET = {"progress": False, "accelerator": "cpu"}


def tiny(method="infonce", **changes):
    return preset_settings("adult", method, "smoke", **{"rows": 512, "epochs": 1} | changes)


@pytest.mark.parametrize("method", [name for name in RUN_METHODS if name != "faircl"])
def test_every_method_runs_with_continuous_age(method):
    record = run(tiny(method, protected="age"), **QUIET).record
    assert record["groups"] == ["not age over 37", "age over 37"]
    assert np.isfinite(list(record["metrics"].values())).all()
    assert record["metrics"]["odds_sum"] == 2 * record["metrics"]["equalized_odds"]


def test_protected_columns_and_test_rows_never_reach_the_training_features(monkeypatch):
    settings = tiny(protected="age,sex")
    before, aged = load_splits(settings)[0], load_splits(tiny())[0]

    def altered(split):
        table = adult.load_adult(split)
        table[["age", "sex", "race"]] = table[["age", "sex", "race"]][::-1].reset_index(drop=True)
        return table.assign(**{"hours-per-week": 99}) if split == "test" else table

    monkeypatch.setattr(TASK, "read", altered)
    after = load_splits(settings)[0]
    assert torch.equal(after.features, before.features) and not torch.equal(after.z, before.z)
    assert not torch.equal(load_splits(tiny())[0].features, aged.features)  # age is a feature here
    assert len(before.z[:, 0].unique()) > 30


def test_wrong_demographics_train_on_one_attribute_and_score_on_another():
    wrong = run(tiny("kde-fare", assumed="race"), **QUIET)
    race = run(tiny("kde-fare", protected="race"), **QUIET)
    np.testing.assert_array_equal(wrong.embeddings["test_h"], race.embeddings["test_h"])
    np.testing.assert_array_equal(wrong.embeddings["test_z"], load_splits(tiny())[1].z)
    assert wrong.record["label"] == "kde-fare (shown race)" and "Male" in wrong.record["groups"]


def test_a_method_and_its_probe_see_only_the_labelled_rows(monkeypatch):
    settings = tiny(labelled=0.25, top_k=0.5)
    training, held_out = load_splits(settings)
    assert len(build_module(tiny("supervised", labelled=0.25), training).data) == 128
    assert set(labelled_rows(tiny(labelled=0.1), 512).tolist()) < set(
        (labelled := labelled_rows(settings, 512)).tolist()
    )
    before = run(settings, **QUIET).record
    training.y[~torch.isin(torch.arange(512), labelled)] = 1
    monkeypatch.setattr(TASK, "load", lambda *_: (training, held_out))
    assert run(settings, **QUIET).record["outcomes"] == before["outcomes"]


@pytest.mark.parametrize("method", ["infonce", "supervised"])
def test_every_gap_in_a_record_is_of_the_classifier_that_it_names(method, tmp_path):
    def measures(outcomes):
        return summarise(outcomes) | slide_measures(outcomes)

    settings = tiny(method, equalise=100, erase=True, score_every=1)
    record = run(settings, **QUIET).record
    for part in (record, record["erased"], record["history"][-1]):
        assert part["classifier"] == "equalised"
        assert measures(part["outcomes"]["equalised"]).items() <= part["metrics"].items()

    mixed = json.loads(json.dumps(record)) | {"format_version": 1}
    for part in (mixed, mixed["erased"]):
        del part["classifier"]
        part["metrics"] |= {
            n: float(v) for n, v in slide_measures(part["outcomes"]["plain"]).items()
        }
    assert mixed["metrics"]["odds_sum"] != record["metrics"]["odds_sum"]
    write_record(record_path(settings, tmp_path), mixed)
    assert sweep([settings], tmp_path) == [record | {"format_version": 1}]


def test_the_last_epoch_is_scored_once_and_as_any_other(monkeypatch):
    monkeypatch.setattr(groups, "STRENGTHS", (3,))
    settings, calls = tiny("supervised", epochs=2, score_every=1, examine=True, equalise=10), []
    glance = TASK.glance
    monkeypatch.setattr(TASK, "glance", lambda *given: calls.append(1) or glance(*given))
    history = run(settings, **QUIET).record["history"]
    assert len(calls) == 1
    monkeypatch.setattr(TASK, "recap", None)
    assert json.dumps(run(settings, **QUIET).record["history"]) == json.dumps(history)
    assert len(calls) == 3 and "equalised" in history[-1]["outcomes"]


def test_the_command_line_stacks_the_weights_on_a_weighting(tmp_path, capsys):
    options = ["--set", "top_k=0.5", "--set", "rows=256", "--quiet", "--accelerator", "cpu"]
    main(["run", "adult", "--preset", "smoke", "--out", str(tmp_path), *options])
    assert "kde-fare + reweighting" in capsys.readouterr().out
    record = load_record(tmp_path)
    assert np.shape(record["anchor_weights"]) == (2, 2) and "own" in record["outcomes"]
    assert Settings.from_dict(record["settings"]).key == record["key"]


@pytest.mark.parametrize(
    ("method", "changes", "message"),
    [
        ("infonce", {"top_k": 50}, "share of the labelled"),
        ("infonce", {"top_k_classifier": False}, "needs top_k"),
        ("arl", {"top_k": 0.5}, "arl has none"),
        ("infonce", {"size": 64}, "adult takes no size"),
        ("infonce", {"protected": "height"}, "sex, race, age"),
        ("infonce", {"labelled": 0.001}, "leaves 1 of 512"),
        ("hardt", {"known": 0.5}, "needs every attribute"),
        ("faircl", {}, "image editor"),
    ],
)
def test_bad_settings_are_refused(method, changes, message):
    with pytest.raises(ValueError, match=message):
        run(tiny(method, **changes), **QUIET)
