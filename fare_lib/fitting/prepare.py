"""A user's data, checked, split and turned into tensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fare_lib.fitting.inputs import ImageReader, Standardiser
from fare_lib.fitting.roles import with_role
from fare_lib.pretrained import PRETRAINED
from fare_lib.reading.images import read_images
from fare_lib.reading.vectors import check_size
from fare_lib.tables.attributes import Column, as_attributes, complete_rows
from fare_lib.tables.coding import TableCoding
from fare_lib.tables.people import as_mask, people_held_out, rows_of

#: The share of rows held out for the audit, and bounds on their number.
HELD_OUT, FEWEST, MOST_HELD_OUT = 0.3, 32, 20_000
MAX_IMAGE_BYTES = 4_000_000_000
#: The brightest byte that a 12-bit scan gives, if it is stored in 16 bits.
DARK = 15


@dataclass(frozen=True)
class Rows:
    """The numbers of the rows to train on and to audit, and the former's ``(n, k)`` attributes.

    ``people`` numbers the person of each training row. A person's rows stand together.
    """

    train: np.ndarray
    held_out: np.ndarray
    z: Tensor
    attributes: list[Column]
    people: np.ndarray


@dataclass(frozen=True)
class Prepared:
    """All rows as the network takes them, and the parts of a ``FittedEncoder`` that made them.

    ``sources`` numbers the column that each feature of a vector comes from. Pixels have none.
    """

    values: Tensor
    sources: Tensor | None
    parts: dict[str, Any]


def split_rows(
    table: pd.DataFrame, columns: pd.DataFrame, held_out: Any, *, drop_blank: bool, seed: int
) -> Rows:
    """Choose the rows to train on, in random order, and code their attributes."""
    protected = with_role(columns, "protected")
    judged = table[[*protected, *with_role(columns, "label"), *with_role(columns, "kept label")]]
    person = table[list(with_role(columns, "person"))]
    complete = complete_rows(judged, person, drop_blank=drop_blank)
    people, rng = np.full(len(table), -1), np.random.default_rng([seed, 5])
    names = person.iloc[:, 0] if person.shape[1] else np.arange(len(table))
    people[complete] = pd.factorize(names[complete])[0]
    order = rng.permutation(people.max() + 1)
    if held_out is None:
        count = np.clip(round(HELD_OUT * complete.sum()), FEWEST, MOST_HELD_OUT)
        sizes = np.bincount(people[complete])[order]
        is_held = sizes.cumsum() - sizes < count
    else:
        is_held = people_held_out(people[complete], as_mask(held_out, len(table))[complete])[order]
    train, held = (rows_of(part, people, rng) for part in (order[~is_held], order[is_held]))
    if min(len(train), len(held)) < FEWEST:
        raise ValueError(
            f"fit needs {FEWEST} rows to train on and {FEWEST} to audit, and has {len(train)} and "
            f"{len(held)}; a few thousand give a useful result"
        )
    for name, column in judged.items():
        if column.iloc[order].nunique() > 1:
            _check_both_sides(str(name), column, train, held)
    given = {name: kind for name, kind in protected.items() if columns["reason"][name] == "given"}
    inferred = {n: k for n, k in protected.items() if k in ("continuous", "categorical")}
    attributes, _ = as_attributes(table[list(protected)].iloc[train], inferred | given)
    return Rows(train, held, _as_matrix(attributes), attributes, pd.factorize(people[train])[0])


def _check_both_sides(name: str, column: pd.Series, train: np.ndarray, held: np.ndarray) -> None:
    for side, own, other in (("training", train, held), ("held-out", held, train)):
        if column.iloc[own].nunique() == 1:
            value = column.iloc[own[0]]
            raise ValueError(
                f"column {name!r} is {str(value)!r} in all {len(own):,} {side} rows, and "
                f"differs in only {(column.iloc[other] != value).sum():,} others; that is too few"
            )


def _as_matrix(attributes: list[Column]) -> Tensor:
    """Code categories one-hot, and repeat columns until each attribute has about as many."""
    blocks = []
    for z in attributes:
        if z.categories is None or len(z.categories) == 2:
            blocks.append(((z.values - z.values.mean()) / z.values.std())[:, None])
        else:
            blocks.append(z.values[:, None] == np.arange(len(z.categories)))
    widest = max(block.shape[1] for block in blocks)
    repeated = [np.tile(block, round(widest / block.shape[1])) for block in blocks]
    return torch.from_numpy(np.hstack(repeated, dtype=np.float32))


def prepare_table(table: pd.DataFrame, columns: pd.DataFrame, train: np.ndarray) -> Prepared:
    """Code the feature columns."""
    coding = TableCoding.fit(table.iloc[train], with_role(columns, "feature"))
    check_size(len(table), len(coding.sources()))
    return Prepared(coding.encode(table), coding.sources(), {"coding": coding})


def prepare_vectors(vectors: np.ndarray, train: np.ndarray, **parts: Any) -> Prepared:
    """Standardise ``(n, d)`` vectors."""
    standardiser = Standardiser.fit(vectors[train])
    parts["standardiser"] = standardiser
    return Prepared(standardiser.encode(vectors), torch.arange(vectors.shape[1]), parts)


def prepare_images(
    table: pd.DataFrame,
    folder: str | Path,
    reader: ImageReader,
    train: np.ndarray,
    *,
    progress: bool,
    accelerator: str = "auto",
) -> Prepared:
    """Read every row's image."""
    if reader.backbone:
        check_size(len(table), PRETRAINED[reader.backbone])
    elif len(table) > (most := MAX_IMAGE_BYTES // (3 * reader.size**2)):
        raise ValueError(
            f"there are {len(table):,} images, and the limit at {reader.size} pixels is {most:,}"
        )
    paths = reader.find(table, folder)
    if all(read_images([path], reader.size).max() <= DARK for path in paths):
        raise ValueError(
            f"every image is black or nearly so at {reader.size} pixels; 16-bit files are read on "
            "a scale of 0 to 65,535, so stretch any that use less of it"
        )
    values = reader.read(paths, progress=progress, accelerator=accelerator)
    if reader.backbone:
        return prepare_vectors(values.numpy(), train, reader=reader)
    return Prepared(values, None, {"reader": reader})
