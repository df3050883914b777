"""Cells as people type them: blanks, numbers, and several spellings of one category."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from fare_lib.tables.notes import Note

#: Ways to write "no value", compared by :func:`spelling_key`.
BLANKS = {"", "?", "na", "n/a", "nan", "null", "<na>", "#n/a", "#div/0!", "#value!", "#ref!"}
BLANKS |= {"#name?", "#num!", "#null!"}
#: These mean "no value" among numbers. Among words they may be a category.
BLANK_NUMBERS = BLANKS | {"none", "-", "--", "–", "—"}
#: A per cent or currency sign.
UNIT = "[%$¢-¥₠-₿]"

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")
_PLAIN = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:inf(?:inity)?|(?=\{mark}?\d)"
        rf"(?:0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}}){{1,4}})?"
        rf"(?:\{mark}\d*)?(?:e[-+]?\d+)?)",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


class Notation(dict[str, dict[str, str]]):
    """How each column's numbers were written: the ``decimal`` mark, ``separator`` and ``unit``."""

    def __deepcopy__(self, memo: object) -> "Notation":
        return self  # pandas copies a table's attrs whenever a column is taken from it


def clean_text(text: str) -> str:
    """Drop invisible characters and spare spaces, and compose accents."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def spelling_key(text: str) -> str:
    """Return what the spellings of one word share. Use it to match categories between tables.

    >>> spelling_key(" Male") == spelling_key("MALE.")
    True
    """
    return unicodedata.normalize("NFKC", clean_text(text)).casefold().rstrip(". ")


def parse_number(text: str, decimal: str = ".") -> float | None:
    """Read a number with this decimal mark, or return None.

    Digits with a leading zero, or too many for a float, are a code and not a number.
    A currency or percent sign is dropped.

    >>> parse_number("1.234,5", ","), parse_number("($1,200)"), parse_number("007")
    (1234.5, -1200.0, None)
    """
    if decimal == "." and _PLAIN.fullmatch(text):
        return float(text)
    text = unicodedata.normalize("NFKC", clean_text(text)).lower().replace("−", "-")
    if text[:1] + text[-1:] == "()":
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    text = re.sub(rf"^(-?){UNIT} ?| ?{UNIT}$", r"\1", text)
    if not _NUMBERS[decimal].fullmatch(text):
        return None
    return float(re.sub(rf"[^-+\w{decimal}]", "", text).replace(",", "."))


def is_number(text: str) -> bool:
    """Say whether this is a number under either decimal mark."""
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def category_key(text: str) -> str | float:
    """Return what ``1.50`` and ``1.5``, ``02100`` and ``2100``, or ``True`` and ``1`` share."""
    key = spelling_key(text)
    number = parse_number(re.sub(r"^0+(?=\d+$)", "", {"false": "0", "true": "1"}.get(key, key)))
    if number is None or re.search(UNIT, key):  # $5 and 5% are two categories
        return key
    return number if number.is_integer() else float(f"{number:.7g}")  # float32 has no more digits


def parse_columns(
    columns: Mapping[str, Sequence[str]],
    decimal: str | None = None,
    separator: str = ",",
    fitted: Mapping[str, Mapping[str, str]] | None = None,
) -> tuple[dict[str, pd.Series], dict[str, dict[str, str]], list[Note]]:
    """Turn columns of text into numbers or tidy text. Return those, their notation and notes.

    ``1,234`` has two readings. ``decimal`` settles it, or else the other columns do, or else the
    notation that the column was ``fitted`` on. Failing that, ``1.234`` has a decimal point unless
    the separator is a semicolon, and anything else is refused.
    """
    parsed, notes, readings = {}, list[Note](), {}
    for name, cells in columns.items():
        distinct = dict.fromkeys(cells)
        marks = ".," if any("." in cell or "," in cell for cell in distinct) else "."
        found = {mark: _read_numbers(distinct, mark) for mark in marks}
        found = {mark: numbers for mark, numbers in found.items() if numbers}
        if found:
            readings[name] = found, len(found) < len(marks)
        else:
            parsed[name] = _text_column(name, cells, notes)
    shown = {mark for found, is_telling in readings.values() if is_telling for mark in found}
    agreed, notation = decimal or (min(shown) if len(shown) == 1 else None), {}

    for name, (found, is_telling) in readings.items():
        mark, before = min(found) if is_telling else agreed, (fitted or {}).get(name, {})
        mark = mark or (before.get("decimal") if before.get("separator") == separator else None)
        first, *other = found.values()
        cell = next((c for c in first if other and first[c] != other[0][c]), None)
        if cell:  # it has two readings
            usual = separator != ";" and "." in cell and before.get("decimal") != ","
            mark = mark or ("." if usual else None)
            if not mark:
                raise ValueError(
                    f"column {name!r} holds {cell!r}, which may be {first[cell]:g} or "
                    f"{other[0][cell]:g}; give the decimal mark (--decimal, or decimal= in "
                    "Python), or write the numbers with a point and no thousands separator"
                )
            notes.append(Note(f"read {cell!r} as {found[mark][cell]:g}", "number", name))
        parsed[name] = _number_column(columns[name], found.get(mark or ".", first))
        unit = "".join(_units(first))
        notation[name] = {"decimal": mark or "", "separator": separator, "unit": unit}
    return {name: parsed[name] for name in columns}, notation, notes


def _read_numbers(distinct: Iterable[str], decimal: str) -> dict[str, float]:
    numbers = {}
    for cell in distinct:
        number = parse_number(cell, decimal)
        if number is not None:
            numbers[cell] = number
        elif spelling_key(cell) not in BLANK_NUMBERS:
            return {}
    return numbers if len(_units(numbers)) <= 1 else {}  # 50% beside 0.5 is not one scale


def _units(numbers: dict[str, float]) -> set[str]:
    signed = numbers.items() if re.search(UNIT, "".join(numbers)) else ()
    return {"".join(re.findall(UNIT, cell)) for cell, number in signed if number}


def _number_column(cells: Sequence[str], numbers: dict[str, float]) -> pd.Series:
    values = np.array([numbers.get(cell, np.nan) for cell in cells])
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return pd.Series(values.astype(np.int64) if whole else values)


def _text_column(name: str, cells: Sequence[str], notes: list[Note]) -> pd.Series:
    counts = Counter(cells)
    keys = {cell: spelling_key(cell) for cell in counts}
    blanks = {cell for cell, key in keys.items() if key in BLANKS}
    others = counts.keys() - blanks
    if others and all(re.fullmatch("[A-Z]{2}", cell) for cell in others):
        blanks.discard("NA")  # among country codes, it is Namibia or North America
    keep = f"to keep what is written, pass --as-written {shlex.quote(name)} (as_written=)"
    words = sorted(cell for cell in blanks if cell)
    if words:
        notes.append(Note(f"read {', '.join(map(repr, words))} as blank; {keep}", "blank", name))

    # Identifiers and file names stay as they are: a.png and A.png can be two files.
    spelling = {cell: cell for cell in counts if cell not in blanks}
    files = all(re.search(r"\.[a-zA-Z]{3,4}$", cell) for cell in spelling)
    if not files and len(set(keys.values())) <= max(20, len(cells) // 2):
        commonest: dict[str, str] = {}
        for cell in sorted(spelling, key=lambda cell: (-counts[cell], len(cell))):
            spelling[cell] = commonest.setdefault(keys[cell], clean_text(cell))
        merged = [f"{old!r} as {new!r}" for old, new in spelling.items() if clean_text(old) != new]
        if merged:
            more = f" and {len(merged) - 3} more" if len(merged) > 3 else ""
            notes.append(Note(f"read {', '.join(merged[:3])}{more}; {keep}", "spelling", name))
    return pd.Series([spelling.get(cell) for cell in cells], dtype=object)
