import numpy as np
import pytest
from scipy.stats import norm

from fare_lib.scoring.task import solve_task
from fare_lib.tables.attributes import Column

H = np.random.default_rng(0).normal(size=(1500, 4))
TRAIN, TEST = np.arange(700), np.arange(700, 1500)


def split(h, values, categories=None):
    label = Column("y", values, categories)
    return h[TRAIN], label.take(TRAIN), h[TEST], label.take(TEST)


def test_a_task_that_only_trees_can_do_is_scored_by_them():
    assert solve_task(*split(H, 1 * (abs(H[:, 0]) > 0.7), ["a", "b"]), seed=0).score > 0.97
    assert solve_task(*split(H, abs(H[:, 0])), seed=0).score > 0.9


def test_a_linear_task_reaches_the_best_possible_score():
    y = np.arange(1500) % 2
    auc = solve_task(*split(H + 0.5 * y[:, None], y, ["a", "b"]), seed=0).score
    assert auc == pytest.approx(norm.cdf(2**-0.5), abs=0.05)
    assert solve_task(*split(H, H.sum(1)), seed=0).score > 0.999


@pytest.mark.parametrize("rare", [0, -1])
def test_classes_are_matched_by_name_when_one_side_lacks_one(rare):
    y = 1 + (H[:, 0] > 0)
    y[rare] = 0
    task = solve_task(*split(H, y, ["a", "b", "c"]), seed=0)
    assert (task.predictions == np.array(["a", "b", "c"])[y[TEST]]).mean() > 0.97
    assert task.score == pytest.approx((0.5 + 2) / 3 if rare else 1, abs=0.01)


def test_nothing_to_learn_scores_as_guessing_and_nothing_to_tell_apart_has_no_score():
    names, rows = ["a", "b"], np.arange(1500)
    assert solve_task(*split(0 * H, rows % 2, names), seed=0).score == 0.5
    assert solve_task(*split(0 * H, H[:, 0]), seed=0).score == pytest.approx(0, abs=0.02)
    assert solve_task(*split(H, 1 * (rows > 1000), names), seed=0).score == 0.5
    assert np.isnan(solve_task(*split(H, 1 * (rows < 300), names), seed=0).score)


def test_a_column_that_is_only_rounding_in_training_does_not_overflow():
    is_training = np.arange(len(H)) < len(H) // 2
    h = np.column_stack([H[:, 0], np.where(is_training, 1e-40 * H[:, 1], 1)]).astype(np.float32)
    y = Column("y", 1 * (H[:, 0] > 0), ["a", "b"])
    task = solve_task(h[is_training], y.take(is_training), h[~is_training], y.take(~is_training), 0)
    assert 0.5 <= task.score <= 1
