"""A user's table, from a file or from memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from fare_lib.checks import check_choice
from fare_lib.tables.cells import Notation, parse_columns
from fare_lib.tables.columns import find_columns
from fare_lib.tables.files import Cells, check_limits, read_file
from fare_lib.tables.typed import plain, typed_table


def read_table(
    path: Any,
    *,
    rows: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    as_written: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Read a CSV, xlsx or Parquet file, or raise a ValueError that names what is ambiguous.

    Parquet is taken as typed. The others are read as people save them: titles above the header
    are skipped, numbers may have decimal commas, ``Male`` and ``male`` become one category, and
    ``?`` or ``NA`` a blank. ``attrs["notes"]`` has a :class:`Note` on each such guess.

    Args:
        path: The file. A pandas or polars DataFrame in its place is taken as typed.
        rows: How many embeddings the table describes. An empty row may be a spacer or a sample
            with no values, and this count decides which. Without it empty rows are dropped,
            except in a table of one column, where they are blank values. The count also
            decides between two rows that could both be the header.
        decimal: ``"."`` or ``","``, for a file in which nothing shows what ``1,234`` means.
        encoding: Such as ``"gbk"``, for text that is not Unicode or Windows-1252.
        as_written: Columns to keep as text, in which only an empty cell is a blank.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = Path(folder, "staff.csv")
    ...     _ = file.write_text("Staff\\n\\nsex;pay\\nMale;1,5\\nmale ;2,25\\n")
    ...     read_table(file).to_dict("list")
    {'sex': ['Male', 'Male'], 'pay': [1.5, 2.25]}
    """
    cells = read_cells(path, rows=rows, decimal=decimal, encoding=encoding)
    if cells.separator is None:
        return cells.table
    with naming(path):
        return guess_cells(cells, decimal=decimal, keep=find_columns(cells.table, as_written))


def tidy_table(table: pd.DataFrame) -> pd.DataFrame:
    """Guess at a DataFrame's text, as :func:`read_table` does at a file's. No row is moved.

    >>> tidy_table(pd.DataFrame({"sex ": ["Male", "male ", "?"]})).to_dict("list")
    {'sex': ['Male', 'Male', None]}
    """
    return guess_cells(Cells(typed_table(table, quiet=True))).set_axis(table.index)


def guess_cells(
    cells: Cells,
    *,
    decimal: str | None = None,
    keep: Sequence[str] = (),
    fitted: Mapping[str, Mapping[str, str]] | None = None,
) -> pd.DataFrame:
    """Parse all text but the columns to ``keep``. ``attrs["notation"]`` says how numbers looked."""
    table = cells.table
    texts = {
        str(name): column.astype(object).fillna("").tolist()
        for name, column in table.items()
        if name not in keep and isinstance(next(iter(column.dropna()), ""), str)
    }
    parsed, notation, notes = parse_columns(texts, decimal, cells.separator or ",", fitted)
    guessed = pd.DataFrame({name: parsed.get(name, column) for name, column in table.items()})
    guessed.attrs["notes"] = [*table.attrs["notes"], *notes]
    guessed.attrs["notation"] = Notation(table.attrs.get("notation", {}) | notation)
    return guessed


def read_cells(
    source: Any, *, rows: int | None = None, decimal: str | None = None, encoding: str | None = None
) -> Cells:
    """Return a file's cells, or a table's typed columns, with nothing guessed."""
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    with naming(source):
        if isinstance(source, str | Path):
            table, separator = read_file(Path(source).expanduser(), rows, encoding)
            if separator is not None:
                return Cells(table, separator)
        else:
            table = plain(source)
        if not isinstance(table, pd.DataFrame):
            raise ValueError(f"the table must be a DataFrame or a path, got {type(table).__name__}")
        if decimal or encoding:
            raise ValueError("decimal= or encoding= is for CSV files; this table is taken as typed")
        if rows not in (None, len(table)):
            raise ValueError(
                f"there are {rows:,} embeddings, but the table has {len(table):,} rows"
            )
        if not len(table):
            raise ValueError("the table has no rows")
        check_limits(rows=len(table), cells=table.size)
        return Cells(typed_table(table))


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """If the source is a path, put it before any error's message."""
    try:
        yield
    except ValueError as error:
        is_path = isinstance(source, str | Path)
        raise ValueError(f"{source}: {error}" if is_path else str(error)) from None
