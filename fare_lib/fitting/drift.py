"""Noticing that new rows are unlike those on which an encoder was judged."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from fare_lib.tables.coding import WILDEST

#: A change of fewer standard deviations than this is no drift, however many rows show it.
SLIGHT = 0.3
#: Sampling noise passes for drift less than once in e to the power of this many files.
SURPRISE = 9
#: The noise is measured on this many rows, and rows are summed this many at a time.
SAMPLE = 2000


@dataclass(frozen=True)
class Moments:
    """The coded training rows' ``centre``, and their mean distance from it in each column.

    Attributes:
        noise: What n times the squared change of both stays below, for n rows of the same kind.
        people: How many people the training rows were of, with ``rows_each`` on average.
    """

    centre: Tensor
    spread: Tensor
    noise: float
    people: int
    rows_each: float

    @classmethod
    def of(cls, rows: Tensor, people: int) -> Self:
        """Measure ``(n, d)`` standardised rows, or images as bytes."""
        centre = _means(rows, torch.zeros(()))[0]
        spread = _means(rows, centre)[1]
        sample = outline(rows[:: len(rows) // SAMPLE + 1]) - centre
        both = torch.hstack([sample, sample.abs() - spread])
        variances = torch.linalg.svdvals(both).square() / len(both)
        # Laurent and Massart's (2000) bound on a weighted sum of squared normal variables.
        tail = SURPRISE**0.5 * variances.norm() + SURPRISE * variances.max()
        return cls(centre, spread, float(variances.sum() + 2 * tail), people, len(rows) / people)

    def drift(self, rows: Tensor) -> float:
        """Return how many standard deviations the rows have moved, or 0 if chance explains it."""
        shift, spread = _means(rows, self.centre)
        change = torch.cat([shift, spread - self.spread])
        error = self.rows_each / len(rows) + 1 / self.people
        in_all = float(change.square().sum()) > max(self.noise * error, SLIGHT**2)
        in_one = float(change.abs().max()) > max(6 * error**0.5, SLIGHT)
        return float(change.norm()) if in_all or in_one else 0.0


def outline(rows: Tensor) -> Tensor:
    """Return vectors without their wildest values, or an image's colours on a coarse grid."""
    if rows.ndim > 2:
        return adaptive_avg_pool2d(rows / 64, 4).flatten(1)  # bytes vary by about that much
    return rows.clamp(-WILDEST, WILDEST)


def _means(rows: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    parts = (outline(part) - centre for part in rows.split(SAMPLE))
    sums = torch.stack([torch.stack([part.sum(0), part.abs().sum(0)]) for part in parts]).sum(0)
    return sums[0] / len(rows), sums[1] / len(rows)
