"""Partial labels: the paper's Table 4 on frozen features, and a FairCL-style run on digits."""

from fare_lib.experiments import Settings, preset_settings
from fare_lib.studies.tuning import Changes, Contender, by_label, grid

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


def faircl_tests() -> list[Settings]:
    """The FairCL-style method, untuned, with the ``quick`` settings of ``kde-fare``."""
    return [
        preset_settings("colormnist", "faircl", "quick", temperature=0.2, seed=s) for s in SEEDS
    ]


STUDIES = {
    "partial-tune": by_label(trials),
    "partial-test": named_tests,
    "faircl": by_label(faircl_tests),
}
