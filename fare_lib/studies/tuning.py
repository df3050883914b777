"""Trials on the validation split, and the choice between them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from fare_lib.experiments import Settings, load_record, record_path
from fare_lib.experiments.presets import untuned_settings
from fare_lib.records import Record

Changes = dict[str, Any]
#: Runs, each with the name of its row in a table.
NamedRuns = list[tuple[Any, Settings]]


def with_seeds(rows: dict[Any, Settings], seeds: Iterable[int]) -> NamedRuns:
    """Return every row at each seed, seed by seed."""
    return [(name, run.changed(seed=seed)) for seed in seeds for name, run in rows.items()]


def by_label(runs: Callable[[], list[Settings]]) -> Callable[[], NamedRuns]:
    """Name each of a study's runs by its label."""
    return lambda: [(run.label, run) for run in runs()]


def grid(**values: Iterable[Any]) -> list[Changes]:
    """Return every combination.

    >>> grid(rho=[1, 2], seed=[0])
    [{'rho': 1, 'seed': 0}, {'rho': 2, 'seed': 0}]
    """
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


@dataclass(frozen=True)
class Contender:
    """One row of a table: a method, what it may try, and which trial won.

    A test checks ``winner`` against the committed trials, and the presets against the winners.

    Args:
        trials: The changes that each trial makes.
        winner: The position of the best trial.
        fixed: Changes that all its runs share.
    """

    method: str
    trials: list[Changes]
    winner: int
    fixed: Changes = field(default_factory=dict)

    def tried(self, experiment: str, preset: str, **changes: Any) -> list[Settings]:
        """Return the settings of each trial, with further changes."""
        base = untuned_settings(experiment, self.method, preset)
        return [base.changed(**self.fixed | trial | changes) for trial in self.trials]

    def chosen(self, experiment: str, preset: str, **changes: Any) -> Settings:
        """Return the winner's settings, with further changes."""
        return self.tried(experiment, preset, **changes)[self.winner]


def named_trials(rows: dict[str, Contender], /, *where: str, **changes: Any) -> NamedRuns:
    """Return every row's trials under its name, for an experiment and a preset."""
    return [(name, run) for name, row in rows.items() for run in row.tried(*where, **changes)]


def best_trial(trials: list[Settings], folder: str | Path, merit: Callable[[Record], float]) -> int:
    """Return the position of the recorded trial with the most merit."""
    if any(trial.split != "validation" for trial in trials):
        raise ValueError("trials must be scored on the validation split")
    merits = [merit(load_record(record_path(trial, folder))) for trial in trials]
    return merits.index(max(merits))
