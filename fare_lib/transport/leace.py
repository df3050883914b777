"""LEACE (Belrose et al., 2023): the smallest change that hides z from every linear probe."""

from typing import Any, TypedDict

import numpy as np

from fare_lib.scoring.whitening import whitening

#: With this many rows for each dimension, a shrunk covariance would move new rows no less.
MANY_ROWS = 20
#: What may be added to each standardised variance.
RIDGES = np.logspace(-6, 2, 33)


class Leace(TypedDict):
    """The features' ``(d,)`` mean, and the ``(d, r)`` and ``(r, d)`` factors of what is removed."""

    mean: np.ndarray
    into: np.ndarray
    back: np.ndarray


def fit_leace(h: np.ndarray, z: np.ndarray) -> Leace:
    """Find the affine map after which ``(n, d)`` features do not covary with ``(n, k)`` z."""
    h, z = np.asarray(h, dtype=float), np.asarray(z, dtype=float).reshape(len(z), -1)
    mean, z = h.mean(0), z - z.mean(0)
    z = z / np.where(np.ptp(z, axis=0) == 0, np.inf, z.std(0))
    # In their own units, one wide column would make the others pass for rounding error.
    spread = np.where(np.ptp(h, axis=0) == 0, 1.0, h.std(0))
    standard = (h - mean) / spread
    whiten, unwhiten, variances = whitening(standard.T @ standard / len(h))
    cross = whiten.T @ (standard.T @ z) / len(h)
    basis, correlations, mixes = np.linalg.svd(cross, full_matrices=False)
    is_leak = correlations > 1e-8
    basis = basis[:, is_leak]
    back, trust = basis.T @ unwhiten * spread, np.ones(len(variances))
    if len(h) < MANY_ROWS * len(variances):
        targets = z @ mixes[is_leak].T / correlations[is_leak]
        trust = _trust(standard @ whiten, variances, targets, back / spread)
    into = trust[:, None] * basis @ np.linalg.inv(basis.T * trust @ basis)
    return Leace(mean=mean, into=whiten @ into / spread[:, None], back=back)


def apply_leace(found: Any, h: Any) -> Any:
    """Return any ``(n, d)`` rows without the part that covaried with z, as arrays or tensors."""
    return h - (h - found["mean"]) @ found["into"] @ found["back"]


def _trust(white: np.ndarray, variances: np.ndarray, z: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Return the weight of each whitened direction, by the ridge that moves new rows least.

    Few rows understate the faint variances, and whitening then blows new rows up. Any ridge erases
    z exactly. Each is judged by how far it would move a row that it was not fitted on.
    """
    rows, squares, basis = len(white), np.square(white), white.T @ z / len(white)

    def movement(trust: np.ndarray) -> float:
        leverage, weights = (1 + squares @ trust[:, None]) / rows, trust[:, None] * basis
        left_out = (white @ weights - leverage * z) / (1 - leverage)
        return np.square(left_out @ np.linalg.solve(basis.T @ weights, back)).sum()

    return min((variances / (variances + ridge) for ridge in RIDGES), key=movement)
