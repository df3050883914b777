"""Chai and Wang's method at its best: every labelled row in each step, and longer training."""

from fare_lib.experiments import Settings
from fare_lib.experiments.presets import untuned_settings
from fare_lib.records import Record
from fare_lib.studies import celeba, demographics
from fare_lib.studies.demographics import LABELLED, PROBLEMS, TOP_K
from fare_lib.studies.tuning import Changes, NamedRuns, grid, with_seeds

#: Every row starts from these rates. Where the best is at an end, ``WIDER`` adds the next one.
RATES = [1e-3, 3e-3, 1e-2, 3e-2]
_REWEIGHTED = {"labelled": LABELLED, "temperature": 0.5, "top_k": TOP_K, "top_k_all": True}
_DECAYS = grid(weight_decay=[0.0, 1.0])
#: Each row's method, its fixed settings, and the two choices that it tries at every rate.
ROWS: dict[str, tuple[str, Changes, list[Changes]]] = {
    "infonce": ("infonce", {"labelled": LABELLED}, grid(temperature=[0.1, 0.5])),
    "reweighting": ("infonce", _REWEIGHTED, grid(top_k_classifier=[True, False])),
    "supervised": ("supervised", {}, _DECAYS),
    "chi-square-dro": ("chi-square-dro", {}, grid(smallest_share=[0.2, 0.5])),
    "arl": ("arl", {}, _DECAYS),
}
#: TAC takes the supervised row's choices, and spends its trials on its own two weights.
TAC_WEIGHTS = grid(gap_weight=[0.01, 0.03, 0.1, 0.3, 1.0, 3.0], triplet_weight=[0.1, 1.0])
WIDER: dict[str, dict[str, list[float]]] = {
    "adult": {
        "infonce": [3e-4],
        "reweighting": [0.1, 0.3, 1.0],
        "supervised": [0.1, 0.3],
        "chi-square-dro": [0.1],
        "arl": [3e-4],
    },
    "compas": {"infonce": [3e-4], "reweighting": [0.1], "chi-square-dro": [0.1]},
    "table_5": {"reweighting": [3e-4, 1e-4], "supervised": [0.1], "chi-square-dro": [3e-4]},
    "table_6": {"infonce": [0.1], "reweighting": [3e-4], "chi-square-dro": [3e-4]},
}
#: The position of each row's best trial, in the order of ``ROWS`` and then TAC.
WINNERS = {
    "adult": (0, 10, 8, 7, 0, 4),
    "compas": (0, 6, 5, 7, 5, 1),
    "table_5": (4, 8, 7, 1, 3, 7),
    "table_6": (6, 0, 5, 1, 4, 7),
}
#: The other values of k, as shares of the labelled rows.
TOP_KS = (0.25, 1.0)
#: The epochs on CelebA's features, in place of the short runs' two.
FACE_EPOCHS = 6


def merit(record: Record) -> float:
    """Accuracy alone, unless the method reads the attribute anyway."""
    return (celeba if record["settings"]["method"] == "tac" else demographics).merit(record)


def base(problem: str) -> Settings:
    """Return what a problem's rows share."""
    experiment, changes, *_ = PROBLEMS[problem]
    longer = {"epochs": FACE_EPOCHS} if "epochs" in changes else {}
    return untuned_settings(experiment, "infonce", "long").changed(**changes | longer)


def trials(problem: str, name: str) -> list[Settings]:
    """Return one row's trials."""
    if name == "tac":
        start = _winner(problem, "supervised").changed(method="tac")
        return [start.changed(**weights) for weights in TAC_WEIGHTS]
    method, fixed, choices = ROWS[name]
    start = base(problem).changed(method=method, loss={}, split="validation", **fixed)
    rates = RATES + WIDER[problem].get(name, [])
    return [start.changed(learning_rate=rate, **choice) for rate in rates for choice in choices]


def _winner(problem: str, name: str) -> Settings:
    return trials(problem, name)[WINNERS[problem][[*ROWS, "tac"].index(name)]]


def rows(problem: str) -> dict[str, Settings]:
    """Return a problem's runs at seed 0. ``infonce, matched`` is ``reweighting`` unweighted."""
    found = {name: _winner(problem, name).changed(split="test") for name in (*ROWS, "tac")}
    hardt, wrong = found["supervised"].changed(method="hardt"), PROBLEMS[problem][2]
    equal = {"top_k": None, "top_k_all": False, "top_k_classifier": True}
    return found | {
        "untrained": base(problem).changed(method="untrained", labelled=LABELLED),
        "infonce, matched": found["reweighting"].changed(**equal),
        "supervised, few": found["supervised"].changed(labelled=LABELLED),
        "hardt": hardt,
        "hardt, wrong": hardt.changed(assumed=wrong),
        "tac, wrong": found["tac"].changed(assumed=wrong),
    }


def tests() -> NamedRuns:
    """The seeds of every row, and of the other values of k, named by problem and row."""
    main = {(problem, name): run for problem in WINNERS for name, run in rows(problem).items()}
    others = {
        (problem, f"reweighting, k={k}"): main[problem, "reweighting"].changed(top_k=k)
        for problem in WINNERS
        for k in TOP_KS
    }
    runs = with_seeds(main | others, range(5))
    return [(row, run) for row, run in runs if run.seed < PROBLEMS[row[0]][3]]


STUDIES = {
    "reweighting-tune": lambda: [
        ((problem, name), run)
        for problem in WINNERS
        for name in (*ROWS, "tac")
        for run in trials(problem, name)
    ],
    "reweighting-test": tests,
}
