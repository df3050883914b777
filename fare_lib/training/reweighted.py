"""Contrastive training in which a few labelled rows decide how much each anchor counts."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from fare_lib.checks import check_flag, check_share
from fare_lib.devices import send
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.losses.reweighting import anchor_weights, gradient_products, top_k_loss
from fare_lib.models import Encoder
from fare_lib.numerics import seeded, widen
from fare_lib.training.module import ContrastiveModule
from fare_lib.training.schedule import Schedule
from fare_lib.views.stream import prefetch
from fare_lib.weightings import Uniform


class ReweightedModule(ContrastiveModule):
    """Chai and Wang's (2022) method, on top of any criterion, on one device.

    Each step draws as many labelled rows as it has views. V is a linear classifier's top-k loss
    on them, and an anchor's weight grows with the inner product of its gradient and V's. The
    labels reach the encoder through these weights alone.

    Args:
        data: A dataclass of training rows, with labels ``y``.
        labelled: The ``(M,)`` rows whose labels may be read.
        top_k: k, as a share of the labelled rows in a step.
        top_k_classifier: The classifier descends V, as on the authors' slides. With False it
            descends the mean loss, as in their script.
        top_k_all: Take V over all the labelled rows in every step, as their script does.
        options: Those of :class:`ContrastiveModule`.

    Attributes:
        weight_sums: ``(n,)``: each row's weight, averaged over its anchors and summed over epochs.
    """

    weight_sums: Tensor
    may_compile = False  # compiled code has no forward-mode derivatives

    def __init__(
        self,
        encoder: Encoder,
        criterion: ContrastiveLoss,
        data: Any,
        schedule: Schedule,
        *,
        labelled: Tensor,
        top_k: float,
        top_k_classifier: bool = True,
        top_k_all: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(encoder, criterion, data, schedule, **options)
        check_share("top_k", top_k, "labelled rows")
        check_flag("top_k_classifier", top_k_classifier)
        if len(data.y[labelled].unique()) < 2:
            raise ValueError(f"the {len(labelled)} labelled rows hold fewer than 2 classes")
        if not any(parameter.requires_grad for parameter in encoder.backbone.parameters()):
            raise ValueError(f"reweighting needs a backbone that learns, not {encoder.name}")
        if getattr(criterion.weighting, "tiled", False):
            raise ValueError("reweighting needs the dense form of the loss; leave out tiled=true")
        if hasattr(criterion.weighting, "tiled"):
            criterion.weighting.tiled = False  # type: ignore[assignment]
        needs_z = self.penalised or hasattr(data, "edited_views")
        if isinstance(criterion.weighting, Uniform) and not needs_z:
            # Not even the history may read an attribute. Data that can edit z are made from it.
            self.data = replace(data, z=torch.zeros(data.z.shape))

        self.top_k, self.top_k_classifier, self.top_k_all = top_k, top_k_classifier, top_k_all
        self.classifier = nn.utils.skip_init(
            nn.Linear, encoder.width, int(data.y[labelled].max()) + 1
        )
        for parameter in self.classifier.parameters():
            nn.init.zeros_(parameter)
        self.labelled = labelled.cpu()
        self.register_buffer("weight_sums", torch.zeros(len(data.z)))

    def setup(self, stage: str) -> None:
        if self.trainer.world_size > 1:
            raise ValueError("reweighting trains on one device only")

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        self.sums = torch.zeros(2, device=self.device)

    def epoch_so_far(self) -> dict[str, Any]:
        return super().epoch_so_far() | {"sums": self.sums}

    def continue_epoch(self, so_far: dict[str, Any]) -> None:
        super().continue_epoch(so_far)
        self.sums += so_far["sums"].to(self.device)

    def step_loss(self, batch: Tensor, step: int) -> Tensor:
        generator = seeded(self.seed, self.current_epoch, step, 0)  # the plain module's views
        views = self.data.views(batch, generator)
        drawn = self.labelled
        if not self.top_k_all:
            drawn = drawn[torch.randperm(len(drawn), generator=generator)[: len(views)]]
        prefetch(self.data, drawn, rows := send(drawn, batch.device))
        loss, weights, top = self.reweighted_loss(views, self.data.z[batch], rows)
        self.weight_sums[batch] += weights.view(-1, len(batch)).mean(0)
        self.sums += torch.stack([top, (weights > 0).float().mean()])
        return loss

    def reweighted_loss(self, views: Tensor, z: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        """Return the loss to descend, the anchors' weights, and V on the labelled ``rows``."""
        data: Any = self.data
        # Copies of the buffers keep the labelled rows out of batch norm's running statistics.
        buffers = {name: buffer.clone() for name, buffer in self.encoder.named_buffers()}
        h, y = functional_call(self.encoder, buffers, data.inputs(rows)), data.y[rows]
        k = max(1, round(self.top_k * len(rows)))
        top = top_k_loss(self._errors(h, y), k)
        learning = self.encoder.backbone.named_parameters(prefix="backbone")
        theta = {name: part for name, part in learning if part.requires_grad}
        gradient = torch.autograd.grad(top, list(theta.values()), materialize_grads=True)
        loss = top_k_loss(self._errors(h.detach(), y), k if self.top_k_classifier else len(rows))

        def losses_of(features: Tensor) -> Tensor:
            first, second = self.encoder.head(features).chunk(2)
            return self.criterion.per_anchor(first, second, z).values

        direction = dict(zip(theta, gradient, strict=True))
        features, losses, products = gradient_products(self.encoder, views, losses_of, direction)
        weights = anchor_weights(products)
        if self.penalised:
            loss = loss + self.penalty(features[: len(z)], features[len(z) :], z)
        return loss + (weights * losses).mean(), weights, top.detach()

    def predict(self, h: Tensor) -> Tensor:
        """Return the ``(b,)`` labels that the method's own classifier predicts."""
        return self.classifier(h).argmax(1)

    def describe_epoch(self) -> dict[str, Any]:
        top, weighted = (self.sums / self.steps_per_epoch()).tolist()
        return super().describe_epoch() | {"top_k_loss": top, "weighted": weighted}

    def _errors(self, h: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(widen(self.classifier(h)), y, reduction="none")
