"""LEACE (Belrose et al., 2023): the smallest change that hides z from every linear probe."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from fare_lib.erasing.base import Eraser, read_attributes, unit_columns
from fare_lib.scoring.whitening import whitening
from fare_lib.tables.columns import FEW
from fare_lib.tables.typed import as_frame, check_order, plain


def fit_eraser(h: ArrayLike, z: ArrayLike) -> Callable[[ArrayLike], np.ndarray]:
    r"""Fit an affine map on ``(n, d)`` features, after which they do not covary with ``(n, k)`` z.

    .. math:: r(h) = h - A^+ U U^\top A\, (h - \mu)

    A whitens h, and U is an orthonormal basis of :math:`A\,\mathrm{Cov}(h, z)`. The map needs
    no z once it is fitted. It promises nothing against a nonlinear probe. Text and pandas
    categories in z are coded one-hot, so that every group is erased; numbers are amounts.

    >>> h = np.array([[0.0, 1.0], [0.0, -1.0], [4.0, 1.0], [4.0, -1.0]])
    >>> fit_eraser(h, [0, 0, 1, 1])(h).round(6)[:, 0]
    array([2., 2., 2., 2.])
    """
    check_order(h=h, z=z)
    h, z = np.asarray(h, dtype=float), _amounts(as_frame("z", z))
    if h.ndim != 2 or len(h) != len(z):
        raise ValueError(f"h and z must have shapes (n, d) and (n, k), got {h.shape} and {z.shape}")
    if not (np.isfinite(h).all() and np.isfinite(z).all()):
        raise ValueError("cannot erase with values that are NaN or infinite")
    mean, into, back = _leace(h, z)
    return lambda new: new - (np.asarray(new) - mean) @ into @ back


class LinearEraser(Eraser):
    """:func:`fit_eraser` as a scikit-learn transformer, which can be saved."""

    def fit(self, X: Any, y: Any = None, *, sensitive: Any = None) -> Self:
        """Learn from ``(n, d)`` numbers, and categories, numbers or both. ``y`` is not used."""
        x = validate_data(self, plain(X), dtype=np.float64, ensure_min_samples=2)
        z = np.hstack(list(map(unit_columns, read_attributes(sensitive, len(x), X=X))))
        (self.mean_, self.into_, self.back_), self.n_features_out_ = _leace(x, z), x.shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(n, d)`` numbers in the input's space."""
        check_is_fitted(self)
        x = validate_data(self, plain(X), reset=False)
        return x - (x - self.mean_) @ self.into_ @ self.back_


def _leace(h: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mean, z = h.mean(0), (z - z.mean(0)).reshape(len(z), -1)
    z = z / np.where(np.ptp(z, axis=0) == 0, np.inf, z.std(0))
    whiten, unwhiten, _ = whitening((h - mean).T @ (h - mean) / len(h))
    basis, correlations, _ = np.linalg.svd(
        whiten.T @ ((h - mean).T @ z) / len(h), full_matrices=False
    )
    basis = basis[:, correlations > 1e-8]
    return mean, whiten @ basis, basis.T @ unwhiten


def _amounts(z: pd.DataFrame) -> np.ndarray:
    for name, column in z.select_dtypes("number").items():
        if (
            2 < (count := column.nunique()) <= FEW
            and (column % 1 == 0).all()
            and len(z) > 2 * count
        ):
            warnings.warn(
                f"{name} holds {count} whole numbers, and only their trend is erased; if they "
                "stand for groups, pass them as text or as a pandas Categorical",
                RuntimeWarning,
                stacklevel=3,
            )
    return pd.get_dummies(z).astype(float).mask(z.isna().any(axis=1), axis=0).to_numpy()
