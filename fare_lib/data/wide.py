"""A wide attribute for ColorMNIST: the colour, among columns that the images do not show."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fare_lib.checks import check_choice, check_count
from fare_lib.data.rows import Rows
from fare_lib.numerics import seeded

AMONG = ("gaussian", "mixed", "sites")


def widen_colours(colours: Tensor, columns: int, among: str = "gaussian") -> Tensor:
    """Hide ``(n, 3)`` colours in ``(n, columns)`` attributes, which are the same in every run.

    Args:
        among: ``"gaussian"`` adds Gaussian columns, and turns them all by a random rotation.
            ``"mixed"`` keeps the colours first, and adds binary, skewed and correlated columns in
            turn. ``"sites"`` gives, one-hot, the nearest of the first ``columns`` rows' colours.

    >>> widen_colours(255 * torch.rand(100, 3), 32).shape
    torch.Size([100, 32])
    """
    check_choice("kind of other columns:", among, AMONG)
    check_count("columns", columns, least=3)
    if among == "sites":
        return torch.eye(columns)[torch.cdist(colours, colours[:columns]).argmin(1)]
    generator = seeded(columns)
    gaussian = torch.randn(columns, columns, generator=generator)
    others = torch.randn(len(colours), columns - 3, generator=generator)
    if among == "gaussian":
        standard = (colours - colours.mean(0)) / colours.std(0)
        return torch.cat([standard, others], dim=1) @ torch.linalg.qr(gaussian).Q
    binary, skewed, correlated = (others[:, start::3] for start in range(3))
    binary.gt_(torch.linspace(0, 2, binary.shape[1]))  # from one row in 2 to one in 44
    skewed.exp_().mul_(1000)
    correlated.add_(2 * torch.randn(len(colours), 1, generator=generator))
    return torch.cat([colours, others], dim=1)


@dataclass(frozen=True)
class Shown(Rows):
    """The rows of ``source``, with other ``(n, k)`` attributes for the method to see."""

    source: Any
    z: Tensor
    y: Tensor
    per_row = ("z", "y", "source")

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return the source's rows, unaugmented."""
        return self.source.inputs(index)

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return the source's views."""
        return self.source.views(index, generator)
