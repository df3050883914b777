"""A chapter's table, from a dict of names and settings that a reader can add to."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fare_lib.checks import check_count
from fare_lib.experiments import Settings, load_record, sweep
from fare_lib.experiments.presets import untuned_settings
from fare_lib.records import Record
from fare_lib.studies.tuning import Changes


def row_settings(experiment: str, preset: str, row: Changes) -> Settings:
    """Return a row's settings: what the preset gives every method, with the row's changes."""
    changes = {name: value for name, value in row.items() if name != "criterion"}
    return untuned_settings(experiment, row.get("method", "infonce"), preset).changed(**changes)


def row_records(
    rows: Mapping[Any, Changes],
    experiment: str,
    preset: str,
    *,
    stored: Sequence[str | Path] = (),
    out: str | Path = "runs",
    seeds: int = 1,
    **shared: Any,
) -> dict[Any, list[Record]]:
    """Return each row's records by seed, and train only the rows that have none.

    Args:
        rows: Each row's name, and its settings as :meth:`~fare_lib.experiments.Settings.changed`
            takes them. Under ``criterion``, a row may give a loss of your own, as
            :func:`~fare_lib.experiments.sweep` takes it.
        stored: Folders of records. A row that is found there gets every seed that they hold.
        out: Where the other rows are trained, once. Their records go in its ``rows`` folder.
        seeds: How many seeds those get.
        shared: Settings of every row that does not give its own.

    >>> import tempfile
    >>> rows = {"narrow": dict(method="kde-fare", negatives=2)}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     found = row_records(rows, "adult", "smoke", out=out, seeds=2)
    >>> [record["settings"]["seed"] for record in found["narrow"]]
    [0, 1]
    """
    check_count("seeds", seeds)
    runs = {name: row_settings(experiment, preset, shared | row) for name, row in rows.items()}
    held, found = _by_row(stored), {}
    for name, run in runs.items():
        criterion = rows[name].get("criterion")
        if criterion is None and _row_key(run) in held:
            found[name] = [record for _, record in sorted(held[_row_key(run)].items())]
        else:
            seeded = [run.changed(seed=run.seed + more) for more in range(seeds)]
            found[name] = sweep(
                seeded, Path(out, "rows"), work=Path(out, "work"), criterion=criterion
            )
    return found


def _row_key(settings: Settings) -> str:
    """Runs are seeds of one row if they differ only in the seed, and in how often they scored."""
    return settings.changed(seed=0, score_every=None).key


def _by_row(folders: Sequence[str | Path]) -> dict[str, dict[int, Record]]:
    found: dict[str, dict[int, Record]] = {}
    for path in (path for folder in folders for path in Path(folder).glob("*.json")):
        record = load_record(path)
        settings = Settings.from_dict(record["settings"])
        if record["key"] == settings.key:  # not a reader's criterion, nor an outdated method
            found.setdefault(_row_key(settings), {}).setdefault(settings.seed, record)
    return found
