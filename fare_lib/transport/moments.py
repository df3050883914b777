"""The features' mean and spread given a guess s, by attention, and the map that evens them out."""

from typing import Any, TypedDict

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from torch import Tensor

from fare_lib.numerics import NEGLIGIBLE
from fare_lib.scoring.whitening import chunks, whitening
from fare_lib.transport.tensors import takes_arrays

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


def place_landmarks(s: np.ndarray, count: int, seed: int) -> dict[str, Any]:
    """Return up to ``count`` ``landmarks`` among ``(n, k)`` guesses, and their ``bandwidth``."""
    sample = s[:: len(s) // 20_000 + 1]
    count = min(count, len(np.unique(sample.round(6), axis=0)))
    landmarks = KMeans(count, n_init=3, random_state=seed).fit(sample).cluster_centers_
    apart = np.sort(cdist(landmarks, landmarks), axis=1)[:, min(1, count - 1)]
    return {"landmarks": landmarks, "bandwidth": float(np.median(apart) / 2 or 1)}


@takes_arrays
def attention(found: Any, s: Tensor) -> Tensor:
    """Return how much each of ``(n, k)`` guesses attends to each of the ``(m, k)`` landmarks."""
    logits = -(s[:, None] - found["landmarks"]).square().sum(2) / (2 * found["bandwidth"] ** 2)
    return (logits - logits.detach().amax(1, keepdim=True)).clamp(min=NEGLIGIBLE).softmax(1)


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


def fit_transport(
    x: np.ndarray, s: np.ndarray, count: int, seed: int, *, used_up: float = USED_UP
) -> Transport:
    """Estimate the mean and covariance of centred ``(n, d)`` x around ``count`` landmarks in s.

    Each guess may use up a direction: one that keeps less than this share of its variance.
    """
    placed = place_landmarks(s, count, seed)
    design, count = _design(placed, s), len(placed["landmarks"])
    weights = design[:, :count]
    means = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ x)
    residuals = x - design @ means

    # What is left along the guess's own direction is an error of the fit, which depends on s.
    whiten, unwhiten, _ = whitening(x.T @ x / len(x))
    shares, directions = np.linalg.eigh(whiten.T @ (residuals.T @ residuals) @ whiten / len(x))
    is_used = (shares < used_up) & (np.arange(len(shares)) < s.shape[1]) | (shares < 1e-6)
    basis, triangle = np.linalg.qr(unwhiten.T @ directions[:, ~is_used])
    into = whiten @ directions[:, ~is_used] @ triangle.T
    residuals = residuals @ into

    pooled, width = residuals.T @ residuals / len(x), residuals.shape[1]
    maps = np.empty((count, width, width))
    for k, share in enumerate(weights.T if width else ()):
        own = sum((residuals[p].T * share[p]) @ residuals[p] for p in chunks(np.arange(len(x))))
        trust = 1 / (1 + width * np.square(share).sum() / share.sum() ** 2)  # by effective rows
        maps[k] = least_movement(trust * own / share.sum() + (1 - trust) * pooled, pooled)
    return Transport(**placed, means=means, into=into, maps=maps, back=basis.T)  # type: ignore[typeddict-item]


@takes_arrays
def apply_transport(found: Any, x: Tensor, s: Tensor) -> Tensor:
    """Subtract each row's mean given s, and give what is left the common covariance."""
    design = _design(found, s)
    residuals = (x - design @ found["means"]) @ found["into"]
    moved = torch.zeros_like(residuals)
    for k, matrix in enumerate(found["maps"].unbind()):
        moved = moved.addcmul(design[:, k, None], residuals @ matrix)
    return moved @ found["back"]


@takes_arrays
def _design(found: Any, s: Tensor) -> Tensor:
    """Return the regressors of the mean: the attention to each landmark, and then the slopes."""
    weights = attention(found, s)
    if s.shape[1] > LOCAL_SLOPES:
        return torch.cat([weights, s], dim=1)
    slopes = weights[:, :, None] * (s[:, None] - found["landmarks"])
    return torch.cat([weights, slopes.flatten(1)], dim=1)
