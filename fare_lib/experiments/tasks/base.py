"""What a run asks of a data set."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fare_lib.checks import check_choice
from fare_lib.data.partial import hide_attributes
from fare_lib.experiments.settings import PARTS, Settings
from fare_lib.numerics import seeded
from fare_lib.records import Record
from fare_lib.tables.attributes import read_sensitive
from fare_lib.training import StepModule, embed
from fare_lib.transport import apply_leace, apply_rounds, fit_leace, fit_rounds

Changes = dict[str, Any]
Arrays = dict[str, np.ndarray]


class Task:
    """A data set, how it is trained on, and how an encoder is scored on it.

    Attributes:
        title: The data set's name in a message.
        takes: The settings that it reads, among those that not every data set does.
        presets: What all methods share under each preset.
        tuned: Under a preset, each method's own choices, from the validation split.
    """

    title: str
    takes: tuple[str, ...] = ()
    presets: dict[str, Changes]
    tuned: dict[str, dict[str, Changes]] = {}

    def check(self, settings: Settings) -> None:
        """Refuse a setting that only other data sets read."""
        others = {name for task in TASKS.values() for name in task.takes}
        for name in sorted(others - set(self.takes)):
            owner = settings if hasattr(settings, name) else settings.data
            default = PARTS[name]() if name in PARTS else getattr(type(owner), name)
            if getattr(owner, name) != default:
                raise ValueError(f"{settings.experiment} takes no {name}")

    def check_at_hand(self, settings: Settings) -> None:
        """Raise ``FileNotFoundError`` if loading would download the data."""

    def load(self, settings: Settings, accelerator: str = "auto") -> tuple[Any, Any]:
        """Return the rows to train on and the rows to score on.

        Each is a ``ViewSource`` and a ``Rows``, with labels ``y`` and a ``fingerprint()``.
        """
        raise NotImplementedError

    def survey(self, settings: Settings, *, download: bool) -> tuple[int, int]:
        """Count the training rows, and the images that loading would decode into the cache."""
        if not download:
            self.check_at_hand(settings)
        return len(self.load(settings.changed(rows=None))[0]), 0

    def score(self, settings: Settings, *run: Any) -> dict[str, Any]:
        """Return the record's ``metrics``, and any further fields.

        ``run`` is the module, the training rows, the held-out rows and their ``embed_splits``.
        """
        raise NotImplementedError

    def glance(self, settings: Settings, *run: Any) -> dict[str, Any]:
        """Return the same during training, without the embeddings. It may be cheaper."""
        return {"metrics": self.score(settings, *run, embed_splits(*run))["metrics"]}

    def updated(self, record: Record) -> Record:
        """Return a record of an older format as it would be written today."""
        return record

    def summary(self, metrics: dict[str, float]) -> dict[str, str]:
        """Return the metrics as named lines for a terminal."""
        return {name: f"{value:.3f}" for name, value in metrics.items()}


#: Every data set, by the name that ``fare run`` takes.
TASKS: dict[str, Task] = {}


def task_of(settings: Settings) -> Task:
    """Return a run's data set, after checking that the settings suit it."""
    check_choice("experiment", settings.experiment, TASKS)
    TASKS[settings.experiment].check(settings)
    return TASKS[settings.experiment]


def labelled_rows(settings: Settings, rows: int) -> Tensor:
    """Return, in order, the training rows whose labels may be read. Larger shares nest."""
    count = round(settings.data.labelled * rows)
    if count < 2:
        raise ValueError(f"labelled={settings.data.labelled} leaves {count} of {rows} rows a label")
    return torch.randperm(rows, generator=seeded(settings.seed, -1))[:count].sort().values


def known_attributes(settings: Settings, z: Tensor) -> Tensor:
    """Return the training attributes, with NaN for those that may not be read."""
    return hide_attributes(z, settings.data.known, seeded(settings.seed))


def embed_splits(module: StepModule, training: Any, held_out: Any) -> Arrays:
    """Return ``train_h``, ``train_z``, ``train_y``, and the same for ``test``."""
    found: Arrays = {}
    for name, part in (("train", training), ("test", held_out)):
        arrays = {"h": embed(module.encoder, part), "z": part.z, "y": part.y}
        found |= {f"{name}_{letter}": array.numpy() for letter, array in arrays.items()}
    return found


def erasures(
    settings: Settings, arrays: Arrays, fresh: Arrays | None = None, **options: Any
) -> Iterator[tuple[str, Arrays, Callable[[np.ndarray], np.ndarray]]]:
    """For each eraser asked for, yield its field in the record, the erased arrays, and itself.

    Transport's own rows look cleaner to a probe than new ones do. So the probes get the ``fresh``
    training rows, or else half of the rows, which the eraser does not see. ``options`` are its own.
    """

    def after(erase: Any, found: Arrays) -> tuple[Arrays, Any]:
        return found | {name: erase(found[name]) for name in ("train_h", "test_h")}, erase

    h, z = arrays["train_h"], arrays["train_z"]
    if settings.erase:
        yield "erased", *after(partial(apply_leace, fit_leace(h, z)), arrays)
    if settings.transport:
        if fresh is None:
            fresh = {name: rows[1::2] for name, rows in arrays.items() if name.startswith("train")}
            h, z = h[::2], z[::2]
        attributes = read_sensitive(z, len(z), amounts=True).columns
        rounds = fit_rounds(h, attributes, random_state=settings.seed, **options)
        yield "transported", *after(partial(apply_rounds, rounds), arrays | fresh)
