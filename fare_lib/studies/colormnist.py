"""ColorMNIST: the paper's Tables 1 and 3, and the comparison that goes beyond them."""

import math

import pandas as pd

from fare_lib.experiments import Settings, preset_settings
from fare_lib.records import Record
from fare_lib.scoring.intervals import plus_minus
from fare_lib.studies.tuning import (
    Changes,
    Contender,
    NamedRuns,
    by_label,
    grid,
    named_trials,
    with_seeds,
)

SEEDS = range(3)
#: What makes a trial short, and keeps it off the test digits.
SHORT = {"split": "validation", "rows": 20_000, "epochs": 5}

_SHARED_TRIALS = grid(temperature=[0.1, 0.5], learning_rate=[0.03, 0.25, 2.0])
_ATTENTION: list[Changes] = [{"rho": rho} for rho in (0.01, 0.001, 0.01, 1.0, 0.01, 0.001)]
_ATTENTION[3]["init"] = "random"
_ATTENTION_TRIALS = [shared | own for shared, own in zip(_SHARED_TRIALS, _ATTENTION, strict=True)]
PAPER = {
    "infonce": Contender("infonce", _SHARED_TRIALS, winner=3),
    "fair-infonce": Contender("fair-infonce", _SHARED_TRIALS, winner=3),
    "cclk": Contender("cclk", _SHARED_TRIALS, winner=0),
    "fare": Contender("fare", _ATTENTION_TRIALS, winner=5),
    "sparse-fare": Contender("sparse-fare", _ATTENTION_TRIALS, winner=5),
}


def paper_merit(record: Record) -> float:
    """The paper's two measures in one: doubling the MSE is worth five points of accuracy."""
    return 100 * record["metrics"]["accuracy"] + 5 * math.log2(record["metrics"]["mse"])


def full_length_rate(trial_rate: float) -> float:
    """Carry a trial's rate over to the full run, to two figures.

    LARS moves each tensor by a fixed share of its norm in every step. So a trial stands for the
    full run with the same product of rate and steps, which has 30 times as many steps.
    """
    return float(f"{trial_rate / 30:.2g}")


def paper_trials() -> list[Settings]:
    """Six trials of each of the paper's methods, and the untrained control."""
    trials = [run for row in PAPER.values() for run in row.tried("colormnist", "paper", **SHORT)]
    return [preset_settings("colormnist", "untrained", "paper", **SHORT), *trials]


def paper_rows() -> dict[str, Settings]:
    """Return the runs of Tables 1 and 3 by name, at seed 0."""
    rows = {name: preset_settings("colormnist", name, "paper") for name in ("untrained", *PAPER)}
    return rows | {"sparse-fare, intra": rows["sparse-fare"].changed(adjacent=False)}


def swapped_rates() -> NamedRuns:
    """Table 1 with FARE's and the baselines' learning rates exchanged, so that each has both."""
    rows = paper_rows()
    slow, fast = (rows[name].schedule.learning_rate for name in ("infonce", "fare"))
    rates = {name: slow if name.endswith("fare") else fast for name in PAPER}
    return with_seeds({n: rows[n].changed(learning_rate=r) for n, r in rates.items()}, SEEDS)


def _penalties(*pairs: tuple[float, float]) -> list[Changes]:
    return [{"leak_weight": linear, "kernel_leak_weight": kernel} for linear, kernel in pairs]


# Weight decay shrinks W_Q and W_K too, so FARE also tries a gentler rate without it.
_GENTLE = {"learning_rate": 2e-3, "weight_decay": 0.0}
_RHOS = grid(rho=[0.01, 0.001, 0.0001])
CPU = {
    "infonce": Contender(
        "infonce",
        grid(learning_rate=[1e-2, 1e-3, 1e-4], temperature=[0.1, 0.5]),
        winner=4,
        fixed={"erase": True},
    ),
    "fair-infonce": Contender(
        "fair-infonce", grid(clusters=[100, 300, 1000], temperature=[0.15, 0.3]), winner=1
    ),
    "cclk": Contender(
        "cclk",
        grid(width=[0.001, 0.003, 0.01], ridge=[0.1, 1.0]),
        winner=5,
        fixed={"kernel": "rbf"},
    ),
    "fare": Contender("fare", [*_RHOS, *(rho | _GENTLE for rho in _RHOS)], winner=1),
    "sparse-fare": Contender(
        "sparse-fare",
        [
            *(rho | {"chunk": 4, "rounds": 2} for rho in _RHOS),
            *(
                rho | _GENTLE | {"chunk": chunk}
                for rho, chunk in zip(_RHOS, (4, 16, 128), strict=True)
            ),
        ],
        winner=4,
        fixed={"tiled": False},
    ),
    "adversary": Contender(
        "infonce", grid(adversary_weight=[1, 5, 25], learning_rate=[1e-2, 3e-3]), winner=4
    ),
    "penalties alone": Contender(
        "infonce", _penalties((2, 0), (20, 0), (2, 25), (2, 100), (10, 25), (10, 100)), winner=3
    ),
    "recolouring": Contender(
        "infonce",
        grid(temperature=[0.15, 0.3, 0.5], weight_decay=[1.0, 0.3]),
        winner=2,
        fixed={"recolour": True},
    ),
    # Not the best short trial, but the best of the full-length ones in cpu-design.csv.
    "kde-fare": Contender(
        "kde-fare",
        _penalties((0, 0), (0.2, 0), (0, 5), (0.2, 5), (0.5, 10), (1, 25)),
        winner=3,
        fixed={"negatives": 2},
    ),
}


def cpu_merit(record: Record) -> float:
    """A point of accuracy is worth a point of nonlinear colour R²."""
    return record["metrics"]["accuracy"] - record["metrics"]["r2_nonlinear"]


def cpu_trials() -> list[Settings]:
    """Six trials of each row."""
    return [run for _, run in named_trials(CPU, "colormnist", "cpu", **SHORT)]


def cpu_runs() -> list[tuple[str, Settings]]:
    """Return each row's three seeds, with the row's name."""
    rows = {"untrained": preset_settings("colormnist", "untrained", "cpu")}
    rows |= {name: row.chosen("colormnist", "cpu") for name, row in CPU.items()}
    return [
        (name, run.changed(seed=seed, examine=True, score_every=None if seed else 1))
        for seed in SEEDS
        for name, run in rows.items()
    ]


def ablations() -> dict[str, Settings]:
    """Return the recipe with one part taken away at a time, at seed 0."""
    recipe = CPU["kde-fare"].chosen("colormnist", "cpu")
    temperature = {"temperature": recipe.loss["temperature"]}
    return {
        "attention weights": recipe.changed(method="infonce", loss=temperature),
        "kernel penalty": recipe.changed(kernel_leak_weight=0),
        "both penalties": recipe.changed(leak_weight=0, kernel_leak_weight=0),
        "group normalisation": recipe.changed(encoder="cnn"),
    }


def longer_run() -> list[Settings]:
    """The best design trial's recipe for eight epochs, scored before the budget was set at six."""
    penalties = {"leak_weight": 0.2, "kernel_leak_weight": 5, "negatives": 2}
    longer = {"epochs": 8, "examine": True, "score_every": 1}
    return [preset_settings("colormnist", "kde-fare", "cpu", **penalties, **longer)]


def long_rows() -> dict[str, Settings]:
    """Return the ``long`` preset's runs by name, at seed 0. See long-trials.csv for its trials."""
    return {name: preset_settings("colormnist", name, "long") for name in ("untrained", "kde-fare")}


#: The measures in a table of encoders: each one's heading, and its format.
MEASURES = {
    "accuracy": ("digit accuracy", "z.1%"),
    "r2_linear": ("colour R², linear", "z.3f"),
    "r2_nonlinear": ("colour R², nonlinear", "z.3f"),
}


def over_seeds(scores: pd.DataFrame, sign: str = "") -> pd.DataFrame:
    """Write each measure's mean and interval over the runs that share a name in the index.

    >>> runs = pd.DataFrame(dict.fromkeys(MEASURES, [0.50, 0.52, 0.54]), index=["fare"] * 3)
    >>> over_seeds(runs, sign="+").loc["fare"].tolist()
    ['+52.0% ± 5.0%', '+0.520 ± 0.050', '+0.520 ± 0.050']
    """
    rows = scores.groupby(level=0, sort=False)
    return pd.DataFrame(
        {
            heading: rows[name].agg(plus_minus, spec=sign + spec)
            for name, (heading, spec) in MEASURES.items()
        }
    )


STUDIES = {
    "paper-tune": by_label(paper_trials),
    "paper-test": lambda: with_seeds(paper_rows(), SEEDS),
    "paper-rates": swapped_rates,
    "cpu-tune": lambda: named_trials(CPU, "colormnist", "cpu", **SHORT),
    "cpu-test": cpu_runs,
    "cpu-longer": by_label(longer_run),
    "long-test": lambda: with_seeds(long_rows(), SEEDS),
    "cpu-ablate": lambda: list(ablations().items()),
}
