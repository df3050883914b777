"""Typed data from NumPy, torch, pandas or polars, taken as they are."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import torch

from fare_lib.tables.cells import BLANKS, clean_text, spelling_key
from fare_lib.tables.columns import MAX_CATEGORIES, distinct_names
from fare_lib.tables.notes import Note, notes_on

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


@contextmanager
def through_pandas(what: str) -> Iterator[None]:
    """Name the missing extra, or else the damage, when pandas cannot take something in."""
    try:
        yield
    except ImportError:
        advice = 'the extra "tables": pip install "fare-lib[tables]", or openpyxl and pyarrow'
        raise ValueError(f"reading {what} needs {advice}") from None
    except MemoryError:
        raise
    except Exception as error:  # each engine has error types of its own
        raise ValueError(f"it is damaged, or is not {what} ({error})") from None


def plain(values: Any) -> Any:
    """Turn tensors into arrays, and polars' or Arrow's data into pandas'. Batches are joined."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if hasattr(type(values), "to_pandas"):
        with through_pandas("a polars table"):
            return values.to_pandas()
    if isinstance(values, list | tuple) and values and hasattr(values[0], "ndim"):
        parts = list(map(plain, values))
        return np.concatenate(parts) if parts[0].ndim > 1 else parts
    return values


def check_order(**given: Any) -> None:
    """Refuse pandas objects that hold the same rows in different orders."""
    indexes = [
        (name, part.index)
        for name, values in given.items()
        for part in (values.values() if isinstance(values, Mapping) else [values])
        if isinstance(part, pd.Series | pd.DataFrame)
    ]
    for (first, one), (second, other) in combinations(indexes, 2):
        if len(one) == len(other) and not one.equals(other) and other.isin(one).all():
            raise ValueError(
                f"{first} and {second} have the same pandas index in different orders; rows are "
                "matched by position, so reorder one, or pass an array if the order is right"
            )


def as_frame(name: str, values: Any) -> pd.DataFrame:
    """Return one column or several, under their own names or else ``name``."""
    values = plain(values)
    if values is None or isinstance(values, str) or not hasattr(values, "__len__"):
        raise ValueError(f"{name} must be a column of values, such as table['sex'], got {values!r}")
    if isinstance(values, pd.Categorical):
        values = pd.Series(values)
    if isinstance(values, pd.Series):
        values = values.to_frame(name if values.name in (None, "") else values.name)
    elif not isinstance(values, pd.DataFrame):
        values = values if isinstance(values, np.ndarray) else np.asarray(values, dtype=object)
        if values.ndim > 2:
            raise ValueError(f"{name} must have shape (n,) or (n, k), got {values.shape}")
        if values.dtype.kind == "U":  # NumPy spells out a NaN that stands among text
            values = np.where(values == "nan", None, values)
        values = pd.DataFrame(values).infer_objects()
        values.columns = [f"{name} {c}" if values.shape[1] > 1 else name for c in values.columns]
    return values.reset_index(drop=True)


def typed_table(table: pd.DataFrame, *, quiet: bool = False) -> pd.DataFrame:
    """Return columns of numbers, declared categories or text. Only empty text becomes a blank.

    >>> typed_table(pd.DataFrame({"gene": ["AA", "Aa ", "NA", ""]}))["gene"].tolist()
    ['AA', 'Aa', 'NA', None]
    """
    names = distinct_names([clean_text(str(name)) for name in table.columns])
    typed = pd.DataFrame(
        {name: _typed(column) for name, (_, column) in zip(names, table.items(), strict=True)}
    )
    notes = notes_on(names, table)
    if not quiet and "notation" not in table.attrs:  # else a file's reader has its say
        notes += [note for name in names for note in _doubts(name, typed[name])]
    typed.attrs = {"notes": notes} | {k: v for k, v in table.attrs.items() if k == "notation"}
    return typed


def _typed(column: pd.Series) -> pd.Series:
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if pd.api.types.infer_dtype(column.cat.categories if declared else column) in _NUMBERS:
        numbers = pd.to_numeric(column) if column.dtype == object else column
        numbers = numbers.astype(float) if numbers.hasnans else numbers
        return pd.Series(column.array if declared else numbers.to_numpy())
    if not declared and pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(str, na_action="ignore")  # dates, booleans, vectors
    codes, values = (column.cat.codes, column.cat.categories) if declared else pd.factorize(column)
    words = [str(value).strip() or None for value in values]
    text = pd.Series(np.array([*words, None], dtype=object)[codes], dtype=object)
    categories = pd.Index(words).dropna().unique() if declared else None
    return text.astype(pd.CategoricalDtype(categories) if declared else object)


def _doubts(name: str, column: pd.Series) -> Iterator[Note]:
    """Name the words that a file's reader would have changed."""
    if column.dtype != object or column.nunique() > MAX_CATEGORIES:
        return
    first: dict[str, str] = {}
    for word in column.dropna().unique():
        key = spelling_key(word)
        if key in BLANKS:
            yield Note(f"kept {word!r} as a value; tidy_table would make it blank", "blank", name)
        elif first.setdefault(key, word) != word:
            merged = f"kept {first[key]!r} and {word!r} apart; tidy_table would merge them"
            yield Note(merged, "spelling", name)
