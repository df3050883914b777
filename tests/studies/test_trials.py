"""The book's tables, and the presets, use the settings that won their stored trials."""

import math
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from fare_lib.experiments import Settings, after_erasure, preset_settings
from fare_lib.experiments.tasks.colormnist import TRANSPORT
from fare_lib.studies import chapter_rows

RESULTS = Path(__file__).parents[2] / "notebooks" / "results"
#: Settings that say how a run is scored or how large it is, and that no trial chooses.
NOT_CHOSEN = {"split", "rows", "seed", "score_every", "examine", "erase"}


@cache
def rows(study):
    return chapter_rows(study, retrain=False)


def settings(record):
    return Settings.from_dict(record["settings"])


def choices(run, *ignored):
    flat = pd.json_normalize(asdict(run)).iloc[0].to_dict()
    return {k: v for k, v in flat.items() if k.split(".")[-1] not in {*NOT_CHOSEN, *ignored}}


def winner(study, row, merit):
    trials = rows(study)[row]
    assert all(trial["settings"]["split"] == "validation" for trial in trials)
    return settings(max(trials, key=lambda trial: merit(trial["metrics"])))


def assert_used(best, records, *ignored):
    assert records
    for record in records:
        assert choices(settings(record), *ignored) == choices(best, *ignored)


def colour_merit(metrics):
    return metrics["accuracy"] - metrics["r2_nonlinear"]


def gap_merit(metrics):
    return metrics["accuracy"] - metrics["equalized_odds"] / 3


def accuracy(metrics):
    return metrics["accuracy"]


@pytest.mark.parametrize("method", rows("paper-rates"))
def test_the_paper_preset_holds_the_winner_at_a_thirtieth_of_its_rate(method):
    best = winner("paper-tune", method, lambda m: 100 * m["accuracy"] + 5 * math.log2(m["mse"]))
    best = best.changed(learning_rate=float(f"{best.schedule.learning_rate / 30:.2g}"))
    preset = preset_settings("colormnist", method, "paper")
    assert choices(preset, "epochs", "tiled") == choices(best, "epochs", "tiled")
    assert_used(preset, rows("paper-test")[method])
    assert_used(preset, rows("paper-rates")[method], "learning_rate")


@pytest.mark.parametrize(
    ("study", "row"), [(s, r) for s in ("cpu", "cross") for r in rows(f"{s}-tune")]
)
def test_the_colormnist_rows_are_the_winners_of_six_short_trials(study, row):
    assert len(rows(f"{study}-tune")[row]) == 6
    if row == "kde-fare + penalties":  # chosen by full-length trials instead; see below
        return
    best = winner(f"{study}-tune", row, colour_merit)
    name = "recolouring (oracle)" if row == "recolouring" else row
    assert_used(best, rows(f"{study}-test")[name], "epochs")
    if study == "cpu" and row == best.method:
        assert choices(preset_settings("colormnist", row, "cpu"), "epochs") == choices(
            best, "epochs"
        )


@pytest.mark.parametrize("row", rows("cross-penalties"))
def test_each_weighting_has_the_best_of_the_same_penalties(row):
    tried = [settings(trial) for trial in rows("cross-penalties")[row]]
    assert [(t.leak_weight, t.kernel_leak_weight) for t in tried] == [(0.2, 5), (0.7, 20), (2, 100)]
    tested = rows("cpu-test") | rows("cross-test")
    assert_used(winner("cross-penalties", row, colour_merit), tested[f"{row} + penalties"])


def test_the_same_infonce_trial_is_best_after_erasure():
    trials = rows("cpu-tune")["infonce"]
    best = max(trials, key=lambda trial: colour_merit(after_erasure(trial)["metrics"]))
    assert settings(best) == winner("cpu-tune", "infonce", colour_merit)


def test_the_recipe_is_the_one_design_trial_that_met_the_aim():
    design = pd.read_csv(RESULTS / "cpu-design.csv")
    aim = "validation_accuracy >= 0.975 and validation_r2_nonlinear <= 0.1"
    (trial,) = design.query(aim).iloc[:, :9].to_dict("records")
    recipe = preset_settings("colormnist", "kde-fare", "cpu")
    assert recipe.changed(**trial | {"epochs": 6}) == recipe  # six of 60,000 for seven of 50,000
    assert_used(recipe, rows("cpu-test")["kde-fare + light penalties"])


def test_the_long_preset_is_the_one_trial_that_met_its_aim():
    aim = "validation_accuracy >= 0.98 and validation_r2_large <= 0.02"
    (trial,) = pd.read_csv(RESULTS / "long-trials.csv").query(aim).itertuples(index=False)
    preset = preset_settings("colormnist", "kde-fare", "long")
    assert preset.changed(**dict(zip(trial._fields[:6], trial, strict=False))) == preset
    assert trial.eraser.split() == [f"{name}={value}" for name, value in TRANSPORT.items()]
    assert_used(preset, rows("long-test")["kde-fare + penalties"])


@pytest.mark.parametrize("row", rows("celeba-tune"))
def test_the_rows_from_scratch_are_the_winners_of_their_trials(row):
    best = winner("celeba-tune", row, gap_merit)
    assert_used(best, rows("celeba-test")[row], "epochs")
    if row in (best.method, "cclk, cosine"):
        assert_used(preset_settings("celeba", best.method, "cpu"), rows("celeba-test")[row])


@pytest.mark.parametrize("row", rows("adapter-tune"))
def test_the_adapters_are_those_with_the_widest_margin_over_the_aim(row):
    def margin(metrics):
        return min(metrics["accuracy"] - 0.74, (0.12 - metrics["equalized_odds"]) / 3)

    assert_used(winner("adapter-tune", row, margin), rows("adapter-test")[row])


@pytest.mark.parametrize("row", rows("partial-tune"))
def test_the_rows_with_partial_labels_are_the_winners_of_their_trials(row):
    studies = [rows(f"partial-{name}") for name in ("test", "long-test", "longer", "longest")]
    used = [r for s in studies for name in s if name.startswith(row) for r in s[name]]
    assert_used(winner("partial-tune", row, gap_merit), used, "known", "epochs")


@pytest.mark.parametrize("row", rows("demographics-tune"))
def test_the_short_runs_without_demographics_are_the_best_of_six_trials(row):
    assert len(rows("demographics-tune")[row]) == 6
    best, (problem, name) = winner("demographics-tune", row, accuracy), row.split(": ")
    assert_used(best, rows("demographics-test")[row])
    if problem == "table_5":
        assert_used(best, rows("demographics-test")[f"table_6: {name}"], "target", "protected")
    elif name == best.method:
        assert choices(preset_settings(problem, name, "cpu"), "labelled") == choices(
            best, "labelled"
        )


@pytest.mark.parametrize("row", rows("reweighting-tune"))
def test_each_longer_run_is_its_best_trial_and_no_best_rate_is_at_an_end(row):
    is_tac = row.endswith("tac")
    best = winner("reweighting-tune", row, gap_merit if is_tac else accuracy)
    assert_used(best, rows("reweighting-test")[row])
    rates = [settings(trial).schedule.learning_rate for trial in rows("reweighting-tune")[row]]
    assert is_tac or min(rates) < best.schedule.learning_rate < max(rates)


def test_each_row_on_a_wide_attribute_has_the_winner_of_its_three_trials():
    trials = {}
    for name, (record,) in rows("wide-tune").items():
        trials.setdefault(name.rpartition(", ")[0], []).append(record)
    assert {len(own) for own in trials.values()} == {3}
    for name, own in trials.items():
        best = max(own, key=lambda r: r["metrics"]["accuracy"] - r["metrics"]["r2_nonlinear"] / 4)
        tested = rows("wide-test")["InfoNCE" if name.startswith("InfoNCE") else name]
        assert all(r["settings"]["loss"] == best["settings"]["loss"] for r in tested), name
