"""Group DRO (Sagawa et al., 2020): lower the loss of the worst (label, group) cell."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from fare_lib.checks import check_positive
from fare_lib.data.partial import group_numbers
from fare_lib.devices import send
from fare_lib.models import Encoder
from fare_lib.training import Objective
from fare_lib.views.stream import prefetch


class GroupDRO(Objective):
    r"""A linear classifier that descends :math:`\sum_g q_g L_g`, with cells drawn equally often.

    Before each step, :math:`q_g \leftarrow q_g e^{\eta L_g}`, renormalised.

    Args:
        step_size: :math:`\eta`.
    """

    uses_labels = True
    log_q: Tensor

    def __init__(self, width: int, data: Any, *, step_size: float = 0.01) -> None:
        super().__init__(width, data)
        check_positive("step_size", step_size, or_zero=True)
        classes = max(2, int(data.y.max()) + 1)
        self.step_size, self.classifier = step_size, nn.Linear(width, classes)
        _, self.cells, sizes = (classes * group_numbers(data.z) + data.y).unique(
            return_inverse=True, return_counts=True
        )
        self.chances = 1 / sizes[self.cells]
        self.register_buffer("log_q", torch.zeros(len(sizes)))

    def forward(
        self, encoder: Encoder, data: Any, index: Tensor, generator: torch.Generator
    ) -> Tensor:
        drawn = torch.multinomial(self.chances, len(index), replacement=True, generator=generator)
        cells, rows = send(self.cells[drawn], index.device), send(drawn, index.device)
        prefetch(data, drawn, rows)
        logits = self.classifier(encoder(data.views(rows, generator)[: len(rows)]))
        return self.worst_case(cross_entropy(logits, data.y[rows], reduction="none"), cells)

    def worst_case(self, losses: Tensor, cells: Tensor) -> Tensor:
        """Update q from ``(b,)`` losses and their cell numbers, and return the weighted loss."""
        members = one_hot(cells, len(self.log_q)).to(losses)
        means = (losses[:, None] * members).sum(0) / members.sum(0).clamp(min=1)
        self.log_q += self.step_size * means.detach()
        return (self.log_q.softmax(0) * means).sum()

    def predict(self, h: Tensor) -> Tensor:
        return self.classifier(h).argmax(1)
