"""Bins for scores, whose edges are learnt to rank the labels well within a limit on every leak."""

import numpy as np
import torch
from torch import Tensor, nn

from fare_lib.numerics import seeded_weights, without_autocast
from fare_lib.transport.guess import Models
from fare_lib.transport.moments import place_landmarks

STEPS, HIDDEN, RATE = 500, 24, 0.04
#: How fast a leak's price follows its excess, and the weight of the excess's square.
PRICE_RATE, STIFFNESS = 0.3, 10.0
#: The choice of a bin is soft while it is learnt, and ends this many times as sharp as it begins.
SHARPENING = 12


def ranking_merit(shares: Tensor, y: Tensor) -> Tensor:
    r"""Return how well bins rank each of ``(n, k)`` labels. ``shares`` is ``(n, bins)``.

    .. math:: \sum_{c, d} p_c \, p_d \, |\bar y_c - \bar y_d|

    This is Gini's mean difference of the bins' means: for two classes, a multiple of 2 AUC - 1.

    >>> ranking_merit(torch.eye(2), torch.tensor([[0.0], [1.0]]))
    tensor([0.5000])
    """
    products = (shares.T @ y / len(y))[:, None] * shares.mean(0)[:, None]
    return (products - products.transpose(0, 1)).abs().sum((0, 1))


def binned_r2(shares: Tensor, z: Tensor) -> Tensor:
    """Return the R² of the bins' means, which no probe beats, for ``(n, q)`` standardised z."""
    return ((shares.T @ z / len(z)).square() / (shares.mean(0)[:, None] + 1e-6)).sum(0)


@torch.inference_mode(False)
@torch.enable_grad()
@without_autocast()
def fit_bins(
    scores: np.ndarray,
    s: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    limits: np.ndarray,
    count: int,
    seed: int,
) -> Models:
    """Return models whose summed logits choose a bin from a row's scores and guesses s.

    The bins start as clusters of the scores. They then climb :func:`ranking_merit` for y, and pay a
    price for each column of z, which rises while that column's R² is above its entry in ``limits``.
    """
    placed = place_landmarks(scores, count, seed)
    centres = np.pad(placed["landmarks"], [(0, 0), (0, s.shape[1])])
    x, labels, hidden, most, starts = (
        torch.tensor(part, dtype=torch.float32)
        for part in (np.hstack([scores, s]), y, z, limits, centres)
    )
    with seeded_weights(seed):
        widths = (x.shape[1], len(starts)), (x.shape[1], HIDDEN), (HIDDEN, len(starts))
        nearest, first, last = layers = [nn.Linear(*pair).float() for pair in widths]
    with torch.no_grad():
        nearest.weight.copy_(2 * starts)
        nearest.bias.copy_(-starts.square().sum(1))
        last.weight.zero_()
    weights = 1 / (2 * (labels - labels.roll(1, 0)).abs().mean(0) + 1e-6)  # to points of AUC
    optimizer = torch.optim.Adam(nn.ModuleList(layers).parameters(), RATE)
    prices = torch.zeros_like(most)
    for step in range(STEPS):
        logits = nearest(x) + last(nn.functional.silu(first(x)))
        logits = (logits - logits.detach().amax(1, keepdim=True)) * SHARPENING ** (step / STEPS)
        shares = logits.clamp(min=-25).softmax(1)
        excess = binned_r2(shares, hidden) - most
        cost = prices @ excess + STIFFNESS * excess.relu().square().sum()
        optimizer.zero_grad()
        (cost - (weights * ranking_merit(shares, labels)).mean()).backward()
        optimizer.param_groups[0]["lr"] = RATE * min(1, 3 * (1 - step / STEPS))
        optimizer.step()
        prices = (prices + PRICE_RATE * excess.detach()).relu()
    arrays = [(one.weight.detach().numpy(), one.bias.detach().numpy()) for one in layers]
    return {"linear": arrays[:1], "network": arrays[1:]}
