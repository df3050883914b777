"""The features' mean and spread given a guess s, by attention, and the map that evens them out."""

from typing import TypedDict

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans

from fare_lib.scoring.whitening import chunks, whitening

#: A guess uses up one direction, which is dropped if it keeps less than this share of its variance.
USED_UP = 0.3
#: Up to this many guesses, each landmark has slopes of its own.
LOCAL_SLOPES = 6


class Transport(TypedDict):
    """The ``means`` to subtract, and a map for each landmark, between ``into`` and ``back``."""

    landmarks: np.ndarray
    bandwidth: float
    means: np.ndarray
    into: np.ndarray
    maps: np.ndarray
    back: np.ndarray


def attention(s: np.ndarray, landmarks: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return how much each of ``(n, k)`` guesses attends to each of ``(m, k)`` landmarks."""
    return softmax(-cdist(s, landmarks, "sqeuclidean") / (2 * bandwidth**2), axis=1)


def least_movement(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    r"""Return the symmetric map A that turns covariance C into P, and moves the rows least.

    .. math:: A = C^{-1/2} (C^{1/2} P C^{1/2})^{1/2} C^{-1/2}

    >>> least_movement(np.diag([4.0, 1.0]), np.eye(2)).diagonal()
    array([0.5, 1. ])
    """
    lower = np.linalg.cholesky(target)  # the same map, with one decomposition in place of two
    values, vectors = np.linalg.eigh(lower.T @ source @ lower)
    half = lower @ vectors * values.clip(1e-15 * values.max()) ** -0.25
    return half @ half.T


def fit_transport(x: np.ndarray, s: np.ndarray, count: int, seed: int) -> Transport:
    """Estimate the mean and covariance of centred ``(n, d)`` x around ``count`` landmarks in s."""
    sample = s[:: len(s) // 20_000 + 1]
    count = min(count, len(np.unique(sample.round(6), axis=0)))
    landmarks = KMeans(count, n_init=3, random_state=seed).fit(sample).cluster_centers_
    apart = np.sort(cdist(landmarks, landmarks), axis=1)[:, min(1, count - 1)]
    bandwidth = float(np.median(apart) / 2 or 1)
    weights, design = _design(s, landmarks, bandwidth)
    means = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ x)
    residuals = x - design @ means

    # What is left along the guess's own direction is an error of the fit, which depends on s.
    whiten, unwhiten, _ = whitening(x.T @ x / len(x))
    shares, directions = np.linalg.eigh(whiten.T @ (residuals.T @ residuals) @ whiten / len(x))
    is_used = (shares < USED_UP) & (np.arange(len(shares)) < s.shape[1]) | (shares < 1e-6)
    basis, triangle = np.linalg.qr(unwhiten.T @ directions[:, ~is_used])
    into = whiten @ directions[:, ~is_used] @ triangle.T
    residuals = residuals @ into

    pooled, width = residuals.T @ residuals / len(x), residuals.shape[1]
    maps = np.empty((count, width, width))
    for k, share in enumerate(weights.T if width else ()):
        own = sum((residuals[p].T * share[p]) @ residuals[p] for p in chunks(np.arange(len(x))))
        trust = 1 / (1 + width * np.square(share).sum() / share.sum() ** 2)  # by effective rows
        maps[k] = least_movement(trust * own / share.sum() + (1 - trust) * pooled, pooled)
    return Transport(
        landmarks=landmarks, bandwidth=bandwidth, means=means, into=into, maps=maps, back=basis.T
    )


def apply_transport(found: Transport, x: np.ndarray, s: np.ndarray) -> np.ndarray:
    """Subtract each row's mean given s, and give what is left the common covariance."""
    weights, design = _design(s, found["landmarks"], found["bandwidth"])
    parts = weights, design, found["means"], found["into"], found["maps"], found["back"]
    weights, design, means, into, maps, back = (part.astype(x.dtype, copy=False) for part in parts)
    residuals = (x - design @ means) @ into
    moved = np.zeros_like(residuals)
    for share, matrix in zip(weights.T, maps, strict=True):
        near = share > 1e-9  # most rows attend to a few landmarks only
        moved[near] += share[near, None] * (residuals[near] @ matrix)
    return moved @ back


def _design(
    s: np.ndarray, landmarks: np.ndarray, bandwidth: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the attention, and the regressors of the mean: a level and slopes at each landmark."""
    weights = attention(s, landmarks, bandwidth)
    if s.shape[1] > LOCAL_SLOPES:
        return weights, np.hstack([weights, s])
    slopes = weights[:, :, None] * (s[:, None] - landmarks)
    return weights, np.hstack([weights, slopes.reshape(len(s), -1)])
