"""Many runs, with one record each."""

import copy
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from torch import nn

from fare_lib.experiments.keys import settings_key
from fare_lib.experiments.runner import load_splits, run
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks import task_of
from fare_lib.files import stamp
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.records import Record, fingerprints, load_record, write_record

OwnCriterion = ContrastiveLoss | Callable[[Settings], ContrastiveLoss] | None


def sweep(
    runs: Iterable[Settings],
    folder: str | Path,
    *,
    work: str | Path = "runs",
    criterion: OwnCriterion = None,
    reuse: bool = False,
    **options: Any,
) -> list[Record]:
    """Return a record for each of ``runs``, in order, and train those that have none yet.

    Records live in ``folder``, and none is ever replaced. One counts only if it was made from the
    data at hand. Checkpoints, encoders and embeddings go under ``work``, from where a broken run
    resumes. To repeat a run, delete its record. ``options`` go to :func:`run`. With several
    ``devices``, each run gets processes of its own, so this works in a notebook too.

    Args:
        criterion: Your own, in place of each run's method. Every run trains a fresh copy, with
            its own seed. Or give a function that builds one from a run's settings.
        reuse: Nothing can tell whether your own code still does what it did, so runs with a
            ``criterion`` or ``callbacks`` are trained again. With this, their latest records
            are returned instead.
    """
    jobs, folder = [Job.of(settings, criterion) for settings in runs], Path(folder).expanduser()
    data = DataAtHand(options.get("accelerator", "auto"))
    is_own_code = criterion is not None or bool(options.get("callbacks"))
    searched = [folder] if reuse or not is_own_code else []
    return [job.find(searched, data) or job.train(folder, Path(work), **options) for job in jobs]


def record_path(settings: Settings, folder: str | Path) -> Path:
    """Return the file in which a sweep keeps this run's first record."""
    return Path(folder) / f"{settings.method}-seed{settings.seed}-{settings.key}.json"


class DataAtHand:
    """Tells whether a record was made from the data that its run would load on this machine.

    Where those data are absent, or without ``look``, the first record that it is shown stands
    for them. So records of different data never both pass.
    """

    def __init__(self, accelerator: str = "auto", *, look: bool = True) -> None:
        self.accelerator, self.look = accelerator, look
        self.known: dict[tuple[object, ...], tuple[str, ...]] = {}

    def made(self, record: Record, settings: Settings) -> bool:
        """Say whether these data made the record, and warn if they did not."""
        # What a method is shown of the rows does not change which rows they are.
        data = replace(settings.data, known=1, guess_groups=False, labelled=1, assumed=None)
        data = replace(data, columns=None, among="gaussian")
        source = settings.experiment, settings.full_data, settings.rows, settings.split, data
        if source not in self.known:
            self.known[source] = self._fingerprints(settings) or fingerprints(record)
        same = self.known[source] == fingerprints(record)
        if self.look and not same:
            title = task_of(settings).title
            message = f"records from another copy of {title} are not used; those runs need yours"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return same

    def _fingerprints(self, settings: Settings) -> tuple[str, ...]:
        if not self.look:
            return ()
        try:
            task_of(settings).check_at_hand(settings)
            return tuple(part.fingerprint() for part in load_splits(settings, self.accelerator))
        except OSError:
            return ()


@dataclass(frozen=True)
class Job:
    """One run of a sweep, with its own criterion if it has one, and the name of its row."""

    settings: Settings
    criterion: ContrastiveLoss | None = None
    row: str | None = None

    @classmethod
    def of(cls, settings: Settings, criterion: OwnCriterion, row: str | None = None) -> Self:
        """Check the settings, and make a criterion that no other run shares."""
        task_of(settings)
        fresh: object = criterion
        if criterion is None:
            return cls(settings, None, row)
        if isinstance(criterion, ContrastiveLoss):
            fresh = copy.deepcopy(criterion)
            fresh.weighting.seed += settings.seed
        elif callable(criterion) and not isinstance(criterion, type | nn.Module):
            fresh = criterion(settings)
        if not isinstance(fresh, ContrastiveLoss):
            raise ValueError(
                "criterion must be a ContrastiveLoss, such as make_loss returns, or a function "
                f"from settings to one; got {getattr(fresh, '__name__', type(fresh).__name__)}"
            )
        return cls(settings, fresh, row)

    @property
    def prefix(self) -> str:
        """How the names of its records begin."""
        own = self.criterion and type(self.criterion.weighting).__name__
        return f"{own or self.settings.method}-seed{self.settings.seed}-"

    def find(self, folders: Sequence[Path], data: DataAtHand) -> Record | None:
        """Return its latest record in these folders, if there is one from the same data."""
        key = "" if self.criterion else self.settings.key  # the first release hashed a criterion
        paths = [path for folder in folders for path in folder.glob(f"{self.prefix}{key}*.json")]
        for path in sorted(paths, key=lambda path: (len(path.name), path.name), reverse=True):
            record = load_record(path)
            if self._describes(record) and data.made(record, self.settings):
                return task_of(self.settings).updated(record)
        return None

    def _describes(self, record: Record) -> bool:
        if settings_key(record["settings"], record["method_version"]) != self.settings.key:
            return False
        if self.criterion is None:
            return not record["custom_criterion"]
        same_row = record.get("row", self.row) == self.row
        return same_row and record["custom_criterion"] == repr(self.criterion)

    def train(self, folder: Path, work: Path, **options: Any) -> Record:
        """Train under ``work``, and keep the record in ``folder``, under a name that is free."""
        stem = self.prefix + self.settings.key
        path, number = folder / f"{stem}.json", 1
        while path.exists():
            number += 1
            path = folder / f"{stem}-{number}.json"
        out = work.expanduser() / path.stem
        if (options.get("devices") or 1) > 1:
            self._run_in_processes(out, options)
        else:
            run(self.settings, out, criterion=self.criterion, overwrite=True, **options)
        record = load_record(out) | ({} if self.row is None else {"row": self.row})
        write_record(path, record)
        return record

    def _run_in_processes(self, out: Path, options: dict[str, Any]) -> None:
        """Lightning copies the calling process for each device, and a notebook cannot be copied."""
        if options.get("callbacks") or self.criterion:
            raise ValueError("a sweep on several devices takes no callbacks and no criterion")
        write_record(out / "settings.json", stamp("record") | {"settings": asdict(self.settings)})
        command = [sys.executable, "-m", "fare_lib", "run", str(out / "settings.json")]
        command += [f"--out={out}", "--overwrite", f"--devices={options['devices']}"]
        command += [f"--accelerator={options.get('accelerator', 'auto')}"]
        if subprocess.call(command if options.get("progress", True) else [*command, "--quiet"]):
            label = self.settings.label
            raise ChildProcessError(f"{label} failed, as printed above; repeat it to resume")
