"""What all training shares: batches, the optimiser, and a history that survives a resume."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from fare_lib.models import Encoder
from fare_lib.numerics import seeded
from fare_lib.training.schedule import Schedule
from fare_lib.views.stream import prefetch


class ViewSource(Protocol):
    """Training data that sits on the device and augments a batch at a time."""

    @property
    def z(self) -> Tensor:
        """All ``(n, k)`` protected attributes."""

    def to(self, device: torch.device) -> Self:
        """Return the same data on a device."""

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return the chosen rows, unaugmented."""

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return 2b inputs: a first view of each chosen row, then a second of each."""


class StepModule(LightningModule):
    """An encoder and its data. A subclass says what the loss of a batch is.

    A "batch" from the loader is only a step number. Rows, views and hashes all follow from the
    seed and that number, so a resumed run needs no saved random state to continue exactly.

    Attributes:
        history: An entry for each finished epoch.
        watch: If set, it is called with each finished epoch's number, on the first device.
            What it returns joins that epoch's entry.
        fingerprint: If set, a checkpoint from data with another is refused.
        was_compiled: Whether the latest training ran a compiled backbone.
    """

    may_compile, was_compiled = True, False

    def __init__(
        self, encoder: Encoder, data: ViewSource, schedule: Schedule, *, seed: int = 0
    ) -> None:
        super().__init__()
        self.encoder, self.data, self.schedule, self.seed = encoder, data, schedule, seed
        self.history: list[dict[str, Any]] = []
        self.watch: Callable[[int], dict[str, Any]] | None = None
        self.fingerprint: str | None = None
        self._unfinished: dict[str, Any] | None = None

    def step_loss(self, batch: Tensor, step: int) -> Tensor:
        """Return the loss of the rows ``batch``, at this step of the epoch."""
        raise NotImplementedError

    def describe_epoch(self) -> dict[str, Any]:
        """Return what the history should hold, besides the loss."""
        return {}

    def epoch_so_far(self) -> dict[str, Any]:
        """Return what this epoch has added up, for a checkpoint that falls inside it."""
        return {"loss": self.loss_sum}

    def continue_epoch(self, so_far: dict[str, Any]) -> None:
        """Take up :meth:`epoch_so_far` again."""
        self.loss_sum += so_far["loss"].to(self.device)

    def steps_per_epoch(self) -> int:
        """Count the batches of one epoch."""
        return self.schedule.steps_per_epoch(len(self.data.z), self.trainer.world_size)

    def own_rows(self, batch: Tensor) -> Tensor:
        """Return this process's share of a batch."""
        return batch.tensor_split(self.trainer.world_size)[self.global_rank]

    def train_dataloader(self) -> range:
        return range(self.steps_per_epoch())

    def configure_optimizers(self) -> Any:
        optimizer = self.schedule.build_optimizer(p for p in self.parameters() if p.requires_grad)
        steps = self.schedule.epochs * self.steps_per_epoch()
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: self.schedule.rate_factor(step, steps)
        )
        return [optimizer], [{"scheduler": rates, "interval": "step"}]

    def on_train_start(self) -> None:
        self.data = self.data.to(self.device)
        for weight, state in self.trainer.optimizers[0].state.items():
            for name, value in state.items():  # a file loses the layout that fused Adam relies on
                if weight.ndim == 4 and getattr(value, "shape", None) == weight.shape:
                    state[name] = torch.empty_like(weight).copy_(value)
        if self._unfinished:  # Lightning does not start such an epoch again
            self.on_train_epoch_start()
            self.continue_epoch(self._unfinished)
            self._unfinished = None

    def on_train_epoch_start(self) -> None:
        generator = seeded(self.seed, self.current_epoch)
        order = torch.randperm(len(self.data.z), generator=generator)
        self.cpu_batches = order.split(self.schedule.batch_size)
        self.batches = order.to(self.device).split(self.schedule.batch_size)
        self.prefetched = 0
        self.loss_sum = torch.zeros((), device=self.device)

    def training_step(self, step: int, batch_idx: int | None = None) -> Tensor:
        step = step if batch_idx is None else batch_idx  # a resumed loader counts from 0 again
        for coming in range(max(step, self.prefetched), min(step + 2, len(self.batches))):
            twins = self.cpu_batches[coming], self.batches[coming]
            prefetch(self.data, *map(self.own_rows, twins))
        self.prefetched = step + 2
        loss = self.step_loss(self.batches[step], step)
        self.loss_sum += loss.detach()
        return loss

    def on_train_epoch_end(self) -> None:
        epoch, loss = self.current_epoch + 1, float(self.loss_sum) / self.steps_per_epoch()
        if not self.loss_sum.isfinite():
            raise FloatingPointError(
                f"the loss is {loss} in epoch {epoch}; lower the learning rate"
            )
        entry = {"epoch": epoch, "loss": loss, **self.describe_epoch()}
        if skipped := sum(map(len, self.batches[self.steps_per_epoch() :])):  # a lone last row
            entry["skipped_rows"] = skipped
        if self.watch and self.trainer.is_global_zero:
            entry |= self.watch(epoch)
        self.history.append(entry)
        self.log("loss", loss, prog_bar=True, rank_zero_only=True, batch_size=1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"history": self.history, "rows": len(self.data.z)}
        checkpoint["fingerprint"] = self.fingerprint
        if self.global_step % self.steps_per_epoch():
            checkpoint["unfinished"] = self.epoch_so_far()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        rows, fingerprint = checkpoint.get("rows", len(self.data.z)), checkpoint.get("fingerprint")
        if rows != len(self.data.z) or fingerprint not in (None, self.fingerprint):
            raise ValueError(
                f"the checkpoint {self.trainer.ckpt_path} is from other data: it was trained on "
                f"{rows:,} rows, and the data now have {len(self.data.z):,}; choose another "
                "folder, or delete it"
            )
        self.history, self._unfinished = checkpoint["history"], checkpoint.get("unfinished")
        for group in checkpoint["optimizer_states"][0]["param_groups"]:
            if "fused" in group:  # the run may have begun on another kind of device
                group["fused"] = self.trainer.strategy.root_device.type == "cuda" or None
