"""ColorMNIST, like beside like: each weighting with and without the penalties."""

from fare_lib.experiments import Settings, preset_settings
from fare_lib.studies.colormnist import CPU, SHORT, cpu_runs
from fare_lib.studies.tuning import Changes, Contender, NamedRuns, grid, named_trials, with_seeds


def _knob(**values: list[float]) -> list[Changes]:
    return grid(**values, temperature=[0.15, 0.3])


#: The rows that ``cpu-tune`` lacks. Like its own, each gets six short trials.
ADDED = {
    "frozen fare": Contender("fare", _knob(rho=[0.01, 0.001, 0.0001]), 3, {"update": "frozen"}),
    "kde-fare": Contender("kde-fare", _knob(negatives=[1.5, 2, 4]), 4),
    "trained adversary": Contender(
        "infonce", _knob(adversary_weight=[3, 10, 30]), 4, {"adversary_steps": 5}
    ),
}
#: Every weighting then tries the same penalties, at full length.
PENALTIES: list[Changes] = [
    {"leak_weight": linear, "kernel_leak_weight": kernel}
    for linear, kernel in ((0.2, 5), (0.7, 20), (2, 100))
]
#: The position of each weighting's best penalties.
WINNERS = {"infonce": 2, "fair-infonce": 0, "cclk": 0, "fare": 2, "frozen fare": 0, "kde-fare": 1}
#: The weightings that come close to one another, and so have five seeds in place of three.
LEADING = ("fair-infonce", "cclk", "kde-fare")


def penalised(name: str) -> Contender:
    """Return a weighting at its tuned options, with the penalties to choose from."""
    row = (CPU | ADDED)[name]
    # InfoNCE alone does best at a rate at which it hardly moves, which would idle the penalties.
    options = {} if name == "infonce" else row.fixed | row.trials[row.winner]
    return Contender(row.method, PENALTIES, WINNERS[name], options)


def penalty_trials() -> NamedRuns:
    """Return each weighting's three trials of the penalties."""
    rows = {name: penalised(name) for name in WINNERS}
    return named_trials(rows, "colormnist", "cpu", split="validation")


def rows() -> dict[str, Settings]:
    """Return each row's winner at seed 0."""
    found = {name: (CPU | ADDED)[name] for name in (*WINNERS, *ADDED)}
    found |= {f"{name} + penalties": penalised(name) for name in WINNERS}
    runs = {name: row.chosen("colormnist", "cpu", examine=True) for name, row in found.items()}
    return runs | {"fare, no weight decay": runs["fare"].changed(weight_decay=0.0)}


def _leading_rows() -> dict[str, Settings]:
    return {name: run for name, run in rows().items() if name.startswith(LEADING)}


def tests() -> NamedRuns:
    """Return the runs on the test digits that ``cpu-test`` does not already hold."""
    runs = with_seeds(rows(), range(3)) + with_seeds(_leading_rows(), (3, 4))
    runs = [(name, run.changed(score_every=None if run.seed else 1)) for name, run in runs]
    held = {run.key for _, run in cpu_runs()}
    return [(name, run) for name, run in runs if run.key not in held]


def large_probe_tests() -> NamedRuns:
    """Return the leading rows again, and an untrained control, to be scored by the large probe."""
    runs = {"untrained": preset_settings("colormnist", "untrained", "cpu")} | _leading_rows()
    runs = {name: run.changed(examine=False, large_probe=True) for name, run in runs.items()}
    return with_seeds(runs, range(3))


STUDIES = {
    "cross-tune": lambda: named_trials(ADDED, "colormnist", "cpu", **SHORT),
    "cross-penalties": penalty_trials,
    "cross-test": tests,
    "cross-large": large_probe_tests,
}
