"""The linear probe."""

import numpy as np

from fare_lib.scoring.whitening import Features, Predictor, chunks

#: The penalties that the linear probe chooses from.
RIDGES = np.r_[0, np.logspace(-12, 6, 73)]


class Ridge:
    """The linear probe: regressions on some rows' standardised features, from one decomposition.

    Plain least squares overfits when there are few rows to a dimension, and then finds nothing. So
    this is a ridge regression, with the penalty that generalised cross-validation picks.
    """

    def __init__(self, features: Features, rows: np.ndarray) -> None:
        self.white, self.rows, spread = features.white, rows, np.sqrt(features.variances)
        parts = chunks(rows)
        self.centre = sum(self.white[part].sum(0, dtype=np.float64) for part in parts) / len(rows)
        # Whitened features keep their faint directions in float32. Their scale is put back after.
        products = sum(self.white[part].T @ self.white[part] for part in parts) / len(rows)
        covariance = (products - np.outer(self.centre, self.centre)) * spread * spread[:, None]
        variances, directions = np.linalg.eigh(covariance)
        kept = variances > 0.01 * features.variances.min(initial=np.inf)
        self.variances = variances[kept]
        self.basis = spread[:, None] * directions[:, kept] / np.sqrt(self.variances)

    def fit(self, targets: np.ndarray) -> Predictor:
        """Regress ``(n, k)`` targets, of which only these rows are read."""
        mean, n = targets[self.rows].mean(0, dtype=np.float64), len(self.rows)
        centred = np.zeros(targets.shape, np.float32)  # zeros pick the rows without a copy
        centred[self.rows] = targets[self.rows] - mean
        weights = self.basis.T @ (self.white.T @ centred) / n
        shrink = self.variances / (self.variances + RIDGES[:, None])
        explained = (shrink * (2 - shrink)) @ np.square(weights).sum(1)
        residual = np.square(centred).sum(dtype=np.float64) / n - explained
        freedom = 1 - (shrink.sum(1) + 1) / n
        errors = np.where(freedom > 0.05, residual.clip(0) / freedom.clip(0.05) ** 2, np.inf)
        slopes = (self.basis @ (shrink[errors.argmin(), :, None] * weights)).astype(np.float32)
        return lambda new: new.white @ slopes + (mean - self.centre @ slopes)
