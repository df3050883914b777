"""A label, as classes or numbers, and a user's own predictions or scores for it."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fare_lib.checks import check_choice
from fare_lib.tables.attributes import Column, category_name, coded
from fare_lib.tables.cells import category_key
from fare_lib.tables.columns import FEW, MAX_CATEGORIES, as_numbers


@dataclass(frozen=True)
class Judged:
    """A label, and what is known of how to judge predictions of it.

    Attributes:
        positive: The index of the class that rates are about. Of two, it is the second by default.
        is_chosen: Whether the user named that class, which then counts as the good outcome.
        predictions: The user's own, in the label's coding.
        scores: What those were cut from, at ``threshold``.
    """

    label: Column
    positive: int | None = None
    is_chosen: bool = False
    predictions: np.ndarray | None = None
    scores: np.ndarray | None = None
    threshold: float | None = None


def is_measurement(labels: pd.Series) -> bool:
    """Whether a label has too many numbers to be classes."""
    if labels.dtype.kind not in "iuf":
        return False
    return labels.nunique() > (FEW if (labels.dropna() % 1 != 0).any() else MAX_CATEGORIES)


def as_judged(
    labels: pd.Series,
    predictions: pd.Series | None = None,
    *,
    kind: str | None = None,
    positive: Any = None,
    threshold: float | None = None,
) -> Judged:
    """Code the labels, and the predictions in the same way. ``kind`` overrules the guessed type."""
    name = str(labels.name)
    if kind is not None:
        check_choice(f"type for column {name!r}:", kind, ("continuous", "categorical"))
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise ValueError(f"threshold must be a number, got {threshold!r}")
    if kind == "continuous" or (kind is None and is_measurement(labels)):
        if positive is not None or threshold is not None:
            raise ValueError(
                f"column {name!r} holds numbers, so it has no positive class or threshold"
            )
        own = None if predictions is None else as_numbers(predictions)
        return Judged(Column(name, as_numbers(labels)), predictions=own)

    label = coded(name, labels)
    classes = label.categories or []
    if len(classes) < 2:
        raise ValueError(f"column {name!r} needs at least two classes")
    index = {category_key(text): code for code, text in enumerate(classes)}

    def find(value: Any) -> int | None:
        text = category_name(value)
        return classes.index(text) if text in classes else index.get(category_key(text))

    code = (1 if len(classes) == 2 else None) if positive is None else find(positive)
    if positive is not None and code is None:
        raise ValueError(f"the positive class {positive!r} is not among {name!r}'s: {classes}")
    judged = Judged(label, code, is_chosen=positive is not None)
    if predictions is None:
        return judged
    codes, values = pd.factorize(predictions)
    found = [find(value) for value in values[: 2 * MAX_CATEGORIES]]
    if threshold is None and None not in found:
        return replace(judged, predictions=np.array(found)[codes])

    numeric = predictions.dtype.kind in "iuf"
    is_probability = numeric and predictions.between(0, 1).all() and (predictions % 1).any()
    if threshold is None and not is_probability:
        raise ValueError(
            f"the predictions hold {category_name(values[found.index(None)])!r}, which the labels "
            "never do; pass predicted classes in the labels' coding, or if these are scores, say "
            "where to cut them with threshold= (--threshold)"
        )
    if code is None or len(classes) > 2:
        raise ValueError(f"scores decide between two classes, and {name!r} has {len(classes)}")
    scores, cut = as_numbers(predictions), 0.5 if threshold is None else float(threshold)
    decided = np.where(scores >= cut, code, 1 - code)
    return replace(judged, predictions=decided, scores=scores, threshold=cut)
