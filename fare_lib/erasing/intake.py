"""A table of numbers, text and blanks, and its label, as an eraser takes them from a program."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from fare_lib.reading.labels import as_judged
from fare_lib.tables.attributes import Column, as_columns, category_name
from fare_lib.tables.columns import as_numbers
from fare_lib.tables.typed import plain


def as_table(eraser: BaseEstimator, given: Any, *, reset: bool) -> pd.DataFrame:
    """Return the input as a table, with the columns of ``fit`` in their order."""
    given = plain(given)
    if issparse(given):
        raise ValueError("X is a sparse matrix; pass the table before its one-hot coding")
    if not isinstance(given, pd.DataFrame):
        given = check_array(given, dtype=None, ensure_all_finite=False)
    elif not reset and set(getattr(eraser, "feature_names_in_", [None])) <= set(given):
        given = given[eraser.feature_names_in_]
    validate_data(eraser, given, reset=reset, skip_check_array=True)
    table = pd.DataFrame(given).infer_objects().reset_index(drop=True)
    table.columns = getattr(eraser, "feature_names_in_", [f"x{n}" for n in range(table.shape[1])])
    return table


def holds_numbers(column: pd.Series) -> bool:
    """Say whether a column is numeric. A database's ``Decimal`` values are, and booleans not."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.kind in "iuf"
    values = column.dropna()
    return len(values) > 0 and all(isinstance(v, Number) and type(v) is not bool for v in values)


def numbers_and_text(table: pd.DataFrame, is_number: list[bool]) -> pd.DataFrame:
    """Return each column as floats or as text, with NaN or None for a blank."""
    kinds = zip(table.items(), is_number, strict=True)
    return pd.DataFrame({n: _numbers(c) if number else _text(c) for (n, c), number in kinds})


def _numbers(column: pd.Series) -> np.ndarray:
    is_plain = pd.api.types.infer_dtype(column) in ("boolean", "decimal")
    return as_numbers(column.map(float, na_action="ignore") if is_plain else column)


def _text(column: pd.Series) -> pd.Series:
    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    codes, values = pd.factorize(column)
    names = [category_name(value).strip() or None for value in values]
    return pd.Series(np.array([*names, None], dtype=object)[codes], dtype=object)


def read_label(y: Any, rows: int) -> Column:
    """Type one label. More than ten distinct numbers are amounts, and all else is classes."""
    if isinstance(y, Column):
        return y
    column = as_columns("y", y if hasattr(y, "__len__") else np.asarray(y), rows).iloc[:, 0]
    if column.hasnans:
        raise ValueError(f"y is blank or NaN in {column.isna().sum():,} rows; leave those out")
    is_number = column.dtype.kind in "iuf" and column.nunique() > 10
    return Column("y", as_numbers(column)) if is_number else as_judged(column).label
