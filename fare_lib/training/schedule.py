"""How long and how fast to train."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn

from fare_lib.checks import check_choice, check_count, check_flag, check_positive


@dataclass(frozen=True)
class Schedule:
    """Batches, optimiser and learning rate.

    Args:
        epochs: Passes over the training rows. With 0 the encoder stays untrained.
        batch_size: Samples in a step, over all devices together. Each gives two views.
        optimizer: ``"adam"`` (with decoupled weight decay) or ``"lars"``.
        learning_rate: The peak rate. It follows the lower of a linear ramp and a cosine decay.
        weight_decay: Applied to every parameter.
        warmup: The ramp's length, as a share of all steps.
        mixed_precision: Run the encoder in bfloat16 on a processor that has instructions for it.
            CUDA always trains in mixed precision.

    >>> Schedule(warmup=0.0).rate_factor(step=50, steps=100)
    0.5
    """

    epochs: int = 10
    batch_size: int = 256
    optimizer: str = "adam"
    learning_rate: float = 2e-3
    weight_decay: float = 0.0
    warmup: float = 0.05
    mixed_precision: bool = False

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs, least=0)
        check_count("batch_size", self.batch_size, least=2)
        check_choice("optimizer", self.optimizer, ("adam", "lars"))
        check_positive("learning_rate", self.learning_rate)
        check_positive("weight_decay", self.weight_decay, or_zero=True)
        check_positive("warmup", self.warmup, or_zero=True)
        check_flag("mixed_precision", self.mixed_precision)

    def steps_per_epoch(self, rows: int, ranks: int = 1) -> int:
        """Count an epoch's batches. A last one without a row for each rank, or two, is skipped."""
        fewest = max(2, ranks)
        if min(rows, self.batch_size) < fewest:
            found = f"{rows} rows and a batch size of {self.batch_size}"
            raise ValueError(f"a batch needs at least {fewest} rows here, got {found}")
        return rows // self.batch_size + (rows % self.batch_size >= fewest)

    def rate_factor(self, step: int, steps: int) -> float:
        """Return the share of the peak rate that a step uses."""
        ramp = (step + 1) / max(1.0, self.warmup * steps)
        return min(ramp, (1 + math.cos(math.pi * step / steps)) / 2)

    def build_optimizer(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        """Return the optimiser, at the peak rate."""
        rate, decay = self.learning_rate, self.weight_decay
        if self.optimizer == "adam":
            parameters = list(parameters)
            fused = all(p.is_cuda for p in parameters) or None  # it alone never waits in float16
            return torch.optim.AdamW(parameters, lr=rate, weight_decay=decay, fused=fused)
        from fare_lib.training.lars import Lars  # timm takes seconds to import

        return Lars(parameters, lr=rate, momentum=0.9, weight_decay=decay, always_adapt=True)
