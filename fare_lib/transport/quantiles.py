"""Matching whole distributions of a few scores, by quantiles under random rotations."""

from typing import Any, TypedDict, cast

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.stats import norm
from torch import Tensor

from fare_lib.transport.moments import (
    Transport,
    apply_transport,
    attention,
    fit_transport,
    place_landmarks,
)
from fare_lib.transport.tensors import interpolate, locate, takes_arrays

#: A distribution is held as its quantiles at these normal scores. Even steps would smear the tails.
GRID = np.linspace(-3.5, 3.5, 49)
#: Quantiles are smoothed over this many knots. Their noise would mark each group with ripples.
SMOOTHING = 2.0
#: One score needs only a few rounds. Several take the second number times the root of their count.
ROUNDS_FOR_ONE, ROUNDS, MOST_ROUNDS = 3, 22, 100


class Step(TypedDict):
    """Each score's ``(k, g)`` pooled quantiles and levels, and ``(k, g, m)`` landmarks' ranks."""

    knots: np.ndarray
    levels: np.ndarray
    ranks: np.ndarray


class Matching(TypedDict):
    """Scores at their ``(k, g)`` ``quantiles`` become the normal scores in ``grid``.

    Several then have their ``moments`` matched, and each of the ``steps`` follows a rotation.
    """

    quantiles: np.ndarray
    grid: np.ndarray
    landmarks: np.ndarray
    bandwidth: float
    moments: Transport | None
    rotations: np.ndarray
    steps: list[Step]


def fit_step(u: np.ndarray, a: np.ndarray) -> Step:
    """Find the distribution of each of ``(n, k)`` scores under ``(n, m)`` attention weights."""
    order, levels = u.argsort(0), norm.cdf(GRID)
    places = (levels * (len(u) - 1)).round().astype(int)
    below = np.array([(a[rows].cumsum(0) - a[rows] / 2)[places] for rows in order.T])
    # One row's worth of the pooled distribution keeps a lonely landmark's ranks rising.
    shifts = norm.ppf((below + levels[:, None]) / (a.sum(0) + 1)) - GRID[:, None]
    trust = np.sqrt(norm.pdf(GRID))[None, :, None]  # few rows lie in the tails
    ranks = norm.cdf(GRID[:, None] + _smoothed(shifts * trust) / _smoothed(trust))
    gaussian = u.std(0)[:, None] * GRID
    knots = gaussian + _smoothed(np.take_along_axis(u, order[places], 0).T - gaussian)
    return Step(
        knots=np.sort(knots), levels=np.tile(levels, (len(knots), 1)), ranks=np.sort(ranks, 1)
    )


def _smoothed(values: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(values, SMOOTHING, axis=1, mode="nearest")


@takes_arrays
def apply_step(step: Any, u: Tensor, a: Tensor) -> Tensor:
    r"""Move each score to the pooled quantile of its rank among the rows with a like guess.

    .. math:: u \mapsto F^{-1}\Big(\sum_m a_m F_m(u)\Big)

    >>> a = np.eye(2).repeat(500, axis=0)  # two groups, whose scores lie 1 apart
    >>> u = np.random.default_rng(0).normal(size=(1000, 1)) + a[:, :1]
    >>> moved = apply_step(fit_step(u, a), u, a)
    >>> bool(abs(moved[:500].mean() - moved[500:].mean()) < 0.1)
    True
    """
    knots, ranks = step["knots"], step["ranks"]
    before, share = locate(u, knots)
    score = torch.arange(len(knots), device=u.device)[:, None]
    low, high = ((ranks[score, knot] * a).sum(2) for knot in (before, before + 1))
    return interpolate(low.lerp(high, share).T, step["levels"], knots)


def fit_matching(scores: np.ndarray, s: np.ndarray, count: int, seed: int) -> Matching:
    """Learn to make ``(n, k)`` scores independent of guesses s, by ``count`` landmarks."""
    width, found = scores.shape[1], place_landmarks(s, count, seed)
    found["quantiles"] = np.quantile(scores, norm.cdf(GRID), axis=0).T
    found["grid"], found["moments"] = np.tile(GRID, (width, 1)), None
    u = normal_scores(found, scores)
    if width > 1 and np.ptp(u, axis=0).all():
        found["moments"] = fit_transport(u, s, count, seed, used_up=0)
        u = apply_transport(found["moments"], u, s)
    rounds = ROUNDS_FOR_ONE if width == 1 else min(round(ROUNDS * width**0.5), MOST_ROUNDS)
    rotations = np.linalg.qr(np.random.default_rng(seed).normal(size=(rounds, width, width)))[0]
    a, steps = attention(found, s), []
    for rotation in rotations:
        steps.append(fit_step(u @ rotation, a))
        u = apply_step(steps[-1], u @ rotation, a) @ rotation.T
    return cast(Matching, found | {"rotations": rotations, "steps": steps})


@takes_arrays
def normal_scores(found: Any, scores: Tensor) -> Tensor:
    """Give each of ``(n, k)`` scores a normal distribution, and keep its order."""
    return interpolate(scores, found["quantiles"], found["grid"])


@takes_arrays
def apply_matching(found: Any, u: Tensor, s: Tensor) -> Tensor:
    """Move any ``(n, k)`` :func:`normal_scores` the whole way."""
    if found["moments"]:
        u = apply_transport(found["moments"], u, s)
    a = attention(found, s)
    for rotation, step in zip(found["rotations"].unbind(), found["steps"], strict=True):
        u = apply_step(step, u @ rotation, a) @ rotation.T
    return u


def move_scores(found: Any, scores: Tensor, s: Tensor, share: float) -> Tensor:
    """Move ``(n, k)`` scores this share of the way, and return them on their own scale."""
    u = normal_scores(found, scores)
    moved = u.lerp(apply_matching(found, u, s), share)
    return interpolate(moved, found["grid"], found["quantiles"])
