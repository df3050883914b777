"""Partial labels: the paper's Table 4 on frozen features, and a FairCL-style run on digits."""

from fare_lib.experiments import Settings, preset_settings
from fare_lib.studies.tuning import (
    Changes,
    Contender,
    NamedRuns,
    by_label,
    grid,
    named_trials,
    with_seeds,
)

SEEDS, SHARES = range(3), (0.05, 0.25, 1.0)
#: All rows share these. Trials see a quarter of the attributes, and are scored on validation rows.
SHARED: Changes = {"encoder": "mlp", "epochs": 2}
TRIAL: Changes = {"split": "validation", "known": 0.25}

_CGL = {"guess_groups": True}
_RATES = [3e-3, 1e-2]
ROWS = {
    "infonce": Contender(
        "infonce", grid(temperature=[0.1, 0.2, 0.5], learning_rate=_RATES), winner=1
    ),
    "CGL + Group DRO": Contender(
        "group-dro",
        grid(step_size=[0.001, 0.01, 0.1], learning_rate=[3e-4, 3e-3]),
        winner=2,
        fixed=_CGL,
    ),
    "CGL + FSCL": Contender(
        "fscl", grid(temperature=[0.05, 0.1, 0.5], plus=[False, True]), winner=4, fixed=_CGL
    ),
    "CGL + VFAE": Contender(
        "vfae", grid(mmd_weight=[1e2, 1e3, 1e4], learning_rate=_RATES), winner=4, fixed=_CGL
    ),
    "CGL + GRL": Contender(
        "infonce", grid(adversary_weight=[1, 10, 100], learning_rate=_RATES), winner=0, fixed=_CGL
    ),
    "CGL + fare": Contender(
        "fare", grid(rho=[1.0, 0.1, 0.01], temperature=[0.1, 0.5]), winner=4, fixed=_CGL
    ),
    "CGL + kde-fare": Contender(
        "kde-fare", grid(bandwidth=[0.3, 1.0, 2.0], temperature=[0.1, 0.5]), winner=0, fixed=_CGL
    ),
    "kde-fare, missing": Contender(
        "kde-fare",
        grid(unknown_anchors=[True, False], temperature=[0.1, 0.2, 0.5]),
        winner=0,
        fixed={"missing": True},
    ),
}


def trials() -> list[Settings]:
    """Six trials of each row."""
    rows = ROWS.values()
    return [run for row in rows for run in row.tried("celeba-adapter", "cpu", **SHARED, **TRIAL)]


def named_tests() -> list[tuple[str, Settings]]:
    """Return every run with its row's name. Rows that read no attribute run at one share."""
    runs = [("untrained", preset_settings("celeba-adapter", "untrained", "cpu", **SHARED))]
    for name, row in ROWS.items():
        for share in (1.0,) if name == "infonce" else SHARES:
            runs.append((name, row.chosen("celeba-adapter", "cpu", **SHARED, known=share)))
    return [(name, run.changed(seed=seed)) for name, run in runs for seed in SEEDS]


_SLOW = [3e-4, 3e-3]
_ATTENTION = grid(rho=[1.0, 0.1, 0.01], temperature=[0.1, 0.5])
_LEAKS = grid(leak_weight=[1.0, 3.0, 10.0], temperature=[0.1, 0.5])
#: The rows under the ``long`` preset, which trains ten times as long. Chapter 11 shows these.
LONG = {
    "infonce": Contender("infonce", grid(temperature=[0.1, 0.2, 0.5], learning_rate=_SLOW), 0),
    "CGL + Group DRO": Contender(
        "group-dro", grid(step_size=[0.01, 0.1], learning_rate=[1e-5, 3e-5, 3e-4]), 0, _CGL
    ),
    "CGL + FSCL": Contender(
        "fscl",
        grid(plus=[False, True], learning_rate=[3e-5, *_SLOW]),
        0,
        _CGL | {"temperature": 0.5},
    ),
    "CGL + VFAE": Contender("vfae", grid(mmd_weight=[1e3, 1e4, 1e5], learning_rate=_SLOW), 0, _CGL),
    "CGL + adversary": Contender(
        "infonce",
        grid(adversary_weight=[1, 3, 10], temperature=[0.1, 0.5]),
        0,
        _CGL | {"adversary_steps": 5},
    ),
    "CGL + fare": Contender("fare", _ATTENTION, 0, _CGL),
    "CGL + kde-fare": Contender(
        "kde-fare", grid(bandwidth=[0.3, 1.0, 2.0], temperature=[0.1, 0.5]), 0, _CGL
    ),
    "kde-fare, missing": Contender(
        "kde-fare", ROWS["kde-fare, missing"].trials, 0, {"missing": True}
    ),
    "CGL + infonce + leak penalty": Contender("infonce", _LEAKS, 0, _CGL),
    "CGL + kde-fare + leak penalty": Contender("kde-fare", _LEAKS, 0, _CGL | {"bandwidth": 0.3}),
}


def long_rows(known: float) -> dict[str, Settings]:
    """Return the ``long`` rows at seed 0, with a share of the attributes. SparseFARE has FARE's."""
    rows = {"untrained": preset_settings("celeba-adapter", "untrained", "long", score_every=5)}
    for name, row in LONG.items():
        share = 1.0 if name == "infonce" else known
        rows[name] = row.chosen("celeba-adapter", "long", known=share, score_every=5)
    return rows | {
        "CGL + sparse-fare": rows["CGL + fare"].changed(method="sparse-fare", tiled=False)
    }


def long_tests() -> NamedRuns:
    """Return every ``long`` run once, named by its row and its share."""
    runs = [(name, run) for known in SHARES for name, run in long_rows(known).items()]
    return with_seeds({(name, run.data.known): run for name, run in runs}, SEEDS)


def faircl_tests() -> list[Settings]:
    """The FairCL-style method, untuned, with the ``quick`` settings of ``kde-fare``."""
    return [
        preset_settings("colormnist", "faircl", "quick", temperature=0.2, seed=s) for s in SEEDS
    ]


STUDIES = {
    "partial-tune": by_label(trials),
    "partial-test": named_tests,
    "partial-long-tune": lambda: named_trials(LONG, "celeba-adapter", "long", **TRIAL),
    "partial-long": long_tests,
    "faircl": by_label(faircl_tests),
}
