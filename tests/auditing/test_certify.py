import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

import fare_lib
from fare_lib import audit
from fare_lib.scoring.certificates import parity_bound, r2_bound
from tests.auditing.luck import by_luck

RNG = np.random.default_rng(0)
CELLS = RNG.integers(8, size=4000)
SEX = np.where(RNG.random(4000) < 0.3 + CELLS / 20, "f", "m")
AGE = 40 + CELLS + 8 * RNG.normal(size=4000)
certify = partial(fare_lib.certify, unseen=True)


def bounds(*given, **options):
    return certify(*given, **options).to_dict()["attributes"]


def numbers(found):
    return pd.json_normalize(found).select_dtypes("number").iloc[0].to_dict()


def population(rng, groups, strength, shares=None):
    """Return the probability of each cell and group, the true R², and the true parity gap."""
    joint = np.exp(strength * rng.normal(size=(20, groups))) * (shares or 1)
    joint *= rng.dirichlet(np.full(20, 3.0))[:, None] / joint.sum(1, keepdims=True)
    cell, group = joint.sum(1, keepdims=True), joint.sum(0)
    r2 = (cell * (joint / cell - group) ** 2).sum() / (group @ (1 - group))
    given = joint / group
    return joint, r2, np.abs(given[:, :, None] - given[:, None]).sum(0).max() / 2


@pytest.mark.parametrize("strength", [0, 0.3, 1, 3])
@pytest.mark.parametrize(
    ("rows", "shares"), [(10_000, [1, 1]), (10_000, [1, 2]), (300, [1, 2]), (1000, [1, 30, 60])]
)
def test_bounds_on_categories_cover_the_truth_with_little_slack(strength, rows, shares):
    rng, slack = np.random.default_rng([rows, len(shares)]), []
    for _ in range(40):
        joint, *truth = population(rng, len(shares), strength, shares)
        cells, z = np.divmod(rng.choice(joint.size, rows, p=joint.ravel()), len(shares))
        found = r2_bound(cells, np.eye(len(shares))[z], 0.025), parity_bound(cells, z, 0.025)
        slack.append(np.array(found)[:, 1] - truth)
    assert (np.array(slack) < 0).any(1).sum() <= by_luck(40, 0.05)
    assert rows < 10_000 or (np.mean(slack, axis=0) <= [0.05, 0.08]).all()


@pytest.mark.parametrize("r2", [0, 0.02, 0.3, 0.9])
@pytest.mark.parametrize("noise", ["normal", "exponential"])
def test_the_bound_on_a_number_covers_the_truth_which_the_measured_value_does_not(r2, noise):
    rng, means = np.random.default_rng(1), np.arange(20) / np.arange(20).std()
    found = []
    for cells in rng.integers(20, size=(100, 10_000)):
        z = r2**0.5 * means[cells] + (1 - r2) ** 0.5 * getattr(rng, noise)(size=10_000)
        found.append(r2_bound(cells, z[:, None], 0.05))
    measured, bound = np.array(found).T - r2
    assert (bound < 0).sum() <= by_luck(100, 0.05) and bound.mean() <= 0.05
    assert r2 < 0.3 or (measured >= 0).mean() < 0.8


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_the_measured_values_are_those_of_the_best_probe_and_the_worst_classifier(seed):
    rng = np.random.default_rng(seed)
    cells, z = rng.integers(6, size=200), rng.integers(3, size=200)
    tree = DecisionTreeRegressor().fit(cells[:, None], np.eye(3)[z])
    left = np.square(np.eye(3)[z] - tree.predict(cells[:, None])).mean(0).sum()
    assert r2_bound(cells, np.eye(3)[z], 0.05)[0] == pytest.approx(
        1 - left / np.eye(3)[z].var(0).sum()
    )
    decisions = ((rule >> cells) & 1 for rule in range(2**6))
    worst = max(np.ptp([decided[z == g].mean() for g in range(3)]) for decided in decisions)
    assert parity_bound(cells, z, 0.05)[0] == pytest.approx(worst)


def test_names_codings_and_units_do_not_matter():
    wanted = bounds(CELLS, sensitive={"sex": SEX, "age": AGE})
    assert "parity_at_most" not in wanted["age"] and wanted["sex"]["parity_at_most"] < 0.4
    vectors = RNG.normal(size=(8, 3))[CELLS]
    for cells in (vectors, pd.Series(CELLS).map("cell {}".format), pd.Categorical(7 - CELLS)):
        found = bounds(cells, sensitive=pd.DataFrame({"sex": SEX == "f", "age": 12 * AGE}))
        for name in wanted:
            assert numbers(found[name]) == pytest.approx(numbers(wanted[name]))


def test_more_confidence_more_attributes_and_fewer_people_widen_the_bounds():
    def sex(cells=CELLS, sensitive=None, **options):
        found = bounds(cells, sensitive=sensitive or {"sex": SEX}, **options)["sex"]
        return np.array([found["r2_at_most"], found["parity_at_most"]])

    assert (sex(confidence=0.99) > sex()).all()
    assert (sex(sensitive={"sex": SEX, "age": AGE}) > sex()).all()
    copies = {"cells": np.tile(CELLS, 3), "sensitive": {"sex": np.tile(SEX, 3)}}
    assert sex(**copies, person=np.arange(12_000) % 4000) == pytest.approx(sex())
    assert (sex(**copies) < sex()).all()


def test_too_many_cells_give_a_wide_bound_and_a_warning():
    with pytest.warns(RuntimeWarning, match="too many for 4,000 rows"):
        found = certify(RNG.normal(size=(4000, 2)), sensitive={"sex": SEX})
    sex = found.to_dict()["attributes"]["sex"]
    assert sex["r2_at_most"] == sex["parity_at_most"] == 1 and "too many" in str(found)


def test_a_tiny_or_absent_group_is_named():
    group = pd.Categorical(np.where(np.arange(4000) < 5, "<b>", SEX), ["<b>", "f", "m", "x"])
    with pytest.warns(RuntimeWarning) as said:
        found = certify(CELLS, sensitive={"group": group})
    assert "say nothing of ['x']" in str(said[0].message) and "only 5 rows" in str(said[1].message)
    assert "<b>" not in found.to_html() and json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"confidence": 95}, "below 1"),
        ({"confidence": "high"}, "below 1"),
        ({"cells": CELLS[1:]}, "3,999 .* 4,000 rows"),
        ({"cells": np.where(CELLS == 0, np.nan, CELLS)}, "blank or NaN"),
        ({"cells": []}, "no cells"),
        ({"sensitive": np.ones(4000)}, "one value"),
        ({"cells": pd.Series(CELLS)[::-1], "sensitive": pd.Series(SEX)}, "different orders"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        certify(**{"cells": CELLS, "sensitive": SEX} | change)


def test_an_audit_certifies_embeddings_that_take_few_values(brief):
    h = RNG.normal(size=(8, 3))[CELLS]
    report = audit(h, unseen=True, sensitive={"sex": SEX})
    found = report.to_dict()
    assert found["certificate"] == certify(h, sensitive={"sex": SEX}).to_dict()
    assert (
        "no probe can recover more than" in " ".join(str(report).split()) and not found["warnings"]
    )
    held = audit(h, unseen=True, sensitive={"sex": SEX}, held_out=np.arange(4000) < 1000).to_dict()
    assert held["certificate"]["rows"] == 1000
    assert audit(h + RNG.normal(size=h.shape), sensitive=SEX, unseen=True).found.certificate is None
