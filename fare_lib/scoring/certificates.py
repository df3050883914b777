"""A certificate: every attribute's upper bounds, which hold together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fare_lib.files import stamp
from fare_lib.scoring.bounds import parity_bound, r2_bound
from fare_lib.tables.attributes import Column

#: With fewer rows than this to a cell, noise alone makes the bounds wide.
ROWS_A_CELL = 50
#: The normal approximation behind the bound on R² wants this many rows, in each group too.
FEW_ROWS = 30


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
    found: dict[str, dict[str, Any]] = {}
    cells, doubts = cells[rows], []
    count = len(np.unique(cells))
    risk = (1 - confidence) / sum(1 + bool(z.categories) for z in attributes)
    if len(rows) < ROWS_A_CELL * count:
        doubts.append(
            f"{count:,} cells are too many for {len(rows):,} rows, so the bounds are wide. "
            f"Use fewer cells, or at least {ROWS_A_CELL * count:,} rows."
        )
    for z in attributes:
        values = z.values[rows]
        if np.ptp(values) == 0:
            raise ValueError(f"column {z.name!r} has one value in the rows to certify")
        targets = values[:, None] if z.categories is None else np.eye(len(z.categories))[values]
        r2, at_most = r2_bound(cells, targets, risk)
        found[z.name] = {"type": "categorical" if z.categories else "continuous"}
        found[z.name] |= {"r2": r2, "r2_at_most": at_most if len(rows) >= FEW_ROWS else 1.0}
        if z.categories is None:
            continue
        parity, at_most = parity_bound(cells, values, risk)
        found[z.name] |= {"parity": parity, "parity_at_most": at_most}
        sizes = dict(
            zip(z.categories, np.bincount(values, minlength=len(z.categories)), strict=True)
        )
        if unseen := [name for name in (*sizes, *z.absent) if not sizes.get(name)]:
            doubts.append(f"{z.name}: the bounds say nothing of {unseen}, which have no rows.")
        size, name = min((size, name) for name, size in sizes.items() if size)
        if size < max(FEW_ROWS, 10 * count) and len(rows) >= ROWS_A_CELL * count:
            doubts.append(
                f"{z.name}: group {name!r} has only {size:,} rows for {count:,} cells, so the "
                "bound on parity is wide."
            )
    sizes = {"rows": len(rows), "cells": count, "confidence": float(confidence)}
    return {**stamp("certificate"), **sizes, "attributes": found, "warnings": doubts}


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
