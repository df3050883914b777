from pathlib import Path

import pandas as pd
import pytest

from fare_lib.experiments import after_erasure, preset_settings, to_frame
from fare_lib.experiments.tasks.colormnist import TRANSPORT
from fare_lib.studies import STUDIES, chapter_rows, crossing, study_records
from fare_lib.studies import colormnist as study
from fare_lib.studies.tuning import best_trial

RESULTS = Path(__file__).parents[2] / "notebooks" / "results"


@pytest.mark.parametrize("method", study.PAPER)
def test_the_paper_preset_holds_the_winner_of_its_stored_trials(method):
    row = study.PAPER[method]
    trials = row.tried("colormnist", "paper", **study.SHORT)
    assert best_trial(trials, RESULTS / "paper-tune", study.paper_merit) == row.winner
    rate = study.full_length_rate(row.trials[row.winner]["learning_rate"])
    form = {"tiled": False} if method == "sparse-fare" else {}
    winner = row.chosen("colormnist", "paper", learning_rate=rate, **form)
    assert preset_settings("colormnist", method, "paper") == winner


@pytest.mark.parametrize("name", study.CPU)
def test_the_cpu_rows_are_the_winners_of_their_stored_trials(name):
    row = study.CPU[name]
    trials = row.tried("colormnist", "cpu", **study.SHORT)
    assert len(trials) == 6
    if name != "kde-fare":
        assert best_trial(trials, RESULTS / "cpu-tune", study.cpu_merit) == row.winner
    if name == row.method:
        chosen = row.chosen("colormnist", "cpu", erase=False)
        assert preset_settings("colormnist", name, "cpu") == chosen


@pytest.mark.parametrize("name", crossing.ADDED)
def test_the_added_rows_are_the_winners_of_six_short_trials_too(name):
    trials = crossing.ADDED[name].tried("colormnist", "cpu", **study.SHORT)
    best = best_trial(trials, RESULTS / "cross-tune", study.cpu_merit)
    assert (len(trials), best) == (6, crossing.ADDED[name].winner)


@pytest.mark.parametrize("name", crossing.WINNERS)
def test_each_weighting_has_the_best_of_the_same_penalties(name):
    trials = [run for row, run in crossing.penalty_trials() if row == name]
    assert [
        run.changed(**same) for run, same in zip(trials, crossing.PENALTIES, strict=True)
    ] == trials
    assert (
        best_trial(trials, RESULTS / "cross-penalties", study.cpu_merit) == crossing.WINNERS[name]
    )


def test_the_recipe_is_the_one_design_trial_that_met_the_aim():
    design = pd.read_csv(RESULTS / "cpu-design.csv")
    aim = "validation_accuracy >= 0.975 and validation_r2_nonlinear <= 0.1"
    (trial,) = design.query(aim).iloc[:, :9].to_dict("records")
    recipe = preset_settings("colormnist", "kde-fare", "cpu")
    assert recipe.changed(**trial | {"epochs": 6}) == recipe  # six of 60,000 for seven of 50,000


def test_the_long_preset_is_the_one_trial_that_met_its_aim():
    aim = "validation_accuracy >= 0.98 and validation_r2_large <= 0.02"
    (trial,) = pd.read_csv(RESULTS / "long-trials.csv").query(aim).itertuples(index=False)
    preset = preset_settings("colormnist", "kde-fare", "long")
    assert preset.changed(**dict(zip(trial._fields[:6], trial, strict=False))) == preset
    assert trial.eraser.split() == [f"{name}={value}" for name, value in TRANSPORT.items()]


def test_the_same_infonce_trial_is_best_after_erasure():
    row = study.CPU["infonce"]
    trials = row.tried("colormnist", "cpu", **study.SHORT)
    best = best_trial(trials, RESULTS / "cpu-tune", lambda r: study.cpu_merit(after_erasure(r)))
    assert best == row.winner


def test_test_scores_cannot_choose_a_trial():
    with pytest.raises(ValueError, match="validation split"):
        best_trial(STUDIES["paper-test"](), RESULTS / "paper-test", study.paper_merit)


def test_a_study_without_records_trains_nothing_unasked(tmp_path):
    with pytest.raises(FileNotFoundError, match="21 of the 21 runs of paper-test"):
        study_records("paper-test", tmp_path)


def test_records_are_given_under_their_rows_names(monkeypatch):
    monkeypatch.chdir(RESULTS.parent)
    rows = chapter_rows("paper-test", retrain=False)
    for name, settings in study.paper_rows().items():
        assert [r["key"] for r in rows[name]] == [settings.changed(seed=s).key for s in range(3)]
    assert to_frame(rows).loc["sparse-fare, intra", "seed"].tolist() == [0, 1, 2]
