"""Any table as vectors, by a coding that is fitted on training rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fare_lib.checks import check_choice
from fare_lib.tables.columns import FEW, as_numbers, category_codes

#: A categorical column keeps this many of its commonest values.
MOST_CATEGORIES = 32
#: A stored file holds a value only if this many people share it.
MANY_PEOPLE = 10
#: Standardised numbers are clipped here, so that one wild cell cannot swamp a batch.
WILDEST = 5.0
#: The codings' fields are the keys of the stored JSON. Version 2 added ``notation``, and
#: version 3 ``amount`` and ``rare``.
VERSION = 3


@dataclass(frozen=True)
class NumberCoding:
    """A standardised number, and a feature that marks ``blanks`` if the training rows had any.

    ``notation`` says how a column's numbers were written, so that new files are read alike.
    """

    name: str
    mean: float
    scale: float
    blanks: bool
    notation: dict[str, str] | None = None
    type: str = "continuous"

    @classmethod
    def fit(
        cls, column: pd.Series, notation: dict[str, str] | None, people: np.ndarray | None
    ) -> Self:
        values = as_numbers(column)
        scale = 1.0 if np.nanmin(values) == np.nanmax(values) else float(np.nanstd(values))
        blanks = bool(np.isnan(values).any())
        if blanks and people is not None and len(set(people[~np.isnan(values)])) < MANY_PEOPLE:
            return cls(column.name, 0.0, 1.0, blanks, notation)  # the mean would give them away
        return cls(column.name, float(np.nanmean(values)), scale, blanks, notation)

    @property
    def width(self) -> int:
        return 1 + self.blanks

    def encode(self, column: pd.Series) -> np.ndarray:
        values = (as_numbers(column) - self.mean) / self.scale
        both = np.column_stack([np.nan_to_num(values).clip(-WILDEST, WILDEST), np.isnan(values)])
        return both[:, : self.width]

    def decode(self, features: np.ndarray) -> np.ndarray:
        return np.where(features[:, 1:].any(1), np.nan, features[:, 0] * self.scale + self.mean)


@dataclass(frozen=True)
class CategoryCoding:
    """One feature for each of a column's commonest values.

    A few whole numbers may be a count. So they have one more feature, standardised by the mean and
    scale in ``amount``, and any other number also marks the nearest of them. ``rare`` is the share
    of the training rows whose values too few people shared to be stored.
    """

    name: str
    categories: list[str]
    notation: dict[str, str] | None = None
    type: str = "categorical"
    amount: list[float] | None = None
    rare: float = 0.0

    @classmethod
    def fit(
        cls, column: pd.Series, notation: dict[str, str] | None, people: np.ndarray | None
    ) -> Self:
        rare = np.zeros(len(column), bool) if people is None else is_rare(column, people)
        codes, texts = category_codes(column[~rare])
        counts = pd.Series(np.bincount(codes[codes >= 0]), texts).groupby(level=0).sum()
        commonest = counts.sort_values(ascending=False, kind="stable")[:MOST_CATEGORIES]
        values, amount = column.dropna(), None
        is_few = values.dtype.kind in "iuf" and 2 < values.nunique() <= FEW
        if is_few and texts and not (values % 1).any():
            amount = [float(values.mean()), float(values.std(ddof=0))]
        categories = sorted(commonest.index)
        return cls(column.name, categories, notation, amount=amount, rare=float(rare.mean()))

    @property
    def width(self) -> int:
        return len(self.categories) + bool(self.amount)

    def encode(self, column: pd.Series) -> np.ndarray:
        codes, texts = category_codes(column)
        places = np.append(pd.Index(self.categories).get_indexer(texts), -1)
        if not self.amount:
            return places[codes, None] == np.arange(self.width)
        numbers = pd.to_numeric(pd.Series([*texts, None]), errors="coerce").to_numpy(float)
        nearest = np.abs(numbers[:, None] - np.array(self.categories, float)).argmin(1)
        places = np.where((places < 0) & np.isfinite(numbers), nearest, places)
        standard = np.where(places < 0, 0, (numbers - self.amount[0]) / self.amount[1])
        one_hot = places[:, None] == np.arange(len(self.categories))
        return np.column_stack([one_hot, standard.clip(-WILDEST, WILDEST)])[codes]

    def decode(self, features: np.ndarray) -> np.ndarray:
        marks = np.column_stack([features[:, : len(self.categories)], np.ones(len(features))])
        return np.array([*self.categories, None], dtype=object)[marks.argmax(1)]


ColumnCoding = NumberCoding | CategoryCoding
_CODINGS: dict[str, type[ColumnCoding]] = {
    "continuous": NumberCoding,
    "categorical": CategoryCoding,
}


@dataclass(frozen=True)
class TableCoding:
    """How each column becomes numbers. :meth:`to_dict` gives plain JSON.

    A continuous column is standardised, and a blank in it becomes 0. If the training rows had
    blanks, a second feature marks them. A categorical column is one-hot; a blank, rare or unseen
    value is all zeros. Three to ten whole numbers also carry their amount, as they may be a count.

    >>> table = pd.DataFrame({"pay": [1.0, 3.0], "job": ["cook", "clerk"]})
    >>> coding = TableCoding.fit(table, {"pay": "continuous", "job": "categorical"})
    >>> coding.encode(pd.DataFrame({"job": ["cook", "pilot"], "pay": [4.0, None]}))
    tensor([[2., 0., 1.],
            [0., 0., 0.]])
    """

    columns: tuple[ColumnCoding, ...]

    @classmethod
    def fit(
        cls, table: pd.DataFrame, types: Mapping[str, str], *, people: np.ndarray | None = None
    ) -> Self:
        """Fit the columns in ``types``, each ``continuous`` or ``categorical``, and no others.

        With ``(n,)`` ``people``, who say whose each row is, it holds no value that under ten share.
        """
        if not types or not len(table):
            raise ValueError(f"nothing to fit on: {len(table)} rows and {len(types)} columns")
        columns = []
        for name, kind in types.items():
            check_choice(f"type for column {name!r}:", kind, _CODINGS)
            column = _column(table, name)
            if column.isna().all():
                raise ValueError(f"column {name!r} is blank in every training row")
            notation = table.attrs.get("notation", {}).get(name, {"unit": ""})
            is_numeric = column.dtype.kind in "iuf"
            columns.append(_CODINGS[kind].fit(column, notation if is_numeric else None, people))
        if not any(coded.width for coded in columns):
            raise ValueError(f"nothing to fit on: no column has a value that {MANY_PEOPLE} share")
        return cls(tuple(columns))

    def encode(self, table: pd.DataFrame) -> Tensor:
        """Return ``(n, d)`` features. Columns are found by name, and any others are ignored."""
        parts = [coded.encode(_column(table, coded.name)) for coded in self.columns]
        return torch.from_numpy(np.hstack(parts, dtype=np.float32))

    def decode(self, features: Tensor) -> pd.DataFrame:
        """Undo :meth:`encode`, but for its clipping. Rare and unseen values come back blank."""
        parts = features.double().split([coded.width for coded in self.columns], dim=1)
        pairs = zip(self.columns, parts, strict=True)
        return pd.DataFrame({coded.name: coded.decode(part.numpy()) for coded, part in pairs})

    def sources(self) -> Tensor:
        """Return ``(d,)``: the number of the column that each feature comes from."""
        return torch.repeat_interleave(torch.tensor([coded.width for coded in self.columns]))

    def to_dict(self) -> dict[str, Any]:
        """Return the coding as plain JSON values."""
        columns = [{k: v for k, v in asdict(c).items() if v is not None} for c in self.columns]
        return {"version": VERSION, "columns": columns}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Undo :meth:`to_dict`."""
        if stored.get("version") not in range(1, VERSION + 1) or not stored.get("columns"):
            raise ValueError(f"this is not a table coding of version 1 to {VERSION}")
        return cls(tuple(_CODINGS[coded["type"]](**coded) for coded in stored["columns"]))


def is_rare(column: pd.Series, people: np.ndarray) -> np.ndarray:
    """Say which rows hold a value that too few of the ``(n,)`` people share for it to be stored."""
    codes = category_codes(column)[0]
    sharing = pd.Series(people).groupby(codes).transform("nunique").to_numpy()
    return (codes >= 0) & (sharing < MANY_PEOPLE)


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    count = list(table.columns).count(name)
    if count != 1:
        raise ValueError(f"the table must have one column named {name!r}, and it has {count}")
    return table[name]
