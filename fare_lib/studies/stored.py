"""The book's studies. Each is a file of records, and each record holds its run's settings."""

from pathlib import Path
from typing import Any

from fare_lib.checks import check_choice
from fare_lib.experiments import Settings, sweep
from fare_lib.experiments.sweeps import DataAtHand, Job
from fare_lib.records import Record, load_study

#: Where the files are: beside a chapter, under the book's folder, or beside the library.
RESULTS = (
    Path("results"),
    Path("notebooks/results"),
    Path(__file__).parents[2] / "notebooks/results",
)
#: Their records are of erasers, fits and audits, and not of runs.
OTHER_STUDIES = ("erasure", "own-data", "scores", "verdicts")
_NOT_INSTALLED = (
    "the book's studies are in its folder notebooks/results, which does not come with the library "
    "alone; work from the book's own folder, or install from there with pip install -e ."
)


def stored_file(name: str) -> Path:
    """Return one of the book's files of results, from whatever folder a chapter runs in.

    >>> stored_file("published.json").exists()
    True
    """
    for folder in RESULTS:
        if (folder / name).exists():
            return folder / name
    raise FileNotFoundError(f"{name} was not found: {_NOT_INSTALLED}")


def stored_studies() -> dict[str, Path]:
    """Return the file of each of the book's studies of runs, by name."""
    paths = [path for folder in reversed(RESULTS) for path in sorted(folder.glob("*.jsonl"))]
    return {path.stem: path for path in paths if path.stem not in OTHER_STUDIES}


def study_runs(name: str) -> list[tuple[str, Settings]]:
    """Return the name of the row, and the settings, of every run in one of the book's studies."""
    return [(record["row"], Settings.from_dict(record["settings"])) for record in _stored(name)]


def study_records(
    name: str, results: str | Path, *, train: bool = False, **options: Any
) -> list[Record]:
    """Return the records of one of the book's studies, sorted by row and by seed.

    ``results`` holds either the study's file, or a folder of its name with a record for each run,
    as ``fare reproduce`` leaves. With ``train``, runs that have no record there are trained, and
    ``options`` go to :func:`~fare_lib.experiments.sweep`. Without it, a missing record is an error.
    """
    folder, file = Path(results, name), Path(results, f"{name}.jsonl")
    if file.exists():
        return load_study(file)
    rows, runs = zip(*study_runs(name), strict=True)
    if train:
        records = sweep(runs, folder, **options)
    else:
        data = DataAtHand(look=False)
        records = list(filter(None, (Job(run).find([folder], data) for run in runs)))
    if len(records) < len(runs):
        missing = f"{len(runs) - len(records)} of the {len(runs)} runs of {name}"
        raise FileNotFoundError(f"{missing} have no record in {folder} from the others' data")
    return [record | {"row": row} for row, record in zip(rows, records, strict=True)]


def chapter_rows(name: str, *, retrain: bool, **options: Any) -> dict[str, list[Record]]:
    """Return a study's records to a chapter, under the names of their rows.

    They are the book's own. With ``retrain`` they are trained again under ``../runs/rerun``, and
    ``options`` go to :func:`~fare_lib.experiments.sweep`.
    """
    if retrain:
        records = study_records(name, "../runs/rerun", train=True, work="../runs", **options)
    else:
        records = _stored(name)
    rows: dict[str, list[Record]] = {}
    for record in records:
        rows.setdefault(record["row"], []).append(record)
    return rows


def _stored(name: str) -> list[Record]:
    studies = stored_studies()
    if not studies:
        raise FileNotFoundError(_NOT_INSTALLED)
    check_choice("study", name, studies)
    return load_study(studies[name])
