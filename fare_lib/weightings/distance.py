"""``kde-fare``'s weights: the Gaussian kernel of the paper's Eq. 9, before z is normalised."""

import math

import torch
from torch import Tensor, nn

from fare_lib.checks import check_count, check_positive
from fare_lib.numerics import NEGLIGIBLE, seeded
from fare_lib.weightings.base import Weighting
from fare_lib.weightings.chunks import ChunkedAttention, Sparsity
from fare_lib.weightings.hashing import grid_codes
from fare_lib.weightings.scaling import Scaler
from fare_lib.weightings.tiles import exact_attention
from fare_lib.weightings.weights import SignedWeights, Weights, effective_negatives

#: Bounds on a fitted bandwidth, in standard deviations. Ties would push it to zero.
NARROWEST, WIDEST = 0.01, 100.0
#: A bandwidth is fitted for batches of 2, 4, ... 2^13 rows, and interpolated in between.
DOUBLINGS = 13
#: How many anchors a bandwidth is fitted on.
ANCHORS = 256


def fit_bandwidth(z: Tensor, *, batch_size: int, negatives: float, seed: int = 0) -> float:
    """Find the bandwidth at which the median anchor has ``negatives`` effective negatives.

    ``z`` is ``(n, k)``, standardised. Random batches are drawn from it, and the bandwidth is
    found by bisection. A small batch aims at half of its rows at most.

    >>> z = torch.linspace(-1.7, 1.7, 1000)[:, None]
    >>> narrow, wide = (fit_bandwidth(z, batch_size=128, negatives=n) for n in (4, 32))
    >>> narrow < wide
    True
    """
    batch_size = min(batch_size, len(z))
    generator, squared = seeded(seed, batch_size), []
    for _ in range(min(16, -(-ANCHORS // batch_size))):
        batch = z[torch.randperm(len(z), generator=generator)[:batch_size]]
        squared.append(torch.cdist(batch[:ANCHORS], batch).square().float())
        squared[-1].fill_diagonal_(math.inf)
    return float(bisect_bandwidth(torch.cat(squared), negatives))


def bisect_bandwidth(squared: Tensor, negatives: float) -> Tensor:
    """Do that for ``(anchors, b)`` squared distances, infinite from an anchor to itself.

    No value leaves the device, so a GPU does not wait.
    """
    half_excess = (squared - squared.amin(1, keepdim=True)) / 2
    wide = torch.float32 if squared.device.type == "mps" else torch.float64
    low, high = (squared.new_full((), end, dtype=wide) for end in (NARROWEST, WIDEST))
    for _ in range(12):
        middle = (low * high).sqrt()
        weights = (half_excess / -(middle**2)).clamp_(min=NEGLIGIBLE / 2).exp_()
        too_few = effective_negatives(weights).median() < min(negatives, squared.shape[1] / 2)
        low, high = middle.where(too_few, low), high.where(too_few, middle)
    return (low * high).sqrt()


def gaussian_attention(
    u: Tensor,
    *,
    include_self: bool,
    sparsity: Sparsity | None,
    tiled: bool | None,
    generator: torch.Generator,
) -> Weights:
    r"""Return :math:`\mathrm{softmax}_j(-\|u_i - u_j\|^2 / 2)` for centred ``(b, k)`` rows."""
    query = torch.cat([u, torch.ones_like(u[:, :1])], dim=1)
    key = torch.cat([u, -u.square().sum(1, keepdim=True) / 2], dim=1)
    if sparsity is None:
        return exact_attention(query, key, include_self=include_self, tiled=tiled)
    codes = grid_codes(u.detach(), rounds=sparsity.rounds, generator=generator)
    return ChunkedAttention(query, key, codes, sparsity, include_self=include_self).in_form(tiled)


def check_negatives(negatives: float) -> None:
    """Refuse a number of effective negatives that no bandwidth gives."""
    check_positive("negatives", negatives)
    if negatives < 1:
        raise ValueError(f"negatives must be at least 1, got {negatives!r}")


class Distance(Weighting):
    r"""``kde-fare``: :math:`\mathrm{softmax}_j(-\|z_i - z_j\|^2 / 2\sigma^2)` on standardised z.

    This is attention with query :math:`[z, 1]`, key :math:`[z, -\|z\|^2/2]` and
    :math:`\rho = \sigma^2`. It has nothing to learn by gradient.

    Args:
        negatives: The bandwidth is chosen so that the median anchor of a random batch has this
            many effective negatives. Fewer condition more tightly on z, with more noise.
        bandwidth: A fixed :math:`\sigma`, in standard deviations of z, to use instead.
        widening: Start with a bandwidth this many times as wide, and narrow it geometrically.
        narrowing_steps: The training steps that the narrowing takes.
        sparsity: Attend only to samples in nearby cells of a random grid.
        tiled: Force the tiled or the dense form. By default large batches are tiled, and
            sparse ones chunked.
    """

    log_bandwidths: Tensor

    def __init__(
        self,
        attribute_dim: int,
        *,
        negatives: float = 3.0,
        bandwidth: float | None = None,
        widening: float = 1.0,
        narrowing_steps: int = 1000,
        sparsity: Sparsity | None = None,
        tiled: bool | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(attribute_dim, seed=seed)
        check_negatives(negatives)
        if bandwidth is not None:
            check_positive("bandwidth", bandwidth)
        check_positive("widening", widening)
        check_count("narrowing_steps", narrowing_steps)
        self.negatives, self.fixed_bandwidth = negatives, bandwidth
        self.widening, self.narrowing_steps = widening, narrowing_steps
        self.sparsity, self.tiled = sparsity, tiled
        self.scaler = Scaler(attribute_dim)
        self.register_buffer("log_bandwidths", torch.full((DOUBLINGS,), math.log(bandwidth or 1)))

    def learn(self, z: Tensor) -> None:
        self.scaler.fit_standard(z)
        if self.fixed_bandwidth is not None:
            return
        z = self.scaler(z)
        sizes = [min(2 ** (level + 1), len(z)) for level in range(DOUBLINGS)]
        fitted = {
            size: fit_bandwidth(z, batch_size=size, negatives=self.negatives, seed=self.seed)
            for size in set(sizes)
        }
        self.log_bandwidths.copy_(torch.tensor([math.log(fitted[size]) for size in sizes]))

    def bandwidth(self, batch_size: int) -> Tensor:
        """Return the bandwidth used for a batch of this size, in standard deviations of z."""
        factor = self.widening ** max(0.0, 1 - self.steps / self.narrowing_steps)
        if self.fixed_bandwidth is not None:
            return torch.tensor(self.fixed_bandwidth * factor, dtype=torch.float64)
        position = min(math.log2(batch_size), DOUBLINGS) - 1
        below, above = (self.log_bandwidths[near(position)] for near in (math.floor, math.ceil))
        return below.lerp(above, position % 1).exp() * factor

    def forward(self, z: Tensor, *, include_self: bool, dtype: torch.dtype) -> Weights:
        z = self.scaler(z).to(dtype)
        return gaussian_attention(
            (z - z.mean(0)) / self.bandwidth(len(z)).to(dtype),  # centring keeps digits
            include_self=include_self,
            sparsity=self.sparsity,
            tiled=self.tiled,
            generator=self.generator(),
        )


class MultiHeadDistance(Weighting):
    """The mean of one :class:`Distance` head for each attribute column. Always dense.

    A negative then needs to match the anchor in one attribute only, not in all of them.
    ``negatives`` and ``bandwidth`` apply to each head.
    """

    def __init__(
        self,
        attribute_dim: int,
        *,
        negatives: float = 3.0,
        bandwidth: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(attribute_dim, seed=seed)
        self.heads = nn.ModuleList(
            Distance(1, negatives=negatives, bandwidth=bandwidth, tiled=False, seed=seed)
            for _ in range(attribute_dim)
        )

    def learn(self, z: Tensor) -> None:
        for head, column in zip(self.heads, z.split(1, dim=1), strict=True):
            assert isinstance(head, Distance)
            head.fit(column)

    def forward(self, z: Tensor, *, include_self: bool, dtype: torch.dtype) -> Weights:
        each = [
            head(column, include_self=include_self, dtype=dtype).matrix()
            for head, column in zip(self.heads, z.detach().split(1, dim=1), strict=True)
        ]
        return SignedWeights(torch.stack(each).mean(0))
