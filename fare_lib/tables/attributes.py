"""Protected attributes, checked and coded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fare_lib.tables.cells import spelling_key
from fare_lib.tables.columns import MAX_CATEGORIES, as_numbers, column_types, find_column
from fare_lib.tables.notes import Note, notes_on
from fare_lib.tables.typed import as_frame, plain, typed_table

MAX_ATTRIBUTES = 40


@dataclass(frozen=True)
class Column:
    """An attribute or a label: ``(n,)`` floats, or ``(n,)`` indices into ``categories``.

    ``absent`` lists the categories that are declared, but have no row.
    """

    name: str
    values: np.ndarray
    categories: list[str] | None = None
    absent: tuple[str, ...] = ()

    def grouped(self) -> tuple[np.ndarray, list[str]]:
        """Return each row's group and the groups' names. Numbers are cut at their quartiles."""
        if self.categories is not None:
            return self.values, self.categories
        cuts = np.unique(np.quantile(self.values, [0.25, 0.5, 0.75], method="lower"))
        top = self.values.max()
        cuts = (
            cuts[cuts < top] if cuts[0] < top else np.array([self.values[self.values < top].max()])
        )
        groups = np.searchsorted(cuts, self.values)
        spans = [self.values[groups == group] for group in range(len(cuts) + 1)]
        digits = max(0, 2 - int(np.log10(np.diff([self.values.min(), *cuts, top]).max())))
        while len({round(span.min(), digits) for span in spans}) < len(spans) and digits < 20:
            digits += 1  # as few decimals as tell the groups apart
        ends = [
            dict.fromkeys(f"{round(e, digits):.12g}" for e in (s.min(), s.max())) for s in spans
        ]
        return groups, [" to ".join(pair) for pair in ends]


def as_columns(argument: str, values: Any, rows: int, *, most: int = 1) -> pd.DataFrame:
    """Return the typed columns that an argument holds: a column, a table or a dict of columns."""
    frames = []
    for name, part in (values if isinstance(values, Mapping) else {argument: values}).items():
        part = plain(part)
        part = part.rename(name) if isinstance(part, pd.Series) and name != argument else part
        frames.append(frame := as_frame(str(name), part))
        if len(frame) != rows:
            raise ValueError(f"there are {rows:,} embeddings, but {name} has {len(frame):,} rows")
    if not 1 <= (width := sum(frame.shape[1] for frame in frames)) <= most:
        raise ValueError(f"{argument} has {width} columns; it needs one, and may have {most}")
    return typed_table(pd.concat(frames, axis=1))


def with_numbers(table: pd.DataFrame, types: Mapping[str, str] | None) -> pd.DataFrame:
    """Parse the text columns that are continuous, since that may show blanks such as ``?``."""
    kinds = column_types(table, types)["type"]
    texts = [
        name for name in table if kinds[name] == "continuous" and table[name].dtype.kind == "O"
    ]
    return table.assign(**{name: as_numbers(table[name]) for name in texts})


def complete_rows(*tables: pd.DataFrame, drop_blank: bool) -> np.ndarray:
    """Return a mask of the rows without a blank. Refuse blanks, unless they may be dropped."""
    blanks = [(name, c.isna().to_numpy()) for table in tables for name, c in table.items()]
    for name, blank in blanks:
        if blank.any() and not drop_blank:
            words = "".join(f"{n}. So " for n in notes_on([name], *tables) if n.kind == "blank")
            raise ValueError(
                f"{words}column {name!r} is blank in {blank.sum():,} of {len(blank):,} rows, first "
                f"in data row {blank.argmax() + 1}; if those values are truly missing, fill them "
                "in, or leave the rows out with drop_blank=True (--drop-blank)"
            )
    return ~np.any([blank for _, blank in blanks], axis=0)


def as_attributes(
    table: pd.DataFrame, types: Mapping[str, str] | None
) -> tuple[list[Column], list[Note]]:
    """Type and code each sensitive column, and note what is in doubt."""
    given, found = {find_column(table, name) for name in types or {}}, column_types(table, types)
    attributes, notes = [], notes_on(table.columns, found)
    for name, (kind, distinct, _, reason) in found.iterrows():
        if distinct < 2:
            raise ValueError(f"column {name!r} has one value, so there is nothing to recover")
        if kind == "continuous":
            attributes.append(Column(name, as_numbers(table[name])))
        elif kind == "categorical":
            attributes.append(coded(name, table[name]))
        elif name in given:
            raise ValueError(f"column {name!r} must be continuous or categorical to be audited")
        else:
            raise ValueError(
                f"column {name!r} looks like an identifier ({reason}); if it is not, call it "
                "continuous or categorical with types= (--type)"
            )
        if absent := ", ".join(map(repr, attributes[-1].absent)):
            notes.append(Note(f"0 rows are in these declared categories: {absent}", "type", name))
    return attributes, notes


def as_mask(held_out: Any, rows: int) -> np.ndarray:
    """Return ``(n,)`` booleans."""
    mask = np.asarray(plain(held_out))
    if mask.dtype != bool or mask.shape != (rows,):
        raise ValueError(f"held_out must be {rows:,} booleans, got {mask.dtype} {mask.shape}")
    return mask


def people_held_out(people: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Turn a mask of rows into one of people, who are numbered from 0. Nobody may be split."""
    held, total = np.bincount(people, held_out), np.bincount(people)
    if split := int(((held > 0) & (held < total)).sum()):
        raise ValueError(f"held_out splits the rows of {split:,} people; keep each on one side")
    return held > 0


def rows_of(chosen: np.ndarray, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the rows of the ``chosen`` people, person by person, and shuffled within each."""
    rows = rng.permutation(np.flatnonzero(np.isin(people, chosen)))
    return rows[pd.Index(chosen).get_indexer(people[rows]).argsort(kind="stable")]


def coded(name: str, column: pd.Series) -> Column:
    """Number a column's categories in sorted order."""
    codes, values = pd.factorize(column)
    if len(values) > MAX_CATEGORIES:
        raise ValueError(
            f"column {name!r} has {len(values):,} categories, and the limit is {MAX_CATEGORIES}; "
            "merge the rare ones"
        )
    keys = [(spelling_key(v), v) if isinstance(v, str) else v for v in values]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    declared = getattr(column.dtype, "categories", ())
    absent = tuple(category_name(value) for value in declared if value not in values)
    names = [category_name(values[i]) for i in order]
    return Column(name, np.argsort(order)[codes], names, absent)


def category_name(value: Any) -> str:
    """Write a category as text, so that 1 and 1.0 are one."""
    return value if isinstance(value, str) else str(value).removesuffix(".0")
