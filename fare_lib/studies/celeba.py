"""CelebA: the paper's Table 2 and Figure 3 from scratch, and adapters on frozen features."""

from fare_lib.experiments import Settings, preset_settings
from fare_lib.records import Record
from fare_lib.studies.tuning import Changes, Contender, by_label, grid, with_seeds
from fare_lib.weightings import KERNELS

SEEDS = range(3)
#: What makes a trial from scratch short, and keeps it off the images that are reported on.
SHORT = {"split": "validation", "epochs": 2, "score_every": None}
#: The accuracy and the equalized odds that the recipe aims for.
TARGET = (0.74, 0.12)


def merit(record: Record) -> float:
    """A point of accuracy is worth three of equalized odds, about as in the paper's Table 2."""
    return record["metrics"]["accuracy"] - record["metrics"]["equalized_odds"] / 3


def _knob(**values: list[float]) -> list[Changes]:
    return grid(**values, temperature=[0.1, 0.5])


_RIDGES, _RHOS = _knob(ridge=[0.01, 1.0, 30.0]), _knob(rho=[1.0, 0.1, 0.01])
SCRATCH = {
    "infonce": Contender("infonce", _knob(learning_rate=[1e-3, 3e-3, 1e-2]), winner=3),
    "cclk, cosine": Contender("cclk", _RIDGES, winner=3),
    "cclk, rbf": Contender("cclk", _RIDGES, winner=5, fixed={"kernel": "rbf"}),
    "cclk, laplacian": Contender("cclk", _RIDGES, winner=3, fixed={"kernel": "laplacian"}),
    "fare": Contender("fare", _RHOS, winner=1),
    "sparse-fare": Contender("sparse-fare", _RHOS, winner=4, fixed={"tiled": False}),
    "kde-fare": Contender("kde-fare", _knob(bandwidth=[0.3, 1.0, 2.0]), winner=5),
}


def scratch_trials() -> list[Settings]:
    """Six short trials of each row."""
    return [run for row in SCRATCH.values() for run in row.tried("celeba", "cpu", **SHORT)]


def scratch_rows(preset: str = "cpu") -> dict[str, Settings]:
    """Return Table 2's runs by name, at seed 0. The ``paper`` preset has all five kernels."""
    rows = {"untrained": preset_settings("celeba", "untrained", preset)}
    if preset != "paper":
        return rows | {name: row.chosen("celeba", preset) for name, row in SCRATCH.items()}
    rows["infonce"] = preset_settings("celeba", "infonce", preset)
    for kernel in KERNELS:
        rows[f"cclk, {kernel}"] = preset_settings("celeba", "cclk", preset, kernel=kernel)
    attention = ("fare", "sparse-fare", "kde-fare")
    return rows | {method: preset_settings("celeba", method, preset) for method in attention}


#: No row is tuned at this length. All share the preset's settings, and each method's own are
#: those that start it with negatives from the anchor's group.
LONG: dict[str, Changes] = {
    "untrained": {},
    "infonce": {},
    "fare": {"rho": 0.01},
    "sparse-fare": {"rho": 0.01, "tiled": False},
    "kde-fare": {"bandwidth": 0.3},
    "cclk": {"kernel": "rbf", "ridge": 1.0},
}


def long_rows() -> dict[str, Settings]:
    """Return Table 2's runs under the ``long`` preset by name, at seed 0."""
    return {name: preset_settings("celeba", name, "long", **own) for name, own in LONG.items()}


def paper_path() -> list[Settings]:
    """The ``paper`` preset on one batch for two epochs: a check of the path, not a result."""
    cut = {"rows": 512, "epochs": 2, "score_every": 1}
    return [preset_settings("celeba", "sparse-fare", "paper", **cut)]


#: The adapter in the CelebA chapter keeps the features' width, and starts as the identity.
ADAPTER = {"encoder": "residual", "epochs": 2, "learning_rate": 1e-2}
_LEAKS = grid(leak_weight=[0.1, 0.3, 1.0, 3.0, 10.0])
_RHO_KNOB = grid(rho=[1.0, 0.1, 0.01])
#: Each method's knob, swept on the reported images to draw its frontier. Nothing is chosen there.
KNOBS: dict[str, tuple[str, list[Changes]]] = {
    "infonce": ("infonce", grid(temperature=[0.05, 0.2, 1.0])),
    "cclk": ("cclk", grid(kernel=["rbf"], width=[1.0, 4.0, 16.0], ridge=[10.0])),
    "fare": ("fare", _RHO_KNOB),
    "sparse-fare": ("sparse-fare", [rho | {"tiled": False} for rho in _RHO_KNOB]),
    "kde-fare": ("kde-fare", grid(bandwidth=[0.3, 1.0, 2.0])),
    "infonce + leak penalty": ("infonce", _LEAKS),
    "kde-fare + leak penalty": ("kde-fare", _LEAKS),
}
_STRENGTHS = grid(equalise=[20, 30, 45, 60, 90, 150])
RECIPES = {
    "frozen": Contender("untrained", _STRENGTHS, winner=2, fixed={"encoder": "identity"}),
    "infonce": Contender(
        "infonce",
        _STRENGTHS + grid(temperature=[0.1, 0.5], equalise=[35, 50]),
        winner=8,
        fixed=ADAPTER,
    ),
    "kde-fare": Contender(
        "kde-fare",
        _STRENGTHS + grid(bandwidth=[1.5, 3.0], equalise=[35, 50]),
        winner=6,
        fixed=ADAPTER,
    ),
}


def recipe_merit(record: Record) -> float:
    """The smaller margin over the target, at the same rate of exchange as :func:`merit`."""
    metrics = record["metrics"]
    return min(metrics["accuracy"] - TARGET[0], (TARGET[1] - metrics["equalized_odds"]) / 3)


def recipe_trials() -> list[Settings]:
    """Six strengths of the equalised probe for each row, and four more trials for an adapter."""
    rows = RECIPES.values()
    return [run for row in rows for run in row.tried("celeba-adapter", "cpu", split="validation")]


def adapter_runs() -> list[tuple[str, Settings]]:
    """Return every adapter run with its row's name: the recipes first, and then the knobs."""
    runs = [
        (
            f"{name} recipe",
            row.chosen("celeba-adapter", "cpu", examine=True, erase=name == "frozen"),
        )
        for name, row in RECIPES.items()
    ]
    for name, (method, values) in KNOBS.items():
        base = preset_settings("celeba-adapter", method, "cpu", **ADAPTER)
        runs += [(name, base.changed(**value)) for value in values]
    # Frozen features and their probes have no randomness, so one run is all there is.
    return [runs[0], *((name, run.changed(seed=seed)) for name, run in runs[1:] for seed in SEEDS)]


def transported() -> Settings:
    """The frozen features, scored after ``TransportEraser`` at its defaults."""
    return preset_settings("celeba-adapter", "untrained", "cpu", encoder="identity", transport=True)


STUDIES = {
    "celeba-tune": by_label(scratch_trials),
    "celeba-test": lambda: with_seeds(scratch_rows(), SEEDS),
    "celeba-long": lambda: with_seeds(long_rows(), SEEDS),
    "celeba-paper": lambda: with_seeds(scratch_rows("paper"), [0]),
    "celeba-path": by_label(paper_path),
    "adapter-tune": by_label(recipe_trials),
    "adapter-test": adapter_runs,
    "adapter-transport": lambda: with_seeds({"transport": transported()}, SEEDS),
}
