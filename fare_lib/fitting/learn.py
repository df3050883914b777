"""Training a network on prepared rows, and choosing how wide its output may be."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fare_lib.auditing.run import strongest_leaks
from fare_lib.data.tabular import TableRows
from fare_lib.fitting.encoder import FittedEncoder
from fare_lib.fitting.image_rows import ImageRows
from fare_lib.fitting.prepare import Prepared, Rows
from fare_lib.fitting.recipes import Recipe
from fare_lib.losses.methods import UNTRAINED
from fare_lib.losses.penalty import kept_variance, weighted_penalties
from fare_lib.memory import check_memory
from fare_lib.models import Encoder
from fare_lib.numerics import seeded
from fare_lib.reading.vectors import MAX_DIMENSIONS
from fare_lib.training import ContrastiveModule, train
from fare_lib.training.footprint import is_dense, step_bytes

#: A width will do once each attribute's leak is this share of the input's, or is negligible.
TARGET, NEGLIGIBLE = 0.4, 0.03
#: The widths to try, as shares of a table's columns, or of the directions that vectors use.
TABLE_SHARES, VECTOR_SHARES = (0.9, 0.7, 0.6, 0.45), (0.9, 0.5, 0.25, 0.125)
WIDEST, SPECTRUM_ROWS = 128, 4000
#: With fewer rows, the probes passed widths that they failed once they had more.
PROBED_ROWS = 16_000
LESS_MEMORY = "lower batch_size or dimensions, or the images' size"


class VectorModule(ContrastiveModule):
    """Contrasts corrupted views, but takes the other terms on the rows as they will be embedded."""

    def __init__(self, *arguments: Any, recipe: Recipe, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.recipe = recipe

    def step_loss(self, batch: Tensor, step: int) -> Tensor:
        views = self.data.views(batch, seeded(self.seed, self.current_epoch, step))
        rows, z, recipe = self.data.inputs(batch), self.data.z[batch], self.recipe
        contrasted, h = self.encoder(torch.cat([views, rows])).split([len(views), len(rows)])
        loss = self.criterion(*self.encoder.head(contrasted).chunk(2), z)
        kernel = {"kernel_leak_weight": {"width": recipe.kernel_width}}
        full = min(self.schedule.batch_size, len(self.data.z))
        loss = sum(weighted_penalties(recipe.penalties(), [h], z, full, **kernel), loss)
        if recipe.keep_weight:
            unwanted = z if recipe.keep_residual and recipe.strength else None
            loss = loss - recipe.keep_weight * kept_variance(h, rows, unwanted, eager_checks=False)
        return loss


def checkpoint_name(recipe: Recipe, prepared: Prepared, rows: Rows, seed: int) -> str:
    """Name a checkpoint by all that decides it, so that no other fit resumes from it."""
    key = hashlib.sha256(repr((recipe, seed)).encode() + rows.z.numpy().tobytes())
    key.update(prepared.values[rows.train].contiguous().numpy().data)
    return f"checkpoint-{key.hexdigest()[:10]}.safetensors"


def check_room(recipe: Recipe, prepared: Prepared, rows: Rows, device: torch.device) -> None:
    """Refuse a width that the audit would not take, or a step that cannot fit in memory."""
    if (width := recipe.dimensions) and width > MAX_DIMENSIONS:
        raise ValueError(f"dimensions must be at most {MAX_DIMENSIONS:,}, got {width:,}")
    schedule = recipe.schedule(len(rows.train))
    batch = schedule.batch_size if schedule.epochs else 0
    dense = is_dense(recipe.criterion(1), recipe.penalties())
    shape, half = tuple(prepared.values.shape[1:]), device.type == "cuda"
    sizes: dict[str, Any] = {"rows": 2 * batch, "pairs": dense * batch**2, "width": width}
    needed = step_bytes(recipe.encoder, shape, half=half, **sizes)
    check_memory(needed, device, f"a batch of {batch:,}", LESS_MEMORY)


def train_network(
    recipe: Recipe,
    prepared: Prepared,
    rows: Rows,
    *,
    seed: int,
    accelerator: str = "auto",
    progress: bool = False,
    checkpoint: Path | None = None,
) -> tuple[FittedEncoder, list[dict[str, Any]]]:
    """Return the trained encoder and its history. The caller removes the ``checkpoint``."""
    values = prepared.values[rows.train]
    kind: Any
    data: Any
    if prepared.sources is None:
        kind, data = ContrastiveModule, ImageRows(values, rows.z, recipe.crop())
        network = Encoder(recipe.encoder, seed=seed)
    else:
        no_labels = torch.zeros(len(values))
        data = TableRows(values, prepared.sources, rows.z, no_labels, recipe.corruption)
        shape: dict[str, Any] = {"input_dim": values.shape[1], "width": recipe.dimensions}
        kind = partial(VectorModule, recipe=recipe)
        network = Encoder(recipe.encoder, seed=seed, **shape)
    criterion, schedule = recipe.criterion(rows.z.shape[1], seed), recipe.schedule(len(values))
    module = kind(network, criterion, data, schedule, seed=seed, **recipe.penalties())
    label = f"{recipe.method}, {network.width} dimensions" if progress else None
    train(module, checkpoint=checkpoint, accelerator=accelerator, devices=1, progress=label)
    history = [{"epoch": entry["epoch"], "loss": entry["loss"]} for entry in module.history]
    return FittedEncoder(network.cpu().eval(), **prepared.parts), history


def widest_that_hides(
    recipe: Recipe, prepared: Prepared, rows: Rows, *, seed: int, **options: Any
) -> tuple[FittedEncoder, list[dict[str, Any]], list[dict[str, Any]]]:
    """Train at falling widths until the leak is small. Return the encoder, history and trials.

    A map that keeps as many dimensions as the data use can be inverted, and then hides nothing
    from a nonlinear probe. The probes here see training rows only. If no width reaches the
    target, the one that comes nearest is kept.
    """
    widths = [recipe.dimensions]
    if prepared.sources is not None and recipe.dimensions is None:
        widths = list(dict.fromkeys(_widths(prepared, rows)))
    if len(widths) == 1 or not recipe.strength or recipe.method == UNTRAINED:
        first = replace(recipe, dimensions=widths[0])
        return *train_network(first, prepared, rows, seed=seed, **options), []

    probed = prepared.values[rows.train[:PROBED_ROWS]]
    allowed = {n: max(TARGET * r2, NEGLIGIBLE) for n, r2 in _leaks(probed, rows, seed).items()}
    trials, results = [], []
    for width in widths:
        narrower = replace(recipe, dimensions=width)
        encoder, history = train_network(narrower, prepared, rows, seed=seed, **options)
        leaks = _leaks(encoder.apply(probed), rows, seed)
        excess = max(leaks[name] - allowed[name] for name in leaks)
        trials.append({"dimensions": width, "leaks": leaks, "on_target": excess <= 0})
        results.append((excess, encoder, history))
        if excess <= 0:
            break
    _, encoder, history = min(results, key=lambda result: result[0])
    return encoder, history, trials


def share_kept(encoder: FittedEncoder, prepared: Prepared, rows: Rows) -> float | None:
    """Return ``kept_variance`` on the first training rows. Pixels have none."""
    if prepared.sources is None:
        return None
    inputs = prepared.values[rows.train[:PROBED_ROWS]]
    return float(kept_variance(torch.tensor(encoder.apply(inputs)), inputs, rows.z[:PROBED_ROWS]))


def _widths(prepared: Prepared, rows: Rows) -> Iterator[int]:
    if coding := prepared.parts.get("coding"):
        used, shares = len(coding.columns), TABLE_SHARES
    else:
        sample = prepared.values[rows.train[:SPECTRUM_ROWS]]
        variances = torch.linalg.svdvals(sample - sample.mean(0)).square()
        used = 1 + int((variances.cumsum(0) < 0.99 * variances.sum()).sum())
        shares = VECTOR_SHARES
    used = min(used, round(WIDEST / shares[0]))
    for share in shares:
        yield max(1, min(round(share * used), used - len(rows.attributes)))


def _leaks(h: Tensor | np.ndarray, rows: Rows, seed: int) -> dict[str, float]:
    """Return the strongest probe's R² for each attribute, from the first training rows."""
    attributes = [replace(z, values=z.values[: len(h)]) for z in rows.attributes]
    return strongest_leaks(np.asarray(h), attributes, rows.people[: len(h)], seed)
