"""What the probes are asked: an attribute's values, groups, ranks and bands, and each pair.

One R² can hide a leak. A small group adds little to the variance of all the groups, a few rich
people decide that of wealth, and "under 27 or over 61" says nothing about the mean of age.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from fare_lib.tables.attributes import Column
from fare_lib.tables.columns import MAX_CATEGORIES

#: Pairs are probed when there are at most this many attributes.
MOST_PAIRED = 6
#: A band or a code with fewer rows than this is not judged.
FEW_MEMBERS = 30
#: The highest and the lowest values are bands too, with this share of the rows each.
TAIL = 0.01
#: A group with less than this share of the rows is drowned by the others, if they share a contest.
SMALL = 0.1


class Sets(NamedTuple):
    """Sets of rows, each to be told from the rest. Row i is in set j if ``holds[piece[i], j]``."""

    piece: np.ndarray
    holds: np.ndarray
    names: list[str]


@dataclass
class Question:
    """``(n, k)`` targets for one contest, and the ``readings`` to take of their predictions.

    A kind of reading has ``(k, m)`` weights, which make m quantities, and the names of those.
    """

    targets: np.ndarray
    readings: dict[str, tuple[np.ndarray, list[str]]] = field(default_factory=dict)


def about_values(z: Column, fit: np.ndarray) -> Question:
    """Ask for a number itself, or for the group. Two groups need only one column."""
    if z.categories is None:
        return Question(z.tamed().standardised(fit))
    groups = groups_of(z)
    readings = {"groups": (groups.holds, groups.names)} if len(z.categories) > 2 else {}
    return Question(z.matrix().astype(np.float32), readings)


def follow_ups(z: Column) -> Iterator[Question]:
    """Ask for what an attribute's own R² can hide: its shape and outliers, or its small groups."""
    if z.categories is None:
        yield about_shape(z)
        beyond = z.values != z.tamed().values
        if beyond.any():  # however few they are, they may hold most of the variance
            yield about_members("outliers", beyond[:, None], [f"the outliers of {z.name}"])
    elif len(z.categories) > 2:
        groups = groups_of(z, most=SMALL * len(z.values))
        if groups.names:
            yield about_members("small groups", groups.holds[groups.piece], groups.names)


def about_members(kind: str, members: np.ndarray, names: list[str]) -> Question:
    """Ask who is in each of these ``(n, k)`` sets."""
    return Question(members.astype(np.float32), {kind: (np.eye(len(names)), names)})


def about_shape(z: Column) -> Question:
    """Ask for a number's rank, for its band and, if whole numbers may be codes, for its code."""
    blocks = {"ranks": (z.ranked().standardised(), np.ones((1, 1)), [f"the rank of {z.name}"])}
    codes = z.as_codes()
    sets = {"bands": bands_of(z)} | (
        {"codes": groups_of(codes, least=FEW_MEMBERS)} if codes else {}
    )
    for kind, (piece, holds, names) in sets.items():
        if names:
            blocks[kind] = np.eye(len(holds), dtype=np.float32)[piece], holds, names
    question = Question(np.hstack([block[0] for block in blocks.values()], dtype=np.float32))
    start = 0
    for kind, (_, holds, names) in blocks.items():
        after = question.targets.shape[1] - start - len(holds)
        question.readings[kind] = np.pad(holds, [(start, after), (0, 0)]), names
        start += len(holds)
    return question


def about_pairs(attributes: list[Column]) -> Iterator[tuple[Column, Column, Question]]:
    """Ask for the part of each pair's groups that neither attribute explains alone."""
    for a, b in combinations(attributes, 2) if len(attributes) <= MOST_PAIRED else ():
        first, second = a.grouped()[0], b.grouped()[0]
        if len(np.unique(first * (second.max() + 1) + second)) > MAX_CATEGORIES:
            first, second = _commonest(first), _commonest(second)
        cells, codes = np.unique(np.column_stack([first, second]), axis=0, return_inverse=True)
        alone = np.hstack([pd.get_dummies(column, dtype=float) for column in cells.T])
        root = np.sqrt(np.bincount(codes.ravel()))[:, None]
        residuals = null_space((root * alone).T)
        if residuals.size:  # otherwise one attribute decides the other
            directions, spreads, _ = np.linalg.svd(residuals @ (residuals * root).T / root)
            targets = (directions * spreads)[codes.ravel(), : residuals.shape[1]]
            yield a, b, Question(targets.astype(np.float32))


def groups_of(z: Column, *, least: int = 1, most: float = np.inf) -> Sets:
    """Return each category that has at ``least`` this many rows, and fewer than ``most``."""
    assert z.categories
    sizes = np.bincount(z.values)
    judged = np.flatnonzero((sizes >= least) & (sizes < most))
    names = [f"{z.name} = {z.categories[code]}" for code in judged]
    return Sets(z.values, np.eye(len(z.categories))[:, judged], names)


def bands_of(z: Column, *, tails: bool = True) -> Sets:
    """Return each range between two deciles of a number, and perhaps its two tails.

    The rows above a cut and those below it are one question, so only the fewer are named.

    >>> bands_of(Column("age", np.repeat([20.0, 30.0, 40.0, 50.0], 30))).names
    ['age = 20', 'age = 30', 'age from 30 to 40', 'age = 40', 'age from 40 to 50', 'age = 50']
    """
    shares = (z.ranked().values - 0.5) / len(z.values)
    cuts = [TAIL, *np.arange(1, 10) / 10, 1 - TAIL]
    places, piece = np.unique(np.digitize(shares, cuts), return_inverse=True)
    decile, sizes = (places - 1).clip(0, 9), np.bincount(piece)
    ends = combinations_with_replacement(np.unique(decile), 2)
    bands = [(decile >= low) & (decile <= high) for low, high in ends]
    bands += [places == 0, places == len(cuts)] if tails else []

    def is_judged(band: np.ndarray) -> bool:
        inside, outside = sizes[band].sum(), sizes[~band].sum()
        has_twin = (band[0] and inside >= outside) or (band[-1] and inside > outside)
        return min(inside, outside) >= FEW_MEMBERS and not has_twin

    bands = list(filter(is_judged, bands))
    spans = pd.Series(z.values).groupby(piece).agg(["min", "max"])
    found = {(spans["min"][band].min(), spans["max"][band].max()): band for band in bands}
    names = [
        f"{z.name} = {low:.6g}" if low == high else f"{z.name} from {low:.6g} to {high:.6g}"
        for low, high in found
    ]
    return Sets(piece, np.array([*found.values()], float).reshape(-1, len(places)).T, names)


def _commonest(groups: np.ndarray) -> np.ndarray:
    """Keep nine groups, and make all the others a tenth."""
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups].clip(max=9)
