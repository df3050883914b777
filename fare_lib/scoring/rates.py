"""A classifier's outcomes, group by group, and what follows from them.

Outcomes are ``(..., groups, 2, 2)`` counts, indexed by group, true label and prediction.
"""

import warnings

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from fare_lib.tables.typed import as_frame, check_order


def count_outcomes(
    *, y_true: ArrayLike, y_pred: ArrayLike, groups: ArrayLike, group_count: int, classes: int = 2
) -> np.ndarray:
    """Count ``(n,)`` labels and predictions in each group. All three are numbered from 0.

    >>> count_outcomes(y_true=[0, 1, 1], y_pred=[0, 0, 1], groups=[0, 0, 0], group_count=1)[0]
    array([[1, 0],
           [1, 1]])
    """
    shape = (group_count, classes, classes)
    parts = tuple(np.asarray(part, dtype=int) for part in (groups, y_true, y_pred))
    return np.bincount(np.ravel_multi_index(parts, shape), minlength=np.prod(shape)).reshape(shape)


def positive_rates(outcomes: ArrayLike) -> np.ndarray:
    """Return ``(..., groups, 2)``: each false-positive, then true-positive, rate. NaN if empty."""
    counts = np.asarray(outcomes, dtype=float)
    with np.errstate(invalid="ignore"):
        return counts[..., 1] / counts.sum(-1)


def odds_gap(rates: np.ndarray) -> np.ndarray:
    """Eq. 14: the mean gap between the worst pair of groups' ``(..., groups, m)`` rates, or NaN."""
    table = torch.from_numpy(rates)
    return torch.cdist(table, table, p=1).numpy().max((-2, -1)) / rates.shape[-1]


def confusion_gap(confusion: np.ndarray) -> np.ndarray:
    """Eq. 14 of ``(groups, true, predicted)`` rates. A class that is never true dilutes nothing."""
    groups, true, predicted = confusion.shape
    return odds_gap(confusion.reshape(groups, -1)) * (predicted / true)


def equalized_odds(*, y_true: ArrayLike, y_pred: ArrayLike, groups: ArrayLike) -> float:
    r"""The equalized-odds gap of the FARE paper's Eq. 14, from 0 (equal rates) to 1.

    .. math:: \max_{s, s'} \; \operatorname*{mean}_{y, \hat y} \;
              \bigl| P_s(\hat y \mid y) - P_{s'}(\hat y \mid y) \bigr|

    For two classes, that is the mean of the gaps in true- and in false-positive rate, for the
    worst pair of groups. ``y_true`` and ``y_pred`` are ``(n,)``. ``groups`` is ``(n,)``, or
    ``(n, k)`` for the intersections of k attributes. Where a group lacks a class, or there is
    only one group or class, the gap is undefined: the result is NaN, and a warning says why.
    A class that is predicted and never true must be among ``y_true``'s pandas categories.

    >>> equalized_odds(y_true=[1, 0, 1, 0], y_pred=[1, 0, 0, 0], groups=["A", "A", "B", "B"])
    0.5
    """
    check_order(y_true=y_true, y_pred=y_pred, groups=groups)
    truth, predicted = _rows("y_true", y_true, most=1), _rows("y_pred", y_pred, most=1)
    members = _rows("groups", groups)
    if not len(truth) == len(predicted) == len(members):
        lengths = f"{len(truth)}, {len(predicted)} and {len(members)}"
        raise ValueError(f"y_true, y_pred and groups must be equally long, got {lengths}")

    numbers, names = pd.factorize(pd.Series(members, dtype=object))
    codes, classes = pd.factorize(pd.Series(truth + predicted, dtype=object))
    count = len(set(truth))
    if len(names) < 2 or count < 2:
        return _undefined("it needs at least two groups and two true classes")
    declared = getattr(getattr(y_true, "dtype", None), "categories", ())
    if unknown := [name for name in classes[count:] if name not in declared]:
        raise ValueError(
            f"y_pred holds {unknown[0]!r}, which y_true never does; "
            "pass predicted classes in the same coding, not scores"
        )
    y, guess = codes.reshape(2, -1)
    counts = count_outcomes(
        y_true=y, y_pred=guess, groups=numbers, group_count=len(names), classes=len(classes)
    )[:, :count]
    totals = counts.sum(2, keepdims=True)
    if not totals.all():
        group, label, _ = np.argwhere(totals == 0)[0]
        reason = f"group {names[group]!r} has no sample whose true class is {classes[label]!r}"
        return _undefined(reason)
    return float(confusion_gap(counts / totals))


def summarise(outcomes: ArrayLike) -> dict[str, np.ndarray]:
    """Return ``accuracy``, ``equalized_odds`` (Eq. 14) and ``worst_group`` accuracy.

    >>> float(summarise([[[8, 2], [1, 9]], [[7, 3], [5, 5]]])["equalized_odds"].round(6))
    0.25
    """
    counts = np.asarray(outcomes, dtype=float)
    right, sizes = counts[..., 0, 0] + counts[..., 1, 1], counts.sum((-2, -1))
    with np.errstate(invalid="ignore"):
        return {
            "accuracy": right.sum(-1) / sizes.sum(-1),
            "equalized_odds": odds_gap(positive_rates(counts)),
            "worst_group": (right / sizes).min(-1),
        }


def slide_measures(outcomes: ArrayLike) -> dict[str, np.ndarray]:
    """Return Chai and Wang's two measures of ``(..., groups, 2, 2)`` outcomes.

    Their disparate impact, ``parity_gap``, is a difference of positive rates, not a ratio. Their
    equalized odds, ``odds_sum``, adds the two gaps that Eq. 14 averages. They have two groups;
    with more, each measure takes its worst pair.

    >>> found = slide_measures([[[8, 2], [1, 9]], [[7, 3], [5, 5]]])
    >>> {name: float(value.round(6)) for name, value in found.items()}
    {'parity_gap': 0.15, 'odds_sum': 0.5}
    """
    counts = np.asarray(outcomes, dtype=float)
    with np.errstate(invalid="ignore"):
        selected = counts[..., 1].sum(-1) / counts.sum((-2, -1))
    odds = summarise(counts)["equalized_odds"]
    return {"parity_gap": np.ptp(selected, axis=-1), "odds_sum": 2 * odds}


def redraw(
    counts: np.ndarray, rng: np.random.Generator, like: np.ndarray | None = None
) -> np.ndarray:
    """Draw counts again, with their totals along the last axis, at their own or ``like``'s rates.

    This is the bootstrap of the rows that were counted.
    """
    like = counts if like is None else like
    return rng.multinomial(counts.sum(-1), like / like.sum(-1, keepdims=True).clip(1))


def resample(outcomes: ArrayLike, *, draws: int = 2000, seed: int = 0) -> np.ndarray:
    """Bootstrap ``(runs, groups, 2, 2)`` outcomes on shared rows, adding a first axis of draws.

    Each draw resamples the runs, and the rows within each (group, label) cell. Counts do not say
    which rows two runs both got right, so the runs move together: the cautious assumption.
    """
    counts, rng = np.asarray(outcomes, dtype=int), np.random.default_rng(seed)
    ranked = np.sort(redraw(np.broadcast_to(counts, (draws, *counts.shape)), rng)[..., 1], axis=0)
    luck = rng.random((draws, 1, *counts.shape[1:3])).argsort(0)  # one rank for all runs
    positives = np.take_along_axis(ranked, luck, axis=0)
    drawn = np.stack([counts.sum(-1) - positives, positives], axis=-1, dtype=float)
    return drawn[np.arange(draws)[:, None], rng.integers(len(counts), size=drawn.shape[:2])]


def bootstrap(outcomes: ArrayLike, *, seed: int = 0) -> dict[str, tuple[float, float, float]]:
    """Return each measure of :func:`summarise` as its mean over runs and a 95% interval.

    Noise only ever widens a largest gap on average, so the interval of equalized odds leans high.
    """
    drawn, found = summarise(resample(outcomes, seed=seed)), {}
    for name, values in summarise(outcomes).items():
        low, high = np.quantile(drawn[name].mean(1), [0.025, 0.975])
        found[name] = (float(values.mean()), float(low), float(high))
    return found


def _rows(name: str, values: ArrayLike, most: int | None = None) -> list[object]:
    """Return each row's value, or its tuple of values if there are several columns."""
    table = as_frame(name, values).astype(object)
    if most and table.shape[1] > most:
        raise ValueError(f"{name} must have shape (n,), got {table.shape}")
    blank = table.isna() | table.map(lambda cell: isinstance(cell, str) and not cell.strip())
    blanks = blank.any(axis=1).sum()
    if blanks:
        raise ValueError(f"{name} is blank in {blanks} of {len(table)} rows")
    return [row if row[1:] else row[0] for row in table.itertuples(index=False, name=None)]


def _undefined(reason: str) -> float:
    warnings.warn(f"equalized odds is undefined: {reason}", RuntimeWarning, stacklevel=3)
    return float("nan")
