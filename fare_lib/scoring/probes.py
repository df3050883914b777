"""Probes: what can be read from a frozen representation. They are fitted on training rows only.

Throughout, h is ``(n, d)``, z is ``(n, k)`` and y is ``(n,)``.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from fare_lib.scoring.contest import Contest
from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.whitening import ROUNDING, Features, View, chunks
from fare_lib.tables.people import split_by_person

Predictor = Callable[[ArrayLike], np.ndarray]

#: CCLK's probes: this many L-BFGS steps, with this multiple of the squared weights as a penalty.
LBFGS_STEPS, PENALTY = 500, 1e-6


def logistic_regression(
    strength: float, *, steps: int, solver: str = "lbfgs"
) -> LogisticRegression:
    """Return an unfitted model whose L2 penalty is ``strength``, the inverse of ``C``."""
    model = LogisticRegression(solver=solver, max_iter=steps)
    has_alpha = "alpha" in model.get_params()  # scikit-learn 1.10 replaces C with its inverse
    return model.set_params(**{"alpha": strength} if has_alpha else {"C": 1 / strength})


def fit_label_probe(h: ArrayLike, y: ArrayLike) -> Predictor:
    """Fit logistic regression on standardised features by L-BFGS, and return its prediction."""
    standardise = _standardiser(h)
    features = standardise(h).astype(np.float32)
    probe = logistic_regression(2 * PENALTY * len(features), steps=LBFGS_STEPS)
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # the protocol stops it
        probe.fit(features, np.asarray(y))
    return lambda new: probe.predict(standardise(new).astype(np.float32))


def fit_paper_probe(h: ArrayLike, z: ArrayLike) -> Predictor:
    """Fit the papers' attribute probe: linear on raw features, penalised, 500 L-BFGS steps.

    Its error depends on the features' scale, so it can miss a faint leak that
    :func:`fit_linear_probe` finds.
    """
    h, targets = _matrix(h), _matrix(z)
    features = np.column_stack([h, np.ones(len(h))])
    gram, cross = features.T @ features / targets.size, features.T @ targets / targets.size
    gram += PENALTY * np.diag([1.0] * (len(gram) - 1) + [0.0])
    constant = np.square(targets).mean()

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(cross.shape)
        residual = gram @ weights - cross
        return constant + np.vdot(weights, residual - cross), 2 * residual.ravel()

    limits = {"maxiter": LBFGS_STEPS, "ftol": 0.0}
    found = minimize(objective, np.zeros(cross.size), jac=True, method="L-BFGS-B", options=limits)
    weights = found.x.reshape(cross.shape)
    return lambda new: _matrix(new) @ weights[:-1] + weights[-1]


def fit_linear_probe(h: ArrayLike, z: ArrayLike) -> Predictor:
    """Fit least squares exactly. It finds a linear leak at any scale above rounding error.

    >>> h = np.random.default_rng(0).normal(size=(200, 4))
    >>> z = 1000 * (h[:, :1] - h[:, 1:2])
    >>> round(r_squared(z[100:], fit_linear_probe(h[:100], z[:100])(h[100:])), 6)
    1.0
    """
    standardise, targets = _standardiser(h), _matrix(z)
    features, mean = standardise(h), targets.mean(0)
    products = features.T @ features, features.T @ (targets - mean)  # quicker than all the rows
    weights = np.linalg.lstsq(*products, rcond=ROUNDING)[0]
    return lambda new: standardise(new) @ weights + mean


@dataclass(frozen=True)
class NonlinearProbe:
    """The winner of a contest. Call it on ``(m, d)`` rows for ``(m, k)`` predictions."""

    family: str
    features: Features
    predict: Callable[[View], np.ndarray]

    def __call__(self, h: ArrayLike) -> np.ndarray:
        return np.concatenate(
            [self.predict(self.features.view(part)) for part in chunks(_matrix(h))]
        )


def fit_nonlinear_probe(
    h: ArrayLike,
    z: ArrayLike,
    *,
    seed: int = 0,
    families: Sequence[str] | None = None,
    person: np.ndarray | None = None,
) -> NonlinearProbe:
    """Fit several families of probes, and return the best. :func:`~fare_lib.audit` does the same.

    The ``families`` are ``network``, ``kernel``, ``trees``, ``boosting`` and ``neighbours``. Each
    is blended with a linear probe, and a tenth of the rows is held out to pick the blends and the
    winner. Rows that share a number in ``person`` are held out together. Call the result to
    predict; its ``family`` names the winner. A low score is evidence that little leaks, not proof.

    >>> h = np.random.default_rng(0).uniform(size=(2000, 2))
    >>> stripes = np.floor(16 * h[:, 0]) % 2
    >>> r_squared(stripes[1500:], fit_nonlinear_probe(h[:1500], stripes[:1500])(h[1500:])) > 0.8
    True
    """
    h, z = _matrix(h), _matrix(z)
    if len(h) < 20:
        raise ValueError(f"the nonlinear probe needs at least 20 training rows, got {len(h)}")
    people = np.arange(len(h)) if person is None else np.unique(person, return_inverse=True)[1]
    fit, tune, _ = split_by_person(people, np.random.default_rng(seed), tuning=0.1)
    features = Features(h, fit)
    probe = Contest(features, fit, tune, seed).winner(z, families)
    return NonlinearProbe(probe.family, features, probe.predict)


def r_squared(z: ArrayLike, predicted: ArrayLike) -> float:
    """Return 1 - MSE / variance, pooled over columns: 0 is no better than the mean, 1 is exact."""
    z = _matrix(z)
    if not z.var(0).any():
        raise ValueError("the attributes are constant, so there is no variance to explain")
    return float(1 - np.square(z - _matrix(predicted)).mean() / z.var(0).mean())


def probe_all(
    train: Sequence[ArrayLike], test: Sequence[ArrayLike], seed: int = 0
) -> dict[str, Any]:
    """Fit every probe on the training rows, and score it on the test rows. Each is ``(h, z, y)``.

    Returns:
        The entries of a run's record that the probes give. ``probe`` names the family that won,
        and ``probe_set`` numbers the set of probes. ``metrics`` holds the ``accuracy`` of the label
        probe, from 0 to 1; the ``mse`` of the papers' probe, in z's units squared, with z's
        ``variance`` as its yardstick; ``r2_linear`` and ``r2_nonlinear``.

    To probe a run's ``embeddings.npz`` again, give it the run's seed::

        arrays = np.load(path)
        train, test = ([arrays[f"{side}_{x}"] for x in "hzy"] for side in ("train", "test"))
        probe_all(train, test, seed)["metrics"]
    """
    (train_h, train_z, train_y), (test_h, test_z, test_y) = train, test
    correct = fit_label_probe(train_h, train_y)(test_h) == np.asarray(test_y)
    error = fit_paper_probe(train_h, train_z)(test_h) - _matrix(test_z)
    strongest = fit_nonlinear_probe(train_h, train_z, seed=seed)
    metrics = {
        "accuracy": float(correct.mean()),
        "mse": float(np.square(error).mean()),
        "variance": float(_matrix(test_z).var(0).mean()),
        "r2_linear": r_squared(test_z, fit_linear_probe(train_h, train_z)(test_h)),
        "r2_nonlinear": r_squared(test_z, strongest(test_h)),
    }
    return {"metrics": metrics, "probe": strongest.family, "probe_set": PROBE_SET}


def _matrix(values: ArrayLike) -> np.ndarray:
    matrix = np.asarray(values).astype(np.float64, copy=False)
    matrix = matrix.reshape(len(matrix), -1)
    if not np.isfinite(matrix).all():
        row = np.argwhere(~np.isfinite(matrix))[0, 0]
        raise ValueError(f"cannot probe values that are NaN or infinite, first in row {row}")
    return matrix


def _standardiser(h: ArrayLike) -> Predictor:
    h = _matrix(h)
    mean, scale = h.mean(0), np.where(np.ptp(h, axis=0) == 0, np.inf, h.std(0))
    return lambda new: (_matrix(new) - mean) / scale
