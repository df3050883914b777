"""How well a strong model can do the user's task. A linear one would miss what an eraser costs."""

from collections.abc import Callable
from typing import NamedTuple
from warnings import catch_warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from fare_lib.scoring.probes import logistic_regression
from fare_lib.tables.attributes import Column

#: The models learn from at most this many rows, and this many values (rows times dimensions).
MOST_ROWS, MOST_VALUES = 50_000, 6_000_000
#: Boosting has this many rounds, or fewer where each needs a tree for each of many classes.
ROUNDS, MOST_TREES = 100, 200
#: The share of the training people on whom the two models are compared.
TUNING = 0.2


class Task(NamedTuple):
    """A model's score on the test rows, and its predictions: numbers, or the names of classes."""

    score: float
    predictions: np.ndarray


def solve_task(
    train_h: np.ndarray,
    train_label: Column,
    test_h: np.ndarray,
    test_label: Column,
    seed: int,
    *,
    people: np.ndarray | None = None,
) -> Task:
    """Predict the test rows by a linear model or by boosted trees, whichever tunes better.

    The score is R² for a number. For classes it is the AUC of each against the rest, averaged
    over those in the test rows. It is NaN if the test rows all have one label. ``people`` numbers
    the training rows' people from 0, if any has several rows.

    >>> h = np.random.default_rng(0).normal(size=(600, 2))
    >>> y = Column("y", 1 * (h[:, 0] * h[:, 1] > 0), ["no", "yes"])
    >>> train, test = slice(400), slice(400, None)
    >>> solve_task(h[train], y.take(train), h[test], y.take(test), seed=0).score > 0.9
    True
    """
    rng, y, truth = np.random.default_rng([seed, 5]), train_label.values, test_label.values
    names = None
    if train_label.categories and test_label.categories:  # each side may lack a class
        both = [*train_label.categories, *test_label.categories]
        names, codes = np.unique(both, return_inverse=True)
        y, truth = codes[y], codes[len(train_label.categories) + truth]
    rows = rng.permutation(len(y))[: min(MOST_ROWS, MOST_VALUES // train_h.shape[1])]
    people = np.arange(len(y)) if people is None else people
    is_tuning = rng.permutation(people.max() + 1)[people[rows]] < int(TUNING * (people.max() + 1))
    fit, tune = rows[~is_tuning], rows[is_tuning]
    models = _models(train_h[fit], y[fit], 0 if names is None else len(names), seed)
    best = models[0]
    if len(models) > 1 and len(np.unique(y[tune])) > 1:
        best = max(models, key=lambda model: _score(y[tune], model(train_h[tune])))
    guesses = best(test_h)
    return Task(_score(truth, guesses), guesses if names is None else names[guesses.argmax(1)])


def _models(
    h: np.ndarray, y: np.ndarray, classes: int, seed: int
) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Fit both models. Each gives ``(m,)`` numbers, or ``(m, classes)`` probabilities."""
    seen = np.unique(y)
    if classes and len(seen) == 1:
        return [lambda new: np.eye(classes)[np.full(len(new), y[0])]]
    trees = len(seen) if classes > 2 else 1
    boosting = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
        max_iter=min(ROUNDS, MOST_TREES // trees + 1),
        learning_rate=0.15,
        max_leaf_nodes=15,
        l2_regularization=1.0,
        early_stopping=False,  # its own split refuses a class with one row
        random_state=seed,
    )
    # Binning many exact columns takes the trees seconds, and takes this a moment.
    edges = np.quantile(h, np.linspace(0, 1, 255 if h.shape[1] <= 128 else 32)[1:-1], axis=0).T

    def binned(new: np.ndarray) -> np.ndarray:
        return np.column_stack([np.searchsorted(*pair) for pair in zip(edges, new.T, strict=True)])

    linear = logistic_regression(1.0, steps=100) if classes else RidgeCV(np.logspace(-2, 5, 8))
    # In float32, a column that is almost constant in training would overflow in other rows.
    widened = FunctionTransformer(lambda rows: rows.astype(float))
    with catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = [
            make_pipeline(widened, StandardScaler(), linear).fit(h, y),
            make_pipeline(FunctionTransformer(binned), boosting).fit(h, y),
        ]
    if not classes:
        return [model.predict for model in fitted]
    places = np.eye(classes)[seen]
    return [lambda new, model=model: model.predict_proba(new) @ places for model in fitted]  # type: ignore[misc]


def _score(truth: np.ndarray, guesses: np.ndarray) -> float:
    if np.ptp(truth) == 0:
        return float("nan")
    if guesses.ndim == 1:
        return float(r2_score(truth, guesses))
    return float(np.mean([roc_auc_score(truth == c, guesses[:, c]) for c in np.unique(truth)]))
