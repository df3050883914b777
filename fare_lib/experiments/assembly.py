"""From settings and data to a module that is ready to train."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from fare_lib.baselines import BASELINES
from fare_lib.baselines.cgl import guess_attributes
from fare_lib.baselines.directions import predictable_directions
from fare_lib.baselines.group_classifier import shrunk_inputs
from fare_lib.data.wide import Shown, widen_colours
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks.base import known_attributes, labelled_rows
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.losses.penalty import penalty_weights
from fare_lib.models import Encoder
from fare_lib.numerics import seeded_weights
from fare_lib.training import ContrastiveModule, ObjectiveModule, ReweightedModule, StepModule
from fare_lib.training.fit import training_precision
from fare_lib.training.footprint import is_dense, step_bytes


def run_bytes(
    settings: Settings,
    shape: tuple[int, ...],
    device: torch.device,
    criterion: ContrastiveLoss | None = None,
) -> int:
    """Estimate the memory of a step, on training inputs of shape ``(n, ...)``."""
    batch = min(settings.schedule.batch_size, shape[0]) if settings.schedule.epochs else 0
    if settings.method in BASELINES and criterion is None:
        views = BASELINES[settings.method].views_per_row
        dense = views > 1
    else:
        # Reweighting carries a tangent, and its graph, beside every activation.
        views = 6 if settings.top_k else 2
        criterion = criterion or settings.criterion()
        dense = bool(settings.top_k) or is_dense(criterion, penalty_weights(settings))
    half = training_precision(device, settings.schedule) != "32-true"
    pairs = batch**2 * dense
    return step_bytes(settings.encoder, shape[1:], rows=views * batch, pairs=pairs, half=half)


def build_module(
    settings: Settings, training: Any, criterion: ContrastiveLoss | None = None
) -> StepModule:
    """Return the untrained module. ``criterion`` replaces the method's."""
    shape, seed = training.inputs(slice(1)).shape, settings.seed
    encoder = Encoder(settings.encoder, seed=seed, input_dim=shape[1] if len(shape) == 2 else None)
    data, labelled = disclosed(settings, training), labelled_rows(settings, len(training))
    if settings.method in BASELINES and criterion is None:
        if BASELINES[settings.method].uses_labels and len(labelled) < len(data):
            data = data.subset(labelled)
        with seeded_weights(seed + 1):  # not the encoder's numbers again
            objective = BASELINES[settings.method](encoder.width, data, **settings.loss)
        return ObjectiveModule(encoder, objective, data, settings.schedule, seed=seed)
    kind: Any = ContrastiveModule
    if settings.top_k is not None:
        names = ("top_k", "top_k_classifier", "top_k_all")
        options = {name: getattr(settings, name) for name in names}
        kind = partial(ReweightedModule, labelled=labelled, **options)
    return kind(
        encoder,
        criterion or settings.criterion(data.z.shape[1]),
        data,
        settings.schedule,
        adversary_weight=settings.adversary_weight,
        adversary_steps=settings.adversary_steps,
        seed=seed,
        **penalty_weights(settings),
    )


def disclosed(settings: Settings, training: Any) -> Any:
    """Return the training rows as the method sees them: widened, narrowed, hidden or guessed."""
    z, data = training.z, settings.data
    if data.columns:
        z = widen_colours(z, data.columns, data.among)
    if settings.regress:
        z = predictable_directions(shrunk_inputs(training), z)
    if z is not training.z:
        return Shown(training, z, training.y)
    if settings.data.known == 1:
        return training
    z = known_attributes(settings, training.z)
    if settings.data.guess_groups:
        supervised = settings.method in BASELINES and BASELINES[settings.method].uses_labels
        y = training.y if supervised else None
        z = guess_attributes(shrunk_inputs(training), z, y, seed=settings.seed)
    elif not settings.loss.get("missing"):  # a method that reads no attribute
        z = z.nan_to_num()
    return replace(training, z=z)
