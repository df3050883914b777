"""Experiments: presets, runs, sweeps and their records."""

from fare_lib.experiments.assembly import build_module
from fare_lib.experiments.presets import PRESETS, preset_settings
from fare_lib.experiments.runner import Run, load_splits, run
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.sweeps import record_path, sweep
from fare_lib.records import after_erasure, after_transport, load_record, to_frame

__all__ = [
    "PRESETS", "Run", "Settings", "after_erasure", "after_transport", "build_module", "load_record",
    "load_splits", "preset_settings", "record_path", "run", "sweep", "to_frame",
]  # fmt: skip
