"""ColorMNIST, like beside like: each weighting with and without the penalties, and long runs."""

from fare_lib.experiments import Settings, after_transport, preset_settings
from fare_lib.records import Record
from fare_lib.studies.colormnist import cpu_merit
from fare_lib.studies.tuning import Changes, Contender, NamedRuns, grid, named_trials, with_seeds

_TEMPERATURES = [0.15, 0.3]


def _knob(**values: list[float]) -> list[Changes]:
    return grid(**values, temperature=_TEMPERATURES)


_PENALTIES = [
    {"leak_weight": linear, "kernel_leak_weight": kernel, "temperature": temperature}
    for linear, kernel in ((0.2, 5), (0.7, 20), (2, 100))
    for temperature in _TEMPERATURES
]
_RHOS = _knob(rho=[0.01, 0.001, 0.0001])
#: With the penalties on, the six trials go to their weights. The weighting's own option is then
#: the winner of the short trials behind the ``cpu`` preset.
ROWS = {
    "infonce": Contender("infonce", _knob(learning_rate=[1e-2, 1e-3, 1e-4]), 0, {"erase": True}),
    "infonce + penalties": Contender("infonce", _PENALTIES, 0),
    "fair-infonce": Contender("fair-infonce", _knob(clusters=[30, 100, 300]), 0),
    "fair-infonce + penalties": Contender("fair-infonce", _PENALTIES, 0, {"clusters": 100}),
    "cclk": Contender("cclk", _knob(width=[0.003, 0.01, 0.03]), 0, {"kernel": "rbf", "ridge": 1.0}),
    "cclk + penalties": Contender(
        "cclk", _PENALTIES, 0, {"kernel": "rbf", "width": 0.01, "ridge": 1.0}
    ),
    "fare": Contender("fare", _RHOS, 0),
    "fare + penalties": Contender("fare", _PENALTIES, 0, {"rho": 0.001}),
    "frozen fare": Contender("fare", _RHOS, 0, {"update": "frozen"}),
    "frozen fare + penalties": Contender("fare", _PENALTIES, 0, {"update": "frozen", "rho": 0.001}),
    "kde-fare": Contender("kde-fare", _knob(negatives=[1.5, 2, 4]), 0),
    "kde-fare + penalties": Contender("kde-fare", _PENALTIES, 0, {"negatives": 2}),
    "adversary": Contender(
        "infonce", _knob(adversary_weight=[3, 10, 30]), 0, {"adversary_steps": 5}
    ),
    "recolouring": Contender("infonce", _knob(weight_decay=[0.3, 1.0, 3.0]), 0, {"recolour": True}),
}
#: The rows that come close to one another, and so have five seeds in place of three.
LEADING = ("fair-infonce", "cclk", "kde-fare")


def rows() -> dict[str, Settings]:
    """Return each row's winner at seed 0, and the control."""
    found = {name: row.chosen("colormnist", "cpu", examine=True) for name, row in ROWS.items()}
    return {"untrained": preset_settings("colormnist", "untrained", "cpu", examine=True)} | found


def tests() -> NamedRuns:
    """Return every run on the test digits."""
    leading = {name: run for name, run in rows().items() if name.startswith(LEADING)}
    return with_seeds(rows(), range(3)) + with_seeds(leading, (3, 4))


def ablations() -> NamedRuns:
    """Three seeds of two rows, each with one part taken away."""
    fare, ours = (ROWS[n].chosen("colormnist", "cpu") for n in ("fare", "kde-fare + penalties"))
    found = {
        "fare, no weight decay": fare.changed(weight_decay=0.0),
        "no kernel penalty": ours.changed(kernel_leak_weight=0),
        "no group normalisation": ours.changed(encoder="cnn"),
    }
    return with_seeds(found, range(3))


_LONG_TRIALS = [
    {"leak_weight": linear, "kernel_leak_weight": kernel} | shared
    for linear, kernel in ((0.2, 5), (0.3, 1))
    for shared in ({}, {"weight_decay": 0.3}, {"temperature": 0.25})
]
LONG = {
    "kde-fare + penalties": Contender("kde-fare", _LONG_TRIALS, 0, {"negatives": 3}),
    "cclk + penalties": Contender(
        "cclk", _LONG_TRIALS, 0, {"kernel": "rbf", "width": 0.01, "ridge": 1.0}
    ),
}


def long_merit(record: Record) -> float:
    """Accuracy less nonlinear R², after transport."""
    return cpu_merit(after_transport(record))


def long_tests() -> NamedRuns:
    """Three seeds of each winner under the ``long`` preset, and of the control."""
    found = {name: row.chosen("colormnist", "long") for name, row in LONG.items()}
    control = preset_settings("colormnist", "untrained", "long")
    return with_seeds({"untrained": control} | found, range(3))


STUDIES = {
    "cross-tune": lambda: named_trials(ROWS, "colormnist", "cpu", split="validation"),
    "cross-test": tests,
    "cross-ablate": ablations,
    "long-tune": lambda: named_trials(LONG, "colormnist", "long", split="validation"),
    "long-test": long_tests,
}
