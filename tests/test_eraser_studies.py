"""The code beside chapters 14 and 15, which can run their stored records again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fare_lib import LinearEraser
from fare_lib.data import load_adult
from fare_lib.records import load_study
from fare_lib.scoring import fit_nonlinear_probe, r_squared
from notebooks.eraser_studies import adult, adversary, erasure, scores
from notebooks.eraser_studies.contrastive import Network
from notebooks.eraser_studies.problems import Problem

RESULTS = Path(__file__).parents[1] / "notebooks" / "results"
RNG = np.random.default_rng(0)
Z = RNG.integers(2, size=2000)
X = (RNG.normal(size=(2000, 8)) + np.outer(Z, 4 * np.eye(8)[0])).astype(np.float32)


def test_each_stored_baseline_uses_its_best_trial():
    records = pd.DataFrame(load_study(RESULTS / "erasure.jsonl", "erasure-record"))
    records["merit"] = records.task - erasure.LEAK_WORTH * records.leak
    tuned = records[records.method.isin(erasure.TRIALS)].groupby(["problem", "method"])
    assert len(tuned) == 6
    for _, runs in tuned:
        is_trial = runs.row.str.contains("trial")
        assert list(runs.setting[~is_trial]) == [runs.setting[runs.merit[is_trial].idxmax()]] * 5


def test_the_erasers_the_probes_and_the_scores_have_rows_of_their_own():
    rows = np.arange(1000)
    problem = Problem(rows[:, None], pd.DataFrame({"z": rows}), rows, 800, 500, 150, 1)
    seen, probed, scored = problem.rows(0)
    assert sorted([*seen, *probed, *scored]) == list(rows) and seen.max() < 800 <= scored.min()
    assert np.concatenate(problem.for_tuning().rows(0)).max() < 800


def test_missing_erasure_records_are_run_once_and_only_on_request(tmp_path, monkeypatch, brief):
    problem = Problem(X, pd.DataFrame({"z": Z}), X[:, 1] > 0, 1600, 1000, 400, 8)
    monkeypatch.setattr(erasure, "PROBLEMS", {"toy": lambda: problem})
    monkeypatch.setattr(erasure, "SEEDS", 1)
    monkeypatch.setattr(erasure, "TRIALS", {"kde-fare": (0.5,)})
    monkeypatch.setattr(erasure, "FOR_EMBEDDINGS", Network(steps=2))
    path, rows = tmp_path / "study.jsonl", {"toy": ["as given", "LEACE", "kde-fare"]}
    with pytest.raises(LookupError, match="train=True"):
        erasure.erasure_records(path, rows)
    given, erased, trained = records = erasure.erasure_records(path, rows, train=True)
    assert erased["leak"] < 0.3 < 0.6 < given["leak"] and trained["width"] == 4
    assert erasure.erasure_records(path, rows) == records


def test_a_row_of_adult_is_trained_and_never_taken_for_another(tmp_path, monkeypatch, brief):
    monkeypatch.setattr(adult, "load_adult", lambda split: load_adult(split)[:300])
    monkeypatch.setattr(adult, "SHARES", (0.5, 0.25))
    path = tmp_path / "study.jsonl"
    ((record,),) = adult.adult_records(path, {"a": (Network(steps=2), 1)}, train=True).values()
    assert record["dimensions"] in (6, 3) and record["after"]["rows"] == 300
    with pytest.raises(ValueError, match="other settings"):
        adult.adult_records(path, {"a": (Network(steps=3), 1)})


def test_the_adversary_wins_an_easy_case(monkeypatch):
    monkeypatch.setattr(adversary, "STEPS", 150)

    def leak(weight):
        h = adversary.fit_adversarial_eraser(X[:1000], Z[:1000, None], dimensions=7, weight=weight)(
            X
        )
        probe = fit_nonlinear_probe(h[1000:1600], Z[1000:1600], families=["network"])
        return r_squared(Z[1600:], probe(h[1600:]))

    without = leak(0)
    assert without > 0.5 and leak(4) < without / 2


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scores_and_a_readers_own_eraser_are_judged_alike(tmp_path, monkeypatch, brief):
    problem = Problem(X, pd.DataFrame({"z": Z}), X[:, 0] + X[:, 1] > 2, 1600, 1000, 400, 8)
    monkeypatch.setattr(scores, "PROBLEMS", {"toy": lambda: problem})
    rows = {"toy": dict.fromkeys(["as given", "LEACE", "ThresholdOptimizer"], 1)}
    given, erased, decided = scores.score_records(tmp_path / "study.jsonl", rows, train=True)
    assert given["leak"] > 0.5 > 0.2 > max(erased["leak"], decided["leak"])
    assert given["selection_ratio"] < 0.3 < 0.7 < decided["selection_ratio"]
    own = scores.judge_eraser(LinearEraser(), "toy")
    assert (own["task"], own["leak"]) == (erased["task"], erased["leak"])


def test_rows_that_tie_are_selected_in_part():
    h, y = np.array([[2.0], [1], [1], [0]]), np.array([[1.0], [1], [0], [0]])
    assert scores._selection_ratio(h, y, np.array([0, 0, 1, 1])) == pytest.approx(0.25 / 0.75)
