"""What each column of a user's table is for."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fare_lib.tables.attributes import MAX_ATTRIBUTES
from fare_lib.tables.coding import MOST_CATEGORIES
from fare_lib.tables.columns import column_types, find_column, find_columns
from fare_lib.tables.notes import notes_on
from fare_lib.tables.read import read_table


def column_roles(
    table: Any,
    *,
    sensitive: str | Sequence[str],
    label: str | None = None,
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
    ``features=False`` when embeddings are the input.

    >>> table = pd.DataFrame({"id": [7, 8, 9], "sex": ["F", "M", "F"], "pay": [1.5, 2.0, 9.1]})
    >>> column_roles(table, sensitive="sex")["role"].to_dict()
    {'id': 'left out', 'sex': 'protected', 'pay': 'feature'}
    """
    tidy = read_table(table)
    named = {"protected": sensitive, "label": label, "image": image_column, "person": person}
    named["left out"] = ignore
    if keep is not None:  # with no other label, the audits judge this one
        is_label = label is None or find_columns(tidy, label) == find_columns(tidy, keep)
        named["label" if is_label else "kept label"] = keep
    roles: dict[str, str] = {}
    for role, names in named.items():
        for name in find_columns(tidy, names):
            if roles.setdefault(name, role) != role:
                raise ValueError(f"column {name!r} is given two roles: {roles[name]} and {role}")
    for role in ("label", "kept label", "image", "person"):
        if (count := list(roles.values()).count(role)) > 1:
            raise ValueError(f"name one {role} column, not {count}")
    if not isinstance(types, Mapping | None):
        raise ValueError(f"types must be a dict, such as {{'zip': 'categorical'}}, got {types!r}")
    if not 1 <= (count := list(roles.values()).count("protected")) <= MAX_ATTRIBUTES:
        raise ValueError(f"name between 1 and {MAX_ATTRIBUTES} sensitive columns, not {count}")

    features = features and image_column is None
    fixed = {}  # what is never read as a value cannot be at fault
    for name in tidy:
        if roles.get(name) in ("image", "person"):
            fixed[name] = (
                "identifier",
                f"names the {'images' if roles[name] == 'image' else 'people'}",
            )
        elif roles.get(name) == "left out" or not (features or name in roles):
            fixed[name] = ("identifier", "not needed" if name not in roles else "on request")
    given = {find_column(tidy, name): kind for name, kind in (types or {}).items()}
    found = column_types(tidy, given | {name: kind for name, (kind, _) in fixed.items()})
    for name, (_, reason) in fixed.items():
        found.loc[name, ["type", "reason"]] = ["", reason]
    found.attrs["notes"] = notes_on([n for n in tidy if n not in fixed], tidy, found)
    usable = found["type"].isin(["continuous", "categorical"])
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


def with_role(columns: pd.DataFrame, role: str) -> dict[str, str]:
    """Return the names and types of the columns that have this role."""
    return columns.loc[columns["role"] == role, "type"].to_dict()
