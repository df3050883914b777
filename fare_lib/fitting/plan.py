"""What a call of ``fit`` asks for, checked before any data are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from fare_lib.auditing.verdict import check_target
from fare_lib.checks import check_choice, check_count, check_positive
from fare_lib.erasing.erasers import ERASERS
from fare_lib.fitting.pixels import CONTROLS, KERNEL_METHODS, NETWORK_METHODS, PRESETS, Recipe
from fare_lib.pretrained import PRETRAINED

#: The largest R² that is aimed for, unless the user names one.
LEAK = 0.1
#: A backbone sees images at this many pixels a side, unless the user names a ``size``.
BACKBONE_SIZE = 112
_RECIPE = [one.name for one in fields(Recipe)]
_ONLY_PIXELS = (
    "asks for a trained network, and fit trains one only on images with no backbone; leave it "
    "out, and fit chooses an eraser, or use FairLoss in a training loop of your own"
)


@dataclass(frozen=True)
class Plan:
    """The steps of one fit.

    Attributes:
        kind: The input: ``table``, ``embeddings``, ``pretrained`` or ``pixels``.
        recipe: How a network is trained, for pixels only.
        leak: The target for every R².
        methods: The erasers to try. A network that is a control gets none.
        settings: The ``dimensions`` or ``strength`` that the user fixed for the only one.
        size: The side to which images are resized.
    """

    kind: str
    preset: str
    recipe: Recipe | None
    leak: float
    methods: list[str]
    settings: dict[str, Any] = field(default_factory=dict)
    size: int = BACKBONE_SIZE


def input_kind(images: Any, image_column: str | None, backbone: str | None, embeddings: Any) -> str:
    """Return ``table``, ``embeddings``, ``pixels`` or ``pretrained``, or refuse a mixture."""
    if (images is None) != (image_column is None):
        raise ValueError(
            "give the folder of images (images=, --images) together with the column that names "
            "them (image_column=, --image-column)"
        )
    if images is None:
        if backbone is not None:
            raise ValueError("a backbone reads images; give those too")
        return "table" if embeddings is None else "embeddings"
    if embeddings is not None:
        raise ValueError("give images or embeddings, not both")
    if backbone is None:
        return "pixels"
    check_choice("pretrained backbone", backbone, PRETRAINED)
    return "pretrained"


def make_plan(kind: str, preset: str, leak: Any, keep: Any, changes: Mapping[str, Any]) -> Plan:
    """Turn the arguments of ``fit`` into a plan. One that would have no effect is refused.

    >>> make_plan("embeddings", "quick", None, None, {}).methods
    ['leace', 'transport']
    """
    check_choice("preset", preset, PRESETS)
    leak = LEAK if leak is None else check_target(leak)
    changes = {k: v.item() if isinstance(v, np.generic) else v for k, v in changes.items()}
    methods = [name for name in ERASERS if kind == "table" or not ERASERS[name].reads_tables]
    if keep is None:
        methods = [name for name in methods if not ERASERS[name].needs_label]
    if "method" in changes:
        check_choice("method", changes["method"], (*ERASERS, *NETWORK_METHODS))
    if kind == "pixels":
        recipe = _recipe(preset, changes)
        if recipe.method in CONTROLS:
            if keep is not None:
                raise ValueError(
                    f"{recipe.method} is a control, and has no eraser for keep to guide"
                )
            methods = []
        return Plan(kind, preset, recipe, leak, methods, size=recipe.size)

    size = changes.pop("size", BACKBONE_SIZE) if kind == "pretrained" else BACKBONE_SIZE
    check_count("size", size, least=8)
    method = changes.pop("method", None)
    if method in NETWORK_METHODS:
        raise ValueError(f"method={method} {_ONLY_PIXELS}")
    if method and keep is None and ERASERS[method].needs_label:
        raise ValueError(f"{method} needs the label to preserve; name it with keep= (--keep)")
    if method and method not in methods:
        raise ValueError(f"{method} does not take {kind} input")
    for name, value in changes.items():
        _check_eraser_setting(kind, method, name, value)
    return Plan(kind, preset, None, leak, [method] if method else methods, changes, size)


def _recipe(preset: str, changes: dict[str, Any]) -> Recipe:
    if changes.get("method") in ERASERS:
        hint = "leave it out, and fit chooses an eraser to follow the network"
        raise ValueError(f"{changes['method']} does not take pixels input; {hint}")
    for name in changes:
        check_choice("setting for pixels input:", name, _RECIPE)
    recipe = Recipe(**PRESETS[preset] | changes)
    if "negatives" in changes and recipe.method not in KERNEL_METHODS:
        raise ValueError(
            f"negatives is a setting of kde-fare and adaptive-fare, not of {recipe.method}"
        )
    return recipe


def _check_eraser_setting(kind: str, method: str | None, name: str, value: Any) -> None:
    if name in _RECIPE and name != "strength":
        raise ValueError(f"{name} {_ONLY_PIXELS}")
    check_choice(f"setting for {kind} input:", name, ("method", "dimensions", "strength"))
    owners = [owner for owner, eraser in ERASERS.items() if name in eraser().get_params()]
    if method not in owners:
        raise ValueError(f"{name} is a setting of one eraser; give it with method={owners[0]}")
    if name == "strength":
        check_positive(name, value, or_zero=True)
    elif value is not None:
        check_count(name, value)
