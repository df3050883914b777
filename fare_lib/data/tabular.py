"""A coded table as training data, with views made by corruption."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fare_lib.data.rows import Rows, short_hash
from fare_lib.devices import send


@dataclass(frozen=True)
class TableRows(Rows):
    """A coded table. A view swaps some of a row's cells for those of random other rows.

    This is SCARF's corruption (Bahri et al., 2022), drawn cell by cell.

    Attributes:
        features: ``(n, d)``, from :meth:`TableCoding.encode`.
        sources: ``(d,)``, from :meth:`TableCoding.sources`. One cell's features move together.
        z: ``(n, k)`` protected attributes.
        y: ``(n,)`` targets.
        corruption: The chance that a cell is swapped.
    """

    features: Tensor
    sources: Tensor
    z: Tensor
    y: Tensor
    corruption: float = 0.3
    per_row = ("features", "z", "y")

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return the uncorrupted ``(b, d)`` rows."""
        return self.features[index]

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return ``(2b, d)``: a first view of each row, then a second of each."""
        cells = (2 * len(index), int(self.sources.max()) + 1)
        donors = torch.randint(len(self), cells, generator=generator)
        donors[torch.rand(cells, generator=generator) >= self.corruption] = -1
        donors = send(donors[:, self.sources], index.device)
        return self.features.gather(0, torch.where(donors < 0, index.repeat(2)[:, None], donors))

    def fingerprint(self) -> str:
        """Return a short hash of the labels, and of which values are above zero."""
        return short_hash(self.features > 0, self.z > 0, self.y)  # last digits vary by machine
