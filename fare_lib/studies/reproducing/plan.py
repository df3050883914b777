"""What is to be run, in what order, on what data and in how much memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from fare_lib.checks import check_choice
from fare_lib.experiments import Settings, load_record, record_path
from fare_lib.experiments.assembly import run_bytes
from fare_lib.experiments.sweeps import DataAtHand
from fare_lib.experiments.tasks import task_of
from fare_lib.files import load_tree
from fare_lib.models import BACKBONES
from fare_lib.pretrained import PRETRAINED
from fare_lib.studies import stored_studies, study_runs
from fare_lib.studies.paper import TABLES

#: The book's own comparison on a wide attribute follows the papers' tables.
LAST = "wide-test"


@dataclass(frozen=True)
class Data:
    """A data set's training rows and the images that it caches, or what is wrong with it."""

    name: str
    rows: int = 0
    images: int = 0
    problem: Exception | None = None


@dataclass
class Job:
    """One run.

    Attributes:
        name: Its row in the study's table.
        memory: The estimated bytes of a step, which also stand for the step's work.
        changes: The settings in which it departs from the study.
        steps_done: As far as its checkpoint, or its process, has come.
    """

    study: str
    name: str
    settings: Settings
    out: Path
    data: Data
    memory: int
    changes: dict[str, Any] = field(default_factory=dict)
    steps_done: int = 0

    def __post_init__(self) -> None:
        self.record = record_path(self.settings, self.out / self.study)
        self.work = self.out / "work" / self.record.stem
        self.rows = min(self.data.rows, self.settings.rows or self.data.rows)
        schedule = self.settings.schedule
        self.steps = schedule.epochs * schedule.steps_per_epoch(self.rows) if self.rows else 0

    def __str__(self) -> str:
        return f"{self.study}: {self.name}, seed {self.settings.seed}"

    @property
    def state(self) -> str:
        """How far it is, in a word or two."""
        if self.record.exists():
            return "done"
        if self.data.problem:
            return "no data"
        return f"resumes at step {self.steps_done:,}" if self.steps_done else "to do"


def plan(
    studies: Sequence[str],
    out: Path,
    device: torch.device,
    *,
    download: bool,
    changes: dict[str, Any] | None = None,
) -> list[Job]:
    """Return the studies' runs, the most valuable first: seed by seed, and main tables first.

    Without ``download``, nothing is fetched, and no image is decoded.
    """
    jobs: dict[tuple[str, str], Job] = {}
    found: dict[tuple[str, bool, str], Data] = {}
    changes, at_hand = changes or {}, DataAtHand(device.type) if download else None
    for study in studies or [*TABLES, *({LAST} & set(stored_studies()))]:
        check_choice("study", study, TABLES | stored_studies())
        for name, settings in TABLES[study].runs() if study in TABLES else study_runs(study):
            settings = settings.changed(**changes)
            task_of(settings)  # a change that does not suit the data set is refused now
            source = settings.experiment, settings.full_data, settings.split
            if source not in found:
                found[source] = _find_data(settings, download)
            data = found[source]
            shape = (data.rows or settings.schedule.batch_size, *_input_shape(settings))
            memory = run_bytes(settings, shape, device)
            job = Job(study, str(name), settings, out, data, memory, changes)
            _take_stock(jobs.setdefault((study, settings.key), job), at_hand)
    main = [study for study, table in TABLES.items() if table.is_main]
    return sorted(
        jobs.values(), key=lambda job: (job.study == LAST, job.study not in main, job.settings.seed)
    )


def _take_stock(job: Job, at_hand: DataAtHand | None) -> None:
    """Refuse a record from other data, and see how far an unfinished run has come."""
    if job.record.exists() and job.rows:
        record = load_record(job.record)
        rows = record["data"]["train"]["rows"]
        if rows != job.rows or (at_hand and not at_hand.made(record, job.settings)):
            raise ValueError(
                f"{job.record} was trained on other data: {rows:,} rows of {job.data.name}, and "
                f"yours has {job.rows:,}; keep the two apart by choosing another folder with --out"
            )
    for checkpoint in job.work.glob("checkpoint-*.safetensors"):
        with suppress(ValueError):  # the run itself will name a damaged one
            job.steps_done = load_tree(checkpoint, "checkpoint")["global_step"]


def _find_data(settings: Settings, download: bool) -> Data:
    """Count the training rows, or find what is wrong with them."""
    task = task_of(settings)
    try:
        return Data(task.title, *task.survey(settings, download=download))
    except (OSError, ValueError) as error:
        return Data(task.title, problem=error)


def _input_shape(settings: Settings) -> tuple[int, ...]:
    if settings.encoder in BACKBONES:
        return 3, settings.data.size, settings.data.size
    return (PRETRAINED.get(settings.data.pretrained or "", 128),)  # a table's width hardly matters
