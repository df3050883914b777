"""The loss as a module that drops into any training loop."""

import copy
import warnings
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fare_lib.checks import check_pair, check_positive
from fare_lib.losses.anchors import AnchorLosses, Counting, anchor_losses, unit_views
from fare_lib.numerics import WideModule, full_precision, widen
from fare_lib.weightings.base import Weighting
from fare_lib.weightings.groups import Uniform
from fare_lib.weightings.weights import Weights

TALLIES = ("anchors", "left_out", "clamped", "empty_batches")
NO_NEGATIVES = (
    "no anchor has a negative, so the loss is zero and nothing is learnt; "
    "use larger batches, fewer groups or a wider kernel"
)


def attribute_matrix(
    z: Tensor | ArrayLike, *, check_values: bool, accepts_missing: bool = False
) -> Tensor:
    """Return ``(b,)`` or ``(b, k)`` attributes as a matrix of floats, for a loss or a penalty."""
    if not isinstance(z, Tensor):
        try:
            z = torch.from_numpy(np.array(z, dtype=np.float64))
        except (TypeError, ValueError) as error:
            raise ValueError(f"z must be numbers; code categories first ({error})") from None
    if z.dtype in (torch.int32, torch.int64) and z.device.type != "mps":
        z = z.double()  # float32 would merge codes of more than seven digits
    z = widen(z[:, None] if z.ndim == 1 else z)
    if check_values and z.ndim == 2:
        rows = (z.isinf() if accepts_missing else ~z.isfinite()).any(1).nonzero()
        if len(rows):
            raise ValueError(
                f"z is NaN or infinite in {len(rows)} of {len(z)} rows, first in row "
                f"{int(rows[0])}; only kde-fare with missing=True takes NaN for an unknown value"
            )
    return z


class ContrastiveLoss(WideModule):
    r"""The contrastive loss with weighted negatives. :func:`make_loss` builds one by name.

    .. math:: \ell_i = -\log \frac{e^{f_{ii}}}{e^{f_{ii}} + c \sum_j w_{ij}\, e^{f_{ij}}}

    The scores are :math:`f_{ij} = \cos(x_i, y_j) / \tau`.

    Args:
        weighting: Gives w from the attributes.
        temperature: :math:`\tau`.
        counting: Sets c, and which j take part.

    Attributes:
        eager_checks: Refuse non-finite attributes, warn at once about a batch without negatives,
            and look in each batch for new groups unless :meth:`fit` was called. All make a GPU
            wait: call :meth:`fit`, set this to False, and read :meth:`tally` now and then.

    >>> criterion = ContrastiveLoss(Uniform(attribute_dim=1))
    >>> criterion(torch.ones(4, 8), torch.ones(4, 8))  # collapsed: log(2b - 1)
    tensor(1.9459)
    """

    def __init__(
        self, weighting: Weighting, *, temperature: float = 0.1, counting: Counting | None = None
    ) -> None:
        super().__init__()
        check_positive("temperature", temperature)
        self.weighting = weighting
        self.temperature = temperature
        self.counting = counting or Counting()
        self.eager_checks = True
        self._tally: Tensor | None = None

    def fit(self, z: Tensor | ArrayLike) -> Self:
        """Learn scales, bandwidths or clusters from all ``(n, attribute_dim)`` training attributes.

        Without this call, the criterion learns from a sample of its training batches so far: at
        the first, whenever a new group appears, and each time that their number doubles. Its
        ``state_dict`` then holds that sample of the attributes. A batch that is evaluated before
        any training is fitted for that call alone.
        """
        self.weighting.fit(self._attributes(z, check_values=True))
        return self

    def forward(self, x: Tensor, y: Tensor, z: Tensor | ArrayLike | None = None) -> Tensor:
        """Return the mean loss of two ``(b, d)`` views, given ``(b, attribute_dim)`` attributes."""
        return self.per_anchor(x, y, z).mean()

    def per_anchor(self, x: Tensor, y: Tensor, z: Tensor | ArrayLike | None = None) -> AnchorLosses:
        """Return each anchor's loss, and which anchors were left out or clamped."""
        check_pair("x and y", x, y)
        if z is None:
            if not isinstance(self.weighting, Uniform):
                raise ValueError("this method needs the attributes: call criterion(x, y, z)")
            z = x.new_zeros(len(x), self.weighting.attribute_dim)
        z = self._attributes(z, check_values=self.eager_checks)
        if len(z) != len(x):
            raise ValueError(f"z has {len(z)} rows, but x and y have {len(x)}")

        x, y = unit_views(x, y)
        with full_precision(x.device):
            z = z.float() if x.device.type == "mps" else z  # Apple's GPUs have no float64
            z = z.to(x.device)
            if self.training:
                self.weighting.observe(z, may_wait=self.eager_checks)
                if torch.is_grad_enabled():
                    self.weighting.adapt(z.detach(), x.detach() + y.detach())
            weights = self._weights(z, x.dtype)
            losses = anchor_losses(
                x, y, weights, temperature=self.temperature, counting=self.counting
            )
        self._count(losses)
        self.weighting.steps += self.training
        if self.eager_checks and weights.has_negatives is not None and not losses.counted.any():
            warnings.warn(NO_NEGATIVES, RuntimeWarning, stacklevel=2)
        return losses

    def weights(self, z: Tensor | ArrayLike) -> Tensor:
        """Return the ``(b, b)`` weights, one row an anchor. It learns nothing from this z."""
        z = self._attributes(z, check_values=self.eager_checks)
        with full_precision(z.device):
            return self._weights(z, z.dtype).matrix()

    def tally(self, *, reset: bool = False) -> dict[str, int]:
        """Count the anchors seen, left out and clamped, and the batches that had no negative."""
        counts = [0] * len(TALLIES) if self._tally is None else self._tally.tolist()
        if reset:
            self._tally = None
        return dict(zip(TALLIES, counts, strict=True))

    def extra_repr(self) -> str:
        return f"temperature={self.temperature}, {self.counting}"

    def _weights(self, z: Tensor, dtype: torch.dtype) -> Weights:
        weighting = self.weighting
        if not weighting.is_ready:  # the copy shares the parameters, so they still get gradients
            weighting = copy.deepcopy(weighting, {id(p): p for p in weighting.parameters()})
            weighting.fit(z)
        z = z.to(torch.promote_types(z.dtype, dtype))
        return weighting(z, include_self=self.counting.include_self, dtype=dtype)

    def _count(self, losses: AnchorLosses) -> None:
        counted, left_out = losses.counted.sum(), (~losses.counted).sum()
        counts = torch.stack([counted + left_out, left_out, losses.clamped.sum(), counted == 0])
        self._tally = counts if self._tally is None else counts + self._tally.to(counts.device)

    def _attributes(self, z: Tensor | ArrayLike, *, check_values: bool) -> Tensor:
        missing = self.weighting.accepts_missing
        z = attribute_matrix(z, check_values=check_values, accepts_missing=missing)
        columns = self.weighting.attribute_dim
        if z.ndim != 2 or z.shape[1] != columns:
            raise ValueError(
                f"z must have shape (b, {columns}), as attribute_dim is {columns}; "
                f"got {tuple(z.shape)}"
            )
        if len(z) < 2:
            raise ValueError(f"z needs at least 2 rows, got {len(z)}")
        return z
