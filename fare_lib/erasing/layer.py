"""A fitted eraser as a PyTorch layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fare_lib.numerics import WideModule, full_precision, widen
from fare_lib.transport.tensors import as_tensor, in_precision, map_leaves


class EraserModule(WideModule):
    """What an eraser's ``to_module`` returns. It maps ``(..., d)`` to ``(..., width)``.

    It gives the values of ``transform``, passes gradients to its input, and has no parameters. It
    computes in at least float32, and returns its input's type. Its buffers are float64, so for
    Apple's GPUs call ``.float()`` before ``.to("mps")``.

    >>> import numpy as np
    >>> import torch
    >>> from fare_lib import LinearEraser
    >>> h = np.random.default_rng(0).normal(size=(100, 4))
    >>> layer = LinearEraser().fit(h, sensitive=h[:, 0] > 0).to_module()
    >>> torch.nn.Sequential(torch.nn.Linear(8, 4), layer)(torch.ones(5, 7, 8)).shape
    torch.Size([5, 7, 4])
    """

    def __init__(self, erase: Callable[[Any, Tensor], Tensor], learnt: Any, inputs: int) -> None:
        super().__init__()
        self.erase, self.inputs = erase, inputs
        self.learnt = map_leaves(self._register, learnt)

    def forward(self, x: Tensor) -> Tensor:
        if not x.ndim or x.shape[-1] != self.inputs:
            raise ValueError(f"the input must be (..., {self.inputs}), got {tuple(x.shape)}")
        rows = widen(x).reshape(-1, self.inputs)

        def fetch(leaf: Any) -> Any:
            is_buffer = isinstance(leaf, _Buffer)
            return in_precision(getattr(self, leaf.name), rows.dtype) if is_buffer else leaf

        with full_precision(x.device):
            erased = self.erase(map_leaves(fetch, self.learnt), rows)
        erased = erased.reshape(*x.shape[:-1], erased.shape[1])
        return erased.to(x.dtype) if x.is_floating_point() else erased

    def _register(self, leaf: Any) -> Any:
        if not isinstance(leaf := as_tensor(leaf), Tensor):
            return leaf
        self.register_buffer(name := f"array_{len(self._buffers)}", leaf.clone())
        return _Buffer(name)


@dataclass(frozen=True)
class _Buffer:
    name: str
