"""Locality-sensitive hashes. Each maps ``(b, k)`` points to ``(rounds, b)`` integer codes."""

import math

import torch
from torch import Tensor

from fare_lib.devices import send

#: More columns than this are split over several hashes, or hashing would be quadratic in b.
MOST_COLUMNS = 16


def _draw(sample: Tensor, like: Tensor) -> Tensor:
    sample = sample.to(like.dtype)  # the caller's generator decides where it was drawn
    return send(sample, like.device) if sample.device.type == "cpu" else sample.to(like.device)


def angular_hash(points: Tensor, projection: Tensor) -> Tensor:
    r"""The paper's hash, :math:`h(z) = \arg\max\,[zR, -zR]`, which sees direction alone.

    ``points`` is ``(b, k)`` and ``projection`` is R, ``(..., k, c)``. The result, ``(..., b)``,
    holds bucket numbers below 2c.

    >>> angular_hash(torch.tensor([[2.0, 1.0], [20.0, 10.0], [0.0, -1.0]]), torch.eye(2))
    tensor([0, 0, 3])
    """
    projected = points @ projection
    (high, highest), (low, lowest) = projected.max(-1), projected.min(-1)
    return torch.where(high >= -low, highest, lowest + projected.shape[-1])


def angular_codes(
    points: Tensor, *, columns: int, rounds: int, generator: torch.Generator | None = None
) -> Tensor:
    """Hash by direction into at least ``2 * columns`` buckets, with a Gaussian R each round.

    Above 16 columns the code strings several 16-column hashes together, so its cost grows
    with the logarithm of the number of buckets.
    """
    width = min(columns, MOST_COLUMNS)
    digits = max(1, math.ceil(math.log(2 * columns, 2 * width) - 1e-9))
    device = None if generator is None else generator.device
    shape = (digits, rounds, points.shape[1], width)
    codes = points.new_zeros((rounds, len(points)), dtype=torch.long)
    for projection in _draw(torch.randn(shape, generator=generator, device=device), points):
        codes = codes * (2 * width) + angular_hash(points, projection)
    return codes


def grid_codes(points: Tensor, *, rounds: int, generator: torch.Generator | None = None) -> Tensor:
    """Hash by position, so that length counts: dark grey and white get different codes.

    Each round turns and shifts a fine grid at random, in up to 8 dimensions. A code interleaves
    the bits of a point's cell (Z-order), so codes with a common prefix share a coarser cell.
    """
    axes = min(points.shape[1], 8)
    bits = min(16, 56 // axes)
    device = None if generator is None else generator.device
    gaussian = torch.randn(rounds, points.shape[1], axes, generator=generator, device=device)
    shift = torch.rand(rounds, 1, axes, generator=generator, device=device)
    turned = points @ _draw(torch.linalg.qr(gaussian).Q, points)
    turned = turned - turned.amin(1, keepdim=True)
    span = turned.amax((1, 2), keepdim=True).clamp(min=1e-12)
    cells = ((turned / span + _draw(shift, points)) * (2 ** (bits - 1) - 1)).long()

    place = torch.arange(axes, device=points.device)
    spread = torch.zeros_like(cells)
    for bit in range(bits):
        spread |= (cells >> bit & 1) << (bit * axes)
    return (spread << place).sum(-1)
