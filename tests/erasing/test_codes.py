"""Whole numbers are erased as an amount, and also as groups if that is how they act."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fare_lib import CellEraser, LinearEraser, TransportEraser
from fare_lib.data import load_adult
from fare_lib.tables.attributes import Column
from fare_lib.transport.codes import code_contrasts


@pytest.mark.parametrize("count", [20, 50])
@pytest.mark.parametrize("eraser", [LinearEraser(), TransportEraser(rounds=1)], ids=repr)
def test_groups_that_are_numbered_cannot_be_named(eraser, count, brief):
    rng = np.random.default_rng(0)
    z = rng.integers(1, count + 1, 6000)
    x = rng.normal(size=(6000, 24))
    x[:, :6] += 1.5 * rng.normal(size=(count + 1, 6))[z]

    def accuracy(h):
        probe = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-3)
        return probe.fit(h[3000:5000], z[3000:5000]).score(h[5000:], z[5000:])

    erased = eraser.fit(x[:3000], sensitive=z[:3000]).transform(x)
    assert accuracy(erased) < 1 / count + 0.04 and accuracy(x) > 0.5
    assert np.corrcoef(erased[:, -1], x[:, -1])[0, 1] > 0.9


def test_cells_hide_a_numbered_group_in_the_middle():
    rng = np.random.default_rng(0)
    z, skill = rng.integers(1, 21, 4000), rng.normal(size=4000)
    table = pd.DataFrame({"district": np.where(np.isin(z, [10, 11]), "a", "b"), "skill": skill})
    y = skill + 2 * (table["district"] == "a") > 0.5
    cells = CellEraser().fit(table, y, sensitive=z).transform(table).argmax(1)
    shares = (table["district"] == "a").groupby(cells).transform("mean")
    assert shares.var() < 0.05 * (table["district"] == "a").var()
    assert y.groupby(cells).transform("mean").var() > 0.4 * y.var()


def test_a_real_age_stays_an_amount_unless_its_ends_are_alike():
    adult = load_adult("train")[:8000]
    x = pd.get_dummies(adult.drop(columns="age")).to_numpy(float)
    age = Column("age", adult["age"].to_numpy(float))
    assert code_contrasts(x, age).shape[1] == 0
    rng = np.random.default_rng(0)
    years = rng.integers(18, 71, 4000)
    x = np.column_stack([rng.normal(size=(4000, 7)), (years < 27) | (years > 61)])
    (scores,) = code_contrasts(x, Column("age", 1.0 * years)).T
    assert abs(np.corrcoef(scores, x[:, -1])[0, 1]) > 0.99
