"""One file for each data set: its loading, its presets, the settings it takes, and its scores.

Every file here is imported, and enters its data sets in ``TASKS``.
"""

from importlib import import_module
from pkgutil import iter_modules

from fare_lib.experiments.tasks.base import TASKS, Task, task_of

__all__ = ["TASKS", "Task", "task_of"]

for _file in iter_modules(__path__):
    import_module(f"{__name__}.{_file.name}")
