"""Upper bounds on what any probe or classifier can do with an output of finitely many values.

``cells`` and ``groups`` are ``(n,)`` indices of independent rows that the encoder never saw, and
a bound fails with a probability of at most ``risk``. The auditing chapter derives both bounds. A
certificate holds those of every attribute, and shares the risk between them.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import norm

from fare_lib.files import stamp
from fare_lib.scoring.questions import about_pairs, bands_of, groups_of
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
    bound = float((np.sqrt(r2) + max(norm.isf(risk), 0) * spread) ** 2 + unseen)
    return r2, min(bound, 1.0) if len(z) >= FEW_ROWS else 1.0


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
    cells, attributes, doubts = cells[rows], [z.take(rows) for z in attributes], []
    count = len(np.unique(cells))
    if len(rows) < ROWS_A_CELL * count:
        doubts.append(
            f"{count:,} cells are too many for {len(rows):,} rows, so the bounds are wide. "
            f"Use fewer cells, or at least {ROWS_A_CELL * count:,} rows."
        )
    for z in attributes:
        if np.ptp(z.values) == 0:
            raise ValueError(f"column {z.name!r} has one value in the rows to certify")
        if z.categories is None:
            continue
        if z.absent:
            doubts.append(f"{z.name}: the bounds say nothing of {[*z.absent]}, which have no rows.")
        size, name = min(zip(np.bincount(z.values), z.categories, strict=True))
        if size < max(FEW_ROWS, 10 * count) and len(rows) >= ROWS_A_CELL * count:
            doubts.append(
                f"{z.name}: group {name!r} has only {size:,} rows for {count:,} cells, so its "
                "bounds are wide."
            )

    # The largest of several bounds fails only if the largest true value's does: it is one risk.
    pairs = {f"{a.name} & {b.name}": pair.targets for a, b, pair in about_pairs(attributes)}
    statements = sum(2 + (len(z.categories or ()) > 2) for z in attributes) + len(pairs)
    risk = (1 - confidence) / statements
    return {
        **stamp("certificate"),
        "rows": len(rows),
        "cells": count,
        "confidence": float(confidence),
        "attributes": {z.name: _bounds(cells, z, risk) for z in attributes},
        "pairs": {name: _highest(cells, [(name, pairs[name])], risk) for name in pairs},
        "warnings": doubts,
    }


def _bounds(cells: np.ndarray, z: Column, risk: float) -> dict[str, Any]:
    """Bound a number's ranks, and never its values, which a few unseen people could decide."""
    r2, r2_at_most = r2_bound(cells, z.ranked().matrix(every_category=True), risk)
    found: dict[str, Any] = {"r2": r2, "r2_at_most": r2_at_most}
    sets = bands_of(z, tails=False) if z.categories is None else groups_of(z)
    parts = ((name, sets.holds[sets.piece, j, None]) for j, name in enumerate(sets.names))
    if z.categories is None:
        codes = z.as_codes()
        as_codes = [(f"{z.name} as codes", codes.matrix())] if codes else []
        if sets.names or codes:
            found["part"] = _highest(cells, chain(parts, as_codes), risk)
        return {"type": "continuous", **found}
    if len(z.categories) > 2:
        found["part"] = _highest(cells, parts, risk)
    parity, parity_at_most = parity_bound(cells, z.values, risk)
    return {"type": "categorical", **found, "parity": parity, "parity_at_most": parity_at_most}


def _highest(
    cells: np.ndarray, quantities: Iterable[tuple[str, np.ndarray]], risk: float
) -> dict[str, Any]:
    bounds = ((name, *r2_bound(cells, values, risk)) for name, values in quantities)
    name, r2, r2_at_most = max(bounds, key=lambda found: found[2])
    return {"name": name, "r2": r2, "r2_at_most": r2_at_most}


def promises(found: dict[str, Any]) -> Iterator[str]:
    """Say in a sentence what is certified of each attribute and pair. Bounds are rounded up."""
    opening = "{}, certified at {:g}% confidence: no probe can recover more than {:.1%} of "
    for name, bounds in (found["attributes"] | found.get("pairs", {})).items():
        text = opening.format(name, 100 * found["confidence"], rounded_up(bounds["r2_at_most"]))
        is_ranked = bounds.get("type") == "continuous" and found["format_version"] > 1
        whose = "their interaction" if "type" not in bounds else "its ranks" if is_ranked else None
        text += f"the variance of {whose}" if whose else "its variance"
        if "part" in bounds:
            part = "band" if is_ranked else "group against the rest"
            text += f", or {rounded_up(bounds['part']['r2_at_most']):.1%} for any one {part}"
        if "parity_at_most" in bounds:
            gap = 100 * rounded_up(bounds["parity_at_most"])
            text += f", and no classifier can have a parity gap above {gap:.1f} points"
        yield text + (". Its values themselves are not certified." if is_ranked else ".")


def rounded_up(bound: float) -> float:
    """Round a bound up to three decimals, so that it still holds."""
    return float(np.ceil(1000 * bound) / 1000)
