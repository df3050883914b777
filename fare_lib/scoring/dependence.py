"""HSIC (Gretton et al., 2007): a measure of dependence that fits nothing."""

import numpy as np
from scipy.stats import rankdata

from fare_lib.tables.attributes import Column

#: Its cost is quadratic in the rows, so it reads at most this many.
DEPENDENCE_ROWS = 2000


def centred_kernel(h: np.ndarray) -> np.ndarray:
    """Return the Gaussian kernel of ``(n, d)`` rows, as wide as their median distance."""
    h = h.astype(np.float64)
    lengths = np.square(h).sum(1)
    distances = (lengths[:, None] + lengths - 2 * h @ h.T).clip(0)
    apart = distances[distances > 1e-9]
    kernel = np.exp(-distances / (np.median(apart) if len(apart) else 1.0))
    kernel -= kernel.mean(0)
    return (kernel - kernel.mean(1, keepdims=True)).astype(np.float32)


def hsic(kernel: np.ndarray, z: Column, rows: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Return the normalised HSIC for each order of the attribute's rows.

    Its kernel is an inner product of indicators, or of eight Gaussian bumps along its ranks.
    """
    if z.categories is None:
        ranks = rankdata(z.values[rows])[:, None] / len(rows)
        codes = np.exp(-np.square((ranks - np.linspace(0, 1, 8)) / 0.25))
    else:
        codes = np.eye(len(z.categories))[z.values[rows]]
    codes, found = (codes - codes.mean(0)).astype(np.float32), []
    for part in np.array_split(orders, 1 + codes.shape[1] // 8):
        stacked = np.hstack(codes[part])
        products = (stacked * (kernel @ stacked)).sum(0, dtype=np.float64)
        found.append(products.reshape(len(part), -1).sum(1))
    size = float(np.linalg.norm(kernel) * np.linalg.norm(codes.T @ codes))
    return np.concatenate(found) / (size or 1.0)
