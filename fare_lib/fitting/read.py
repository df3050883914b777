"""The first step of ``fit``: what each column is for, and which rows train and which judge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from fare_lib.reading.labels import as_judged
from fare_lib.tables.attributes import (
    MAX_ATTRIBUTES,
    Column,
    Sensitive,
    read_sensitive,
    with_numbers,
)
from fare_lib.tables.coding import MOST_CATEGORIES
from fare_lib.tables.columns import column_types, find_column, find_columns
from fare_lib.tables.likeness import copies, person_column, person_keys
from fare_lib.tables.notes import Note, notes_on
from fare_lib.tables.people import as_mask, split_by_person
from fare_lib.tables.read import read_table

#: The share of rows held out for the audit, and bounds on their number.
HELD_OUT, FEWEST, MOST_HELD_OUT = 0.3, 32, 20_000
COPY, KEY = "a copy of", "a key that names each row's person"
_USABLE = ("continuous", "categorical")
#: The roles whose columns are never read as values, and so cannot be at fault.
_UNREAD = {"image": "names the images", "person": "names the people", "left out": "on request"}


def column_roles(
    table: Any,
    *,
    sensitive: str | Sequence[str],
    label: str | Literal[False] | None = None,
    image_column: str | None = None,
    types: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    features: bool = True,
    person: str | None = None,
    keep: str | None = None,
) -> pd.DataFrame:
    """Show how :func:`~fare_lib.fit` would read a table, without training anything.

    Returns a row for each column: its ``role``, its ``type``, its counts of distinct and blank
    values, and the ``reason`` for the type. Its ``attrs["notes"]`` lists what is in doubt. Set
    ``features=False`` when embeddings are the input. A key that repeats is taken for the person,
    and a copy of a protected column is left out. To keep either as a feature, give its type.

    >>> table = pd.DataFrame({"id": [7, 8, 9], "sex": ["F", "M", "F"], "pay": [1.5, 2.0, 9.1]})
    >>> column_roles(table, sensitive="sex")["role"].to_dict()
    {'id': 'left out', 'sex': 'protected', 'pay': 'feature'}
    """
    tidy, label = read_table(table), label or None
    named = {"protected": sensitive, "label": label, "image": image_column, "person": person}
    named["left out"] = ignore
    if keep is not None:  # with no other label, the audits judge this one
        is_label = label is None or find_columns(tidy, label) == find_columns(tidy, keep)
        named["label" if is_label else "kept label"] = keep
    roles = _role_of_each(tidy, named)
    if not isinstance(types, Mapping | None):
        raise ValueError(f"types must be a dict, such as {{'zip': 'categorical'}}, got {types!r}")

    features = features and image_column is None
    unread = {name: _UNREAD[role] for name, role in roles.items() if role in _UNREAD}
    if not features:
        unread |= {name: "not needed" for name in tidy if name not in roles}
    given = {find_column(tidy, name): kind for name, kind in (types or {}).items()}
    protected = [name for name in roles if roles[name] == "protected"]
    free = [name for name in tidy if given.get(name) not in _USABLE]
    keys = [name for name in free if roles.get(name, "left out") == "left out"]
    if person is None and (key := person_column(tidy, protected, keys)):
        roles[key], unread[key] = "person", KEY
    if features:
        people = [name for name in roles if roles[name] == "person"]
        one_each = tidy.drop_duplicates(people) if people else tidy
        for name, z in copies(one_each, protected, [n for n in free if n not in roles]).items():
            unread[name] = f"{COPY} {z}"
    found = column_types(tidy, given | dict.fromkeys(unread, "identifier"))
    for name, reason in unread.items():
        found.loc[name, ["type", "reason"]] = ["", reason]
    found.attrs["notes"] = notes_on([name for name in tidy if name not in unread], tidy, found)
    found.attrs["notes"] += [
        Note(f"is {reason}, so it is no input; to keep it, give its type", "type", name)
        for name, reason in unread.items()
        if reason.startswith((COPY, KEY))
    ]
    usable = found["type"].isin(_USABLE)
    found.insert(0, "role", [roles.get(n, "feature" if usable[n] else "left out") for n in tidy])

    is_feature = found["role"] == "feature"
    if features and not is_feature.any():
        raise ValueError(
            "no column is left to learn from: each is protected, the label, constant or like an "
            "identifier; give images or embeddings, or correct a type with types= (--type)"
        )
    crowded = is_feature & (found["type"] == "categorical") & (found["distinct"] > MOST_CATEGORIES)
    found.loc[crowded, "reason"] += f"; {MOST_CATEGORIES} kept"
    return found


def _role_of_each(table: pd.DataFrame, named: Mapping[str, Any]) -> dict[str, str]:
    """Return the role of each column that the user named."""
    roles: dict[str, str] = {}
    for role, names in named.items():
        for name in find_columns(table, names):
            if roles.setdefault(name, role) != role:
                raise ValueError(f"column {name!r} is given two roles: {roles[name]} and {role}")
        count = list(roles.values()).count(role)
        if role == "protected" and not 1 <= count <= MAX_ATTRIBUTES:
            raise ValueError(f"name between 1 and {MAX_ATTRIBUTES} sensitive columns, not {count}")
        if role not in ("protected", "left out") and count > 1:
            raise ValueError(f"name one {role} column, not {count}")
    return roles


def with_role(columns: pd.DataFrame, *roles: str) -> dict[str, str]:
    """Return the names and types of the columns that have one of these roles."""
    return columns.loc[columns["role"].isin(roles), "type"].to_dict()


@dataclass(frozen=True)
class Data:
    """A user's table, typed and split.

    Attributes:
        columns: What :func:`column_roles` returned.
        train: The attributes of the rows to learn from, whose people come in a random order.
            Its ``rows`` are their places in the table.
        held_out: The same, for the rows to audit.
        labels: The label and the kept label, by name, for the training rows.
        held_out_labels: The same, for the rows to audit. A class has one number on both sides.
    """

    table: pd.DataFrame
    columns: pd.DataFrame
    train: Sensitive
    held_out: Sensitive
    labels: dict[str, Column]
    held_out_labels: dict[str, Column]


def read(
    table: pd.DataFrame,
    columns: pd.DataFrame,
    *,
    held_out: Any = None,
    drop_blank: bool = False,
    seed: int = 0,
) -> Data:
    """Type the attributes and the labels, and hold out some of the people."""
    table = with_numbers(table, columns["type"].replace("", "identifier").to_dict())
    protected, given = with_role(columns, "protected"), columns["reason"] == "given"
    judged = table[list(with_role(columns, "label", "kept label"))]
    person = next((table[name] for name in with_role(columns, "person")), None)
    if person is not None and columns["reason"][person.name] == KEY:
        person = person_keys(person)
    typed = read_sensitive(
        table[list(protected)],
        len(table),
        types={name: kind for name, kind in protected.items() if kind in _USABLE or given[name]},
        person=person,
        drop_blank=drop_blank,
        beside=[judged],
    )
    typed = replace(typed, notes=())  # the report shows those of all the columns, once
    train, _, held = split_by_person(
        typed.people,
        np.random.default_rng([seed, 5]),
        held_out=None
        if held_out is None
        else as_mask("held_out", held_out, len(table))[typed.rows],
        rows=min(max(round(HELD_OUT * len(typed.rows)), FEWEST), MOST_HELD_OUT),
    )
    if min(len(train), len(held)) < FEWEST:
        raise ValueError(
            f"fit needs {FEWEST} rows to train on and {FEWEST} to audit, and has {len(train)} and "
            f"{len(held)}; a few thousand give a useful result"
        )
    labels = [
        as_judged(label.iloc[typed.rows], kind=columns["type"][name] if given[name] else None).label
        for name, label in judged.items()
    ]
    for column in (*typed.columns, *labels):
        _check_both_sides(column, train, held)
    sides = ({y.name: replace(y, values=y.values[rows]) for y in labels} for rows in (train, held))
    return Data(table, columns, typed.take(train), typed.take(held), *sides)


def _check_both_sides(column: Column, train: np.ndarray, held: np.ndarray) -> None:
    for side, own, other in (("training", train, held), ("held-out", held, train)):
        if np.ptp(column.values[own]) == 0:
            value = column.values[own[0]]
            name = column.categories[value] if column.categories else str(value)
            raise ValueError(
                f"column {column.name!r} is {name!r} in all {len(own):,} {side} rows, and differs "
                f"in only {(column.values[other] != value).sum():,} others; that is too few"
            )
