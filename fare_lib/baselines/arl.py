"""Adversarially reweighted learning (Lahoti et al., 2020), which reads no attribute."""

from typing import Any

import torch
from torch import Tensor, nn

from fare_lib.baselines.supervised import Supervised
from fare_lib.checks import check_count
from fare_lib.losses.adversary import reverse_gradient
from fare_lib.numerics import widen


class ARL(Supervised):
    r"""A linear adversary on inputs and labels raises the weight of rows that the learner fails.

    .. math:: w_i = 1 + a_i / \mathrm{mean}(a)

    The adversary gives :math:`a_i = \sigma(\mathrm{linear}(x_i, y_i))`. It climbs the mean of
    :math:`w_i \ell_i`, and the learner descends it. They share one optimiser and step together,
    where the original alternates.

    Args:
        plain_steps: The first steps, in which every weight is 1. The default sees about as many
            rows, in batches of 128, as the original's 250 batches of 32.
    """

    steps: Tensor

    def __init__(self, width: int, data: Any, *, plain_steps: int = 60) -> None:
        super().__init__(width, data)
        check_count("plain_steps", plain_steps, least=0)
        self.plain_steps = plain_steps
        self.adversary = nn.Linear(data.inputs(slice(1)).numel() + 1, 1)
        self.register_buffer("steps", torch.tensor(0))

    def weights(self, x: Tensor, y: Tensor) -> Tensor:
        """Return w, shape ``(b,)``."""
        a = widen(self.adversary(torch.cat([x.flatten(1), y[:, None]], dim=1))).sigmoid()[:, 0]
        return 1 + a / a.mean().clamp(min=1e-4)

    def reduce(self, losses: Tensor, **batch: Any) -> Tensor:
        weights = reverse_gradient(self.weights(batch["x"], batch["y"]), 1.0)
        self.steps += 1
        return (torch.where(self.steps > self.plain_steps, weights, 1.0) * losses).mean()
