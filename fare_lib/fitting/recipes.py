"""How each kind of input is trained."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fare_lib.checks import check_choice, check_count, check_flag, check_positive, check_share
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.losses.methods import METHODS, UNTRAINED, make_loss
from fare_lib.losses.penalty import PENALTIES, penalty_weights
from fare_lib.models import BACKBONES
from fare_lib.training.schedule import Schedule
from fare_lib.views.crop import Crop

#: Few rows would otherwise be seen thousands of times.
MOST_EPOCHS = 200
#: The methods that train no network, and the setting that each takes.
ERASERS, _ERASER_SETTINGS = (
    ("leace", "transport", "cells"),
    {"transport": "dimensions", "cells": "strength"},
)


@dataclass(frozen=True)
class Recipe:
    """What a preset decides. :func:`~fare_lib.fit` takes any field by name, to change it.

    Args:
        method: A name that :func:`~fare_lib.make_loss` knows, or ``"untrained"``, the control.
            Or an eraser: ``leace``, ``transport`` with its ``dimensions``, or ``cells`` with their
            ``strength``.
        strength: Multiplies both leak penalties. By default 1, and 0 for ``infonce``.
        encoder: ``linear`` or ``mlp`` for vectors; ``gn-cnn``, ``cnn``, ``lenet`` or
            ``resnet18`` for pixels.
        dimensions: The output's width, for vectors. By default a few are tried, widest first.
        steps: Training steps, rounded up to whole epochs, of which there are at most 200.
        epochs: Passes over the rows, in place of ``steps``.
        negatives: The effective negatives of ``kde-fare``.
        leak_weight: The weight of :func:`~fare_lib.leak_penalty`.
        kernel_leak_weight: The weight of :func:`~fare_lib.kernel_leak_penalty`.
        kernel_width: That penalty's ``width``, for vectors.
        keep_weight: The weight of :func:`~fare_lib.kept_variance`, a reward, for vectors.
        keep_residual: Reward only the variance that the attributes do not explain. It hides
            more and costs more accuracy, and is needed where they dominate the input.
        corruption: The share of a vector's cells that a view takes from other rows.
        size: Images are resized to a square of this side.
        least_area: The smallest crop of an image. ``degrees`` and ``flip`` turn and mirror it.
    """

    method: str = "kde-fare"
    strength: float | None = None
    encoder: str = "linear"
    dimensions: int | None = None
    steps: int = 400
    epochs: int | None = None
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
    size: int = 32
    least_area: float = 0.4
    degrees: float = 15.0
    flip: bool = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, (*METHODS, UNTRAINED, *ERASERS))
        if self.strength is None:
            object.__setattr__(self, "strength", float(self.method not in ("infonce", UNTRAINED)))
        for name in (
            "strength",
            "keep_weight",
            *(name for name in PENALTIES if hasattr(self, name)),
        ):
            check_positive(name, getattr(self, name), or_zero=True)
        check_positive("kernel_width", self.kernel_width)
        check_flag("keep_residual", self.keep_residual)
        check_share("corruption", self.corruption, "cells", or_zero=True)
        for name in ("steps", "epochs", "dimensions"):
            if name == "steps" or getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_count("size", self.size, least=8)
        self.schedule(2)  # each of these checks its own fields
        self.criterion(1)
        self.crop()

    def schedule(self, rows: int) -> Schedule:
        """Return the schedule for this many rows, in batches of nearly equal size."""
        check_count("batch_size", self.batch_size, least=2)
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
        own = {"negatives": self.negatives} if name == "kde-fare" else {}
        return make_loss(name, attribute_dim, temperature=self.temperature, seed=seed, **own)

    def penalties(self) -> dict[str, float]:
        """Return the weight of each penalty that is on, times ``strength``."""
        weights = penalty_weights(self)
        return {name: self.strength * weights[name] for name in weights if self.strength}

    def crop(self) -> Crop:
        """Build the augmentation of images."""
        return Crop(least_area=self.least_area, flip=self.flip, degrees=self.degrees)


_VECTORS: dict[str, dict[str, Any]] = {
    "smoke": {"steps": 20},
    "quick": {},
    "cpu": {"steps": 2000},
    "paper": {"steps": 10_000},
}
_EMBEDDINGS = {"encoder": "mlp", "negatives": 10.0, "leak_weight": 2.0, "kernel_width": 0.25}
_EMBEDDINGS |= {"keep_residual": True}
# The recipe of the ColorMNIST chapter.
_PIXELS = {"encoder": "gn-cnn", "batch_size": 384, "weight_decay": 1.0, "temperature": 0.15}
_PIXELS |= {"negatives": 2.0, "leak_weight": 0.2}
_RESNET = {"encoder": "resnet18", "size": 128, "learning_rate": 2e-3, "weight_decay": 0.1}
#: Each kind of input's changes to the defaults, under each preset.
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "table": _VECTORS,
    "embeddings": {name: _EMBEDDINGS | own for name, own in _VECTORS.items()},
    "pretrained": {name: _EMBEDDINGS | own | {"size": 112} for name, own in _VECTORS.items()},
    "pixels": {
        "smoke": _PIXELS | {"steps": 4, "batch_size": 128},
        "quick": _PIXELS,
        "cpu": _PIXELS | {"steps": 1500},
        "paper": _PIXELS | _RESNET | {"steps": 20_000},
    },
}
_FOR_VECTORS = {"dimensions", "kernel_width", "keep_weight", "keep_residual", "corruption"}
_FOR_PIXELS = {"least_area", "degrees", "flip"}


def preset_recipe(kind: str, preset: str, changes: dict[str, Any]) -> Recipe:
    """Return the recipe for a kind of input. A change that would have no effect is refused.

    >>> preset_recipe("table", "cpu", {"method": "infonce"}).strength
    0.0
    """
    check_choice("preset", preset, PRESETS[kind])
    unused = _FOR_VECTORS if kind == "pixels" else _FOR_PIXELS
    unused = unused | ({"size"} if kind in ("table", "embeddings") else set())
    for name in changes:
        valid = [field.name for field in fields(Recipe) if field.name not in unused]
        check_choice(f"setting for {kind} input:", name, valid)
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in changes.items()}
    recipe = Recipe(**PRESETS[kind][preset] | plain)
    if recipe.method in ERASERS:
        if kind == "pixels" or (recipe.method == "cells" and kind != "table"):
            hint = "; give leak= (--leak) to erase after training" * (kind == "pixels")
            raise ValueError(f"{recipe.method} does not take {kind} input{hint}")
        if extra := changes.keys() - {"method", _ERASER_SETTINGS.get(recipe.method)}:
            raise ValueError(f"{', '.join(sorted(extra))}: not a setting of {recipe.method}")
    if "negatives" in changes and recipe.method != "kde-fare":
        raise ValueError(f"negatives is a setting of kde-fare, not of {recipe.method}")
    check_choice("encoder", recipe.encoder, BACKBONES if kind == "pixels" else ("linear", "mlp"))
    if kind == "pixels" and recipe.encoder != "resnet18" and recipe.size != 32:
        raise ValueError(f"{recipe.encoder} takes 32 pixels; for another size use encoder=resnet18")
    return recipe
