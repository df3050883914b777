"""What a table's columns are called, and what kind of thing each holds."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fare_lib.checks import check_choice
from fare_lib.tables.cells import is_number, parse_columns, spelling_key
from fare_lib.tables.notes import Note, notes_on

TYPES = ("continuous", "categorical", "identifier", "constant")
#: Whole numbers with at most this many values are taken for codes of categories.
FEW = 10
MAX_CATEGORIES = 100
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|index)$|^unnamed: 0$)|[a-z](Id|ID)$")


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return the column that a user means, whatever the case, spaces, hyphens or underscores.

    >>> find_column(pd.DataFrame(columns=["Marital Status"]), "marital_status")
    'Marital Status'
    """
    names, key = list(table.columns), _name_key(name)
    found = [column for column in names if column == name]
    found = found or [column for column in names if _name_key(column) == key]
    found = found or [c for c in names if _name_key(re.sub(r" \(\d+\)$", "", str(c))) == key]
    if len(found) > 1:
        raise ValueError(f"{name!r} could be any of the columns {_listed(found)}; choose one")
    if not found:
        keys = {_name_key(column): column for column in names}
        close = difflib.get_close_matches(key, keys, n=1)
        hint = f" (did you mean {keys[close[0]]!r}?)" if close else ""
        how = "".join(f". It {note}" for note in notes_on((), table) if "the sheet" in note)
        raise ValueError(
            f"no column is named {name!r}{hint}; the columns are {_listed(names)}{how}"
        )
    return found[0]


def find_columns(table: pd.DataFrame, names: Any) -> list[str]:
    """Find a name, a list of them or None. Commas part names, unless one is in a column's own."""
    if isinstance(names, pd.Series | pd.DataFrame):
        raise ValueError("name the table's columns, as in sensitive=['sex']; do not pass values")
    found = []
    for name in map(str, [] if names is None else [names] if np.isscalar(names) else names):
        try:
            found.append(find_column(table, name))
        except ValueError:
            found += [find_column(table, part) for part in name.split(",") if part.strip()]
    return list(dict.fromkeys(found))


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number every repeated name, the first too, so that none is picked by accident.

    >>> distinct_names(["age", "sex", "Age"])
    ['age (1)', 'sex', 'Age (2)']
    """
    totals, taken, distinct = Counter(map(spelling_key, names)), set(names), []
    last: Counter[str] = Counter()
    for name in names:
        key, new = spelling_key(name), name
        while totals[key] > 1 and new in taken:
            last[key] += 1
            new = f"{name} ({last[key]})"
        distinct.append(new)
    return distinct


def column_types(table: pd.DataFrame, overrides: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Say whether each column is continuous, categorical, an identifier or constant, and why.

    ``overrides`` maps column names to types. Numbers mixed with a few words are refused, unless a
    type is given for them. The result's ``attrs["notes"]`` names the columns that are in doubt.

    >>> table = pd.DataFrame({"id": [7, 8, 9], "sex": ["F", "M", "F"], "pay": [1.5, 2.0, 9.1]})
    >>> column_types(table)["type"].to_dict()
    {'id': 'identifier', 'sex': 'categorical', 'pay': 'continuous'}
    """
    given = {}
    for name, kind in (overrides or {}).items():
        check_choice(f"type for column {name!r}:", kind, TYPES)
        given[find_column(table, name)] = kind
    rows, notes = [], list[Note]()
    for name, column in table.items():
        values = column.dropna()
        kind, reason = (given[name], "given") if name in given else _infer(str(name), values)
        if kind == "continuous":
            as_numbers(column)
        if name not in given:
            notes += (Note(text, "type", name) for text in _doubts(column, reason))
        rows.append((kind, values.nunique(), len(column) - len(values), reason))
    index = pd.Index(table.columns, name="column")
    found = pd.DataFrame(rows, index=index, columns=["type", "distinct", "blank", "reason"])
    found.attrs["notes"] = notes
    return found


def _infer(name: str, values: pd.Series) -> tuple[str, str]:
    distinct = values.nunique()
    if distinct <= 1:
        return "constant", "one value" if distinct else "no values"
    if distinct == 2:
        return "categorical", "two values"
    unique = distinct == len(values)
    named_as_id = ID_NAME.search(name) and (unique or distinct > 100)
    if values.dtype.kind in "iuf":
        if not np.isfinite(values).all() or (values != values.round()).any():
            return "continuous", "numbers"
        if named_as_id and (unique or not name.lower().endswith("index")):
            return "identifier", "named like an identifier"
        if unique and distinct > 20 and values.min() in (0, 1) and values.max() <= distinct:
            return "identifier", "numbers the rows"
        if distinct <= min(FEW, len(values) / 2):
            return "categorical", "a few whole numbers"
        return "continuous", "numbers"

    if named_as_id:
        return "identifier", "named like an identifier"
    sample = [str(value) for value in values.unique()[:1000]]
    seldom = distinct > max(20, len(values) / 2) or (unique and distinct > FEW)
    if isinstance(values.dtype, pd.CategoricalDtype) and not (seldom and distinct > MAX_CATEGORIES):
        return "categorical", "declared as categories"
    codes = all(map(str.isdigit, sample)) and not seldom and distinct <= MAX_CATEGORIES
    codes = codes or any(re.fullmatch(r"0\d+", value) for value in sample)  # such as postcodes
    if distinct > FEW and not codes and sum(map(is_number, sample)) >= 0.8 * len(sample):
        return "continuous", "mostly numbers"  # the check that follows names any stray cell
    if seldom:
        return "identifier", "text that seldom repeats"
    if distinct > FEW and all(re.match(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}", v) for v in sample):
        return "identifier", "dates, which must be turned into numbers to be used"
    return "categorical", "text that repeats"


def _doubts(column: pd.Series, reason: str) -> Iterator[str]:
    values, retype = column.dropna().drop_duplicates(), "give its type with --type (types=)"
    many = len(values) > max(100, min(1000, 0.9 * len(column)))
    repeats = FEW < len(values) < len(column)
    if len(values) == 1 and column.hasnans:
        yield f"it holds only {str(values.iloc[0])!r} and blanks; if a blank means no, {retype}"
    elif many and reason == "numbers" and (values % 1 == 0).all():
        yield f"took {len(values):,} whole numbers as amounts; if they are keys or codes, {retype}"
    elif repeats and reason.startswith("text") and values.astype(str).str.contains(r"\d").all():
        advice = f"if they are amounts or dates, write them as plain numbers and {retype}"
        yield f"took values such as {values.iloc[0]!r} as text; {advice}"


def as_numbers(column: pd.Series) -> np.ndarray:
    """Return a column that must hold numbers, with NaN for a blank, or name its first fault."""
    numbers, problem = column, "mixes decimal marks or units; write its numbers in one way"
    if column.dtype.kind not in "biuf":
        name, cells = str(column.name), column.astype(object).fillna("").map(str).tolist()
        numbers = parse_columns({name: cells})[0][name]
    if numbers.dtype.kind in "biuf" or numbers.isna().all():
        values = numbers.to_numpy(float, na_value=np.nan)
        bad = np.isinf(values)
        if not bad.any():
            return values
    else:
        bad = np.array([isinstance(cell, str) and not is_number(cell) for cell in numbers])
    if bad.any():
        cell = str(column.iloc[bad.argmax()])
        problem = f"should hold finite numbers, but data row {bad.argmax() + 1} holds {cell!r}"
    raise ValueError(f"column {column.name!r} {problem}; correct it, or give it another type")


def category_codes(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Number the values, -1 for a blank, and spell them. One blank turns pandas' 2 into 2.0."""
    codes, values = pd.factorize(column)
    return codes, [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values]


def _name_key(name: object) -> str:
    return re.sub(r"[\s_.-]+", "", spelling_key(str(name)))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 30:,} more" if len(names) > 30 else ""
    return ", ".join(map(repr, names[:30])) + more
