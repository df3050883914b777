"""Compiling a backbone on CUDA, where that works and is faster."""

import time
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

#: Compiling takes about a minute, which a shorter run would not win back.
FEWEST_STEPS = 2000
#: Each form of the backbone is timed on this many passes, after as many to warm up.
TRIAL_PASSES = 5


class FasterBackbone:
    """Stands in for a backbone during training, and runs the faster of its two forms.

    The first full batch is passed through both. Other shapes, and evaluation, are never compiled.

    Attributes:
        is_compiled: Whether the compiled form won.
    """

    def __init__(self, backbone: nn.Module, batch_size: int) -> None:
        self.backbone, self.batch_size, self.is_compiled = backbone, batch_size, False
        self._shape: torch.Size | None = None
        self._compiled: Callable[[Tensor], Tensor] = backbone

    def __call__(self, images: Tensor) -> Tensor:
        is_step = self.backbone.training and torch.is_grad_enabled()
        if is_step and self._shape is None and len(images) % self.batch_size == 0:
            self._shape = images.shape
            self._try_compiling(images)
        if is_step and self.is_compiled and images.shape == self._shape:
            return self._compiled(images)
        return self.backbone(images)

    def _try_compiling(self, images: Tensor) -> None:
        statistics = [buffer.clone() for buffer in self.backbone.buffers()]
        plain_seconds = self._seconds(self.backbone, images)
        try:
            self._compiled = torch.compile(self.backbone, dynamic=False)
            self.is_compiled = self._seconds(self._compiled, images) < plain_seconds
        except Exception as error:  # no compiler, no Triton, an old card: each fails its own way
            reason = str(error).strip().partition("\n")[0]
            warnings.warn(f"training without compiling: {reason}", RuntimeWarning, stacklevel=1)
        for buffer, before in zip(self.backbone.buffers(), statistics, strict=True):
            buffer.copy_(before)  # the trial is no part of training

    def _seconds(self, form: Callable[[Tensor], Tensor], images: Tensor) -> float:
        """Time forward and backward passes. The backward one is compiled when it is first run."""
        weights = [weight for weight in self.backbone.parameters() if weight.requires_grad]
        for _ in ("warming up", "timing"):
            started = time.perf_counter()
            for _ in range(TRIAL_PASSES):
                output = form(images)
                torch.autograd.grad(output, weights, torch.ones_like(output))
            torch.cuda.synchronize()
        return time.perf_counter() - started
