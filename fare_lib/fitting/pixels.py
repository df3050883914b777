"""Images with no backbone: a network is trained on their pixels, in front of any eraser."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fare_lib.checks import check_choice, check_count, check_positive
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.losses.methods import METHODS, UNTRAINED, make_loss
from fare_lib.losses.penalty import penalty_weights
from fare_lib.memory import check_memory
from fare_lib.models import BACKBONES, Encoder
from fare_lib.tables.attributes import Column
from fare_lib.training import ContrastiveModule, Schedule, train
from fare_lib.training.footprint import is_dense, step_bytes
from fare_lib.views.crop import Crop
from fare_lib.views.stream import Stream

NETWORK_METHODS = (*METHODS, UNTRAINED)
#: These are there to be compared with, so they get no penalties and no eraser.
CONTROLS = ("infonce", UNTRAINED)
KERNEL_METHODS = ("kde-fare", "adaptive-fare")
#: Few rows would otherwise be seen thousands of times.
MOST_EPOCHS = 200
LESS_MEMORY = "lower batch_size, or the images' size"
#: Each preset's changes to the defaults of :class:`Recipe`.
PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {"steps": 4, "batch_size": 128},
    "quick": {},
    "cpu": {"steps": 1500},
    "paper": {
        "encoder": "resnet18",
        "size": 128,
        "learning_rate": 2e-3,
        "weight_decay": 0.1,
        "steps": 20_000,
    },
}

#: This text goes into a checkpoint's name. Change it, and stored checkpoints are not found.
_NAMED_BY = (
    "(Recipe(method={method!r}, strength={strength}, encoder={encoder!r}, dimensions=None, "
    "steps={steps}, epochs={epochs}, batch_size={batch_size}, learning_rate={learning_rate}, "
    "weight_decay={weight_decay}, temperature={temperature}, negatives={negatives}, "
    "leak_weight={leak_weight}, kernel_leak_weight={kernel_leak_weight}, kernel_width=0.1, "
    "keep_weight=3.0, keep_residual=False, corruption=0.3, size={size}, least_area={least_area}, "
    "degrees={degrees}, flip={flip}), {seed})"
)


@dataclass(frozen=True)
class Recipe:
    """How a network is trained on pixels. :func:`~fare_lib.fit` takes any field by name.

    The defaults are those of the ColorMNIST chapter, and a preset changes a few of them.

    Args:
        method: A name that :func:`~fare_lib.make_loss` knows, or ``"untrained"``, the control.
        strength: Multiplies both leak penalties. By default 1, and 0 for ``infonce``.
        encoder: ``gn-cnn``, ``cnn``, ``wide-cnn``, ``lenet`` or ``resnet18``.
        steps: Training steps, rounded up to whole epochs, of which there are at most 200.
        epochs: Passes over the rows, in place of ``steps``.
        negatives: The effective negatives of ``kde-fare`` or ``adaptive-fare``.
        leak_weight: The weight of :func:`~fare_lib.leak_penalty`.
        kernel_leak_weight: The weight of :func:`~fare_lib.kernel_leak_penalty`.
        size: Images are resized to a square of this side. Only ``resnet18`` takes another than 32.
        least_area: The smallest crop of an image. ``degrees`` and ``flip`` turn and mirror it.
    """

    method: str = "kde-fare"
    strength: float | None = None
    encoder: str = "gn-cnn"
    steps: int = 400
    epochs: int | None = None
    batch_size: int = 384
    learning_rate: float = 1e-2
    weight_decay: float = 1.0
    temperature: float = 0.15
    negatives: float = 2.0
    leak_weight: float = 0.2
    kernel_leak_weight: float = 5.0
    size: int = 32
    least_area: float = 0.4
    degrees: float = 15.0
    flip: bool = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, NETWORK_METHODS)
        check_choice("encoder", self.encoder, BACKBONES)
        if self.strength is None:
            object.__setattr__(self, "strength", float(self.method not in CONTROLS))
        for name in ("strength", "leak_weight", "kernel_leak_weight"):
            check_positive(name, getattr(self, name), or_zero=True)
        check_count("steps", self.steps)
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size, least=2)
        check_count("size", self.size, least=8)
        if self.encoder != "resnet18" and self.size != 32:
            raise ValueError(
                f"{self.encoder} takes 32 pixels; for other sizes use encoder=resnet18"
            )
        self.schedule(2)  # each of these checks its own fields
        self.criterion(1)
        self.crop()

    def schedule(self, rows: int) -> Schedule:
        """Return the schedule for this many rows, in batches of nearly equal size."""
        batches = max(1, rows // self.batch_size)  # a short last batch would unsettle the penalties
        epochs = self.epochs or min(MOST_EPOCHS, math.ceil(self.steps / batches))
        return Schedule(
            epochs=0 if self.method == UNTRAINED else epochs,
            batch_size=math.ceil(rows / batches),
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
        )

    def criterion(self, attribute_dim: int, seed: int = 0) -> ContrastiveLoss:
        """Build the criterion, unfitted."""
        name = self.method if self.method in METHODS else "infonce"
        own = {"negatives": self.negatives} if name in KERNEL_METHODS else {}
        return make_loss(name, attribute_dim, temperature=self.temperature, seed=seed, **own)

    def penalties(self) -> dict[str, float]:
        """Return the weight of each penalty that is on, times ``strength``."""
        weights = penalty_weights(self)
        return {name: self.strength * weights[name] for name in weights if self.strength}

    def crop(self) -> Crop:
        """Build the augmentation."""
        return Crop(least_area=self.least_area, flip=self.flip, degrees=self.degrees)


@dataclass(frozen=True)
class ImageRows:
    """``(n, 3, size, size)`` bytes in memory, and their ``(n, k)`` attributes. A view is a crop."""

    pixels: Tensor
    z: Tensor
    crop: Crop
    stream: Stream | None = None

    def to(self, device: torch.device) -> Self:
        """Move the attributes to a device. Pixels follow in a ``stream``, a batch at a time."""
        stream = None if device.type == "cpu" else Stream(self.pixels.__getitem__, device)
        return replace(self, z=self.z.to(device), stream=stream)

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return unaugmented ``(b, 3, size, size)`` images in [0, 1]."""
        return (self.stream or self.pixels)[index] / 255

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return ``(2b, 3, size, size)``: a first view of each image, then a second of each."""
        views = self.crop(torch.cat([self.inputs(index)] * 2), self.pixels.shape[-1], generator)
        return views.contiguous(memory_format=torch.channels_last)


def balanced_matrix(attributes: list[Column]) -> Tensor:
    """Return ``(n, k)`` attributes for a loss. Columns repeat until each has about as many."""
    blocks = [z.matrix() if len(z.categories or ()) > 2 else z.standardised() for z in attributes]
    widest = max(block.shape[1] for block in blocks)
    repeated = [np.tile(block, round(widest / block.shape[1])) for block in blocks]
    return torch.from_numpy(np.hstack(repeated, dtype=np.float32))


class PixelTraining:
    """A ``network`` that is ready to train. A step that cannot fit in memory is refused here."""

    def __init__(
        self, recipe: Recipe, pixels: Tensor, z: Tensor, seed: int, device: torch.device
    ) -> None:
        self.recipe, self.seed = recipe, seed
        self.data = ImageRows(pixels, z, recipe.crop())
        self.criterion = recipe.criterion(z.shape[1], seed)
        self.schedule = recipe.schedule(len(pixels))
        batch = self.schedule.batch_size if self.schedule.epochs else 0
        pairs = batch**2 if is_dense(self.criterion, recipe.penalties()) else 0
        shape, half = tuple(pixels.shape[1:]), device.type == "cuda"
        needed = step_bytes(recipe.encoder, shape, rows=2 * batch, pairs=pairs, half=half)
        check_memory(needed, device, f"a batch of {batch:,}", LESS_MEMORY)
        self.network = Encoder(recipe.encoder, seed=seed).eval()

    def checkpoint_name(self) -> str:
        """Name a checkpoint by all that decides it, so that no other fit resumes from it."""
        key = hashlib.sha256(_NAMED_BY.format(**vars(self.recipe), seed=self.seed).encode())
        key.update(self.data.z.numpy().tobytes())
        key.update(self.data.pixels.contiguous().numpy().data)
        return f"checkpoint-{key.hexdigest()[:10]}.safetensors"

    def run(
        self, checkpoint: Path | None, accelerator: str, progress: bool
    ) -> list[dict[str, Any]]:
        """Train the network in place, and return each epoch's loss."""
        parts = self.network, self.criterion, self.data, self.schedule
        penalties: dict[str, Any] = self.recipe.penalties()
        module = ContrastiveModule(*parts, seed=self.seed, **penalties)
        label = self.recipe.method if progress else None
        train(module, checkpoint=checkpoint, accelerator=accelerator, devices=1, progress=label)
        self.network.cpu().eval()
        return [{"epoch": entry["epoch"], "loss": entry["loss"]} for entry in module.history]
