"""Permutation tests that share their shuffles, and so share one rate of false alarms.

One of them needs no probe: HSIC (Gretton et al., 2007) measures dependence and fits nothing.
"""

import numpy as np
from scipy.stats import skew

from fare_lib.scoring.findings import Significance
from fare_lib.tables.attributes import Column

SHUFFLES = 199
#: Embeddings that reveal nothing raise an alarm, on any test at all, in this share of audits.
LEVEL = 0.03
#: HSIC's cost is quadratic in the rows, so it reads at most this many.
DEPENDENCE_ROWS = 2000


def shuffled_orders(rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return the true order of the rows, and then two sets of shuffles."""
    orders = np.tile(np.arange(rows, dtype=np.int32), (1 + 2 * SHUFFLES, 1))
    orders[1:] = rng.permuted(orders[1:], axis=1)
    return orders


class Tests:
    """Westfall and Young's method: judge each test against the largest score in each shuffle.

    The first set of shuffles puts the tests on one scale. The second then treats the true order
    like any other, which makes the p-values exact.
    """

    def __init__(self) -> None:
        self._scores: list[tuple[Significance, np.ndarray]] = []

    def add(self, entry: Significance, *statistics: np.ndarray) -> None:
        """Give ``entry`` the ``p_value`` of the best of these statistics, one value an order."""
        score = np.max([_normal_scores(values) for values in statistics], axis=0)
        self._scores.append((entry, score))
        entry.p_value = _p_value(score[0], score[1:])

    def adjust(self) -> None:
        """Give each entry an ``adjusted_p``, which allows for all the other tests."""
        largest = np.max([score[1:] for _, score in self._scores], axis=0)
        for entry, score in self._scores:
            entry.adjusted_p = _p_value(score[0], largest)


def chance_level(values: np.ndarray) -> float:
    """Return what 95% of the shuffles stay at or below, from one value for each order."""
    return float(np.quantile(values[1:], 0.95))


def centred_kernel(h: np.ndarray) -> np.ndarray:
    """Return the Gaussian kernel of ``(n, d)`` rows, as wide as their median distance."""
    h = h.astype(np.float64)
    lengths = np.square(h).sum(1)
    distances = (lengths[:, None] + lengths - 2 * h @ h.T).clip(0)
    apart = distances[distances > 1e-9]
    kernel = np.exp(-distances / (np.median(apart) if len(apart) else 1.0))
    kernel -= kernel.mean(0)
    return (kernel - kernel.mean(1, keepdims=True)).astype(np.float32)


def hsic(kernel: np.ndarray, z: Column, orders: np.ndarray) -> np.ndarray:
    """Return the normalised HSIC for each order of the attribute's rows.

    Its kernel is an inner product of indicators, or of eight Gaussian bumps along its ranks.
    """
    if z.categories is None:
        ranks = z.ranked().matrix() / len(kernel)
        codes = np.exp(-np.square((ranks - np.linspace(0, 1, 8)) / 0.25))
    else:
        codes = z.matrix(every_category=True)
    codes, found = (codes - codes.mean(0)).astype(np.float32), []
    for part in np.array_split(orders, 1 + codes.shape[1] // 8):
        stacked = np.hstack(codes[part])
        products = (stacked * (kernel @ stacked)).sum(0, dtype=np.float64)
        found.append(products.reshape(len(part), -1).sum(1))
    size = float(np.linalg.norm(kernel) * np.linalg.norm(codes.T @ codes))
    return np.concatenate(found) / (size or 1.0)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Make a statistic roughly standard normal under shuffling, by Wilson and Hilferty's root."""
    scale, judged = values[1 : 1 + SHUFFLES], np.r_[values[0], values[1 + SHUFFLES :]]
    if scale.std() <= 1e-9 * np.abs(values).max():  # a constant prediction is no evidence
        return np.full(len(judged), -np.inf)
    lean = max(float(skew((scale - scale.mean()) / scale.std())), 0.01)
    standard = (judged - scale.mean()) / scale.std()
    return 6 / lean * (np.cbrt(1 + lean * standard / 2) - 1) + lean / 6


def _p_value(observed: float, shuffled: np.ndarray) -> float:
    return float((1 + (shuffled >= observed - 1e-6).sum()) / (1 + len(shuffled)))
