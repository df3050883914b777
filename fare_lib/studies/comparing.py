"""A comparison of methods, from a dict of rows."""

import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from fare_lib.checks import check_choice, check_count
from fare_lib.experiments.assembly import disclosed
from fare_lib.experiments.keys import settings_key
from fare_lib.experiments.presets import untuned_settings
from fare_lib.experiments.runner import load_splits
from fare_lib.experiments.settings import METHOD_VERSIONS, RUN_METHODS, Settings
from fare_lib.experiments.sweeps import DataAtHand, Job
from fare_lib.experiments.tasks import task_of
from fare_lib.experiments.tasks.arrays import as_experiment
from fare_lib.losses.anchors import Counting
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.records import Record, load_records
from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.intervals import plus_minus
from fare_lib.weightings import Weighting


@dataclass(frozen=True, repr=False)
class Comparison:
    """What :func:`~fare_lib.compare` returns. Print or display it to see its summary.

    Attributes:
        records: Each row's records, in the order of their seeds.
        against: The row that the others are compared with.
    """

    records: dict[Any, list[Record]]
    against: Any

    @property
    def table(self) -> pd.DataFrame:
        """A line for each ``row``, ``seed`` and ``metric``, with its ``value`` and ``difference``.

        That is the value minus the reference row's at the same seed, or NaN if it lacks the seed.
        """
        reference = {r["settings"]["seed"]: r["metrics"] for r in self.records[self.against]}
        lines = []
        for row, records in self.records.items():
            for record in records:
                seed = record["settings"]["seed"]
                for metric, value in record["metrics"].items():
                    other = reference.get(seed, {}).get(metric, float("nan"))
                    lines.append((row, seed, metric, value, value - other))
        return pd.DataFrame(lines, columns=["row", "seed", "metric", "value", "difference"])

    def summary(self, spec: str = ".3f") -> pd.DataFrame:
        """Write the mean of each value and paired difference, with its 95% interval over seeds."""
        lines = []
        for metric, scores in self.table.groupby("metric", sort=False):
            for row, runs in scores.groupby("row", sort=False):
                paired = runs["difference"].dropna()
                has_pair = row != self.against and len(paired)
                difference = plus_minus(paired, f"+{spec}") if has_pair else "–"
                lines.append((metric, row, len(runs), plus_minus(runs["value"], spec), difference))
        columns = ["metric", "row", "seeds", "mean", f"minus {self.against}"]
        return pd.DataFrame(lines, columns=columns).set_index(["metric", "row"])

    def __repr__(self) -> str:
        return self.summary().to_string()

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def compare(
    rows: Mapping[Any, Mapping[str, Any]],
    data: str | Mapping[str, ArrayLike],
    *,
    seeds: int = 3,
    preset: str = "quick",
    against: Any = None,
    out: str | Path = "runs",
    stored: Sequence[str | Path] = (),
    reuse: bool = False,
    progress: bool = True,
    accelerator: str = "auto",
    **shared: Any,
) -> Comparison:
    """Train every row with the same seeds, and compare the rows seed by seed.

    Call it again, and it trains only what is not finished. A record counts only if it has the
    row's settings and was made from the same data as the other rows.

    Args:
        rows: Each row's name, and its settings as :meth:`~fare_lib.experiments.Settings.changed`
            takes them. Its ``method`` is by default its name, if that is a method's, and
            otherwise ``"infonce"``; a name that only resembles another method's needs a ``method``.
            In its place a row may give a :class:`~fare_lib.Weighting` of your own under
            ``weighting``, or a whole loss under ``criterion``.
        data: An experiment's name, such as ``"colormnist"`` or ``"adult"``, or a dict of your own
            arrays. ``x`` is ``(n, d)`` numbers, or ``(n, 3, size, size)`` images from 0 to 1.
            ``z`` is ``(n,)`` or ``(n, k)`` protected attributes, and ``y`` is ``(n,)`` classes.
        seeds: Every row gets the seeds from 0 to this number, and any others that are ``stored``.
        preset: The rows start from what this preset gives every method, with none's own tuning.
        against: The row that the others are compared with. By default it is the first.
        out: Records go in its folder ``rows``, and checkpoints and encoders in ``work``.
        stored: Files of studies, or folders of records, that may hold some of the runs.
        reuse: Nothing can tell whether your own code still does what it did, so rows with a
            ``weighting`` or a ``criterion`` are trained again. With this, they are not.
        progress: Count the runs, and show a progress bar for each.
        shared: Settings of every row that does not give its own, such as ``split="validation"``.

    >>> import tempfile
    >>> rows = {"infonce": {}, "narrow": {"method": "kde-fare", "negatives": 2}}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     found = compare(rows, "adult", seeds=2, preset="smoke", out=out, progress=False)
    >>> found.table.query("metric == 'accuracy'")[["row", "seed"]].to_numpy().tolist()
    [['infonce', 0], ['infonce', 1], ['narrow', 0], ['narrow', 1]]
    """
    check_count("seeds", seeds)
    if not isinstance(rows, Mapping) or not rows:
        raise ValueError("rows must be a dict of names and settings, with at least one entry")
    against = next(iter(rows)) if against is None else against
    if against not in rows:
        check_choice("row to compare against:", against, [str(name) for name in rows])
    folder, held = Path(out).expanduser(), _held(stored)

    with nullcontext(data) if isinstance(data, str) else as_experiment(data) as experiment:
        jobs = {name: _jobs(name, rows[name], shared, experiment, preset, seeds) for name in rows}
        # Stored records need no data, until a run from this machine is to stand beside them.
        at_hand = DataAtHand(look=False)
        found = {name: _stored_seeds(jobs[name][0], held, at_hand) for name in rows}
        if _unfinished(jobs, found):
            at_hand = DataAtHand(accelerator)
            found = {name: _stored_seeds(jobs[name][0], held, at_hand) for name in rows}

        earlier = sorted(folder.glob("*/"))  # those of `fare reproduce` too
        for name, job in _unfinished(jobs, found):
            record = job.find(earlier, at_hand) if reuse or job.criterion is None else None
            if record:
                found[name][job.settings.seed] = record

        waiting, options = _unfinished(jobs, found), {"accelerator": accelerator}
        for name, job in dict(waiting).items():
            _check_columns(name, job, accelerator)
        for number, (name, job) in enumerate(waiting, start=1):
            seed = job.settings.seed
            if progress:
                print(f"Run {number} of {len(waiting)}: {name}, seed {seed}", file=sys.stderr)
            record = job.train(folder / "rows", folder / "work", progress=progress, **options)
            found[name][seed] = record
    records = {name: [runs[seed] for seed in sorted(runs)] for name, runs in found.items()}
    probed = [r for runs in records.values() for r in runs if "r2_nonlinear" in r["metrics"]]
    if len({record.get("probe_set") == PROBE_SET for record in probed}) > 1:
        message = "some records are from an older set of probes, which may have found less"
        warnings.warn(f"{message}; to compare leaks, train those rows again", stacklevel=2)
    return Comparison(records, against)


def _jobs(
    name: Any, row: Any, shared: dict[str, Any], experiment: str, preset: str, seeds: int
) -> list[Job]:
    """Return a row's run for each seed."""
    if not isinstance(row, Mapping):
        raise ValueError(f"the row {name!r} must be a dict, such as {{'weighting': ...}}")
    changes = {**shared, **row}
    if "seed" in changes:
        raise ValueError("rows share their seeds, so that they can be paired; give seeds=N")
    weighting, criterion = changes.pop("weighting", None), changes.pop("criterion", None)
    is_own = weighting is not None or criterion is not None
    if is_own:
        if row.get("method", "infonce") != "infonce":
            raise ValueError(f"{name!r} has a weighting or criterion, so leave out its method")
        changes["method"] = "infonce"
    elif "method" not in changes:
        changes["method"] = _method_named(name)
    settings = untuned_settings(experiment, changes["method"], preset).changed(**changes)
    if is_own:
        criterion = _own_criterion(name, row, settings, weighting, criterion)
    return [Job.of(settings.changed(seed=seed), criterion, str(name)) for seed in range(seeds)]


def _method_named(name: Any) -> str:
    """Return the method of a row that gives none. A name that suggests one is refused."""
    if name in RUN_METHODS:
        return name
    text = "-".join(re.findall(r"[a-z0-9]+", str(name).lower()))
    start = re.split(r"[+,(]", str(name).lower())[0].strip()
    meant = get_close_matches(start, RUN_METHODS, 1, 0.8)
    meant += sorted((m for m in RUN_METHODS if f"-{m}-" in f"-{text}-"), key=len, reverse=True)
    if others := [method for method in meant if method != "infonce"]:
        raise ValueError(
            f"the row {name!r} gives no method, and would train InfoNCE. Did you mean "
            f"{{'method': {others[0]!r}}}? Otherwise give it {{'method': 'infonce'}}"
        )
    return "infonce"


def _own_criterion(
    name: Any, row: Mapping[str, Any], settings: Settings, weighting: Any, criterion: Any
) -> Any:
    """Return a reader's criterion, or build one round their weighting. No option is dropped."""
    unused, owner = {*row, *row.get("loss", ())} & set(settings.loss), "criterion"
    if weighting is not None:
        if isinstance(weighting, type):
            call = f"{weighting.__name__}(attribute_dim=...)"
            raise ValueError(f"the weighting of {name!r} is a class; give an instance, {call}")
        if not isinstance(weighting, Weighting):
            raise ValueError(f"the weighting of {name!r} must be a Weighting, got {weighting!r}")
        if criterion is not None:
            raise ValueError(f"{name!r} may give a weighting or a criterion, but not both")
        usual, owner = settings.criterion(), "weighting"
        criterion = ContrastiveLoss(
            weighting, temperature=usual.temperature, counting=usual.counting
        )
        unused -= {"temperature", *(option.name for option in fields(Counting))}
    if unused:
        raise ValueError(f"{name!r} has its own {owner}, so set {min(unused)} where you build that")
    return criterion


def _check_columns(name: Any, job: Job, accelerator: str) -> None:
    """Refuse now a reader's weighting that would fail on these attributes after other rows ran."""
    if job.criterion is None:
        return
    data = job.settings.data
    shown = job.settings.changed(protected=data.assumed or data.protected)
    columns = disclosed(shown, load_splits(shown, accelerator)[0]).z.shape[1]
    if (given := job.criterion.weighting.attribute_dim) != columns:
        raise ValueError(
            f"{name!r} needs attribute_dim={columns}, the number of columns in z once its "
            f"categories are coded; got {given}"
        )


def _unfinished(
    jobs: dict[Any, list[Job]], found: dict[Any, dict[int, Record]]
) -> list[tuple[Any, Job]]:
    """Return them seed by seed, so that a comparison which is broken off is still a fair one."""
    waiting = [(n, job) for n in jobs for job in jobs[n] if job.settings.seed not in found[n]]
    return sorted(waiting, key=lambda pair: pair[1].settings.seed)


def _row_key(settings: dict[str, Any], method_version: int) -> str:
    """Runs are seeds of one row if they differ only in the seed, and in how often they scored."""
    return settings_key(settings | {"seed": 0, "score_every": None}, method_version)


def _held(stored: Sequence[str | Path]) -> dict[str, list[Record]]:
    """Return the records in these files and folders, by row, but none of a reader's own loss."""
    held: dict[str, list[Record]] = {}
    for path in map(Path, [stored] if isinstance(stored, str | Path) else stored):
        for record in load_records(path):
            if not record["custom_criterion"]:
                key = _row_key(record["settings"], record["method_version"])
                held.setdefault(key, []).append(record)
    return held


def _stored_seeds(job: Job, held: dict[str, list[Record]], data: DataAtHand) -> dict[int, Record]:
    settings = job.settings
    key = _row_key(asdict(settings), METHOD_VERSIONS[settings.method])
    found: dict[int, Record] = {}
    for record in held.get(key, []) if job.criterion is None else []:
        if data.made(record, settings):
            found.setdefault(record["settings"]["seed"], task_of(settings).updated(record))
    return found
