from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from fare_lib import CellEraser, certify, load_eraser
from fare_lib.data import load_adult
from fare_lib.erasing import tree

ADULT, PROTECTED = load_adult("train"), ["sex", "age"]
FEATURES = ADULT.drop(columns=[*PROTECTED, "income"])


def fitted(y=ADULT["income"], rows=4000, **options):
    y = None if y is None else y[:rows]
    return CellEraser(**options).fit(FEATURES[:rows], y, sensitive=ADULT[PROTECTED][:rows])


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_without_attributes_it_grows_scikit_learns_tree(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(12, size=(500, 3)), dtype=float)
    y = 10 * (np.sin(table) @ rng.normal(size=3) + rng.normal(size=500)).to_numpy()
    splits = tree.grow(table, (y - y.mean())[:, None], np.ones(1), leaves=5, least=10)
    theirs = DecisionTreeRegressor(max_leaf_nodes=5, min_samples_leaf=10).fit(table, y)
    ours = pd.Series(y).groupby(tree.find_leaves(splits, table)).transform("mean")
    np.testing.assert_allclose(ours, theirs.predict(table))


def test_leaves_that_differ_only_in_the_attribute_are_merged():
    leaves = np.arange(400) % 4
    targets = np.column_stack([leaves // 2, leaves % 2]) - 0.5
    assert tree.merge(leaves, targets, np.array([1, -1]), 16).tolist() == [0, 0, 1, 1]


def test_adult_keeps_its_accuracy_and_is_certified_on_the_official_test_file():
    test, rich = load_adult("test"), ADULT["income"] == ">50K"

    def scores(**options):
        eraser = fitted(rows=None, **options)
        cells, new = eraser.transform(FEATURES).argmax(1), eraser.transform(test).argmax(1)
        predicted = (rich.groupby(cells).mean() > 0.5)[new].to_numpy()
        bounds = (
            certify(new, sensitive=test[PROTECTED], unseen=True).to_dict()["attributes"].values()
        )
        return (predicted == (test["income"] == ">50K")).mean(), max(
            z["r2_at_most"] for z in bounds
        )

    accuracies, bounds = zip(*(scores(random_state=seed) for seed in range(3)), strict=True)
    assert np.mean(accuracies) >= 0.845  # the seed decides which rows the tree sees
    assert max(bounds) <= 0.12 < scores(strength=0)[1]


def test_the_certificates_rows_never_shape_the_tree():
    eraser = fitted()
    held = np.random.RandomState(0).permutation(4000) < 1000
    changed = fitted(ADULT["income"][:4000].mask(held, ">50K"))
    assert eraser.certificate_["rows"] == 1000 and "certified at 95%" in str(eraser)
    assert (
        changed.outline_[0] == eraser.outline_[0] and fitted(certify_share=0).certificate_ is None
    )
    wanted = certify(
        eraser.transform(FEATURES[:4000][held]),
        sensitive=ADULT[PROTECTED][:4000][held],
        unseen=True,
    )
    for name, bounds in wanted.to_dict()["attributes"].items():
        own = dict(eraser.certificate_["attributes"][name])
        assert own.pop("part", {}) == pytest.approx(bounds.pop("part", {}))
        assert own == pytest.approx(bounds)


@pytest.mark.parametrize(
    "y", [None, ADULT["hours-per-week"], ADULT["race"]], ids=["none", "number", "classes"]
)
def test_any_label_or_none_gives_one_cell_a_row(y):
    h = fitted(y).transform(FEATURES[4000:5000].iloc[:, ::-1])
    assert 2 <= h.shape[1] <= 16 and (h.sum(1) == 1).all()


def test_the_rules_say_what_transform_does():
    pay = np.where(np.arange(900) % 9 == 0, np.nan, 5 * (np.arange(900) % 23))
    table = pd.DataFrame({"pay": pay, "job": ["cook", "pilot", "nurse", "cook"] * 225})
    y = (np.isnan(pay) | (pay > 60)) & (table["job"] != "pilot")
    eraser = CellEraser(strength=0).fit(table, y, sensitive=np.arange(900) < 450)
    new = pd.DataFrame(
        {"pay": [99, np.nan, 99, 5, 99], "job": ["cook", "nurse", "pilot", "cook", "new"]}
    )
    chosen, blank, pilot, poor, unseen = eraser.transform(new).argmax(1)
    assert chosen == blank == unseen and chosen not in (pilot, poor)
    assert eraser.rules_[chosen] == ["(pay >= 62, or is blank) and job is not pilot"]
    assert f"  job is not pilot: cell {chosen}" in eraser.outline_
    with pytest.raises(ValueError, match="'pay' should hold finite numbers"):
        eraser.transform(new.assign(pay="high"))


def test_a_label_that_is_the_attribute_gives_one_cell_and_a_warning():
    with pytest.warns(RuntimeWarning, match="share one cell"):
        assert fitted(ADULT["sex"], strength=8).transform(FEATURES[:5]).shape == (5, 1)


def test_decimals_are_numbers():
    pay = np.random.default_rng(0).uniform(0, 100, 600).round(2)
    floats = pd.DataFrame({"pay": pay}).mask(pay[:, None] < 3)
    exact = floats.map(lambda value: None if np.isnan(value) else Decimal(str(value)))
    one, other = (
        CellEraser().fit(table, pay > 50, sensitive=np.arange(600) % 2) for table in (floats, exact)
    )
    assert other.rules_ == one.rules_ and other.n_features_out_ > 1
    np.testing.assert_array_equal(other.transform(exact), one.transform(floats))


@pytest.mark.parametrize("fitted_as", [bool, "boolean", object, int, "category"])
def test_true_and_1_go_to_the_same_cell(fitted_as):
    owns = pd.DataFrame({"owns": np.arange(200) % 3 == 0})
    table = (owns.astype(int) if fitted_as == "category" else owns).astype(fitted_as)
    eraser = CellEraser().fit(table, owns["owns"], sensitive=np.arange(200) % 2)
    assert eraser.n_features_out_ == 2
    for kind in (bool, "boolean", object, int, float):
        np.testing.assert_array_equal(eraser.transform(owns.astype(kind)), eraser.transform(table))


def test_near_copies_withhold_the_certificate_until_their_people_are_named(tmp_path):
    rng, person = np.random.default_rng(0), np.arange(4000) % 200
    x = rng.normal(size=(200, 6))[person] + 0.05 * rng.normal(size=(4000, 6))
    z = rng.integers(2, size=200)[person]
    CellEraser().fit(x, x[:, 0] > 0, sensitive=z).save(tmp_path / "cells")
    eraser = load_eraser(tmp_path / "cells")
    assert eraser.certificate_ is None and "near-copies" in str(eraser)
    assert eraser.fit(x, x[:, 0] > 0, sensitive=z, person=person).certificate_


def test_a_stored_eraser_names_no_value_that_few_people_share(tmp_path):
    job = np.array(["cook", "pilot"] * 200 + ["astronaut"] * 30 + ["bishop"] * 4)
    person = np.where(job == "astronaut", 999, np.arange(len(job)))
    table, y = pd.DataFrame({"job": job}), job != "cook"
    eraser = CellEraser(certify_share=0).fit(table, y, sensitive=person // 2 % 2, person=person)
    eraser.save(tmp_path / "cells")
    stored = (tmp_path / "cells").read_bytes()
    assert b"astronaut" not in stored and b"bishop" not in stored and b"cook" in stored
    assert (y == (eraser.transform(table) == eraser.transform(table[1:2])).all(1)).all()
