"""Partial labels: the paper's Table 4 on frozen features, and a FairCL-style run on digits."""

from fare_lib.experiments import Settings, preset_settings
from fare_lib.studies.tuning import Changes, Contender, NamedRuns, by_label, grid, with_seeds

SEEDS, SHARES = range(3), (0.05, 0.25, 1.0)
#: All rows share these. Trials see a quarter of the attributes, and are scored on validation rows.
SHARED: Changes = {"encoder": "mlp", "epochs": 10}
TRIAL: Changes = {"split": "validation", "known": 0.25}

_CGL = {"guess_groups": True}
_RATES = [3e-3, 1e-2]
_RHOS = grid(rho=[1.0, 0.1, 0.01], temperature=[0.1, 0.5])


def _penalty(name: str, weights: list[float], best_rate: float) -> list[Changes]:
    """Three weights at both rates. The lightest won, so two lighter ones follow at its rate."""
    lighter = [weights[0] * 3 / 10, weights[0] / 10]
    first = grid(**{name: weights}, learning_rate=_RATES)
    return first + grid(**{name: lighter}, learning_rate=[best_rate])


ROWS = {
    "infonce": Contender("infonce", grid(temperature=[0.1, 0.2, 0.5], learning_rate=_RATES), 1),
    "CGL + Group DRO": Contender(
        "group-dro", grid(step_size=[0.001, 0.01, 0.1], learning_rate=[3e-5, 3e-4]), 5, _CGL
    ),
    "CGL + FSCL": Contender(
        "fscl", grid(temperature=[0.05, 0.1, 0.5], plus=[False, True]), 3, _CGL
    ),
    "CGL + VFAE": Contender("vfae", _penalty("mmd_weight", [1e3, 1e4, 1e5], 3e-3), 0, _CGL),
    "CGL + GRL": Contender("infonce", _penalty("adversary_weight", [1, 10, 100], 1e-2), 6, _CGL),
    "CGL + trained adversary": Contender(
        "infonce",
        _penalty("adversary_weight", [1, 10, 100], 3e-3),
        0,
        _CGL | {"adversary_steps": 5},
    ),
    "CGL + leak penalty": Contender("infonce", _penalty("leak_weight", [1, 3, 10], 3e-3), 6, _CGL),
    "CGL + fare": Contender("fare", _RHOS, 4, _CGL),
    "CGL + sparse-fare": Contender("sparse-fare", _RHOS, 4, _CGL | {"tiled": False}),
    "CGL + kde-fare": Contender(
        "kde-fare", grid(bandwidth=[0.3, 1.0, 2.0], temperature=[0.1, 0.5]), 0, _CGL
    ),
    "kde-fare, missing": Contender(
        "kde-fare",
        grid(unknown_anchors=[True, False], temperature=[0.1, 0.2, 0.5]),
        5,
        {"missing": True},
    ),
}
#: The rows whose validation scores still change between 10 and 30 epochs.
SLOW = ("CGL + Group DRO", "CGL + trained adversary", "CGL + leak penalty")
#: The epochs of the long runs: those of :func:`longer_trials`, tripled again.
LONG = 90


def trials() -> list[Settings]:
    """Six trials of each row, and two more of each row with a penalty."""
    rows = ROWS.values()
    return [run for row in rows for run in row.tried("celeba-adapter", "cpu", **SHARED, **TRIAL)]


def longer_trials() -> NamedRuns:
    """Each row's best trial again with three times the epochs, to see whether it had converged."""
    longer = SHARED | TRIAL | {"epochs": 3 * SHARED["epochs"]}
    return [(name, row.chosen("celeba-adapter", "cpu", **longer)) for name, row in ROWS.items()]


def longest_trials() -> NamedRuns:
    """The rows that still moved in :func:`longer_trials`, with the epochs tripled twice more."""
    slow = [(name, run) for name, run in longer_trials() if name in SLOW]
    return [(name, run.changed(epochs=n)) for n in (LONG, 3 * LONG) for name, run in slow]


def named_tests() -> list[tuple[str, Settings]]:
    """Return every run with its row's name. Rows that read no attribute run at one share."""
    runs = [("untrained", preset_settings("celeba-adapter", "untrained", "cpu", **SHARED))]
    for name, row in ROWS.items():
        for share in (1.0,) if name == "infonce" else SHARES:
            runs.append((name, row.chosen("celeba-adapter", "cpu", **SHARED, known=share)))
    return [(name, run.changed(seed=seed)) for name, run in runs for seed in SEEDS]


def long_tests() -> NamedRuns:
    """Every trained row again with the fewest attributes known, for nine times the epochs."""
    long = SHARED | {"epochs": LONG}
    scarce = long | {"known": SHARES[0]}
    runs = {
        name: row.chosen("celeba-adapter", "cpu", **(long if name == "infonce" else scarce))
        for name, row in ROWS.items()
    }
    return with_seeds(runs, SEEDS)


def faircl_tests() -> list[Settings]:
    """The FairCL-style method, untuned, with the ``quick`` settings of ``kde-fare``."""
    return [
        preset_settings("colormnist", "faircl", "quick", temperature=0.2, seed=s) for s in SEEDS
    ]


STUDIES = {
    "partial-tune": by_label(trials),
    "partial-longer": longer_trials,
    "partial-longest": longest_trials,
    "partial-test": named_tests,
    "partial-long-test": long_tests,
    "faircl": by_label(faircl_tests),
}
