"""Linear probes for a binary label, some of which use the groups while they are fitted.

None needs a group to predict. Throughout, h is ``(n, d)``, y is ``(n,)`` of 0 and 1, and
``groups`` is ``(n,)`` group numbers.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from fare_lib.checks import check_positive
from fare_lib.numerics import seeded, without_autocast
from fare_lib.scoring.probes import Predictor

#: The multiple of the squared weights that is added to the loss, on standardised features.
PENALTY = 1e-3
#: A smooth stand-in for the prediction is the sigmoid of this many standard deviations of score.
SHARPNESS = 3.0


@torch.enable_grad()
@without_autocast()
def fit_binary_probe(
    h: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    balanced: bool = False,
    equalise: float = 0.0,
) -> Predictor:
    r"""Fit logistic regression by L-BFGS, and return its prediction.

    Args:
        balanced: Give every (label, group) cell the same total weight.
        equalise: Add this multiple of :math:`\mathrm{mean}_{y,g} (r_{yg} - \bar r_y)^2`, where
            :math:`r_{yg}` is a cell's smoothed rate of positive predictions. This is equalized
            odds as a penalty, after Bechavod and Ligett (2017).

    >>> fit_binary_probe([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])([[0.5], [2.5]])
    array([0, 1])
    """
    check_positive("equalise", equalise, or_zero=True)
    h, y = _checked(h, y)
    mean, scale = h.mean(0), h.std(0).masked_fill(h.amax(0) == h.amin(0), torch.inf)
    features, row_weights = (h - mean) / scale, torch.full_like(y, 1 / len(y))
    if balanced or equalise:
        cell_means = _cell_means(y, groups)
        row_weights = cell_means.mean((0, 1)) if balanced else row_weights
    weights, bias = torch.zeros(h.shape[1], requires_grad=True), torch.zeros(1, requires_grad=True)

    def descend(strength: float) -> None:
        optimizer = torch.optim.LBFGS([weights, bias], max_iter=60, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            scores = features @ weights + bias
            loss = binary_cross_entropy_with_logits(scores, y, row_weights, reduction="sum")
            loss = loss + PENALTY * weights.square().sum()
            if strength:  # dividing by the spread stops shrinking from passing for fairness
                rates = cell_means @ (SHARPNESS * scores / (scores.var() + 1e-12).sqrt()).sigmoid()
                loss = loss + strength * rates.var(1, correction=0).mean()
            loss.backward()
            return loss.detach()

        optimizer.step(objective)

    for strength in sorted({0.0, equalise}):  # the penalty starts from the plain solution
        descend(strength)
    slope = weights.detach() / scale
    return _threshold(slope, bias.detach() - mean @ slope)


@torch.enable_grad()
@without_autocast()
def fit_adam_probe(
    h: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    balanced: bool = False,
    seed: int = 0,
) -> Predictor:
    """Fit the FARE paper's CelebA probe: a linear layer on raw features, ten epochs of Adam.

    The paper gives no rate or batch size. These are Adam's default, 0.001, and 512.
    """
    h, y = _checked(h, y)
    row_weights = len(y) * _cell_means(y, groups).mean((0, 1)) if balanced else torch.ones_like(y)
    weights, bias = torch.zeros(h.shape[1], requires_grad=True), torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.Adam([weights, bias], lr=1e-3)
    for epoch in range(10):
        for rows in torch.randperm(len(h), generator=seeded(seed, epoch)).split(512):
            optimizer.zero_grad()
            scores = h[rows] @ weights + bias
            binary_cross_entropy_with_logits(scores, y[rows], row_weights[rows]).backward()
            optimizer.step()
    return _threshold(weights.detach(), bias.detach())


def _checked(h: ArrayLike, y: ArrayLike) -> tuple[Tensor, Tensor]:
    features, labels = (torch.tensor(np.asarray(part), dtype=torch.float32) for part in (h, y))
    if features.ndim != 2 or labels.shape != features.shape[:1]:
        shapes = f"{tuple(features.shape)} and {tuple(labels.shape)}"
        raise ValueError(f"h and y must have shapes (n, d) and (n,), got {shapes}")
    if not features.isfinite().all():
        raise ValueError("cannot probe values that are NaN or infinite")
    if labels.unique().tolist() != [0, 1]:
        raise ValueError(f"y must hold both 0 and 1 only, got {labels.unique()[:5].tolist()}")
    return features, labels


def _cell_means(y: Tensor, groups: ArrayLike | None) -> Tensor:
    """Return ``(2, groups, n)``: each row averages one cell, or its label if the cell is empty."""
    if groups is None or np.shape(groups) != y.shape:
        raise ValueError(f"a balanced or equalised probe needs groups of shape {tuple(y.shape)}")
    members = one_hot(torch.tensor(np.unique(np.asarray(groups), return_inverse=True)[1])).T
    labels = torch.stack([1 - y, y])[:, None]
    cells = labels * members
    cells = torch.where(cells.any(2, keepdim=True), cells, labels)
    return cells / cells.sum(2, keepdim=True)


def _threshold(slope: Tensor, bias: Tensor) -> Predictor:
    return lambda new: (np.asarray(new) @ slope.numpy() + bias.item() > 0).astype(int)
