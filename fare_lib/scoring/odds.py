"""Group fairness of a classifier's predictions."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fare_lib.scoring.rates import count_outcomes, odds_gap
from fare_lib.tables.typed import as_frame, check_order


def equalized_odds(*, y_true: ArrayLike, y_pred: ArrayLike, groups: ArrayLike) -> float:
    r"""The equalized-odds gap of the FARE paper's Eq. 14, from 0 (equal rates) to 1.

    .. math:: \max_{s, s'} \; \operatorname*{mean}_{y, \hat y} \;
              \bigl| P_s(\hat y \mid y) - P_{s'}(\hat y \mid y) \bigr|

    For two classes, that is the mean of the gaps in true- and in false-positive rate, for the
    worst pair of groups. ``y_true`` and ``y_pred`` are ``(n,)``. ``groups`` is ``(n,)``, or
    ``(n, k)`` for the intersections of k attributes. Where a group lacks a class, or there is
    only one group or class, the gap is undefined: the result is NaN, and a warning says why.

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
    if len(names) < 2 or (count := len(set(truth))) < 2:
        return _undefined("it needs at least two groups and two true classes")
    if len(classes) > count:
        raise ValueError(
            f"y_pred holds {classes[count]!r}, which y_true never does; "
            "pass predicted classes in the same coding, not scores"
        )
    y, guess = codes.reshape(2, -1)
    counts = count_outcomes(
        y_true=y, y_pred=guess, groups=numbers, group_count=len(names), classes=count
    )
    if not (totals := counts.sum(2, keepdims=True)).all():
        group, label, _ = np.argwhere(totals == 0)[0]
        reason = f"group {names[group]!r} has no sample whose true class is {classes[label]!r}"
        return _undefined(reason)
    return float(odds_gap((counts / totals).reshape(len(names), -1)))


def _rows(name: str, values: ArrayLike, most: int | None = None) -> list[object]:
    """Return each row's value, or its tuple of values if there are several columns."""
    table = as_frame(name, values).astype(object)
    if most and table.shape[1] > most:
        raise ValueError(f"{name} must have shape (n,), got {table.shape}")
    blank = table.isna() | table.map(lambda cell: isinstance(cell, str) and not cell.strip())
    if blanks := blank.any(axis=1).sum():
        raise ValueError(f"{name} is blank in {blanks} of {len(table)} rows")
    return [row if row[1:] else row[0] for row in table.itertuples(index=False, name=None)]


def _undefined(reason: str) -> float:
    warnings.warn(f"equalized odds is undefined: {reason}", RuntimeWarning, stacklevel=3)
    return float("nan")
