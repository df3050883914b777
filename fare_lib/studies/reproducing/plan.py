"""What is to be run, in what order, on what data and in how much memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from fare_lib.checks import check_choice
from fare_lib.experiments import Settings, load_record, record_path
from fare_lib.experiments.assembly import run_bytes
from fare_lib.experiments.tasks import TASKS
from fare_lib.files import load_tree
from fare_lib.models import BACKBONES
from fare_lib.pretrained import PRETRAINED
from fare_lib.studies import NAMED_RUNS
from fare_lib.studies.paper import TABLES

#: A run whose step needs fewer bytes than this may share a device.
SMALL = 2**30


@dataclass(frozen=True)
class Data:
    """A data set's training rows and the images that it caches, or what is wrong with it."""

    name: str
    rows: int | None
    problem: Exception | None = None
    images: int = 0


@dataclass
class Job:
    """One run.

    Attributes:
        name: Its row in the study's table.
        memory: The estimated bytes of a step, which also stand for the step's work.
        steps_done: As far as its checkpoint, or its process, has come.
    """

    study: str
    name: str
    settings: Settings
    out: Path
    data: Data
    memory: int
    steps_done: int = 0

    def __str__(self) -> str:
        return f"{self.study}: {self.name}, seed {self.settings.seed}"

    @property
    def record(self) -> Path:
        """The file that holds its result."""
        return record_path(self.settings, self.out / self.study)

    @property
    def work(self) -> Path:
        """The folder of its checkpoint, and later of its encoder."""
        return self.out / "work" / self.record.stem

    @property
    def rows(self) -> int:
        """The rows that it trains on, or 0 without its data."""
        return min(self.data.rows or 0, self.settings.rows or 2**63)

    @property
    def steps(self) -> int:
        """All its training steps."""
        schedule = self.settings.schedule
        return self.rows and schedule.epochs * schedule.steps_per_epoch(self.rows)


def plan(studies: Sequence[str], out: Path, device: torch.device, *, download: bool) -> list[Job]:
    """Return the studies' runs, the most valuable first: seed by seed, and main tables first."""
    jobs: list[Job] = []
    found: dict[tuple[object, ...], Data] = {}
    for study in dict.fromkeys(studies or TABLES):
        check_choice("study", study, TABLES | NAMED_RUNS)
        runs = TABLES[study].runs() if study in TABLES else NAMED_RUNS[study]()
        for name, settings in {run[1].key: run for run in runs}.values():
            source = settings.experiment, settings.full_data, settings.split
            if source not in found:
                found[source] = _find_data(settings, download)
            data = found[source]
            shape = (data.rows or settings.schedule.batch_size, *_input_shape(settings))
            jobs.append(
                Job(study, str(name), settings, out, data, run_bytes(settings, shape, device))
            )
            _take_stock(jobs[-1])
    main = [study for study, table in TABLES.items() if table.is_main]
    return sorted(jobs, key=lambda job: (job.study not in main, job.settings.seed))


def _take_stock(job: Job) -> None:
    if job.record.exists():
        rows = load_record(job.record)["data"]["train"]["rows"]
        if job.rows not in (0, rows):
            raise ValueError(
                f"{job.record} was trained on {rows:,} rows of {job.data.name}, and yours has "
                f"{job.rows:,}; keep the two apart by choosing another folder with --out"
            )
        return
    with suppress(OSError, ValueError):  # none, or a damaged one that the run will name
        checkpoint = job.work / f"checkpoint-{job.settings.key}.safetensors"
        job.steps_done = load_tree(checkpoint, "checkpoint")["global_step"]


def _find_data(settings: Settings, download: bool) -> Data:
    """Count the training rows. No image is decoded, and without ``download`` nothing is fetched."""
    task = TASKS[settings.experiment]
    try:
        rows, images = task.survey(settings, download=download)
        return Data(task.title, rows, images=images)
    except (OSError, ValueError) as error:
        return Data(task.title, None, error)


def _input_shape(settings: Settings) -> tuple[int, ...]:
    if settings.encoder in BACKBONES:
        return 3, settings.data.size, settings.data.size
    return (PRETRAINED.get(settings.data.pretrained or "", 128),)  # a table's width hardly matters
