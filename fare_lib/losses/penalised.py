"""One criterion for a training loop of your own: ``kde-fare`` with both leak penalties."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike
from torch import Tensor, nn

from fare_lib.checks import check_positive
from fare_lib.losses.criterion import attribute_matrix
from fare_lib.losses.methods import make_loss
from fare_lib.losses.penalty import weighted_penalties


class FairLoss(nn.Module):
    r"""``kde-fare``'s contrastive loss, plus the penalties that push an attribute out.

    .. math:: \ell_\text{kde-fare} + s \, (\text{leak penalty} + 10 \cdot \text{kernel penalty})

    The weighted negatives only stop rewarding z. The penalties remove what the features already
    hold of it. Keep the batch at least twice as large as the penalised width.

    Args:
        attribute_dim: The number of columns in z. Code a category of three or more values one-hot.
        strength: The s above. More hides more, and keeps less.
        options: Any option of :func:`~fare_lib.make_loss` for ``kde-fare``.

    >>> import torch
    >>> x, y = torch.randn(2, 64, 16, requires_grad=True)
    >>> FairLoss(attribute_dim=3)(x, y, 255 * torch.rand(64, 3)).backward()
    """

    def __init__(self, attribute_dim: int = 1, *, strength: float = 1.0, **options: Any) -> None:
        super().__init__()
        check_positive("strength", strength, or_zero=True)
        self.strength = strength
        self.contrastive = make_loss("kde-fare", attribute_dim, **{"temperature": 0.3} | options)

    def fit(self, z: Tensor | ArrayLike) -> Self:
        """Learn the attributes' scales from all training rows, and not from the batches so far."""
        self.contrastive.fit(z)
        return self

    def forward(
        self, x: Tensor, y: Tensor, z: Tensor | ArrayLike, features: Sequence[Tensor] | None = None
    ) -> Tensor:
        """Return the loss of two ``(b, d)`` views, given ``(b, attribute_dim)`` attributes.

        Penalise what you will ship. If x and y come from a projection head that you will throw
        away, pass the backbone's output for both views as ``features``.
        """
        loss = self.contrastive(x, y, z)
        z = attribute_matrix(z, check_values=False)
        views = (
            (x, y)
            if features is None
            else (features,)
            if isinstance(features, Tensor)
            else features
        )
        weights = {"leak_weight": self.strength, "kernel_leak_weight": 10 * self.strength}
        width = {"kernel_leak_weight": {"width": 0.25}}
        return sum(weighted_penalties(weights, views, z, len(z), **width), loss)
