"""``CellEraser``: a table's rows, sorted into a few cells that reveal little."""

import warnings
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fare_lib.checks import check_count, check_positive, check_share
from fare_lib.erasing import tree
from fare_lib.erasing.base import Eraser, read_attributes, unit_columns
from fare_lib.erasing.rules import describe_leaves, outline
from fare_lib.reading.labels import as_judged
from fare_lib.scoring.certificates import certificate, promises
from fare_lib.tables.attributes import Column, as_columns, category_name, coded
from fare_lib.tables.columns import as_numbers
from fare_lib.tables.typed import plain

FEWEST_ROWS = 10
#: The tree may have this many leaves for each cell, and it heeds this share of the strength.
LEAVES_A_CELL, WHILE_GROWING = 3, 0.25


class CellEraser(Eraser):
    r"""Sort a table's rows into a few cells that tell much of a label and little of the attributes.

    A tree is grown, and its leaves are then merged into cells c, to raise

    .. math:: R^2(y \mid c) - \gamma \sum_{\text{attributes } z} R^2(z \mid c).

    Without a label, the table's own columns take its place. The output says only which cell a row
    is in, so :func:`~fare_lib.certify` applies. The idea is that of Jovanović et al. (2023).

    Args:
        strength: The :math:`\gamma` above. More hides more, and keeps less.
        max_cells: The most cells, which is the output's greatest width.
        certify_share: The share of the rows that the tree never sees, to certify it. 0 skips that.

    Attributes:
        rules_: For each cell, the conditions that lead to it, as text.
        outline_: The same as an indented tree, a line a branch. ``print`` shows it.
        certificate_: What :func:`~fare_lib.certify` finds on those rows, as a dict.

    >>> table = pd.DataFrame({"job": ["cook", "pilot"] * 200, "height": np.arange(400)})
    >>> eraser = CellEraser().fit(table, table["job"] == "pilot", sensitive=table["height"] > 200)
    >>> sorted(eraser.rules_)
    [['job is cook'], ['job is pilot']]
    """

    def __init__(
        self,
        random_state: Any = 0,
        *,
        strength: float = 2.0,
        max_cells: int = 16,
        certify_share: float = 0.25,
    ) -> None:
        self.random_state, self.strength = random_state, strength
        self.max_cells, self.certify_share = max_cells, certify_share

    def fit(self, X: Any, y: Any = None, *, sensitive: Any = None, person: Any = None) -> Self:
        """Learn from a table of numbers, text and blanks. ``y`` is a class, a number or None.

        With ``person``, a person's rows are all given to the tree or all to the certificate.
        """
        check_positive("strength", self.strength, or_zero=True)
        check_count("max_cells", self.max_cells, least=2)
        check_share("certify_share", self.certify_share, "rows", or_zero=True)
        table = self._table(X, reset=True)
        if len(table) < FEWEST_ROWS:
            raise ValueError(f"fit needs {FEWEST_ROWS} rows, and has {len(table)} sample(s)")
        attributes = read_attributes(sensitive, len(table), X=X, y=y, person=person)
        wanted = _own_columns(table) if y is None else unit_columns(_label(y, len(table)))
        targets = np.hstack([wanted, *map(unit_columns, attributes)])
        is_wanted = np.arange(targets.shape[1]) < wanted.shape[1]
        people = (
            np.arange(len(table))
            if person is None
            else _filled("person", person, len(table)).factorize()[0]
        )
        order = check_random_state(self.random_state).permutation(people.max() + 1)
        is_held = order[people] < round(self.certify_share * len(order))
        if (~is_held).sum() < 2:
            raise ValueError(f"certify_share={self.certify_share} leaves the tree no rows")

        seen, targets = table[~is_held], targets[~is_held] - targets[~is_held].mean(0)
        weights = np.where(is_wanted, 1, -WHILE_GROWING * self.strength)
        sizes = {
            "leaves": LEAVES_A_CELL * self.max_cells,
            "least": min(max(len(seen) // 100, 5), 50),
        }
        splits = tree.grow(seen, targets, weights, **sizes)
        leaves, weights = tree.find_leaves(splits, table), np.where(is_wanted, 1, -self.strength)
        self.cell_of_leaf_ = tree.merge(leaves[~is_held], targets, weights, self.max_cells)
        self.splits_, self.n_features_out_ = (
            list(map(asdict, splits)),
            int(self.cell_of_leaf_.max()) + 1,
        )
        rules = np.array(describe_leaves(splits, seen), dtype=object)
        self.rules_ = [rules[self.cell_of_leaf_ == c].tolist() for c in range(self.n_features_out_)]
        self.outline_ = outline(splits, self.cell_of_leaf_, seen)
        held, cells = np.flatnonzero(is_held), self.cell_of_leaf_[leaves]
        can_certify = len(held) and all(np.ptp(z.values[held]) for z in attributes)
        self.certificate_ = certificate(cells, attributes, held, people) if can_certify else None
        if self.n_features_out_ == 1:
            message = (
                "no split is worth what it reveals, so all rows share one cell; lower strength"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(n, cells)`` numbers: 1 for a row's cell, and 0 for the others."""
        check_is_fitted(self)
        splits = [tree.Split(**split) for split in self.splits_]
        leaves = tree.find_leaves(splits, self._table(X, reset=False))
        return np.eye(self.n_features_out_)[self.cell_of_leaf_[leaves]]

    def __str__(self) -> str:
        if not hasattr(self, "rules_"):
            return repr(self)
        return "\n".join(
            [*self.outline_, *(promises(self.certificate_) if self.certificate_ else ())]
        )

    def _table(self, given: Any, *, reset: bool) -> pd.DataFrame:
        """Return columns of floats, or of text, as they were in ``fit``."""
        given = plain(given)
        if issparse(given):
            raise ValueError("X is a sparse matrix; pass the table before its one-hot coding")
        if not isinstance(given, pd.DataFrame):
            given = check_array(given, dtype=None, ensure_all_finite=False)
        elif not reset and set(getattr(self, "feature_names_in_", [None])) <= set(given):
            given = given[self.feature_names_in_]
        validate_data(self, given, reset=reset, skip_check_array=True)
        table = pd.DataFrame(given).infer_objects().reset_index(drop=True)
        table.columns = getattr(self, "feature_names_in_", [f"x{n}" for n in range(table.shape[1])])
        if reset:
            self.is_number_ = [kind.kind in "iuf" for kind in table.dtypes]
        kinds = zip(table.items(), self.is_number_, strict=True)
        return pd.DataFrame(
            {name: as_numbers(c) if number else _text(c) for (name, c), number in kinds}
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _text(column: pd.Series) -> pd.Series:
    codes, values = pd.factorize(
        column.map(str, na_action="ignore") if column.dtype == object else column
    )
    names = [category_name(value).strip() or None for value in values]
    return pd.Series(np.array([*names, None], dtype=object)[codes], dtype=object)


def _filled(name: str, values: Any, rows: int) -> pd.Series:
    column = as_columns(
        name, values if hasattr(values, "__len__") else np.asarray(values), rows
    ).iloc[:, 0]
    if column.hasnans:
        raise ValueError(f"{name} is blank or NaN in {column.isna().sum():,} rows; leave those out")
    return column


def _label(y: Any, rows: int) -> Column:
    column = _filled("y", y, rows)
    is_number = column.dtype.kind in "iuf" and column.nunique() > 10
    return Column("y", as_numbers(column)) if is_number else as_judged(column).label


def _own_columns(table: pd.DataFrame) -> np.ndarray:
    """Code the table so that each column has an equal part of a total variance of 1."""
    parts = []
    for name, column in table.items():
        if column.dtype.kind == "f":
            parts.append(Column(name, column.rank().fillna(column.count() / 2).to_numpy()))
        else:
            common = column.value_counts().index[:16]
            parts.append(coded(name, column.where(column.isin(common), "")))
    return np.hstack(list(map(unit_columns, parts))) / np.sqrt(len(parts))
