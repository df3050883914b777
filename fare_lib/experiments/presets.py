"""The presets of each experiment."""

from typing import Any

from fare_lib.baselines import BASELINES
from fare_lib.checks import check_choice
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks import TASKS, task_of

PRESETS = ("smoke", "quick", "cpu", "long", "paper")


def preset_settings(experiment: str, method: str, preset: str, **changes: Any) -> Settings:
    """Return a method's settings under ``smoke``, ``quick``, ``cpu``, ``long`` or ``paper``.

    ``changes`` are applied as :meth:`Settings.changed` does.

    >>> preset_settings("colormnist", "fare", "paper", seed=2).schedule.optimizer
    'lars'
    """
    shared = untuned_settings(experiment, method, preset)
    tuned = TASKS[experiment].tuned.get(preset, {}).get(method, {})
    settings = shared.changed(**tuned).changed(**changes)
    task_of(settings)  # now, not when the run starts
    return settings


def untuned_settings(experiment: str, method: str, preset: str) -> Settings:
    """Return what all methods share under a preset. Tuning trials start from this."""
    check_choice("experiment", experiment, TASKS)
    check_choice("preset", preset, TASKS[experiment].presets)
    shared = Settings(experiment).changed(preset=preset, **TASKS[experiment].presets[preset])
    return shared.changed(method=method, loss={} if method in BASELINES else shared.loss)
