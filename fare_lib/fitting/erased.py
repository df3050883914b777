"""An eraser in the place of a network, so that a fitted encoder treats both alike."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fare_lib.erasing import CellEraser
from fare_lib.erasing.base import Eraser
from fare_lib.erasing.erasers import eraser_from_tree
from fare_lib.models import Encoder
from fare_lib.tables.coding import TableCoding


class ErasingNetwork(nn.Module):
    """Passes prepared rows through an ``eraser``, after a ``first`` network if there is one.

    It has no gradient. ``units`` holds a scale and a mean, which undo a standardisation.
    """

    def __init__(
        self,
        eraser: Any,
        first: Encoder | None = None,
        coding: TableCoding | None = None,
        units: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.eraser, self.first, self.coding, self.units = eraser, first, coding, units
        self.width: int = eraser.n_features_out_

    def forward(self, rows: Tensor) -> Tensor:
        rows = (self.first(rows) if self.first else rows).detach().cpu()
        erased = torch.from_numpy(
            self.eraser.transform(eraser_input(self.eraser, rows, self.coding))
        )
        return (erased if self.units is None else erased * self.units[0] + self.units[1]).float()

    def to_tree(self) -> dict[str, Any]:
        first = self.first and self.first.to_tree()
        return {"eraser": self.eraser.to_tree(), "first": first, "units": self.units}

    @classmethod
    def from_tree(cls, tree: dict[str, Any], coding: TableCoding | None) -> Self:
        first = tree["first"] and Encoder.from_tree(tree["first"])
        return cls(eraser_from_tree(tree["eraser"]), first, coding, tree["units"]).eval()


def eraser_input(eraser: Eraser, rows: Tensor, coding: TableCoding | None) -> Any:
    """Cells read a table's own columns, so that their rules name them."""
    if coding and isinstance(eraser, CellEraser):
        return coding.decode(rows)
    return np.asarray(rows, dtype=np.float64)
