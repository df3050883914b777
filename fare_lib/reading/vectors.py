"""Embeddings, from memory or from a file, as one matrix of finite numbers."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open
from scipy.sparse import issparse

from fare_lib.tables.columns import ID_NAME, column_types
from fare_lib.tables.files import MOST_VALUES, Cells, read_file
from fare_lib.tables.read import guess_cells, naming
from fare_lib.tables.typed import plain

MAX_ROWS, MAX_DIMENSIONS, MAX_VALUES = 2_000_000, 4_096, MOST_VALUES
#: Names a file that can only hold arrays, and perhaps one of them.
ARRAY_FILE = re.compile(r"(?i)(?P<file>.*\.(?P<kind>npy|npz|safetensors))(?::(?P<array>.+))?")


def check_size(rows: int, width: int) -> None:
    """Refuse vectors that would be too many to hold and to audit, before they are made."""
    if rows > MAX_ROWS or width > MAX_DIMENSIONS or rows * width > MAX_VALUES:
        raise ValueError(
            f"the input is {rows:,} rows of {width:,} numbers, and the limits are {MAX_ROWS:,} "
            f"rows, {MAX_DIMENSIONS:,} numbers and {MAX_VALUES:,} in all; use a part at a time"
        )


def read_embeddings(source: Any) -> np.ndarray:
    """Return ``(n, d)`` finite numbers, or say what is wrong with them.

    Args:
        source: An array, a tensor, a table of numbers, a list or column of vectors, or a list of
            batches. Or the path of a ``.npy``, ``.npz``, safetensors, CSV, xlsx or Parquet file.
            ``FILE.npz:NAME`` picks one array of several. No pickle is read.

    >>> read_embeddings(pd.Series([[1.0, 2.0], [3.0, 4.0]])).shape
    (2, 2)
    """
    values = opened(source)
    if issparse(values):
        raise ValueError("the embeddings are a sparse matrix; pass embeddings.toarray()")
    if isinstance(values, pd.DataFrame) and len(values):
        nested = [column for _, column in values.items() if np.ndim(_vector(column.iloc[0]))]
        values = nested[0] if len(nested) == 1 else values
    if isinstance(values, pd.DataFrame):
        _check_no_identifier(values)
    if isinstance(values, pd.Series) and values.dtype.kind == "O":
        values = list(map(_vector, values))
    if isinstance(values, list) and len({np.shape(row) for row in values}) > 1:
        raise ValueError("the embeddings are not all equally long")
    h = np.asarray(values)
    if h.ndim not in (1, 2) or not h.size:
        raise ValueError(f"the embeddings must have shape (rows, dimensions), got {h.shape}")
    h = h.reshape(len(h), -1)
    check_size(*h.shape)
    if h.dtype.kind not in "biuf":
        try:
            h = h.astype(np.float64, casting="unsafe" if h.dtype == object else "safe")
        except (TypeError, ValueError) as error:
            raise ValueError(f"the embeddings must be real numbers: {error}") from None
    bad = np.flatnonzero(~np.isfinite(h).all(1))
    if len(bad):
        raise ValueError(
            f"the embeddings are NaN or infinite in {len(bad):,} rows, "
            f"first in row {bad[0]} (counting from 0)"
        )
    return h


def opened(source: Any) -> Any:
    """Return embeddings as an array or a pandas object, with a file read and nothing checked."""
    return plain(_load(source) if isinstance(source, str | Path) else source)


def column_names(values: Any) -> list[str] | None:
    """Return the names of embeddings that come as a table, with a column for each dimension."""
    if not isinstance(values, pd.DataFrame) or not len(values):
        return None
    names = list(map(str, values.columns))
    is_nested = any(np.ndim(_vector(cell)) for cell in values.iloc[0])
    return None if is_nested or len(set(names)) < len(names) else names


def in_order(source: Any, wanted: list[str] | None) -> Any:
    """Put a table's columns in the order ``wanted``. Without those names, the order stands.

    >>> list(in_order(pd.DataFrame({"e1": [1.0], "e0": [0.0]}), ["e0", "e1"]))
    ['e0', 'e1']
    """
    values = opened(source)
    names = column_names(values)
    if not (names and wanted):
        return values
    missing = pd.Index(wanted).difference(names, sort=False)
    if missing.empty:
        return values.set_axis(names, axis=1)[wanted]
    only_numbered = list(map(str, range(len(wanted)))) in (names, wanted)
    if len(missing) < len(wanted) and not only_numbered:
        raise ValueError(f"the embeddings lack the column {missing[0]!r}, which training had")
    return values


def _vector(cell: Any) -> Any:
    """Read a cell such as ``[0.5, 1.5]``, as a CSV file holds a list."""
    if isinstance(cell, str) and cell.startswith("["):
        return np.array(cell.strip("[]").replace(",", " ").split(), dtype=float)
    return plain(cell)


def _load(source: str | Path) -> Any:
    named = ARRAY_FILE.fullmatch(str(source))
    path = Path(named["file"] if named else source).expanduser()
    with path.open("rb") as file:
        kind = "npy" if file.read(6) == b"\x93NUMPY" else named and named["kind"].lower()
    if not kind and path.suffix.lower() in (".pt", ".pth", ".pkl", ".pickle"):
        raise ValueError(f"{path}: save it with numpy.save. No pickle is read, as one can run code")
    if not kind:
        with naming(path):
            return _from_table(path)
    wanted = named and named["array"]
    with _as_array_file(path):
        name, shape = _header(path, kind, wanted)
    check_size(shape[0] if shape else 1, math.prod(shape[1:]))
    with _as_array_file(path):
        if kind == "safetensors":
            with safe_open(path, framework="pt") as stored:
                return stored.get_tensor(name)
        found = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(found, np.ndarray):
            return found
        with found:
            return found[name]


@contextmanager
def _as_array_file(path: Path) -> Iterator[None]:
    try:
        yield
    except LookupError as error:
        raise ValueError(error.args[0]) from None
    except (ValueError, EOFError, SafetensorError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is cut short, or is not an array of numbers: {error}") from None


def _header(path: Path, kind: str, wanted: str | None) -> tuple[str, Sequence[int]]:
    """Return the name and the shape of the array that is meant, without reading its values."""
    if kind == "safetensors":
        with safe_open(path, framework="numpy") as stored:  # torch would map a huge file at once
            name = _chosen(path, stored.keys(), wanted)
            return name, stored.get_slice(name).get_shape()
    found = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(found, np.ndarray):
        return "", found.shape
    with found:
        name = _chosen(path, found.files, wanted)
        with found.zip.open(found.zip.namelist()[found.files.index(name)]) as member:
            is_first = npy.read_magic(member) == (1, 0)
            read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            return name, read(member)[0]


def _chosen(path: Path, names: list[str], wanted: str | None) -> str:
    if wanted in names or (not wanted and len(names) == 1):
        return wanted or names[0]
    raise LookupError(f"{path} holds the arrays {', '.join(names)}; choose one as {path}:NAME")


def _from_table(path: Path) -> pd.DataFrame:
    table, separator = read_file(path, bare=True)
    if separator is None:
        return table
    table = table.drop(columns="column 1", errors="ignore")  # pandas' unnamed index
    return guess_cells(Cells(table, separator))


def _check_no_identifier(table: pd.DataFrame) -> None:
    """In a table that is sorted by group, a column that numbers the rows gives the group away."""
    for name, column in table.select_dtypes("number").items():
        if column.dtype.kind in "iu" or ID_NAME.search(str(name)):
            ((kind, *_, reason),) = column_types(column.to_frame(str(name))).to_numpy()
            if kind == "identifier":
                raise ValueError(
                    f"the embeddings' column {name!r} is no dimension ({reason}); delete it"
                )
