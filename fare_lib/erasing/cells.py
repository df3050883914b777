"""``CellEraser``: a table's rows, sorted into a few cells that reveal little."""

import warnings
from typing import Any, NoReturn, Self, TypedDict

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fare_lib.checks import check_count, check_positive, check_share
from fare_lib.erasing import tree
from fare_lib.erasing.base import Eraser, read_attributes
from fare_lib.erasing.intake import as_table, holds_numbers, numbers_and_text, read_label
from fare_lib.erasing.rules import describe_leaves, outline
from fare_lib.scoring.certificates import certificate, promises
from fare_lib.scoring.copies import has_near_copies
from fare_lib.tables.attributes import Column, coded
from fare_lib.tables.coding import is_rare
from fare_lib.transport.codes import code_contrasts

FEWEST_ROWS = 10
#: The tree may have this many leaves for each cell, and it heeds this share of the strength.
LEAVES_A_CELL, WHILE_GROWING = 3, 0.25
NEAR_COPIES = (
    "No certificate: many rows are near-copies of each other, as one person's rows are, and a "
    "certificate must count each person once. Say whose each row is with person=."
)
_OTHER_SPELLING = {"0": "False", "1": "True", "False": "0", "True": "1"}


class Cells(TypedDict):
    """The tree's splits and each leaf's cell, with what describes and certifies them."""

    is_number: list[bool]
    splits: list[dict[str, Any]]
    cell_of_leaf: np.ndarray
    rules: list[list[str]]
    outline: list[str]
    certificate: dict[str, Any] | None
    has_copies: bool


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
        rules_: For each cell, the conditions that lead to it, as text. They name only values that
            ten people share.
        outline_: The same as an indented tree, a line a branch. ``print`` shows it.
        certificate_: What :func:`~fare_lib.certify` finds on those rows, as a dict. It is None if
            no ``person`` is given and the rows include near-copies, as one person's rows would.

    >>> table = pd.DataFrame({"job": ["cook", "pilot"] * 200, "height": np.arange(400)})
    >>> eraser = CellEraser().fit(table, table["job"] == "pilot", sensitive=table["height"] > 200)
    >>> sorted(eraser.rules_)
    [['job is cook'], ['job is pilot']]
    """

    method, reads_tables = "cells", True
    in_brief = (
        "The cells method sorts the rows into a few categories, called cells, and outputs only a "
        "row's cell. A higher strength hides more."
    )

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

    @classmethod
    def candidates(cls, width: int, leak: float, seed: int, *, few: bool) -> list[Self]:
        strengths = (2.0,) if few else (0.5, 2.0, 8.0)
        # The last audit certifies them, on rows that it held out.
        return [cls(seed, strength=strength, certify_share=0) for strength in strengths]

    def fit(self, X: Any, y: Any = None, *, sensitive: Any = None, person: Any = None) -> Self:
        """Learn from a table of numbers, text and blanks. ``y`` is a class, a number or None.

        With ``person``, a person's rows are all given to the tree or all to the certificate.
        """
        check_positive("strength", self.strength, or_zero=True)
        check_count("max_cells", self.max_cells, least=2)
        check_share("certify_share", self.certify_share, "rows", or_zero=True)
        table = as_table(self, X, reset=True)
        is_number = [holds_numbers(column) for _, column in table.items()]
        table = numbers_and_text(table, is_number)
        if len(table) < FEWEST_ROWS:
            raise ValueError(f"fit needs {FEWEST_ROWS} rows, and has {len(table)} sample(s)")
        typed = read_attributes(sensitive, len(table), person=person, X=X, y=y)
        own = _own_columns(table)
        wanted = own if y is None else read_label(y, len(table)).standardised()
        order = check_random_state(self.random_state).permutation(typed.people.max() + 1)
        is_held = order[typed.people] < round(self.certify_share * len(order))
        if (~is_held).sum() < 2:
            raise ValueError(f"certify_share={self.certify_share} leaves the tree no rows")

        seen, held = table[~is_held].copy(), np.flatnonzero(is_held)
        for name, column in seen.select_dtypes(exclude="number").items():
            seen[name] = column.mask(is_rare(column, typed.people[~is_held]), tree.RARE)
        codes = [code_contrasts(own[~is_held], z.take(~is_held)) for z in typed.columns]
        targets = np.hstack([wanted, *(z.standardised() for z in typed.columns)])[~is_held]
        targets = np.hstack([targets, *codes])
        splits, cell_of_leaf = self._grow(seen, targets - targets.mean(0), wanted.shape[1])
        self.n_features_out_ = int(cell_of_leaf.max()) + 1
        rules = np.array(describe_leaves(splits, seen), dtype=object)
        has_copies = bool(
            len(held) and typed.person is None and has_near_copies(own, typed.columns)
        )
        self.learnt_ = Cells(
            is_number=is_number,
            splits=[split._asdict() for split in splits],
            cell_of_leaf=cell_of_leaf,
            rules=[rules[cell_of_leaf == cell].tolist() for cell in range(self.n_features_out_)],
            outline=outline(splits, cell_of_leaf, seen),
            certificate=None,
            has_copies=has_copies,
        )
        if len(held) and not has_copies and all(np.ptp(z.values[held]) for z in typed.columns):
            cells = cell_of_leaf[tree.find_leaves(splits, table)]
            self.learnt_["certificate"] = certificate(cells, typed.columns, held, typed.people)
        if self.n_features_out_ == 1:
            message = "no split is worth what it reveals, so all rows share one cell"
            warnings.warn(f"{message}; lower strength", RuntimeWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(n, cells)`` numbers: 1 for a row's cell, and 0 for the others."""
        check_is_fitted(self)
        given = as_table(self, X, reset=False)
        table = numbers_and_text(given, self.learnt_["is_number"])
        splits = [tree.Split(**split) for split in self.learnt_["splits"]]
        for split in splits:  # True and 1 are one value, unless they come as text
            if pd.api.types.infer_dtype(given.iloc[:, split.column]) != "string":
                others = {_OTHER_SPELLING[v]: v for v in split.values if v in _OTHER_SPELLING}
                table.isetitem(split.column, table.iloc[:, split.column].replace(others))
        leaves = tree.find_leaves(splits, table)
        return np.eye(self.n_features_out_)[self.learnt_["cell_of_leaf"][leaves]]

    def to_module(self) -> NoReturn:
        """Cells read a table's text, so they are no PyTorch layer."""
        raise TypeError("CellEraser has no module; ScoreEraser on numbers has one, and bins too")

    rules_ = property(lambda self: self.learnt_["rules"])
    outline_ = property(lambda self: self.learnt_["outline"])
    certificate_ = property(lambda self: self.learnt_["certificate"])

    def __str__(self) -> str:
        if not hasattr(self, "learnt_"):
            return repr(self)
        bounds = promises(self.certificate_) if self.certificate_ else ()
        why_not = [NEAR_COPIES] if self.learnt_.get("has_copies") else []
        return "\n".join([*self.outline_, *bounds, *why_not])

    def _grow(
        self, table: pd.DataFrame, targets: np.ndarray, wanted: int
    ) -> tuple[list[tree.Split], np.ndarray]:
        """Return the splits, and each leaf's cell. The first ``wanted`` targets are to be kept."""
        is_wanted = np.arange(targets.shape[1]) < wanted
        weights = np.where(is_wanted, 1, -WHILE_GROWING * self.strength)
        leaves, least = LEAVES_A_CELL * self.max_cells, min(max(len(table) // 100, 5), 50)
        splits = tree.grow(table, targets, weights, leaves=leaves, least=least)
        weights = np.where(is_wanted, 1, -self.strength)
        return splits, tree.merge(tree.find_leaves(splits, table), targets, weights, self.max_cells)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _own_columns(table: pd.DataFrame) -> np.ndarray:
    """Code the table so that each column has an equal part of a total variance of 1."""
    parts = []
    for name, column in table.items():
        if column.dtype.kind == "f":
            parts.append(Column(name, column.rank().fillna(column.count() / 2).to_numpy()))
        else:
            common = column.value_counts().index[:16]
            parts.append(coded(name, column.where(column.isin(common), "")))
    return np.hstack([part.standardised() for part in parts]) / np.sqrt(len(parts))
