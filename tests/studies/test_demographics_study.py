from pathlib import Path

import pytest

from fare_lib.experiments import preset_settings
from fare_lib.studies import demographics, reweighting, study_records
from fare_lib.studies.tuning import best_trial

RESULTS = Path(__file__).parents[2] / "notebooks" / "results"


@pytest.mark.parametrize("problem", demographics.CONTENDERS)
def test_each_winner_is_the_best_of_six_stored_trials(problem):
    for name, row in demographics.CONTENDERS[problem].items():
        trials = demographics.tried(problem, name)
        assert len(trials) == 6
        assert row.winner == best_trial(trials, RESULTS / "demographics-tune", demographics.merit)


@pytest.mark.parametrize("table", ["adult", "compas"])
def test_the_presets_hold_the_winners(table):
    for name, settings in demographics.rows(table).items():
        if name == settings.method:
            untuned = {"labelled": settings.data.labelled, "examine": settings.examine}
            assert preset_settings(table, name, "cpu", **untuned) == settings


def test_every_run_has_its_record():
    assert len(study_records("demographics-test", RESULTS)) == len(demographics.named_tests())


@pytest.mark.parametrize("problem", reweighting.WINNERS)
def test_each_longer_run_is_its_best_trial_and_no_best_rate_is_at_an_end(problem):
    for name, winner in zip([*reweighting.ROWS, "tac"], reweighting.WINNERS[problem], strict=True):
        trials = reweighting.trials(problem, name)
        assert winner == best_trial(trials, RESULTS / "reweighting-tune", reweighting.merit)
        rates = [trial.schedule.learning_rate for trial in trials]
        assert name == "tac" or min(rates) < rates[winner] < max(rates)
