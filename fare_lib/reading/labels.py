"""A label, as classes or numbers, and a user's own predictions or scores for it."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from fare_lib.checks import check_choice
from fare_lib.tables.attributes import Column, category_name, coded
from fare_lib.tables.cells import category_key, is_number
from fare_lib.tables.columns import FEW, MAX_CATEGORIES, as_numbers

#: Scores show their class if their AUC is this far from 0.5, with a p-value below this level.
CLEAR_AUC, CLEAR_LEVEL = 0.05, 0.01


@dataclass(frozen=True)
class Judged:
    """A label, and what is known of how to judge predictions of it.

    Attributes:
        positive: The index of the class that rates are about. Of two, it is the second by default.
        is_chosen: Whether the user named that class, which then counts as the good outcome.
        predictions: The user's own, in the label's coding.
        scores: What those were cut from, at ``threshold``.
        predicts: The index of the class that a high score means, which may be the bad outcome.
    """

    label: Column
    positive: int | None = None
    is_chosen: bool = False
    predictions: np.ndarray | None = None
    scores: np.ndarray | None = None
    threshold: float | None = None
    predicts: int | None = None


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
    predicts: Any = None,
) -> Judged:
    """Code the labels, and the predictions in the same way. ``kind`` overrules the guessed type.

    ``positive`` names the good outcome, and ``predicts`` the class that a high score means. By
    default that is the class whose rows clearly have the higher scores.
    """
    name = str(labels.name)
    if kind is not None:
        check_choice(f"type for column {name!r}:", kind, ("continuous", "categorical"))
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise ValueError(f"threshold must be a number, got {threshold!r}")
    if predicts is not None and predictions is None:
        raise ValueError("predicts says what your own scores mean; give those as predictions")
    has_scores = threshold is not None or predicts is not None
    is_guessed = kind is None and (
        is_measurement(labels) or (not has_scores and _is_regression(labels, predictions))
    )
    if kind == "continuous" or is_guessed:
        if positive is not None or has_scores:
            raise ValueError(
                f"column {name!r} holds numbers, so it has no positive class, predicted class "
                "or threshold"
            )
        own = None if predictions is None else as_numbers(predictions)
        return Judged(Column(name, as_numbers(labels)), predictions=own)

    label = coded(name, labels)
    count = len(label.categories or [])
    if count < 2:
        raise ValueError(f"column {name!r} needs at least two classes")
    decided = None
    if predictions is not None and not has_scores:
        label, decided = _as_classes(label, predictions)
    good = (1 if count == 2 else None) if positive is None else _code(label, positive, "positive")
    judged = Judged(label, good, is_chosen=positive is not None, predictions=decided)
    if predictions is None or decided is not None:
        return judged

    if threshold is None and not _are_probabilities(predictions, are_declared=has_scores):
        raise _unreadable(label, predictions)
    if count > 2:
        raise ValueError(f"scores decide between two classes, and {name!r} has {count}")
    scores, cut = as_numbers(predictions), 0.5 if threshold is None else float(threshold)
    high = _favoured(judged, scores) if predicts is None else _code(label, predicts, "predicted")
    decided = np.where(scores >= cut, high, 1 - high)
    return replace(judged, predictions=decided, scores=scores, threshold=cut, predicts=high)


def _is_regression(labels: pd.Series, predictions: pd.Series | None) -> bool:
    """Whether numbers that could be classes, such as marks, were predicted as amounts."""
    if predictions is None or {labels.dtype.kind, predictions.dtype.kind} - set("iuf"):
        return False
    count, values = labels.nunique(), predictions.unique()[: 2 * MAX_CATEGORIES]
    classes = [category_name(value) for value in labels.unique()]
    strays = [value for value in values if _find(classes, value) is None]
    return count > 2 and any(count > FEW or value % 1 for value in strays)


def _are_probabilities(predictions: pd.Series, *, are_declared: bool) -> bool:
    """Zeros and ones alone may be classes in another coding, unless declared to be scores."""
    if predictions.dtype.kind not in "iuf" or not predictions.between(0, 1).all():
        return False
    return are_declared or bool((predictions % 1).any())


def _find(classes: list[str], value: Any) -> int | None:
    """Return the index of the class that a value names, in any spelling."""
    text = category_name(value)
    if text in classes:
        return classes.index(text)
    return {category_key(name): code for code, name in enumerate(classes)}.get(category_key(text))


def _code(label: Column, value: Any, role: str) -> int:
    classes = label.categories or []
    if (code := _find(classes, value)) is None:
        raise ValueError(f"the {role} class {value!r} is not among {label.name!r}'s: {classes}")
    return code


def _as_classes(label: Column, predictions: pd.Series) -> tuple[Column, np.ndarray | None]:
    """Code predictions if all are classes. A declared class joins the label's once predicted."""
    (codes, values), true = pd.factorize(predictions), label.categories or []
    known = [*true, *label.absent]
    found = [_find(known, value) for value in values[: 2 * MAX_CATEGORIES]]
    if None in found:
        return label, None
    kept = [code for code in range(len(known)) if code < len(true) or code in found]
    absent = tuple(name for code, name in enumerate(known) if code not in kept)
    label = replace(label, categories=[known[code] for code in kept], absent=absent)
    return label, np.searchsorted(kept, np.array(found))[codes]


def _unreadable(label: Column, predictions: pd.Series) -> ValueError:
    """Say what to do with predictions that are neither classes nor probabilities."""
    classes, cut = label.categories or [], "say where to cut them with threshold= (--threshold)"
    strays = (v for v in predictions.unique() if _find([*classes, *label.absent], v) is None)
    if (stray := next(strays, None)) is None:
        return ValueError(f"the predictions are not probabilities; if they are scores, {cut}")
    advice = "pass predicted classes in the labels' coding"
    if predictions.dtype.kind in "iuf" and len(classes) == 2:
        advice += f", or if these are scores, {cut}"
    elif predictions.dtype.kind in "iuf" and all(map(is_number, classes)):
        advice += f", or if these are amounts, call {label.name!r} continuous with types= (--type)"
    return ValueError(
        f"the predictions hold {category_name(stray)!r}, which the labels never do; {advice}. "
        "A class that is never true must be among the labels' pandas categories"
    )


def _favoured(judged: Judged, scores: np.ndarray) -> int:
    """Return the class whose rows have the higher scores, or refuse to guess."""
    classes, is_second = judged.label.categories or [], judged.label.values == 1
    test = mannwhitneyu(scores[is_second], scores[~is_second], method="asymptotic")
    auc = test.statistic / is_second.sum() / (~is_second).sum()
    if abs(auc - 0.5) >= CLEAR_AUC and test.pvalue < CLEAR_LEVEL:
        return int(auc > 0.5)
    # By convention a score is for class 1. That is too weak a ground to say who is worse off.
    if not judged.is_chosen and [category_key(name) for name in classes] == [0, 1]:
        return 1
    raise ValueError(
        f"the scores do not show whether a high one means {classes[0]!r} or {classes[1]!r} (their "
        f"AUC for {classes[1]!r} is {auc:.2f}); name that class with predicts= (--predicts)"
    )
