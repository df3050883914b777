"""Contrastive training on vectors or on a coded table, by Equation 14.1."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fare_lib import Encoder, kept_variance, kernel_leak_penalty, leak_penalty, make_loss
from fare_lib.data import TableRows
from fare_lib.numerics import seeded
from fare_lib.training import ContrastiveModule, Schedule, train


@dataclass(frozen=True)
class Network:
    """How a network is trained. The defaults were tuned on Adult.

    Args:
        method: A name that ``make_loss`` knows, or ``"untrained"``.
        strength: Multiplies the weights of both leak penalties.
        dimensions: The output's width.
        keep_weight: The weight of the reward, ``kept_variance``.
        keep_residual: Reward only the variance that the attributes do not explain.
        corruption: The share of a row's cells that a view takes from other rows.
    """

    method: str = "kde-fare"
    strength: float = 1.0
    encoder: str = "linear"
    dimensions: int | None = None
    steps: int = 400
    batch_size: int = 256
    learning_rate: float = 1e-2
    weight_decay: float = 0.1
    temperature: float = 0.5
    negatives: float = 100.0
    leak_weight: float = 0.0
    kernel_leak_weight: float = 5.0
    kernel_width: float = 0.1
    keep_weight: float = 3.0
    keep_residual: bool = False
    corruption: float = 0.3


#: The settings for another model's embeddings, which had little tuning.
FOR_EMBEDDINGS = Network(
    encoder="mlp", negatives=10.0, leak_weight=2.0, kernel_width=0.25, keep_residual=True
)


class VectorModule(ContrastiveModule):
    """Contrasts corrupted views, but takes the other terms on the rows as they will be embedded."""

    settings: Network

    def step_loss(self, batch: Tensor, step: int) -> Tensor:
        views = self.data.views(batch, seeded(self.seed, self.current_epoch, step))
        rows, z, settings = self.data.inputs(batch), self.data.z[batch], self.settings
        contrasted, h = self.encoder(torch.cat([views, rows])).split([len(views), len(rows)])
        loss = self.criterion(*self.encoder.head(contrasted).chunk(2), z)
        if settings.strength and settings.leak_weight:
            loss = loss + settings.strength * settings.leak_weight * leak_penalty(h, z)
        if settings.strength and settings.kernel_leak_weight:
            penalty = kernel_leak_penalty(h, z, width=settings.kernel_width)
            loss = loss + settings.strength * settings.kernel_leak_weight * penalty
        if settings.keep_weight:
            unwanted = z if settings.keep_residual and settings.strength else None
            loss = loss - settings.keep_weight * kept_variance(h, rows, unwanted)
        return loss


def train_network(settings: Network, x: Tensor, sources: Tensor, z: Tensor, seed: int) -> Encoder:
    """Train on ``(n, d)`` x and ``(n, k)`` z. ``sources`` numbers each feature's own column."""
    is_trained = settings.method != "untrained"
    own = {"negatives": settings.negatives} if settings.method == "kde-fare" else {}
    method = settings.method if is_trained else "infonce"
    criterion = make_loss(method, z.shape[1], temperature=settings.temperature, seed=seed, **own)
    batches = max(1, len(x) // settings.batch_size)  # of nearly equal size, for the penalties
    schedule = Schedule(
        epochs=min(200, math.ceil(settings.steps / batches)) if is_trained else 0,
        batch_size=math.ceil(len(x) / batches),
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
    )
    network = Encoder(settings.encoder, seed=seed, input_dim=x.shape[1], width=settings.dimensions)
    data = TableRows(x, sources, z, torch.zeros(len(x)), settings.corruption)
    module = VectorModule(network, criterion, data, schedule, seed=seed)
    module.settings = settings
    train(module, devices=1)
    return network.cpu().eval()
