"""Ridge regression for many ridges at once. scikit-learn's takes as long as a network here."""

from typing import NamedTuple

import numpy as np


class RidgePath(NamedTuple):
    """For each of r ridges, ``(r, d, k)`` weights and ``(r, k)`` mean squared errors.

    An error is that of predicting each row from all the others.
    """

    weights: np.ndarray
    errors: np.ndarray


def ridge_path(x: np.ndarray, z: np.ndarray, ridges: np.ndarray) -> RidgePath:
    """Regress ``(n, k)`` z on ``(n, d)`` x, with an intercept.

    >>> x = np.random.default_rng(0).normal(size=(50, 2))
    >>> ridge_path(x, 3 * x[:, :1] + 1, np.array([1e-6])).weights[0, 0].round(3)
    array([3.])
    """
    x, z = x - x.mean(0, float), z - z.mean(0, float)
    squares, directions = np.linalg.eigh(x.T @ x)
    turned, shrinks = x @ directions, 1 / (squares.clip(0) + ridges[:, None])
    weights = shrinks[..., None] * (turned.T @ z)
    leverages = shrinks @ np.square(turned).T + 1 / len(x)
    errors = [
        np.square((z - turned @ own) / (1 - leverage[:, None]).clip(1e-6)).mean(0)
        for own, leverage in zip(weights, leverages, strict=True)
    ]
    return RidgePath(directions @ weights, np.array(errors))
