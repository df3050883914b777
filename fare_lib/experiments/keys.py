"""The key that names a run's record and its checkpoint."""

import hashlib
import json
from typing import Any

#: What each setting was in the records that do not name it. These are not the defaults, which
#: may improve. Never change a value. Give a new setting the one under which it does nothing.
UNSTATED: dict[str, Any] = {
    "experiment": "colormnist", "method": "kde-fare", "preset": "custom", "seed": 0,
    "full_data": False, "rows": None, "split": "test", "encoder": "cnn", "loss": {},
    "leak_weight": 0.0, "kernel_leak_weight": 0.0, "adversary_weight": 0.0, "adversary_steps": 0,
    "recolour": False, "erase": False, "transport": False, "examine": False, "score_every": None,
    "adam_probe": False, "large_probe": False, "equalise": 0.0, "regress": False,
    "top_k": None, "top_k_classifier": True, "top_k_all": False,
    "schedule": {
        "epochs": 10, "batch_size": 256, "optimizer": "adam", "learning_rate": 0.002,
        "weight_decay": 0.0, "warmup": 0.05, "mixed_precision": False, "neighbourhood": None,
    },
    "crop": {"least_area": 0.08, "flip": False, "degrees": 0.0, "interpolation": "bilinear"},
    "distortion": {"colour_strength": 1.0, "blur": True},
    "data": {
        "target": None, "protected": None, "known": 1.0, "guess_groups": False, "size": 32,
        "face_only": False, "pooled": False, "pretrained": None, "labelled": 1.0, "assumed": None,
        "corruption": 0.3, "columns": None, "among": "gaussian", "inverted": False,
    },
}  # fmt: skip


def settings_key(settings: dict[str, Any], method_version: int) -> str:
    """Hash resolved settings, as a record stores them. No default has any part in it."""
    text = json.dumps([_stated(settings, UNSTATED), method_version], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _stated(values: dict[str, Any], unstated: dict[str, Any]) -> dict[str, Any]:
    """Leave out what goes without saying, so that a new setting changes no existing key."""
    found = {}
    for name, value in values.items():
        if name in unstated and value == unstated[name]:
            continue
        if isinstance(value, dict):
            value = _stated(value, unstated.get(name, {}))
            if not value:  # a part that lacks only the settings that came later
                continue
        found[name] = int(value) if isinstance(value, float) and value.is_integer() else value
    return found
