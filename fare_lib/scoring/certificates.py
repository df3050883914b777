"""Upper bounds on what any probe or classifier can do with an output of finitely many values.

``cells`` and ``groups`` are ``(n,)`` indices of independent rows that the encoder never saw, and
a bound fails with a probability of at most ``risk``. The auditing chapter derives both bounds. A
certificate holds those of every attribute, and shares the risk between them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import norm

from fare_lib.files import stamp
from fare_lib.tables.attributes import Column

#: With fewer rows than this to a cell, noise alone makes the bounds wide.
ROWS_A_CELL = 50
#: The normal approximation behind the bound on R² wants this many rows, in each group too.
FEW_ROWS = 30


def r2_bound(cells: np.ndarray, z: np.ndarray, risk: float) -> tuple[float, float]:
    """Return the R² of the cells' means of ``(n, k)`` values, and an asymptotic bound on it.

    No probe beats the cells' true means, and on these rows the measured means do at least as well
    as those. So only sampling noise is left to allow for: a normal margin on the square root of
    R², whose spread changes little with its size, and a term for what ln(1 / risk) unseen rows
    could add if each were as extreme as the most extreme one here.

    >>> cells = np.arange(1000) % 2
    >>> np.round(r2_bound(cells, (np.arange(1000) % 4 // 2)[:, None], 0.05), 3)
    array([0.   , 0.006])
    """
    z = z - z.mean(0, dtype=np.float64)
    means = pd.DataFrame(z).groupby(cells).transform("mean").to_numpy()
    total, left = np.square(z).sum(1), np.square(z - means).sum(1)
    r2 = float(np.clip(1 - left.sum() / total.sum(), 0, 1))
    influence = ((1 - r2) * total - left) / total.mean()
    spread = max(influence.std() / (2 * np.sqrt(r2) or np.inf), 1 - r2) / np.sqrt(len(z))
    unseen = np.log(1 / risk) * total.max() / total.sum()
    return r2, min(float((np.sqrt(r2) + max(norm.isf(risk), 0) * spread) ** 2 + unseen), 1.0)


def parity_bound(cells: np.ndarray, groups: np.ndarray, risk: float) -> tuple[float, float]:
    r"""Return the largest total variation between two groups' cells, and a finite-sample bound.

    No classifier's parity gap exceeds the total variation. The measured one errs upward on
    average, so by McDiarmid's inequality each of the P pairs of groups needs a margin of only

    .. math:: \sqrt{\tfrac12 \ln(P / \text{risk}) \, (1 / n_a + 1 / n_b)}.

    >>> np.round(parity_bound(np.arange(1000) % 2, np.arange(1000) % 4 // 2, 0.05), 3)
    array([0.   , 0.077])
    """
    counts = pd.crosstab(groups, cells).to_numpy()
    sizes = counts.sum(1)
    distances = pdist(counts / sizes[:, None], "cityblock") / 2
    inverse = np.add.outer(1 / sizes, 1 / sizes)[np.triu_indices(len(sizes), 1)]
    margins = np.sqrt(np.log(len(distances) / risk) * inverse / 2)
    return float(distances.max()), min(float((distances + margins).max()), 1.0)


def certificate(
    cells: np.ndarray,
    attributes: list[Column],
    rows: np.ndarray,
    people: np.ndarray,
    confidence: float = 0.95,
) -> dict[str, Any]:
    """Return a certificate's content, from one of these ``rows`` for each person."""
    rows = np.random.default_rng([0, 6]).permutation(rows)
    rows = np.sort(rows[~pd.Series(people[rows]).duplicated()])
    cells, found, doubts = cells[rows], {}, []
    count = len(np.unique(cells))
    risk = (1 - confidence) / sum(1 + bool(z.categories) for z in attributes)
    if len(rows) < ROWS_A_CELL * count:
        doubts.append(
            f"{count:,} cells are too many for {len(rows):,} rows, so the bounds are wide. "
            f"Use fewer cells, or at least {ROWS_A_CELL * count:,} rows."
        )
    for whole in attributes:
        z = whole.take(rows)
        if np.ptp(z.values) == 0:
            raise ValueError(f"column {z.name!r} has one value in the rows to certify")
        found[z.name] = _bounds(cells, z, risk)
        if z.categories is None:
            continue
        if z.absent:
            doubts.append(f"{z.name}: the bounds say nothing of {[*z.absent]}, which have no rows.")
        size, name = min(zip(np.bincount(z.values), z.categories, strict=True))
        if size < max(FEW_ROWS, 10 * count) and len(rows) >= ROWS_A_CELL * count:
            doubts.append(
                f"{z.name}: group {name!r} has only {size:,} rows for {count:,} cells, so the "
                "bound on parity is wide."
            )
    sizes = {"rows": len(rows), "cells": count, "confidence": float(confidence)}
    return {**stamp("certificate"), **sizes, "attributes": found, "warnings": doubts}


def _bounds(cells: np.ndarray, z: Column, risk: float) -> dict[str, str | float]:
    r2, r2_at_most = r2_bound(cells, z.matrix(every_category=True), risk)
    found = {"r2": r2, "r2_at_most": r2_at_most if len(cells) >= FEW_ROWS else 1.0}
    if z.categories is None:
        return {"type": "continuous", **found}
    parity, parity_at_most = parity_bound(cells, z.values, risk)
    return {"type": "categorical", **found, "parity": parity, "parity_at_most": parity_at_most}


def at_least_measured(leaks: dict[str, float], found: dict[str, Any] | None) -> dict[str, float]:
    """Raise each probe's R² to that of the cells' own means, if there is a certificate.

    Those means are the best probe of all, and they use every row. Their R² is adjusted for the
    number of cells, since each one explains a little by chance.
    """
    if not found:
        return leaks
    unfitted = (found["rows"] - 1) / max(found["rows"] - found["cells"], 1)
    return {
        name: max(r2, 1 - (1 - found["attributes"].get(name, {"r2": 0})["r2"]) * unfitted)
        for name, r2 in leaks.items()
    }


def promises(found: dict[str, Any]) -> Iterator[str]:
    """Say in a sentence what is certified of each attribute. Bounds are rounded up."""
    for name, bounds in found["attributes"].items():
        text = f"{name}, certified at {100 * found['confidence']:g}% confidence: no probe can "
        text += f"recover more than {rounded_up(bounds['r2_at_most']):.1%} of its variance"
        if "parity_at_most" in bounds:
            gap = 100 * rounded_up(bounds["parity_at_most"])
            text += f", and no classifier can have a parity gap above {gap:.1f} points"
        yield text + "."


def rounded_up(bound: float) -> float:
    """Round a bound up to three decimals, so that it still holds."""
    return float(np.ceil(1000 * bound) / 1000)
