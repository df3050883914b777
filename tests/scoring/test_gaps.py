import numpy as np
import pytest
from fairlearn import metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, ttest_1samp
from sklearn.metrics import accuracy_score, mean_absolute_error

from fare_lib import equalized_odds
from fare_lib.scoring import gaps as outcomes
from fare_lib.scoring.differences import clear_gaps
from fare_lib.scoring.gaps import compare_groups, compare_means


def compare(labels, predictions, groups, classes="01", names="ABC", **more):
    return compare_groups(
        labels=np.array(labels),
        predictions=np.array(predictions),
        groups=np.array(groups),
        classes=list(classes),
        names=list(names),
        **more,
    )


def simulate(seed, classes, rows=600):
    rng = np.random.default_rng(seed)
    groups, y = rng.integers(3, size=rows), rng.integers(classes, size=rows)
    wrong = rng.random(rows) < rng.random(3)[groups]
    return y, np.where(wrong, rng.integers(classes, size=rows), y), groups


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_rates_and_gaps_agree_with_fairlearn(seed):
    y, predicted, groups = simulate(seed, 2)
    found = compare(y, predicted, groups)
    rates = ("selection_rate", "true_positive_rate", "false_positive_rate")
    wanted = {"accuracy": accuracy_score} | {name: getattr(metrics, name) for name in rates}
    frame = metrics.MetricFrame(
        metrics=wanted, y_true=y, y_pred=predicted, sensitive_features=groups
    )
    for name in wanted:
        assert [getattr(g, name).value for g in found.groups] == pytest.approx(frame.by_group[name])
    gaps = {name: gap.value for name, gap in found.gaps.items()}
    parity = metrics.demographic_parity_difference(y, predicted, sensitive_features=groups)
    odds = metrics.equalized_odds_difference(y, predicted, sensitive_features=groups)
    assert gaps["demographic_parity"] == pytest.approx(parity)
    assert max(gaps["true_positive_rate"], gaps["false_positive_rate"]) == pytest.approx(odds)
    assert found.worst_group.value == pytest.approx(frame.group_min()["accuracy"])
    assert found.worst_group.name == "ABC"[frame.by_group["accuracy"].argmin()]


@pytest.mark.parametrize("classes", ["01", "wxyz"])
def test_equalized_odds_is_the_papers(classes):
    y, predicted, groups = simulate(0, len(classes))
    found = compare(y, predicted, groups, classes).gaps["equalized_odds"].value
    assert found == pytest.approx(equalized_odds(y_true=y, y_pred=predicted, groups=groups))


def test_a_group_without_positives_has_no_rate_and_no_gap():
    found = compare([1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], names="AB")
    gaps, b = found.gaps, found.groups[1]
    for entry in (b.true_positive_rate, gaps["true_positive_rate"], gaps["equalized_odds"]):
        assert entry.value is None and "'B' has no row whose true class is '1'" in entry.reason
    assert gaps["false_positive_rate"].value == 0 and gaps["demographic_parity"].value == 0.5
    assert found.groups[0].true_positive_rate.interval[0] < 0.3  # one row is no certainty


@pytest.mark.parametrize("positive", [0, 1])
def test_ratios_agree_with_fairlearn(positive):
    y, predicted, groups = simulate(1, 2)
    found = compare(y, predicted, groups, positive=positive).ratios
    theirs = {
        "y_true": y == positive,
        "y_pred": predicted == positive,
        "sensitive_features": groups,
    }
    names = ["demographic_parity", "true_positive_rate", "false_positive_rate"]
    for ours, name in zip(found.values(), names, strict=True):
        assert ours.value == pytest.approx(getattr(metrics, f"{name}_ratio")(**theirs))
        assert ours.interval[0] <= ours.value < ours.interval[1]


def test_one_class_of_many_and_the_recall_gap_agree_with_fairlearn():
    y, predicted, groups = simulate(2, 4)
    found = compare(y, predicted, groups, "wxyz", positive=2)
    recalls = [
        metrics.true_positive_rate_difference(y == c, predicted == c, sensitive_features=groups)
        for c in range(4)
    ]
    assert found.gaps["recall"].value == pytest.approx(max(recalls))
    assert found.gaps["recall"].class_ == "wxyz"[np.argmax(recalls)]
    alarms = metrics.false_positive_rate_difference(
        y == 2, predicted == 2, sensitive_features=groups
    )
    assert found.gaps["false_positive_rate"].value == pytest.approx(alarms)


def test_a_regressions_means_agree_with_fairlearn():
    rng = np.random.default_rng(0)
    groups, y = rng.integers(3, size=600), rng.normal(size=600)
    predicted = y + (1 + groups) * rng.normal(size=600) + groups
    found = compare_means(labels=y, predictions=predicted, groups=groups, names=list("ABC"))
    wanted = {"mean_prediction": metrics.mean_prediction, "absolute_error": mean_absolute_error}
    frame = metrics.MetricFrame(
        metrics=wanted, y_true=y, y_pred=predicted, sensitive_features=groups
    )
    for name in wanted:
        assert [getattr(g, name).value for g in found.groups] == pytest.approx(frame.by_group[name])
        assert found.gaps[name].value == pytest.approx(frame.difference()[name])
    student = ttest_1samp(predicted[groups == 0], 0).confidence_interval()
    assert found.groups[0].mean_prediction.interval == pytest.approx(student)


@pytest.mark.parametrize("rate", [0.5, 0.8, 0.9])
def test_the_interval_covers_the_gap_of_a_group_with_five_positives(monkeypatch, rate):
    monkeypatch.setattr(outcomes, "RESAMPLES", 200)
    groups, y, covered = np.arange(410) // 400, np.arange(410) % 2, 0.0
    for hits in range(6):  # every outcome of the small group, by its probability
        predicted = np.r_[y[:400] * (np.arange(400) < 240), y[400:] * (np.arange(10) < 2 * hits)]
        low, high = compare(y, predicted, groups).gaps["true_positive_rate"].interval
        covered += binom.pmf(hits, 5, rate) * (low <= abs(rate - 0.6) <= high)
    assert covered >= 0.93


def test_copies_of_a_persons_row_make_no_interval_narrower():
    y, predicted, groups = simulate(3, 2, rows=300)
    copies, people = np.repeat([y, predicted, groups], 10, axis=1), np.arange(3000) // 10

    def widths(found, key):
        gap = next(iter(found.gaps.values()))
        return np.array([gap.chance, np.ptp(getattr(found.groups[0], key).interval)])

    def means(y, predicted, groups, **more):
        return compare_means(
            labels=y, predictions=1.0 * predicted, groups=groups, names="ABC", **more
        )

    for judge, key in ((compare, "accuracy"), (means, "mean_error")):
        once = widths(judge(y, predicted, groups), key)
        assert widths(judge(*copies, people=people), key) == pytest.approx(once, rel=0.2)
        assert (widths(judge(*copies), key) < once / 2).all()


def test_one_group_has_no_gap():
    gaps = compare([1, 0], [1, 0], [0, 0]).gaps
    assert {gap.value for gap in gaps.values()} == {None}


def test_the_interval_and_the_chance_level_match_the_normal_approximation():
    predicted, groups = np.r_[np.arange(1000) < 700, np.arange(1000) < 300], np.arange(2000) // 1000
    gap = compare(np.arange(2000) % 2, predicted * 1, groups).gaps["demographic_parity"]
    half = 1.96 * np.sqrt(2 * 0.21 / 1000)
    assert gap.interval == pytest.approx([0.4 - half, 0.4 + half], abs=0.008)
    assert gap.chance == pytest.approx(1.96 * np.sqrt(2 * 0.25 / 1000), abs=0.008)


def test_the_interval_of_many_equal_groups_includes_no_gap(monkeypatch):
    """Percentiles of the resampled gap would miss 0 every time."""
    monkeypatch.setattr(outcomes, "RESAMPLES", 100)
    rng, misses = np.random.default_rng(0), []
    for _ in range(20):
        y, predicted = rng.integers(2, size=(2, 800))
        gaps = compare(y, predicted, np.arange(800) % 8, names="ABCDEFGH").gaps
        misses.append(
            [gaps[name].interval[0] > 0 for name in ("demographic_parity", "equalized_odds")]
        )
    assert np.sum(misses, axis=0).max() <= binom.isf(1e-3, 20, 0.05)


@pytest.mark.parametrize("sizes", [[3, 3], [300, 300], [400, 30, 30, 5, 2]])
@pytest.mark.parametrize("kind", ["even", "rare", "skewed", "repeated"])
def test_alike_groups_have_a_clear_gap_no_more_often_than_the_level(sizes, kind):
    rng, draws = np.random.default_rng(0), 150
    people = np.arange(sum(sizes)).repeat(4 if kind == "repeated" else 1)
    groups, alarms = np.repeat(np.arange(len(sizes)), sizes)[people], 0
    for _ in range(draws):
        values = rng.lognormal(size=sum(sizes))[people]
        values = values if kind == "skewed" else values > (6 if kind == "rare" else 1)
        whose = people if kind == "repeated" else None
        alarms += any(clear_gaps(values, groups, whose, list("ABCDE")[: len(sizes)], 0.05))
    assert alarms <= binom.isf(1e-3, draws, 0.05)


def test_no_number_of_tiny_groups_hides_a_gap_that_two_large_ones_show():
    groups = np.r_[np.arange(1000) // 500, 2 + np.arange(196) // 2]
    values = np.r_[np.arange(500) < 290, np.arange(500) < 250, np.arange(196) % 3 == 0]
    (gap,) = clear_gaps(values, groups, None, list(map(str, range(100))), 0.05)
    assert (gap.lowest.name, gap.highest.name, gap.value) == ("1", "0", pytest.approx(0.08))
