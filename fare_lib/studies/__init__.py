"""The runs behind the book's tables. A study's name is its folder in ``notebooks/results``."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fare_lib.checks import check_choice
from fare_lib.experiments import record_path, sweep
from fare_lib.records import Record
from fare_lib.studies import celeba, colormnist, crossing, demographics, partial_labels, reweighting
from fare_lib.studies.tuning import NamedRuns

_MODULES: list[Any] = [colormnist, crossing, celeba, partial_labels, demographics, reweighting]
NAMED_RUNS: dict[str, Callable[[], NamedRuns]] = {
    study: runs for module in _MODULES for study, runs in module.STUDIES.items()
}
#: The same runs, without their names.
STUDIES = {study: lambda s=study: [run for _, run in NAMED_RUNS[s]()] for study in NAMED_RUNS}


def study_records(
    name: str, results: str | Path, *, train: bool = False, **options: Any
) -> list[Record]:
    """Return a study's records from its folder under ``results``, in the study's order.

    With ``train``, runs that have no record there are trained, and ``options`` go to
    :func:`~fare_lib.experiments.sweep`. Without it, a missing record is an error.
    """
    check_choice("study", name, STUDIES)
    runs, folder = STUDIES[name](), Path(results) / name
    missing = [path for run in runs if not (path := record_path(run, folder)).exists()]
    if missing and not train:
        raise FileNotFoundError(
            f"{len(missing)} of the {len(runs)} runs of {name} have no record, first {missing[0]}"
        )
    return sweep(runs, folder, **options)


def chapter_records(name: str, *, retrain: bool, **options: Any) -> list[Record]:
    """Return a study's records to a chapter, which runs in the ``notebooks`` folder.

    They are the committed ones. With ``retrain`` they are trained afresh under ``runs/rerun``.
    """
    if retrain:
        return study_records(name, "../runs/rerun", train=True, work="../runs", **options)
    return study_records(name, "results")


def chapter_rows(name: str, *, retrain: bool, **options: Any) -> dict[Any, list[Record]]:
    """Return a chapter's records under the names of their rows, each in the order of seeds."""
    by_key = {record["key"]: record for record in chapter_records(name, retrain=retrain, **options)}
    rows: dict[Any, list[Record]] = {}
    for row, run in NAMED_RUNS[name]():
        rows.setdefault(row, []).append(by_key[run.key])
    return rows
