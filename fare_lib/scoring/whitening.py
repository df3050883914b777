"""Whitening: turning features into uncorrelated ones of variance one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

#: Directions with less than this share of the largest variance are float32 rounding.
ROUNDING = 1e-12
#: Rows are converted to double precision this many at a time, to bound the memory.
CHUNK = 4096
#: A column that is only rounding in the fitting rows would overflow in others without this limit.
FARTHEST = 1e6


def whitening(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ``(d, r)`` matrix that whitens centred rows, its inverse, and the r variances.

    >>> whitening(np.diag([4.0, 0.0]))[0].ravel()
    array([0.5, 0. ])
    """
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > ROUNDING * variances.max()
    directions, spread = directions[:, kept], np.sqrt(variances[kept])
    return directions / spread, (directions * spread).T, variances[kept]


class View(NamedTuple):
    """Some rows' features, standardised and whitened."""

    standard: np.ndarray
    white: np.ndarray


Predictor = Callable[[View], np.ndarray]


class Features:
    """Standardised and whitened float32 copies of ``(n, d)`` embeddings, by the ``fit`` rows.

    ``variances`` holds the standardised features' variance along each whitened direction.
    ``scales`` holds the columns' standard deviations, as shares of their root mean square.
    ``emphasis`` holds those too, but only if the columns are uncorrelated and very unequal.
    """

    def __init__(self, h: np.ndarray, fit: np.ndarray) -> None:
        parts = chunks(fit)
        origin = h[fit[0]].astype(np.float64)  # measured from a row, a constant is exactly zero
        self._mean = mean = origin + sum((h[part] - origin).sum(0) for part in parts) / len(fit)
        covariance = np.zeros((h.shape[1], h.shape[1]))
        for part in parts:
            centred = h[part] - mean
            covariance += centred.T @ centred / len(fit)
        deviation = np.sqrt(covariance.diagonal())
        self._scale = scale = np.where(deviation > 0, deviation, np.inf)
        self._basis, _, self.variances = whitening(covariance / scale / scale[:, None])
        total = covariance.trace()
        # Standardising principal components whitens them. Their own scales are then a second view.
        is_white = total and self.variances.std() < 0.2 + 1.5 * np.sqrt(h.shape[1] / len(fit))
        self.scales = (deviation / np.sqrt(total / h.shape[1] or 1)).astype(np.float32)
        self.emphasis = self.scales if is_white and self.scales.max() > 2 else None
        self.spread = float(np.sqrt(total / (total + mean @ mean))) if total else 0.0
        self.standard, self.white = self.view(h)

    def __getitem__(self, rows: np.ndarray) -> View:
        return View(self.standard[rows], self.white[rows])

    def view(self, h: np.ndarray) -> View:
        """Standardise and whiten any rows in the same way."""
        widths = h.shape[1], self._basis.shape[1]
        view = View(*(np.empty((len(h), width), np.float32) for width in widths))
        for start in range(0, len(h), CHUNK):
            rows = slice(start, start + CHUNK)
            standard = ((h[rows] - self._mean) / self._scale).clip(-FARTHEST, FARTHEST)
            view.standard[rows], view.white[rows] = standard, standard @ self._basis
        return view


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    """Cut an array into parts that are small enough to copy."""
    return np.array_split(rows, len(rows) // CHUNK + 1)
