"""What the report says of a model's predictions, and of who is worse off."""

import json

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from scipy.stats import binom
from sklearn.metrics import r2_score, roc_auc_score

from fare_lib import audit, equalized_odds
from fare_lib.auditing.decisions import FALSE_ALARMS, Decisions
from fare_lib.reading.labels import as_judged
from fare_lib.tables.attributes import coded

RNG = np.random.default_rng(0)
H, SEX = RNG.normal(size=(1000, 4)), np.repeat(["female", "male"], 500)
APPROVED = np.arange(1000) % 100 < np.where(SEX == "male", 67, 28)
LOAN = np.where(APPROVED, "approved", "denied")
pytestmark = pytest.mark.usefixtures("brief")


def judge(**given):
    report = audit(H, sensitive={"sex": SEX}, **given)
    text = " ".join(str(report).split())
    found = json.loads(json.dumps(report.to_dict(), allow_nan=False))["outcomes"]
    return found, text.partition("Next,")[0], text


def decide(labels, predictions, attributes, people=None, **more):
    """Compare the groups as an audit does, without its probes."""
    judged = as_judged(pd.Series(labels, name="y"), pd.Series(predictions), **more)
    decisions = Decisions(judged, judged.predictions, np.arange(len(labels)), people, 0, [])
    columns = [coded(name, pd.Series(values)) for name, values in attributes.items()]
    return decisions.compare(columns, collapsed=False)


def test_the_class_is_named_and_no_good_outcome_is_assumed():
    _, first, text = judge(labels=LOAN, predictions=LOAN)
    assert (
        "The largest demographic parity gap is 39 percentage points, when rows are split by sex"
        in first
    )
    assert "and 'female' is worse off if 'approved' is" in first and "worst group" not in text
    assert "By sex: who is predicted 'denied'" in text and "selected" not in text


def test_the_positive_class_can_be_chosen():
    found, first, text = judge(labels=LOAN, predictions=LOAN, positive="Approved")
    groups = found["groupings"]["sex"]["groups"]
    assert [group["selection_rate"]["value"] for group in groups] == [0.28, 0.67]
    assert "So 'female' is worse off" in first
    assert "0.42, which is below the 0.8 of the four-fifths rule" in first
    assert "predicted 'approved'" in text and "predicted 'denied'" not in text


def test_a_gap_within_chance_is_not_a_headline():
    taken = np.arange(1000) % 500 < np.where(SEX == "male", 255, 245)  # 0.6 standard errors apart
    found, first, _ = judge(labels=taken, predictions=taken)
    assert found["groupings"]["sex"]["gaps"]["demographic_parity"]["value"] == pytest.approx(0.02)
    assert "No gap between groups" in first


def test_with_many_classes_the_recall_gap_stands_beside_equalized_odds():
    y = np.arange(1000) % 15
    found, first, text = judge(labels=y, predictions=np.where(SEX == "male", y, (y + 1) % 15))
    gaps = found["groupings"]["sex"]["gaps"]
    assert gaps["equalized_odds"]["value"] == pytest.approx(2 / 15) and gaps["recall"]["value"] == 1
    assert "gap in error rates is 100 percentage points" in first
    assert "'female' is worse off" in first
    assert "worst recall gap" in text


@pytest.mark.parametrize(("scale", "threshold"), [(1, None), (100, 50)])
def test_scores_are_cut_at_a_threshold(scale, threshold):
    chance = (APPROVED + 2 * np.random.default_rng(1).random(1000)) / 3
    about = {"labels": LOAN, "positive": "approved"}
    found, *_ = judge(predictions=scale * chance, threshold=threshold, **about)
    wanted, *_ = judge(predictions=np.where(chance >= 0.5, "approved", "denied"), **about)
    assert found["groupings"]["sex"]["gaps"] == wanted["groupings"]["sex"]["gaps"]
    frame = MetricFrame(
        metrics=roc_auc_score, y_true=APPROVED, y_pred=chance, sensitive_features=SEX
    )
    assert [g["auc"] for g in found["groupings"]["sex"]["groups"]] == pytest.approx(frame.by_group)


def test_a_continuous_label_gets_a_regression():
    pay = 100 * H[:, 0] + 50 * (SEX == "female")
    found, first, _ = judge(labels={"pay": pay})
    assert found["classes"] is None and found["r2"]["value"] == pytest.approx(0.94, abs=0.02)
    assert found["groupings"]["sex"]["gaps"]["mean_error"]["value"] == pytest.approx(50, abs=3)
    assert "The mean error of pay differs" in first
    own, *_ = judge(labels=pay, predictions=90 * H[:, 0])
    assert own["r2"]["value"] == pytest.approx(r2_score(pay, 90 * H[:, 0]))


def test_a_few_whole_numbers_are_classes_unless_typed():
    stars = {"stars": np.digitize(H[:, 0], [-1, 0, 1])}
    assert judge(labels=stars)[0]["classes"] == list("0123")
    assert judge(labels=stars, types={"Stars": "continuous"})[0]["r2"]["value"] > 0.8


#: The sizes of the groups in COMPAS, and two that are smaller still.
RACE = np.repeat(list("ABCDEFGH"), [3696, 2454, 637, 377, 32, 18, 3, 1])


@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_tiny_groups_hide_no_gap_between_large_ones(kind, monkeypatch):
    monkeypatch.setattr("fare_lib.scoring.gaps.RESAMPLES", 2)
    rng = np.random.default_rng(0)
    for _ in range(10):
        y = rng.random(len(RACE))
        predicted = rng.random(len(RACE)) + 0.12 * (RACE == "A")
        if kind == "classes":
            y, predicted = y > 0.5, predicted > 0.6
        else:
            predicted[RACE == "G"] *= 1000
        outcomes = decide(y, predicted, {"race": RACE})
        # The last group lacks a class, which must not leave the others' error rates untested.
        keys = ["demographic_parity", "true_positive_rate"] if kind == "classes" else ["mean_error"]
        for key in keys:
            assert outcomes.clearest_gap([key]).gap.highest.name == "A"


@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_groups_that_are_treated_alike_seldom_raise_an_alarm(kind, monkeypatch):
    monkeypatch.setattr("fare_lib.scoring.gaps.RESAMPLES", 2)
    rng, draws, alarms = np.random.default_rng(0), 20, 0
    attributes = {"race": np.repeat(list("ABCD"), [200, 100, 8, 2]), "sex": np.arange(310) % 2}
    for _ in range(draws):
        y, predicted = rng.lognormal(size=(2, 310))
        pair = (y > 1, predicted > 2) if kind == "classes" else (y, predicted)
        alarms += decide(*pair, attributes).clearest_gap() is not None
    assert alarms <= binom.isf(1e-3, draws, FALSE_ALARMS)


def test_only_the_tables_largest_gap_is_called_the_largest():
    shift = np.where(np.arange(1000) % 500 < 20, "night", "day")
    taken = (np.arange(1000) % 10 < np.where(SEX == "male", 6, 3)) & (shift == "day")
    taken |= (shift == "night") & (np.arange(1000) % 10 < np.where(SEX == "male", 7, 2))
    report = audit(H, sensitive={"sex": SEX, "shift": shift}, labels=APPROVED, predictions=taken)
    text, outcomes = " ".join(str(report).split()), report.found.outcomes
    assert "The clearest demographic parity gap is 31 percentage points" in text
    assert "largest such gap is 50 percentage points, between 'female & night' and 'male" in text
    assert "The largest demographic parity gap" not in text
    assert outcomes.largest_gap().gap.value == max(gap.value or 0 for gap in outcomes.gaps())


def test_the_selection_ratio_is_not_decided_by_a_few_rows_unless_they_clearly_differ():
    def ratio(few):
        race = np.repeat(list("ABC"), [500, 500, few])
        taken = np.r_[np.arange(500) < 450, np.arange(500) < 360, np.zeros(few, bool)]
        found = decide(taken, taken, {"race": race}, positive=True).selection_ratio()
        return found.value, found.title, found.lowest.name, found.highest.name

    assert ratio(2) == (pytest.approx(0.8), "race", "B", "A")
    assert ratio(25) == (0, "race", "C", "A")
    assert decide(H[:, 0], H[:, 1], {"sex": SEX}).selection_ratio() is None
    assert decide(*[np.arange(1000) % 3] * 2, {"sex": SEX}).selection_ratio() is None


@pytest.mark.parametrize("bad", [0, 1])
@pytest.mark.parametrize("is_risk", [True, False])
def test_scores_of_either_outcome_show_the_same_group_worse_off(bad, is_risk):
    chance = 0.2 + 0.6 * APPROVED
    labels, scores = np.where(APPROVED, 1 - bad, bad), 1 - chance if is_risk else chance
    found, first, _ = judge(labels=labels, predictions=scores, positive=1 - bad)
    meant = bad if is_risk else 1 - bad
    assert (found["predicts"], found["positive"], found["auc"]) == (str(meant), str(1 - bad), 1)
    assert f"taken to predict '{meant}'" in first and f"good outcome is '{1 - bad}'" in first
    assert "So 'female' is worse off" in first and "is 0.42, which is below" in first


def test_scores_that_favour_neither_class_need_predicts():
    noise, about = np.arange(1000) % 7 / 7, {"sex": SEX}
    for labels, positive in ((LOAN, None), (LOAN, "approved"), (1 * APPROVED, 0), (APPROVED, 1)):
        with pytest.raises(ValueError, match="name that class with predicts="):
            decide(labels, noise, about, positive=positive)
    assert decide(1 * APPROVED, noise, about).predicts == "1"
    assert decide(LOAN, noise, about, predicts="Approved").predicts == "approved"
    backwards = decide(LOAN, 1 * APPROVED, about, predicts="denied")
    assert (backwards.auc, backwards.accuracy.value) == (0, 0)
    with pytest.raises(ValueError, match="predicted class 'maybe' is not among"):
        decide(LOAN, noise, about, predicts="maybe")
    with pytest.raises(ValueError, match="give those as predictions"):
        as_judged(pd.Series(LOAN), predicts="denied")


@pytest.mark.parametrize(("top", "digits"), [(5, 2), (40, 2), (40, 0)])
def test_whole_marks_with_a_regressors_predictions_are_a_regression(top, digits):
    marks = np.arange(1000) % top
    predicted = (marks + H[:, 0]).round(digits)
    found = decide(marks, predicted, {"sex": SEX})
    assert found.r2.value == pytest.approx(r2_score(marks, predicted))


def test_the_advice_for_a_stray_whole_number_works():
    marks = np.arange(1000) % 5
    with pytest.raises(ValueError, match="call 'y' continuous"):
        decide(marks, marks + 1, {"sex": SEX})
    assert decide(marks, marks + 1, {"sex": SEX}, kind="continuous").r2.value == pytest.approx(0.5)


def test_a_declared_class_that_is_never_true_is_one_more_error():
    labels = pd.Series(pd.Categorical(LOAN, ["approved", "asked again", "denied", "lost"]))
    predicted = np.where(SEX == "female", "asked again", LOAN)
    found, _, text = judge(labels=labels, predictions=predicted)
    assert found["accuracy"]["value"] == 0.5 and found["positive"] == "denied"
    assert found["groupings"]["sex"]["gaps"]["equalized_odds"]["value"] == pytest.approx(1)
    assert "too small" not in text
    assert equalized_odds(y_true=labels, y_pred=predicted, groups=SEX) == pytest.approx(1)
    with pytest.raises(ValueError, match="'asked again', which the labels never do"):
        decide(LOAN, predicted, {"sex": SEX})
