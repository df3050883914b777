"""The order in which an epoch visits the training rows."""

import torch
from torch import Tensor


def epoch_order(z: Tensor, neighbourhood: int | None, generator: torch.Generator) -> Tensor:
    """Return a permutation of the rows of ``(n, k)`` attributes, to be cut into batches.

    With ``neighbourhood``, consecutive runs of that many rows have similar attributes, so an
    anchor finds close negatives in its batch. The runs are the leaves of a random projection
    tree, in random order. Every row still comes exactly once.

    >>> z = torch.tensor([[0.0], [9.0], [0.1], [9.1]])
    >>> sorted(sorted(run) for run in epoch_order(z, 2, torch.Generator()).view(2, 2).tolist())
    [[0, 2], [1, 3]]
    """
    order = torch.randperm(len(z), generator=generator)
    if neighbourhood is None or neighbourhood >= len(z):
        return order
    leaves = len(z) // neighbourhood
    order, leftover = order[: leaves * neighbourhood], order[leaves * neighbourhood :]
    z = (z - z.mean(0)) / z.std(0).clamp(min=1e-12)

    def split(rows: Tensor) -> list[Tensor]:
        if len(rows) == neighbourhood:
            return [rows]
        points = z[rows] - z[rows].mean(0)
        # One power step tilts a random direction towards the long axis, keeping cells round.
        direction = points.T @ (
            points @ torch.randn(z.shape[1], generator=generator, dtype=z.dtype)
        )
        rows = rows[(points @ direction).argsort(stable=True)]
        middle = len(rows) // neighbourhood // 2 * neighbourhood
        return split(rows[:middle]) + split(rows[middle:])

    runs = torch.stack(split(order))[torch.randperm(leaves, generator=generator)]
    return torch.cat([runs.flatten(), leftover])
