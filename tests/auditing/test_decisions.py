"""What the report says of a model's predictions, and of who is worse off."""

import json

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import r2_score, roc_auc_score

from fare_lib import audit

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
    assert "Name the class that they mean" in judge(labels=LOAN, predictions=chance)[1]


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
