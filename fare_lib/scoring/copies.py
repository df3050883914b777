"""Noticing that several rows are one person's, when nothing says whose they are."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from fare_lib.tables.attributes import Column

#: Copies are looked for among this many rows, with this many neighbours to judge them by.
SEARCHED, QUERIES, NEIGHBOURS = 20_000, 500, 100


def has_near_copies(x: np.ndarray, attributes: list[Column]) -> bool:
    """Look for ``(n, d)`` rows that are far closer than their surroundings explain, and alike in z.

    Distances to a row's neighbours grow as a power of their rank. The farther neighbours give
    that power, and so the distance at which the nearest one should lie. One person's rows agree
    in an attribute that the farther neighbours differ in. Strangers with equal rows do not.

    >>> rng, person = np.random.default_rng(0), np.arange(1000) % 100
    >>> x = rng.normal(size=(100, 8))[person] + 0.1 * rng.normal(size=(1000, 8))
    >>> has_near_copies(x, [Column("age", rng.uniform(20, 60, 100)[person])])
    True
    """
    rng = np.random.default_rng([0, 9])
    rows = rng.permutation(len(x))[:SEARCHED]
    count = min(NEIGHBOURS, len(rows) // 4)
    if count < 5:
        return False
    x = x[rows] - x[rows].mean(0)
    x /= np.where(np.ptp(x, axis=0) > 0, x.std(0), np.inf)
    distances, nearest = NearestNeighbors(n_neighbors=count + 1).fit(x).kneighbors(x[:QUERIES])
    own = np.arange(len(nearest))
    twins = np.where(nearest[:, 0] == own, nearest[:, 1], nearest[:, 0])
    logs = np.log(distances + 1e-3)
    power = max(np.median(logs[:, -1] - logs[:, count // 2]) / np.log(2), 1e-3)
    close = logs[:, 1] < logs[:, -1] + power * np.log(np.log(2) / count) + np.log(0.8)
    by_chance = 1 - 0.5 ** (0.8 ** (1 / power))
    if close.sum() < 10 or close.mean() < by_chance + 0.15:
        return False

    def apart(z: Column, others: np.ndarray) -> float:
        first, second = z.values[rows[own[close]]], z.values[rows[others[close]]]
        return (
            np.square(first - second).mean() if z.categories is None else np.mean(first != second)
        )

    # With a perfect proxy among the columns, the farther neighbours agree too, and tell nothing.
    are_distinct = np.median(distances[close, 1]) > 1e-3
    strangers = rng.integers(len(rows), size=len(own)) if are_distinct else nearest[:, -1]
    return any(apart(z, twins) < 0.25 * apart(z, strangers) for z in attributes)
