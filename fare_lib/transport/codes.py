"""Whole numbers may be an amount or the codes of groups. The features show which it is."""

import numpy as np
import pandas as pd
from scipy.linalg import orth

from fare_lib.scoring.whitening import whitening
from fare_lib.tables.attributes import ROWS_A_CODE, Column

#: Up to this many values are too few to show that they follow a smooth trend.
FEW_CODES = 30
#: A trend is smooth if neighbouring values differ less than this share of what any two do.
ROUGH = 0.25
#: It stands for the groups only if a straight line explains this share of their differences.
STRAIGHT = 0.2


def code_contrasts(x: np.ndarray, z: Column) -> np.ndarray:
    """Return ``(n, m)`` scores of z's groups, which ``(n, d)`` x reveals beyond z's amount.

    They are the canonical variates whose correlation is above chance, with variance 1. An eraser
    spends a direction on each. So there are none for a plain amount, such as an age in years, whose
    many values follow a smooth trend.
    """
    codes, varies = z.as_codes(), np.ptp(x, axis=0) > 0
    if codes is None or not varies.any():
        return np.empty((len(x), 0))
    x = (x - x.mean(0, float))[:, varies] / x.std(0)[varies]
    whiten = whitening(x.T @ x)[0][:, -(len(x) // 2) :]  # more would fit any codes

    # From here on a group is one row, weighted by the root of its size.
    values, sizes = np.unique(z.values, return_counts=True)
    roots = np.sqrt(sizes)[:, None]
    means = roots * pd.DataFrame(x).groupby(codes.values).mean().to_numpy() @ whiten
    line = orth(roots * np.vander((values - values.mean()) / values.std(), 2))
    basis = orth((np.eye(len(sizes)) - line @ line.T)[:, sizes >= ROWS_A_CODE], rcond=1e-8)
    mixes, correlations, _ = np.linalg.svd(basis.T @ means, full_matrices=False)
    a, b = whiten.shape[1] / len(x), basis.shape[1] / len(x)
    chance = np.sqrt(a * (1 - b)) + np.sqrt(b * (1 - a))  # the largest between two noises
    is_clear = correlations > chance + 1.5 / np.sqrt(len(x))
    scores, r2 = basis @ mixes[:, is_clear] / roots * np.sqrt(len(x)), correlations[is_clear] ** 2

    straight = np.square(line.T @ means).sum()
    total = straight + r2.sum()
    is_smooth = r2 @ _roughness(scores, sizes) < ROUGH * total
    is_amount = len(sizes) > FEW_CODES and is_smooth and straight > STRAIGHT * total
    return np.empty((len(x), 0)) if is_amount else scores[codes.values]


def _roughness(scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How neighbouring groups differ in each score, as a share of how any two do. Codes give 1."""
    apart = np.square(scores[:, None] - scores) / (1 / sizes[:, None] + 1 / sizes)[..., None]
    return apart.diagonal(1).mean(1) / apart.mean((0, 1))
