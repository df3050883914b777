"""Kernel ridge regression, the strongest probe on embeddings that an eraser has treated."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

#: Its cost is cubic in the rows, so it reads this many for each dimension, within these limits.
ROWS_A_DIMENSION, FEWEST_ROWS, MOST_ROWS, MOST_VALUES = 80, 2000, 10_000, 3_900_000
#: New rows meet the known ones this many at a time, to bound the memory.
PART = 1024
#: A metric is learnt in this many steps, from at most this many combinations of the targets.
STEPS, COMBINATIONS = 4, 3


def affordable_rows(width: int) -> int:
    """Return how many rows of this width the regression reads."""
    return min(max(min(ROWS_A_DIMENSION * width, MOST_VALUES // width), FEWEST_ROWS), MOST_ROWS)


class KernelRidge:
    r"""Regressions on some ``(n, d)`` rows, from one factorisation.

    .. math:: \hat z(x) = k(x, X) \, (k(X, X) + \lambda I)^{-1} z,
              \qquad k(a, b) = e^{-\gamma \lVert a - b \rVert^2}

    scikit-learn's would factorise again for each attribute, and holds two more n by n matrices.

    >>> x = np.linspace(-2, 2, 200, dtype=np.float32)[:, None]
    >>> KernelRidge(x, gamma=1.0, ridge=0.01).fit(x**2)(x[[0, 100]]).round().ravel().astype(int)
    array([4, 0])
    """

    def __init__(self, x: np.ndarray, *, gamma: float, ridge: float) -> None:
        self.x, self.gamma = x, gamma
        gram = _kernel(x, x, gamma)
        np.fill_diagonal(gram, 1 + ridge)
        self.factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)

    def fit(self, z: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Regress ``(n, k)`` targets. The result predicts them for ``(m, d)`` new rows."""
        x, gamma, mean = self.x, self.gamma, z.mean(0)
        weights = cho_solve(self.factor, (z - mean).astype(x.dtype), check_finite=False)

        def predict(new: np.ndarray) -> np.ndarray:
            parts = np.array_split(new, len(new) // PART + 1)
            return np.concatenate([_kernel(part, x, gamma) @ weights for part in parts]) + mean

        return predict

    def slopes(self, centred: np.ndarray) -> np.ndarray:
        """Return the ``(d, d)`` sum of outer products of the fit's gradients, up to a factor."""
        weights = cho_solve(self.factor, centred, check_finite=False)
        gram, products = _kernel(self.x, self.x, self.gamma), np.zeros((self.x.shape[1],) * 2)
        strongest = np.linalg.svd(gram @ weights, full_matrices=False)[2][:COMBINATIONS]
        for column in strongest @ weights.T:
            gradients = gram @ (column[:, None] * self.x) - (gram @ column)[:, None] * self.x
            products += gradients.T @ gradients
        return products


def fit_with_metric(
    x: np.ndarray, z: np.ndarray, rows: int, *, from_spread: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """Regress ``(n, k)`` targets on whitened ``(n, d)`` x, with a kernel that learns where to look.

    Each step fits the next few ``rows``, and stretches the directions in which the fit has a
    slope. That is the recursive feature machine of Radhakrishnan et al. (2022). At first all
    directions count alike, or those count more whose spread changes with the targets.

    >>> x = np.random.default_rng(0).normal(size=(1200, 8)).astype(np.float32)
    >>> z = np.cos(3 * x[:, :1])
    >>> predict = fit_with_metric(x[:1000], z[:1000], 1000, from_spread=False)
    >>> bool(np.square(predict(x[1000:]) - z[1000:]).mean() < 0.1 * z.var())
    True
    """
    metric, centred = np.eye(x.shape[1]) / x.shape[1], (z - z.mean(0)).astype(x.dtype)
    if from_spread:
        spreads = np.array([(x.T * column) @ x / len(x) for column in centred.T[:12]], float)
        squared = np.linalg.matrix_power((spreads @ spreads).sum(0), 2)
        metric += squared / (squared.trace() or 1)
    for step in range(STEPS):
        variances, directions = np.linalg.eigh(metric / (metric.trace() or 1))
        stretch = (directions * variances.clip(0) ** 0.5).astype(x.dtype)
        part = (step * rows + np.arange(min(rows, len(x)))) % len(x)
        regression = KernelRidge(x[part] @ stretch, gamma=2.0, ridge=1.0)
        if step < STEPS - 1:
            metric = stretch @ regression.slopes(centred[part]) @ stretch.T
    predict = regression.fit(z[part])
    return lambda new: predict(new @ stretch)


def _kernel(a: np.ndarray, b: np.ndarray, gamma: float) -> np.ndarray:
    logits = (2 * gamma * a) @ b.T
    logits -= gamma * np.square(a).sum(1)[:, None]
    logits -= gamma * np.square(b).sum(1)
    return np.exp(logits.clip(-20, 0, out=logits), out=logits)  # smaller values would underflow
