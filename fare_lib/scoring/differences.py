"""Which two groups clearly differ, in a rate or in any other mean.

The gap between the highest and the lowest group cannot say. Its ends are often tiny groups, whose
noise would hide a real difference between large ones. So each pair is judged by its own noise.
"""

from collections.abc import Iterator
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.stats import t

from fare_lib.scoring.estimates import Extreme, Gap

#: A group with fewer people than this is small.
FEW_PEOPLE = 30


class Means(NamedTuple):
    """Each group's mean, its standard error and its number of people. NaN where it has too few."""

    values: np.ndarray
    errors: np.ndarray
    people: np.ndarray


def group_means(
    values: np.ndarray, groups: np.ndarray, people: np.ndarray | None, count: int
) -> Means:
    """Average ``(n,)`` values in ``count`` groups, with each person's rows as one observation."""
    with np.errstate(invalid="ignore", divide="ignore"):
        sizes = np.bincount(groups, minlength=count)
        means = np.bincount(groups, values, count) / sizes
        deviations = values - means[groups]
        if people is not None:
            units, whose = np.unique(people * count + groups, return_inverse=True)
            deviations, groups = np.bincount(whose, deviations), units % count
        members = np.bincount(groups, minlength=count)
        squares = np.bincount(groups, deviations**2, count) * members / (members - 1)
        means, errors = np.where(members > 1, [means, np.sqrt(squares) / sizes], np.nan)
    return Means(means, errors, members)


def clear_gaps(
    values: np.ndarray,
    groups: np.ndarray,
    people: np.ndarray | None,
    names: list[str],
    level: float,
) -> Iterator[Gap]:
    """Yield the clearest gap among the large groups, and among all, if it is beyond chance.

    The clearest is the one whose interval starts highest. Margins are Banerjee's, with
    Bonferroni's correction, so groups that are alike yield a gap with probability below ``level``.

    >>> groups = np.repeat([0, 1, 2], [500, 500, 2])
    >>> hired = np.r_[np.arange(500) < 260, np.arange(500) < 200, 0, 0]
    >>> gap = next(clear_gaps(hired, groups, None, ["A", "B", "C"], 0.05))
    >>> gap.lowest.name, gap.highest.name
    ('B', 'A')
    """
    means, errors, sizes = group_means(values, groups, people, len(names))
    usable, large = np.flatnonzero(sizes > 1), np.flatnonzero(sizes >= FEW_PEOPLE)
    if len(usable) < 2:
        return
    # A few people can agree by luck, so no group is trusted to vary less than the largest does,
    # and no small group less than everyone together.
    everyone = group_means(values, np.zeros_like(groups), people, 1)
    spreads, overall = errors * np.sqrt(sizes), everyone.errors * np.sqrt(everyone.people)
    least = np.where(sizes < FEW_PEOPLE, overall, spreads[sizes.argmax()])
    errors = np.maximum(spreads, least) / np.sqrt(sizes.clip(1))
    # The large groups get a test of their own, which no number of small ones can weaken.
    families = [large, usable] if 1 < len(large) < len(usable) else [usable]
    for family in families:
        tail = level / len(families) / comb(len(family), 2) / 2
        halves = t.isf(tail, sizes[family] - 1) * errors[family]
        margins, gaps = np.hypot(halves, halves[:, None]), means[family] - means[family, None]
        pair = np.unravel_index((gaps - margins).argmax(), gaps.shape)
        value, margin = float(gaps[pair]), float(margins[pair])
        if value - margin > 1e-9 * np.abs(means[family]).max():  # not rounding either
            low, high = (Extreme(names[g], float(means[g])) for g in family[list(pair)])
            yield Gap(value, [value - margin, value + margin], None, lowest=low, highest=high)
