"""The erasers as scikit-learn transformers, and their files."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fare_lib import CellEraser, LinearEraser, ScoreEraser, TransportEraser, load_eraser
from fare_lib.files import load_tree, save_tree

RNG = np.random.default_rng(0)
Z = RNG.choice(["f", "m"], 600)
X = pd.DataFrame(RNG.normal(size=(600, 3)) + np.outer(Z == "m", [3, 0, 0]), columns=list("abc"))
Y = X["b"] > 0
ERASERS = [TransportEraser(), TransportEraser(2), CellEraser(), LinearEraser()]
ERASERS += [ScoreEraser(0.2), ScoreEraser(0.2, bins=4)]
pytestmark = [
    pytest.mark.usefixtures("brief"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


class Alternating:
    """scikit-learn's checks pass no attribute, so give every other row to each group."""

    def fit(self, X, y=None):
        rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return super().fit(X, y, sensitive=np.arange(rows) % 2)


class CheckedTransport(Alternating, TransportEraser):
    pass


class CheckedCells(Alternating, CellEraser):
    pass


class CheckedLinear(Alternating, LinearEraser):
    pass


class CheckedScores(Alternating, ScoreEraser):
    pass


@parametrize_with_checks([CheckedLinear(), CheckedTransport(), CheckedCells(), CheckedScores()])
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("eraser", ERASERS, ids=repr)
def test_sensitive_is_routed_through_a_pipeline_and_cross_validation(eraser):
    pipeline = make_pipeline(eraser, LogisticRegression())
    with config_context(enable_metadata_routing=True):
        assert cross_val_score(pipeline, X, Y, params={"sensitive": Z}, cv=2).mean() > 0.85
    assert pipeline.fit(X, Y, **{f"{pipeline.steps[0][0]}__sensitive": Z}).score(X, Y) > 0.85
    with pytest.raises(ValueError, match="needs the protected attributes"):
        pipeline.fit(X, Y)


@pytest.mark.parametrize("eraser", ERASERS, ids=repr)
def test_a_saved_eraser_gives_the_same_rows_and_replaces_nothing(eraser, tmp_path):
    eraser.fit(X, Y, sensitive=Z).save(path := tmp_path / "eraser.safetensors")
    again = load_eraser(path)
    np.testing.assert_allclose(again.transform(X), eraser.transform(X), atol=1e-12)
    assert str(again) == str(eraser) and list(again.feature_names_in_) == list("abc")
    with pytest.raises(FileExistsError):
        eraser.save(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        load_eraser(path)


@pytest.mark.parametrize("eraser", ERASERS, ids=repr)
@pytest.mark.parametrize(
    ("sensitive", "message"),
    [
        (Z[1:], "599 rows"),
        (np.where(np.arange(600) == 5, None, Z), "blank in 1 rows"),
        (pd.Series(Z)[::-1], "different orders"),
        (np.ones(600), "one value"),
    ],
)
def test_bad_attributes_are_refused(eraser, sensitive, message):
    with pytest.raises(ValueError, match=message):
        eraser.fit(X, Y, sensitive=sensitive)


def test_a_file_names_no_class_and_an_unknown_eraser_is_refused(tmp_path):
    CheckedLinear().fit(X).save(path := tmp_path / "eraser.safetensors")
    assert type(load_eraser(path)) is LinearEraser and b"Linear" not in path.read_bytes()
    save_tree(path, "eraser", load_tree(path, "eraser") | {"method": "mine"})
    with pytest.raises(ValueError, match="unknown eraser 'mine'"):
        load_eraser(path)


@pytest.mark.parametrize("eraser", ERASERS, ids=repr)
def test_the_global_pandas_output_gives_the_same_rows_under_their_index(eraser):
    table = X.set_axis(X.index + 1000)
    wanted = eraser.fit(table, Y.to_numpy(), sensitive=Z).transform(table)
    with config_context(transform_output="pandas"):
        found = eraser.fit_transform(table, Y.to_numpy(), sensitive=Z)
    np.testing.assert_array_equal(found, wanted)
    assert found.index.equals(table.index) and found.columns.is_unique


def test_a_subclass_opens_with_the_same_numbers_or_is_refused_when_saved(tmp_path):
    class Noted(CellEraser):
        def __init__(self, note="mine"):
            super().__init__(max_cells=3)
            self.note = note

    class Doubled(LinearEraser):
        def transform(self, X):
            return 2 * super().transform(X)

    class Renamed(LinearEraser):
        method = "mine"

    (eraser := Noted().fit(X, Y, sensitive=Z)).save(tmp_path / "noted")
    again = load_eraser(tmp_path / "noted")
    np.testing.assert_array_equal(again.transform(X), eraser.transform(X))
    assert again.max_cells == 3
    for kind in (Doubled, Renamed):
        with pytest.raises(ValueError, match="cannot be saved"):
            kind().fit(X, sensitive=Z).save(tmp_path / "other")
