"""Any table as vectors, by a coding that is fitted on training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fare_lib.checks import check_choice
from fare_lib.tables.columns import as_numbers, category_codes

#: A categorical column keeps this many of its commonest values.
MOST_CATEGORIES = 32
#: Standardised numbers are clipped here, so that one wild cell cannot swamp a batch.
WILDEST = 5.0
#: From version 2, a column of numbers stores how they were written.
VERSION = 2


@dataclass(frozen=True)
class TableCoding:
    """How each column becomes numbers. :meth:`to_dict` gives plain JSON.

    A continuous column is standardised, and a blank in it becomes 0. If the training rows had
    blanks, a second feature marks them. A categorical column is one-hot; a blank, rare or unseen
    value is all zeros.

    >>> table = pd.DataFrame({"pay": [1.0, 3.0], "job": ["cook", "clerk"]})
    >>> coding = TableCoding.fit(table, {"pay": "continuous", "job": "categorical"})
    >>> coding.encode(pd.DataFrame({"job": ["cook", "pilot"], "pay": [4.0, None]}))
    tensor([[2., 0., 1.],
            [0., 0., 0.]])
    """

    columns: tuple[dict[str, Any], ...]

    @classmethod
    def fit(cls, table: pd.DataFrame, types: Mapping[str, str]) -> Self:
        """Fit the columns in ``types``, each ``continuous`` or ``categorical``, and no others."""
        if not types or not len(table):
            raise ValueError(f"nothing to fit on: {len(table)} rows and {len(types)} columns")
        columns: list[dict[str, Any]] = []
        notation = table.attrs.get("notation", {})
        for name, kind in types.items():
            check_choice(f"type for column {name!r}:", kind, ("continuous", "categorical"))
            column = _column(table, name)
            if column.isna().all():
                raise ValueError(f"column {name!r} is blank in every training row")
            if kind == "continuous":
                values = as_numbers(column)
                constant = np.nanmin(values) == np.nanmax(values)
                scale = 1.0 if constant else float(np.nanstd(values))
                blanks = bool(np.isnan(values).any())
                found: dict[str, Any] = {
                    "mean": float(np.nanmean(values)),
                    "scale": scale,
                    "blanks": blanks,
                }
            else:
                codes, texts = category_codes(column)
                counts = pd.Series(np.bincount(codes[codes >= 0]), texts).groupby(level=0).sum()
                commonest = counts.sort_values(ascending=False, kind="stable")[:MOST_CATEGORIES]
                found = {"categories": sorted(commonest.index)}
            if column.dtype.kind in "iuf":
                found["notation"] = notation.get(name, {"unit": ""})
            columns.append({"name": name, "type": kind, **found})
        return cls(tuple(columns))

    def encode(self, table: pd.DataFrame) -> Tensor:
        """Return ``(n, d)`` features. Columns are found by name, and any others are ignored."""
        parts = []
        for coded in self.columns:
            column = _column(table, coded["name"])
            if coded["type"] == "continuous":
                values = (as_numbers(column)[:, None] - coded["mean"]) / coded["scale"]
                parts.append(np.nan_to_num(values).clip(-WILDEST, WILDEST))
                parts += [np.isnan(values)] if coded["blanks"] else []
            else:
                codes, texts = category_codes(column)
                places = np.append(pd.Index(coded["categories"]).get_indexer(texts), -1)
                parts.append(places[codes, None] == np.arange(len(coded["categories"])))
        return torch.from_numpy(np.hstack(parts, dtype=np.float32))

    def decode(self, features: Tensor) -> pd.DataFrame:
        """Undo :meth:`encode`, but for its clipping. Rare and unseen values come back blank."""
        columns, parts = {}, features.double().split(self.sources().bincount().tolist(), dim=1)
        for coded, part in zip(self.columns, map(Tensor.numpy, parts), strict=True):
            if coded["type"] == "continuous":
                values = part[:, 0] * coded["scale"] + coded["mean"]
                columns[coded["name"]] = np.where(part[:, 1:].any(1), np.nan, values)
            else:
                names = np.array([*coded["categories"], None], dtype=object)
                columns[coded["name"]] = names[np.where(part.any(1), part.argmax(1), -1)]
        return pd.DataFrame(columns)

    def sources(self) -> Tensor:
        """Return ``(d,)``: the number of the column that each feature comes from."""
        widths = [
            1 + coded["blanks"] if coded["type"] == "continuous" else len(coded["categories"])
            for coded in self.columns
        ]
        return torch.repeat_interleave(torch.tensor(widths))

    def to_dict(self) -> dict[str, Any]:
        """Return the coding as plain JSON values."""
        return {"version": VERSION, "columns": [dict(coded) for coded in self.columns]}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Undo :meth:`to_dict`."""
        if stored.get("version") not in range(1, VERSION + 1) or not stored.get("columns"):
            raise ValueError(f"this is not a table coding of version 1 to {VERSION}")
        return cls(tuple(stored["columns"]))


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if (count := list(table.columns).count(name)) != 1:
        raise ValueError(f"the table must have one column named {name!r}, and it has {count}")
    return table[name]
