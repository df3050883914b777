"""A step of contrastive training, and what is written down about its weights."""

import warnings
from collections import Counter
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fare_lib.checks import check_choice
from fare_lib.losses.adversary import Adversary, TrainedAdversary, ramp
from fare_lib.losses.criterion import NO_NEGATIVES, ContrastiveLoss
from fare_lib.losses.distributed import gather_rows
from fare_lib.losses.penalty import PENALTIES, penalty_weights, weighted_penalties
from fare_lib.models import Encoder
from fare_lib.numerics import seeded
from fare_lib.training.schedule import Schedule
from fare_lib.training.steps import StepModule, ViewSource
from fare_lib.weightings.diagnostics import describe_weights

#: The history describes the weights on at most this many rows of an epoch's first batch.
DESCRIBED_ROWS = 2048


class ContrastiveModule(StepModule):
    """An encoder, its criterion and its data.

    The weights add :func:`~fare_lib.leak_penalty`, :func:`~fare_lib.kernel_leak_penalty`
    and an adversary, each on the backbone's output. The adversary takes ``adversary_steps`` steps
    with an optimiser of its own, or with 0 stands behind a reversed gradient.
    """

    def __init__(
        self,
        encoder: Encoder,
        criterion: ContrastiveLoss,
        data: ViewSource,
        schedule: Schedule,
        *,
        leak_weight: float = 0.0,
        kernel_leak_weight: float = 0.0,
        adversary_weight: float = 0.0,
        adversary_steps: int = 0,
        seed: int = 0,
        **more_weights: float,
    ) -> None:
        super().__init__(encoder, data, schedule, seed=seed)
        self.criterion, self.leak_weight = criterion, leak_weight
        self.kernel_leak_weight, self.adversary_weight = kernel_leak_weight, adversary_weight
        for name, weight in more_weights.items():
            check_choice("argument", name, PENALTIES)
            setattr(self, name, weight)
        kind: Any = (
            partial(TrainedAdversary, steps=adversary_steps) if adversary_steps else Adversary
        )
        self.adversary = kind(encoder.width, data.z, seed=seed) if adversary_weight else None

    @property
    def penalised(self) -> bool:
        """Whether anything is added to the loss."""
        return bool(penalty_weights(self) or self.adversary_weight)

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self.criterion.tally(reset=True)
        self.earlier_tally: Counter[str] = Counter()

    def epoch_so_far(self) -> dict[str, Any]:
        return super().epoch_so_far() | {"tally": dict(self._tally())}

    def continue_epoch(self, so_far: dict[str, Any]) -> None:
        super().continue_epoch(so_far)
        self.earlier_tally.update(so_far["tally"])

    def _tally(self) -> Counter[str]:
        return self.earlier_tally + Counter(self.criterion.tally())

    def step_loss(self, batch: Tensor, step: int) -> Tensor:
        shards = batch.tensor_split(self.trainer.world_size)
        generator = seeded(self.seed, self.current_epoch, step, self.global_rank)
        views = self.data.views(self.own_rows(batch), generator)
        return self.loss(views, self.data.z[batch], [len(shard) for shard in shards])

    def loss(self, views: Tensor, z: Tensor, sizes: list[int]) -> Tensor:
        """Return the whole batch's loss, from this rank's views and every rank's attributes."""

        def gather(both_views: Tensor) -> tuple[Tensor, ...]:
            return gather_rows(torch.stack(both_views.chunk(2), dim=1), sizes).unbind(1)

        features = self.encoder(views)
        loss = self.criterion(*gather(self.encoder.head(features)), z)
        if self.penalised:
            first, second = gather(features)
            loss = loss + self.penalty(first, second, z)
        return loss

    def penalty(self, first: Tensor, second: Tensor, z: Tensor) -> Tensor:
        """Return all that is added to the loss, from the backbone's output for both views."""
        full = min(self.schedule.batch_size, len(self.data.z))
        attended = self.criterion.weighting.attended(z)
        terms = weighted_penalties(penalty_weights(self), (first, second), attended, full)
        if self.adversary is not None:
            progress = self.global_step / (self.schedule.epochs * self.steps_per_epoch())
            both, strength = torch.cat([first, second]), self.adversary_weight * ramp(progress)
            terms.append(self.adversary(both, z.repeat(2, 1), strength=strength))
        return torch.stack(terms).sum()

    def describe_epoch(self) -> dict[str, Any]:
        tally = self._tally()
        if tally["empty_batches"]:
            where = f"in {tally['empty_batches']} batches of epoch {self.current_epoch + 1}"
            warnings.warn(f"{where}, {NO_NEGATIVES}", RuntimeWarning, stacklevel=1)

        z = self.data.z[self.batches[0][:DESCRIBED_ROWS]]
        with torch.no_grad():
            entry = describe_weights(self.criterion.weights(z), z.nan_to_num())
        entry |= {name: tally[name] / tally["anchors"] for name in ("left_out", "clamped")}
        learned = self.criterion.weighting.named_parameters()
        return entry | {name: value.tolist() for name, value in learned}
