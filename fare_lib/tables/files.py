"""From a table's file to its cells: as text from CSV and xlsx, and as typed from Parquet."""

import io
import re
import zipfile
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fare_lib.tables import layout
from fare_lib.tables.cells import clean_text, is_number, spelling_key
from fare_lib.tables.columns import distinct_names
from fare_lib.tables.layout import Row, preview
from fare_lib.tables.notes import Note
from fare_lib.tables.typed import through_pandas

LIMITS = {"bytes": 200_000_000, "rows": 2_000_000, "columns": 5_000, "cells": 20_000_000}
#: What a compressed file may unpack to: numbers in Parquet, and bytes in a workbook.
MOST_VALUES, MOST_UNPACKED = 300_000_000, 1_000_000_000
#: A sheet that has one column and at most this many lines is taken for a cover page.
COVER_LINES = 10
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt|(?P<grade>average|mean)")
_NOT_A_TABLE = {
    b"\xd0\xcf\x11\xe0": "an old or locked Excel workbook",
    b"\x1f\x8b": "compressed",
    b"\x93NUMPY": "a NumPy array",
    b"%PDF": "a PDF",
}


class Cells(NamedTuple):
    """A table in which nothing has been guessed: a file's text, or else typed columns.

    Only text has a ``separator``, which says something of how its numbers are written.
    """

    table: pd.DataFrame
    separator: str | None = None


def check_limits(**counts: int) -> None:
    """Refuse a table that is too large, before it is parsed."""
    for unit, count in counts.items():
        if count > LIMITS[unit]:
            raise ValueError(f"the table has {count:,} {unit}, and the limit is {LIMITS[unit]:,}")


def read_file(
    path: Path, wanted: int | None = None, encoding: str | None = None, *, bare: bool = False
) -> Cells:
    """Return the cells of ``wanted`` samples, if that is known. A ``bare`` file needs no header."""
    check_limits(bytes=path.stat().st_size)
    with path.open("rb") as file:
        raw = file.read(LIMITS["bytes"] + 1)  # a pipe does not know its size
    check_limits(bytes=len(raw))
    for magic, kind in _NOT_A_TABLE.items():
        if raw.startswith(magic):
            raise ValueError(f"it is {kind}; save it as CSV, xlsx or Parquet")
    if raw.startswith(b"PAR1"):
        return Cells(_parquet_table(raw, bare=bare))
    notes: list[Note] = []
    if not raw.startswith(b"PK\x03\x04"):
        rows, separator = _text_rows(layout.decode(raw, notes, encoding))
        return _cells(rows, separator, wanted, notes, bare=bare)
    rows, sheets = _sheet_rows(raw)
    try:  # a tab hints at no decimal mark
        return _cells(rows, "\t", wanted, [Note(sheets)] if sheets else [], bare=bare)
    except ValueError as error:
        raise ValueError(f"{error}. It {sheets}" if sheets else str(error)) from None


def _cells(
    rows: list[Row], separator: str, wanted: int | None, notes: list[Note], *, bare: bool
) -> Cells:
    """Find the header among a file's rows, and check those below it."""
    widths = Counter(len(row.cells) for row in rows[: layout.SAMPLE] if any(row.cells))
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    check_limits(rows=len(rows), columns=width, cells=width * len(rows))
    counting = list(map(str, range(width)))
    if bare and rows and rows[0].cells != counting and all(map(is_number, rows[0].cells or "-")):
        rows.insert(0, Row(0, counting))
    start = layout.find_header(rows, wanted=wanted)
    header, names = rows[start], rows[start].cells
    if separator == " " and len(names) == width - 1:  # R and CelebA name no first column
        names.insert(0, "")
    check_limits(columns=len(names), cells=len(names) * len(rows))
    if any(any(row.cells) for row in rows[:start]):
        notes.append(Note(f"took line {header.line} as the header, and skipped what is above it"))
    while not names[-1] and len(names) > width:
        names.pop()
    _check_rows(header, rows[start + 1 :], notes)
    body = _settle_empty_rows(rows[start + 1 :], len(names), wanted, notes)
    table = _named_columns(names, body, notes)
    table.attrs["notes"] = notes
    return Cells(table, separator)


def _parquet_table(raw: bytes, *, bare: bool) -> pd.DataFrame:
    """Check the size that the footer states, and only then unpack. A named index is kept."""
    with through_pandas("Parquet"):
        from pyarrow.parquet import read_metadata

        about = read_metadata(io.BytesIO(raw))
        groups = map(about.row_group, range(about.num_row_groups))
        values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
    width = 0 if bare else about.num_columns  # embeddings have limits of their own
    check_limits(rows=about.num_rows, columns=width, cells=about.num_rows * width)
    if values > MOST_VALUES:
        raise ValueError(f"it holds {values:,} values, and the limit is {MOST_VALUES:,}")
    with through_pandas("Parquet"):
        table = pd.read_parquet(io.BytesIO(raw))
    levels = [] if bare else enumerate(table.index.names)
    named = [level for level, name in levels if name not in (None, "", *table.columns)]
    return table.reset_index(named, allow_duplicates=True).reset_index(drop=True)


def _sheet_rows(raw: bytes) -> tuple[list[Row], str]:
    """Return the rows of the first sheet that is no cover page, and a remark on any others."""
    with through_pandas("a spreadsheet"), zipfile.ZipFile(io.BytesIO(raw)) as archive:
        size = sum(part.file_size for part in archive.infolist())
    if size > MOST_UNPACKED:
        raise ValueError(f"it unpacks to {size:,} bytes, and the limit is {MOST_UNPACKED:,}")
    with through_pandas("a spreadsheet"), pd.ExcelFile(io.BytesIO(raw)) as book:
        names, read = book.sheet_names, {}
        for name in names:
            sheet = pd.read_excel(book, name, header=None, dtype=str, na_filter=False).fillna("")
            read[name] = sheet
            if len(sheet) > COVER_LINES or (sheet != "").any().sum() > 1:
                break
        else:
            name, sheet = max(read.items(), key=lambda pair: len(pair[1]))
        pending = _uncomputed(raw, book.book[name]) if (sheet == "").any(axis=None) else None
    if pending:
        raise ValueError(
            f"cell {pending} of the sheet {name!r} holds a formula that was never computed; "
            "open the file in a spreadsheet program, and save it again"
        )
    others = ", ".join(repr(other) for other in names if other != name)
    remark = f"read only the sheet {name!r}, and not {others}; to read another, move it first"
    lines = enumerate(sheet.to_numpy(), start=1)
    return [Row(line, [cell.strip() for cell in cells]) for line, cells in lines], others and remark


def _uncomputed(raw: bytes, sheet: Any) -> str | None:
    """Find a formula with no stored result. One whose result is empty text is typed as text."""
    from openpyxl import load_workbook

    written = load_workbook(io.BytesIO(raw), read_only=True)[sheet.title]
    for one in (written, sheet):
        one.reset_dimensions()  # a file may misstate them
    for cell, result in zip(chain.from_iterable(written), chain.from_iterable(sheet), strict=True):
        if cell.data_type == "f" and result.value is None and result.data_type == "n":
            return cell.coordinate
    return None


def _text_rows(text: str) -> tuple[list[Row], str]:
    text = text.rstrip("\x1a\x00")
    if re.match(r'(?i)\s*(<[!?]|<(html|table)\b|[\[{]\s*[\[{"])', text):
        raise ValueError("it holds HTML, XML or JSON, not CSV")
    if text.startswith("```"):  # pasted with its code fence
        text = re.sub(r"(?m)^```.*$", "", text)
    lines, separator = max(map(text.count, "\r\n")), layout.find_separator(text)
    check_limits(rows=lines, cells=lines if separator == " " else lines + text.count(separator))
    return list(layout.split_rows(text, separator)), separator


def _named_columns(names: list[str], body: list[Row], notes: list[Note]) -> pd.DataFrame:
    padded = ((row.cells + [""] * len(names))[: len(names)] for row in body)
    named: dict[tuple[str, tuple[str, ...]], None] = {}
    for place, (name, column) in enumerate(zip(names, zip(*padded, strict=True), strict=True)):
        name = clean_text(name)
        if (name, column) in named:
            notes.append(Note(f"dropped an identical copy of column {name!r}"))
        elif name or any(column):
            named[name or f"column {place + 1}", column] = None
    columns = ([cell or None for cell in column] for _, column in named)
    distinct = distinct_names([name for name, _ in named])
    return pd.DataFrame(dict(zip(distinct, columns, strict=True)), dtype=object)


def _check_rows(header: Row, rows: list[Row], notes: list[Note]) -> None:
    """Refuse a row that is ragged, or that is not a sample."""
    filled = [row for row in rows if any(row.cells)]
    if not filled:
        raise ValueError(f"there are no rows below the header on line {header.line}")
    last = filled[-1]
    place, first = next((i, cell) for i, cell in enumerate(last.cells) if cell)
    alone = not any(row.cells[place : place + 1] == [first] for row in filled[:-1])
    total = _TOTAL.fullmatch(spelling_key(first)) if alone else None
    set_apart = len(filled) > 1 and last.line > filled[-2].line + 1
    is_footnote = set_apart and sum(map(bool, last.cells)) == 1 and len(header.cells) > 2
    where = f"line {last.line} ({preview(last)})"
    if total and total["grade"] and all(last.cells) and not set_apart:
        notes.append(Note(f"read {where} as a sample; if it sums up the others, delete it"))
    elif total or is_footnote:
        raise ValueError(f"{where} looks like a total or a footnote; delete it")

    width = len(header.cells)
    if width > 1 and re.fullmatch(r"[-=:]+", "".join(filled[0].cells)):
        raise ValueError(f"line {filled[0].line} is a rule or a row of units, not data; delete it")
    named = max(i for i, name in enumerate(header.cells, start=1) if name)
    for row in filled:
        if len(row.cells) < named or any(row.cells[width:]):
            raise ValueError(
                f"line {row.line} ({preview(row)}) has {len(row.cells)} cells, but the header on "
                f"line {header.line} has {width}; is it cut short, or is a separator not in quotes?"
            )
        if row.cells == header.cells:
            raise ValueError(f"line {row.line} repeats the header; delete it")


def _settle_empty_rows(
    rows: list[Row], width: int, wanted: int | None, notes: list[Note]
) -> list[Row]:
    """Drop all the empty rows or keep all those among the data. Any mixture would be a guess."""
    filled = [row for row in rows if any(row.cells)]
    inside = [row for row in rows if row.line <= filled[-1].line]
    written = [row for row in rows if len(row.cells) >= width or any(row.cells)]  # ",," counts
    readings = [inside, filled] if width == 1 else [filled, inside]
    if wanted is not None:
        readings = [kept for kept in (filled, written, inside, rows) if len(kept) == wanted]
    empty = [row.line for row in inside if not any(row.cells)]
    if not readings:
        besides = f" and {len(empty):,} empty ones, the first on line {empty[0]}" if empty else ""
        raise ValueError(
            f"it has {len(filled):,} rows{besides}, but there are {wanted:,} embeddings"
        )
    if empty:
        verb = "dropped" if len(readings[0]) == len(filled) else "read as blank samples"
        notes.append(Note(f"empty rows were {verb}: {len(empty):,}, the first on line {empty[0]}"))
    return readings[0]
