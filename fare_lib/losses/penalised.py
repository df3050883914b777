"""One criterion for a training loop of your own: weighted negatives and both leak penalties."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike
from torch import Tensor, nn

from fare_lib.checks import check_count, check_positive
from fare_lib.losses.criterion import attribute_matrix
from fare_lib.losses.methods import make_loss
from fare_lib.losses.penalty import weighted_penalties

#: Up to this many columns, a fixed kernel finds near neighbours in a batch.
FEW_COLUMNS = 3
#: Options that only ``kde-fare`` has.
_FIXED_KERNEL = {"bandwidth", "widening", "narrowing_steps", "multi_head", "missing"}


class FairLoss(nn.Module):
    r"""A contrastive loss with weighted negatives, plus the penalties that push an attribute out.

    .. math:: \ell + s \, (\text{leak penalty} + 10 \cdot \text{kernel penalty})

    The weighted negatives only stop rewarding z. The penalties remove what the features already
    hold of it. Keep the batch at least twice as large as the penalised width.

    Args:
        attribute_dim: The number of columns in z. Code a category of three or more values one-hot.
        strength: The s above. More hides more, and keeps less.
        method: By default ``kde-fare`` for up to three columns, or with an option that only it
            has, and otherwise ``adaptive-fare``. That one points the penalties at the directions
            of z that leak.
        options: Any option of :func:`~fare_lib.make_loss` for that method.

    >>> import torch
    >>> x, y = torch.randn(2, 64, 16, requires_grad=True)
    >>> FairLoss(attribute_dim=3)(x, y, 255 * torch.rand(64, 3)).backward()
    """

    def __init__(
        self,
        attribute_dim: int = 1,
        *,
        strength: float = 1.0,
        method: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        check_count("attribute_dim", attribute_dim)
        check_positive("strength", strength, or_zero=True)
        is_fixed = attribute_dim <= FEW_COLUMNS or _FIXED_KERNEL & set(options)
        method = method or ("kde-fare" if is_fixed else "adaptive-fare")
        self.strength = strength
        self.contrastive = make_loss(method, attribute_dim, **{"temperature": 0.3} | options)

    def fit(self, z: Tensor | ArrayLike) -> Self:
        """Learn the attributes' scales from all training rows, and not from the batches so far."""
        self.contrastive.fit(z)
        return self

    def forward(
        self,
        x: Tensor,
        y: Tensor,
        z: Tensor | ArrayLike,
        features: Tensor | Sequence[Tensor] | None = None,
    ) -> Tensor:
        """Return the loss of two ``(b, d)`` views, given ``(b, attribute_dim)`` attributes.

        Penalise what you will ship. If x and y come from a projection head that you will throw
        away, pass the backbone's output as ``features``: a pair of ``(b, width)`` tensors, or one
        ``(2b, width)`` tensor that holds x's rows and then y's.
        """
        loss = self.contrastive(x, y, z)
        z = self.contrastive.weighting.attended(attribute_matrix(z, check_values=False))
        views = (x, y) if features is None else features
        if isinstance(views, Tensor):
            views = views.chunk(2) if len(views) == 2 * len(z) else (views,)
        weights = {"leak_weight": self.strength, "kernel_leak_weight": 10 * self.strength}
        width = {"kernel_leak_weight": {"width": 0.25}}
        return sum(weighted_penalties(weights, views, z, len(z), **width), loss)
