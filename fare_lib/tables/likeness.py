"""Columns that go with the protected ones: their copies, and the key that names each person."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fare_lib.tables.columns import ID_NAME, MAX_CATEGORIES

#: Rows agree in a column if they differ this little, where rows at random differ by 1.
ALIKE = 0.05
#: Fewer pairs of rows than this show nothing. At most ``SAMPLE`` rows are compared for a copy.
FEWEST, SAMPLE = 30, 5000
_PERSON = re.compile(
    r"(?i)(person|patient|subject|participant|customer|user|employee|student|mrn)"
    r"[\W_]*(id|no|nr|nbr|num|number|key|code)?"
)


def person_column(
    table: pd.DataFrame, protected: Sequence[str], others: Sequence[str]
) -> str | None:
    """Return the one of the ``others`` that says whose row it is, if people have several rows.

    Its values repeat, and the rows that share one agree in the protected columns. It must be text
    with many values, or be named like a key. Then one protected column that agrees is enough.

    >>> table = pd.DataFrame({"patient_id": np.arange(90) // 3, "sex": np.arange(90) // 45})
    >>> person_column(table, ["sex"], ["patient_id"])
    'patient_id'
    """
    found = {}
    for name in others:
        is_named = ID_NAME.search(name) or _PERSON.fullmatch(name)
        if not is_named and table[name].dtype.kind != "O":
            continue
        keys, values = pd.factorize(table[name])
        if len(values) <= (10 if is_named else MAX_CATEGORIES):
            continue
        rows = np.flatnonzero(keys >= 0)
        rows = rows[np.argsort(keys[rows], kind="stable")]
        repeats = keys[rows[1:]] == keys[rows[:-1]]
        apart = [_apart(table[z].iloc[rows], repeats) for z in protected]
        if (min if is_named else max)(apart) < 2 * ALIKE:
            found[name] = not is_named, len(values)
    return min(found, key=found.__getitem__, default=None)


def person_keys(column: pd.Series) -> pd.Series:
    """Number the people of such a column. A row with a blank key is a person of its own."""
    keys = pd.factorize(column)[0]
    return pd.Series(np.where(keys < 0, -1 - np.arange(len(keys)), keys), column.index)


def copies(table: pd.DataFrame, protected: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """Return each of the ``others`` that holds nothing but a protected column, with its name.

    That column then decides it, in any coding, units or bands, up to a few typing errors.

    >>> table = pd.DataFrame({"age": np.arange(200) % 50, "born": 2000 - np.arange(200) % 50})
    >>> copies(table, ["age"], ["born"])
    {'born': 'age'}
    """
    found, sample = dict[str, str](), table.sample(min(len(table), SAMPLE), random_state=0)
    for z in protected:
        rows = sample.dropna(subset=z).sort_values(z, kind="stable")
        if rows[z].nunique() > MAX_CATEGORIES:  # then equal values are one person's
            rows = rows.drop_duplicates(z)
        every = np.ones(max(len(rows) - 1, 0), bool)
        found |= {name: z for name in others if _apart(rows[name], every) < ALIKE}
    return found


def _apart(column: pd.Series, pairs: np.ndarray) -> float:
    """How much these ``pairs`` of successive rows differ, as a share of how much any rows do."""
    known = column.notna().to_numpy()
    pairs = pairs & known[1:] & known[:-1]
    if pairs.sum() < FEWEST:
        return np.inf
    if column.dtype.kind in "iuf":
        ranks = column.rank()
        found, usual = np.square(np.diff(ranks))[pairs].mean(), 2 * ranks.var()
    else:
        found = (np.diff(pd.factorize(column)[0]) != 0)[pairs].mean()
        usual = 1 - np.square(column.value_counts(normalize=True)).sum()
    return float(found / usual) if usual > 0 else np.inf
