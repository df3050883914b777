"""``adaptive-fare``'s weights: a Gaussian kernel whose metric is learnt by ascent."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist
from torch import Tensor

from fare_lib.numerics import NEGLIGIBLE, full_precision, seeded, unit_rows
from fare_lib.weightings.base import Weighting
from fare_lib.weightings.chunks import Sparsity
from fare_lib.weightings.distance import bisect_bandwidth, check_negatives, gaussian_attention
from fare_lib.weightings.scaling import Scaler
from fare_lib.weightings.weights import Weights

if TYPE_CHECKING:
    import pandas as pd

#: The metric learns from at most this many rows of a batch. Its time is counted in such batches.
ROWS = 512
#: A batch's bandwidth is fitted on about this many anchors.
ANCHORS = 64
#: While it learns, the kernel covers this share of the rows, and is no narrower than this.
COVERED, NARROWEST = 1 / 8, 0.05
#: The temperature of the density estimate's kernel on the embeddings.
TEMPERATURE = 0.2
#: Batch t, counted from 1, takes ``FIRST_STEPS / t`` steps, each at the rate ``RATE / (t + 1)``.
FIRST_STEPS, RATE = 12, 3.0
#: The rate falls no lower, and each step adds this much identity, so that a late leak is found.
LEAST_RATE, FLOOR = 0.05, 1e-3
#: The penalties overlook a direction with less than this share of a typical one's weight.
FAINT = 0.03


def ascent_direction(metric: Tensor, z: Tensor, f: Tensor, precision: Tensor) -> Tensor:
    r"""Return the direction in which the ``(k, k)`` metric A raises the likelihood.

    .. math:: \nabla_A \Big[\frac1b \sum_i \log \sum_{j \ne i} w_{ij} e^{f_{ij}}\Big]
              \, \big(A^\top A + \tfrac12 \Sigma^{-1}\big)

    ``z`` is ``(b, k)``, ``f`` is ``(b, b)``, and ``precision`` is the inverse of z's covariance
    :math:`\Sigma`. The last factor divides by the spread of an anchor's neighbours, so that a
    direction in which they are already close still learns quickly.

    >>> z = torch.tensor([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> alike_in_the_first = torch.outer(z[:, 0], z[:, 0])
    >>> ascent_direction(torch.eye(2), z, alike_in_the_first, torch.eye(2)).diagonal().sign()
    tensor([ 1., -1.])
    """
    u = z @ metric.T
    logits = (u @ u.T - u.square().sum(1) / 2).fill_diagonal_(-math.inf)
    logits = (logits - logits.amax(1, keepdim=True)).clamp_(min=NEGLIGIBLE)
    surplus = logits.softmax(1) - (logits + f).softmax(1)  # each row sums to zero
    pull = surplus.sum(0)[:, None] * u - surplus @ u - surplus.T @ u
    return pull.T @ (u @ metric + z @ precision / 2) / len(z)


class AdaptiveDistance(Weighting):
    r"""``adaptive-fare``: :math:`\mathrm{softmax}_j(-\|A(z_i - z_j)\|^2 / 2\sigma^2)`.

    Among many columns a batch has no near neighbours, so the metric A finds the directions of
    standardised z that the embeddings reveal. It starts as ``kde-fare``'s, the identity. Before
    each training batch is weighted, A climbs that batch's leave-one-out likelihood (see
    :func:`ascent_direction`), and :math:`\sigma` is fitted to the batch.

    A is a buffer, so your optimiser needs nothing of it. It learns only in training mode, and not
    under ``no_grad``. With several processes each must then call the criterion, and they average
    what they have learnt. For one category of many values, ``fair-infonce`` does about as well.

    Args:
        negatives: The median anchor of a batch has this many effective negatives.
        sparsity: With ``tiled``, as for :class:`Distance`.

    >>> from fare_lib import make_loss
    >>> z = torch.randn(512, 8, generator=torch.Generator().manual_seed(0))
    >>> x = torch.stack([z[:, 5].sin(), z[:, 5].cos()], dim=1)
    >>> criterion = make_loss("adaptive-fare", attribute_dim=8)
    >>> loss = criterion(x, x, z)
    >>> criterion.weighting.importance(list("abcdefgh")).idxmax()
    'f'
    """

    metric: Tensor
    precision: Tensor
    rotation: Tensor

    def __init__(
        self,
        attribute_dim: int,
        *,
        negatives: float = 3.0,
        sparsity: Sparsity | None = None,
        tiled: bool | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(attribute_dim, seed=seed)
        check_negatives(negatives)
        self.negatives, self.sparsity, self.tiled = negatives, sparsity, tiled
        self.scaler = Scaler(attribute_dim)
        self.register_buffer("metric", torch.eye(attribute_dim) / attribute_dim**0.5)
        self.register_buffer("precision", torch.eye(attribute_dim))
        gaussian = torch.randn(attribute_dim, attribute_dim, generator=seeded(seed))
        self.register_buffer("rotation", torch.linalg.qr(gaussian).Q.contiguous())

    def learn(self, z: Tensor) -> None:
        self.scaler.fit_standard(z)
        rows, columns = (z := self.scaler(z)).shape
        ridge = (0.01 + columns / rows) * torch.eye(columns)  # one-hot columns are collinear
        self.precision.copy_(torch.linalg.inv(z.T @ z / rows + ridge))

    def adapt(self, z: Tensor, embeddings: Tensor) -> None:
        some = slice(None, None, math.ceil(len(z) / ROWS))
        z, embeddings = self._centred(z[some], embeddings.dtype), embeddings[some]
        embeddings = unit_rows(embeddings - embeddings.mean(0))
        f, share = embeddings @ embeddings.T / TEMPERATURE, len(z) / ROWS
        t, metric = 1 + share * self.steps, self.metric.to(z)
        identity = torch.eye(len(metric), device=z.device)
        for _ in range(math.ceil(FIRST_STEPS / t)):
            bandwidth = _bandwidth(z @ metric.T, COVERED * len(z))
            metric = metric / bandwidth.clamp(min=NARROWEST)
            step = ascent_direction(metric, z, f, self.precision.to(z)) + FLOOR * identity
            step = step.nan_to_num(0, 0, 0)  # half precision may overflow in a batch
            step = step * share * max(RATE / (t + 1), LEAST_RATE)
            metric = metric + step * (metric.norm() / step.norm() / 2).clamp(max=1)
            metric = metric / metric.norm()
        self.metric.copy_(metric)
        if dist.is_available() and dist.is_initialized():
            for buffer in (self.metric, self.precision, *self.scaler.buffers()):
                dist.all_reduce(shared := buffer.to(z.device))
                buffer.copy_(shared / dist.get_world_size())

    def attended(self, z: Tensor) -> Tensor:
        """Return ``(b, k)`` mixtures of the directions of z that the metric has kept."""
        if not self.is_ready:
            return z
        z = self._centred(z, z.dtype)
        with full_precision(z.device):
            square = self.metric.to(z).T @ self.metric.to(z)
            faint = FAINT * square.square().sum() * torch.eye(len(square), device=z.device)
            # A penalty standardises each column, which would restore an unmixed one that faded.
            return z @ torch.linalg.solve_ex(square + faint, square).result @ self.rotation.to(z)

    def importance(self, names: Sequence[str] | None = None) -> "pd.Series":
        """Return each column's share of the squared metric, the largest first, by its name."""
        import pandas as pd  # slow to load, and training does without

        if names is not None and len(names) != self.attribute_dim:
            raise ValueError(f"z has {self.attribute_dim} columns, but got {len(names)} names")
        squares = self.metric.square().sum(0).cpu().double()
        shares = pd.Series((squares / squares.sum()).numpy(), names, name="importance")
        return shares.sort_values(ascending=False)

    def forward(self, z: Tensor, *, include_self: bool, dtype: torch.dtype) -> Weights:
        z = self._centred(z, dtype)
        u = z @ self.metric.to(z).T
        return gaussian_attention(
            u / _bandwidth(u.detach(), self.negatives),
            include_self=include_self,
            sparsity=self.sparsity,
            tiled=self.tiled,
            generator=self.generator(),
        )

    def _centred(self, z: Tensor, dtype: torch.dtype) -> Tensor:
        z = self.scaler(z).to(dtype)
        return z - z.mean(0)


def _bandwidth(u: Tensor, negatives: float) -> Tensor:
    """Return the bandwidth at which this batch's median anchor has so many negatives."""
    anchors = slice(None, None, math.ceil(len(u) / ANCHORS))
    squared = u.square().sum(1) - 2 * u[anchors] @ u.T  # less a constant in each row
    squared[:, anchors].fill_diagonal_(math.inf)
    return bisect_bandwidth(squared, negatives).to(u.dtype)
