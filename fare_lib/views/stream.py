"""Images that stay off the GPU, and reach it a batch at a time."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from fare_lib.devices import pinned, send

#: This step's batch, the next step's, and one that a method draws for itself.
MOST_PENDING = 3


class Stream:
    """Reads a batch in the background, while the device works on the one before.

    An index on a GPU cannot be read without waiting for it. So :func:`prefetch` announces each one
    together with its CPU twin, and the stream later knows it by its address.

    Args:
        read: Maps row numbers on the CPU, or a slice, to those rows on the CPU.
    """

    def __init__(self, read: Callable[[Tensor | slice], Tensor], device: torch.device) -> None:
        self.read, self.device = read, device
        self._reader = ThreadPoolExecutor(1)
        self._pending: dict[tuple[int, int], tuple[Tensor, Future[Tensor]]] = {}

    def start(self, rows: Tensor, index: Tensor) -> None:
        """Start reading ``rows``, which will be asked for as ``index``."""
        # Holding the index keeps its address from being given to another tensor.
        self._pending[_address(index)] = index, self._reader.submit(lambda: pinned(self.read(rows)))
        self._pending = dict(list(self._pending.items())[-MOST_PENDING:])

    def __getitem__(self, index: Tensor | slice) -> Tensor:
        if isinstance(index, slice):
            return send(self.read(index), self.device)
        if announced := self._pending.pop(_address(index), None):
            return send(announced[1].result(), self.device)
        return send(self.read(index.cpu()), self.device)


def _address(index: Tensor) -> tuple[int, int]:
    return index.data_ptr(), len(index)


def prefetch(data: object, rows: Tensor, index: Tensor) -> None:
    """Tell data with a ``stream`` that ``index``, the device's copy of ``rows``, is wanted soon."""
    if stream := getattr(data, "stream", None):
        stream.start(rows, index)
