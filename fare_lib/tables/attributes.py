"""Protected attributes, typed and checked once: a :class:`Column` each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from fare_lib.checks import check_flag
from fare_lib.tables.cells import spelling_key
from fare_lib.tables.columns import MAX_CATEGORIES, as_numbers, column_types, find_column
from fare_lib.tables.notes import Note, notes_on
from fare_lib.tables.typed import as_frame, check_order, plain, typed_table

MAX_ATTRIBUTES = 40
#: Whole numbers may be codes of groups if there are this many rows for each of them.
ROWS_A_CODE = 10
#: An outlier lies this many times farther out than 95% of the values.
WILD = 10.0


@dataclass(frozen=True)
class Column:
    """An attribute or a label: ``(n,)`` floats, or ``(n,)`` indices into ``categories``.

    ``absent`` lists the categories that are known, but have no row.

    >>> Column("sex", np.array([0, 1, 1]), ["f", "m"]).matrix().tolist()
    [[0.0], [1.0], [1.0]]
    """

    name: str
    values: np.ndarray
    categories: list[str] | None = None
    absent: tuple[str, ...] = ()

    def matrix(self, *, every_category: bool = False) -> np.ndarray:
        """Return ``(n, k)`` floats: the numbers in one column, or the categories one-hot.

        Two categories need only the second one's column, unless ``every_category`` is set.
        """
        if self.categories is None:
            return self.values[:, None]
        one_hot = np.eye(len(self.categories))[self.values]
        return one_hot[:, 1:] if len(self.categories) == 2 and not every_category else one_hot

    def standardised(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the matrix, centred on these rows and scaled to a total variance of 1 there."""
        matrix = self.matrix()
        return (matrix - matrix[rows].mean(0)) / np.sqrt(matrix[rows].var(0).sum() or 1)

    def ranked(self) -> Self:
        """Replace numbers by their ranks from 1 to n, which ties share. Categories stay."""
        if self.categories is not None:
            return self
        return replace(self, values=pd.Series(self.values).rank().to_numpy())

    def tamed(self) -> Self:
        """Clip a number's outliers, such as 9999 for an unknown age, to the others' range."""
        if self.categories is not None:
            return self
        low = np.quantile(self.values, 0.05, method="higher")
        high = np.quantile(self.values, 0.95, method="lower")
        beyond = np.maximum(low - self.values, self.values - high)
        usual = self.values[beyond <= WILD * (high - low or np.inf)]
        return replace(self, values=self.values.clip(usual.min(), usual.max()))

    def as_codes(self) -> Self | None:
        """Read whole numbers as the codes of groups, if that is what they may be.

        >>> Column("site", np.tile([1.0, 2.0, 7.0], 10)).as_codes().categories
        ['1', '2', '7']
        """
        if self.categories is not None or (self.values % 1).any():
            return None
        distinct, codes = np.unique(self.values, return_inverse=True)
        if not 2 < len(distinct) <= min(MAX_CATEGORIES, len(codes) / ROWS_A_CODE):
            return None
        return replace(self, values=codes, categories=[f"{value:.0f}" for value in distinct])

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return these rows. A category that has none of them becomes absent."""
        if self.categories is None:
            return replace(self, values=self.values[rows])
        present, values = np.unique(self.values[rows], return_inverse=True)
        kept = [self.categories[code] for code in present]
        lost = [name for name in self.categories if name not in kept]
        return replace(self, values=values, categories=kept, absent=(*self.absent, *lost))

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


@dataclass(frozen=True)
class Sensitive:
    """The protected attributes of n rows, as :func:`read_sensitive` returns them.

    Attributes:
        columns: One for each attribute. None has a blank.
        rows: ``(n,)``, each row's place in the user's data, from which blank rows were dropped.
        person: ``(n,)`` numbers from 0 that say whose row it is, or None if nobody was named.
        notes: What was in doubt when the columns were typed.
    """

    columns: list[Column]
    rows: np.ndarray
    person: np.ndarray | None = None
    notes: tuple[Note, ...] = ()

    @property
    def people(self) -> np.ndarray:
        """Each row's person. If nobody was named, every row is a person of its own."""
        return np.arange(len(self.rows)) if self.person is None else self.person

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return these of the n rows, with their people numbered afresh."""
        person = None if self.person is None else pd.factorize(self.person[rows])[0]
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[rows], person=person)


def read_sensitive(
    sensitive: Any,
    rows: int,
    *,
    types: Mapping[str, str] | None = None,
    person: Any = None,
    drop_blank: bool = False,
    beside: Sequence[pd.DataFrame] = (),
    amounts: bool = False,
) -> Sensitive:
    """Type and check the ``sensitive`` argument of an audit, a certificate, an eraser or a fit.

    Args:
        sensitive: A column, a table or a dict of columns. A :class:`Sensitive`, or a list of
            :class:`Column`, is typed already and passes through.
        rows: How many rows it must have.
        types: ``"continuous"`` or ``"categorical"`` by name, where the guess is wrong.
        person: ``(rows,)`` identifiers, if a person has several rows.
        drop_blank: Leave out the rows with a blank, instead of refusing them.
        beside: Other typed columns of the same rows, such as a label, whose blanks count too.
        amounts: Take more than 20 distinct numbers for amounts, even if they look like keys.

    >>> found = read_sensitive({"sex": ["f", None, "m"]}, 3, drop_blank=True)
    >>> found.columns[0].categories, found.rows.tolist()
    (['f', 'm'], [0, 2])
    """
    check_flag("drop_blank", drop_blank)
    if isinstance(sensitive, list) and is_typed(sensitive):
        sensitive = Sensitive(sensitive, np.arange(len(sensitive[0].values)))
    check_order(sensitive=sensitive, person=person)
    names = [] if person is None else [as_columns("person", person, rows)]
    if isinstance(sensitive, Sensitive):
        if len(sensitive.rows) != rows:
            raise ValueError(f"there are {rows:,} rows, but sensitive has {len(sensitive.rows):,}")
        kept = _complete_rows(rows, [*beside, *names], drop_blank=drop_blank)
        found = replace(sensitive.take(kept), rows=kept)
    else:
        table = as_columns("sensitive", sensitive, rows, most=MAX_ATTRIBUTES)
        if amounts:
            many = [name for name in table.select_dtypes("number") if table[name].nunique() > 20]
            types = dict.fromkeys(many, "continuous") | dict(types or {})
        notes = notes_on([name for part in (table, *beside) for name in part], table, *beside)
        table = with_numbers(table, types)
        kept = _complete_rows(rows, [table, *beside, *names], drop_blank=drop_blank)
        columns, doubts = _as_attributes(table.iloc[kept], types)
        found = Sensitive(columns, kept, notes=(*notes, *doubts))
    if names:
        found = replace(found, person=pd.factorize(names[0].iloc[kept, 0])[0])
    return found


def is_typed(sensitive: Any) -> bool:
    """Say whether this is a :class:`Sensitive` or a list of :class:`Column`."""
    first = sensitive[0] if isinstance(sensitive, list) and sensitive else sensitive
    return isinstance(first, Sensitive | Column)


def as_columns(argument: str, values: Any, rows: int, *, most: int = 1) -> pd.DataFrame:
    """Return the typed columns that an argument holds: a column, a table or a dict of columns."""
    frames = []
    for name, part in (values if isinstance(values, Mapping) else {argument: values}).items():
        part = plain(part)
        part = part.rename(name) if isinstance(part, pd.Series) and name != argument else part
        frame = as_frame(str(name), part)
        frames.append(frame)
        if len(frame) != rows:
            raise ValueError(f"there are {rows:,} embeddings, but {name} has {len(frame):,} rows")
    width = sum(frame.shape[1] for frame in frames)
    if not 1 <= width <= most:
        raise ValueError(f"{argument} has {width} columns; it needs one, and may have {most}")
    return typed_table(pd.concat(frames, axis=1))


def with_numbers(table: pd.DataFrame, types: Mapping[str, str] | None) -> pd.DataFrame:
    """Parse the text columns that are continuous, since that may show blanks such as ``?``."""
    kinds = column_types(table, types)["type"]
    texts = [
        name for name in table if kinds[name] == "continuous" and table[name].dtype.kind == "O"
    ]
    return table.assign(**{name: as_numbers(table[name]) for name in texts})


def _complete_rows(rows: int, tables: list[pd.DataFrame], *, drop_blank: bool) -> np.ndarray:
    """Return the rows without a blank. Refuse blanks, unless they may be dropped."""
    is_complete = np.ones(rows, bool)
    for name, column in chain.from_iterable(table.items() for table in tables):
        blank = column.isna().to_numpy()
        is_complete &= ~blank
        if blank.any() and not drop_blank:
            words = "".join(f"{n}. So " for n in notes_on([name], *tables) if n.kind == "blank")
            raise ValueError(
                f"{words}column {name!r} is blank in {blank.sum():,} of {len(blank):,} rows, first "
                f"in data row {blank.argmax() + 1}; if those values are truly missing, fill them "
                "in, or leave the rows out, as audit, certify and fit do with drop_blank=True "
                "(--drop-blank)"
            )
    return np.flatnonzero(is_complete)


def _as_attributes(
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
        if attributes[-1].absent:
            absent = ", ".join(map(repr, attributes[-1].absent))
            notes.append(Note(f"0 rows are in these declared categories: {absent}", "type", name))
    return attributes, notes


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
