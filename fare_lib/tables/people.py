"""Splitting rows so that each person stays on one side."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fare_lib.tables.typed import plain


class Split(NamedTuple):
    """Rows that fit a model, that choose among models, and that are only scored."""

    fit: np.ndarray
    tune: np.ndarray
    test: np.ndarray


def split_by_person(
    people: np.ndarray,
    rng: np.random.Generator,
    *,
    held_out: np.ndarray | None = None,
    share: float = 0.0,
    rows: int = 0,
    tuning: float = 0.0,
    order: np.ndarray | None = None,
) -> Split:
    """Deal whole people into three parts. Each part lists its rows person by person.

    Args:
        people: ``(n,)`` numbers from 0 that say whose row it is.
        held_out: ``(n,)`` booleans that mark the test rows. Without them, the first people are
            tested: this ``share`` of them, or as many as it takes to have this many ``rows``.
        tuning: The share of the other people that tunes.
        order: The order in which people are dealt. By default ``rng`` shuffles them.

    >>> split = split_by_person(np.arange(20) // 2, np.random.default_rng(0), share=0.3)
    >>> len(split.fit), len(split.tune), len(split.test)
    (14, 0, 6)
    """
    sizes = np.bincount(people)
    order = rng.permutation(len(sizes)) if order is None else order
    if held_out is None:
        rows_before = sizes[order].cumsum() - sizes[order]
        is_test = (np.arange(len(order)) < share * len(order)) | (rows_before < rows)
    else:
        held = np.bincount(people, held_out)
        divided = ((held > 0) & (held < sizes)).sum()
        if divided:
            raise ValueError(
                f"held_out splits the rows of {divided:,} people; keep each on one side"
            )
        is_test = held[order] > 0
    others = order[~is_test]
    tune, fit = np.split(others, [round(tuning * len(others))])
    return Split(*(_rows_of(part, people, rng) for part in (fit, tune, order[is_test])))


def as_mask(name: str, values: Any, rows: int) -> np.ndarray:
    """Return a user's argument as ``(n,)`` booleans."""
    mask = np.asarray(plain(values))
    if mask.dtype != bool or mask.shape != (rows,):
        raise ValueError(f"{name} must be {rows:,} booleans, got {mask.dtype} {mask.shape}")
    return mask


def _rows_of(chosen: np.ndarray, people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the rows of the ``chosen`` people, person by person, and shuffled within each."""
    rows = rng.permutation(np.flatnonzero(np.isin(people, chosen)))
    return rows[pd.Index(chosen).get_indexer(people[rows]).argsort(kind="stable")]
