"""LEACE (Belrose et al., 2023): the smallest change that hides z from every linear probe."""

from typing import TypedDict

import numpy as np

from fare_lib.scoring.whitening import whitening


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
    whiten, unwhiten, _ = whitening(standard.T @ standard / len(h))
    cross = whiten.T @ (standard.T @ z) / len(h)
    basis, correlations, _ = np.linalg.svd(cross, full_matrices=False)
    basis = basis[:, correlations > 1e-8]
    return Leace(mean=mean, into=whiten @ basis / spread[:, None], back=basis.T @ unwhiten * spread)


def apply_leace(found: Leace, h: np.ndarray) -> np.ndarray:
    """Return any ``(n, d)`` rows without the part that covaried with z."""
    return h - (h - found["mean"]) @ found["into"] @ found["back"]
