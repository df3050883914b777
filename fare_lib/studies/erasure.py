"""Transport and cells, beside LEACE, CorrelationRemover, an adversary and ``kde-fare``."""

import time
from datetime import date
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
import torch
from fairlearn.preprocessing import CorrelationRemover
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from fare_lib.auditing import certify
from fare_lib.baselines.adversarial_eraser import fit_adversarial_eraser
from fare_lib.erasing import CellEraser, LinearEraser, TransportEraser
from fare_lib.erasing.base import read_attributes
from fare_lib.files import stamp
from fare_lib.fitting.learn import train_network
from fare_lib.fitting.prepare import Prepared, Rows, prepare_vectors
from fare_lib.fitting.recipes import preset_recipe
from fare_lib.records import Record, environment, load_record, write_record
from fare_lib.scoring import fit_nonlinear_probe, r_squared
from fare_lib.scoring.probes import logistic_regression
from fare_lib.studies.erasure_problems import PROBLEMS, Problem

SEEDS = range(5)
_COMPARED = [
    "as given",
    "random projection",
    "LEACE",
    "CorrelationRemover",
    "adversary",
    "kde-fare",
]
_COMPARED += ["transport", "transport, narrow"]
#: Each problem's methods.
METHODS = {
    "faces": _COMPARED,
    "adult": [*_COMPARED[:-2], "transport, narrow", "cells", "cells, no label"],
    "digits": _COMPARED,
    "communities": ["as given", "LEACE", "transport"],
    "happydb": ["as given", "LEACE", "transport"],
}
#: What the trained baselines try on tuning rows: a weight, or a share of the narrow width.
TRIALS = {"adversary": (1.0, 4.0, 16.0), "kde-fare": (0.125, 0.25, 0.5)}
#: In the choice between trials, four points of leak are worth one point of the task.
LEAK_WORTH = 0.25


def erasure_records(
    folder: str | Path, problem: str, *, train: bool = False
) -> dict[str, list[Record]]:
    """Return each method's records, by seed. With ``train``, run those that ``folder`` lacks."""

    def record(method: str, seed: int, setting: float | None, *, tuning: bool = False) -> Record:
        name = "-".join([problem, *method.lower().replace(",", "").split()])
        path = Path(folder, f"{name}-trial-{setting:g}.json" if tuning else f"{name}-{seed}.json")
        if train and not path.exists():
            data = PROBLEMS[problem]().for_tuning() if tuning else PROBLEMS[problem]()
            about = {"problem": problem, "method": method, "seed": seed, "setting": setting}
            write_record(path, stamp("erasure-record") | about | _run(data, method, seed, setting))
        return load_record(path, "erasure-record")

    found = {}
    for method in METHODS[problem]:
        trials = [record(method, 0, setting, tuning=True) for setting in TRIALS.get(method, ())]
        best = max(trials, key=lambda r: r["task"] - LEAK_WORTH * r["leak"], default={})
        # These have no randomness of their own, and are slow to probe.
        is_fixed = method in ("as given", "CorrelationRemover") and problem != "communities"
        found[method] = [
            record(method, seed, best.get("setting")) for seed in SEEDS[: 1 if is_fixed else None]
        ]
    return found


def _run(data: Problem, method: str, seed: int, setting: Any) -> Record:
    seen, probed, tested = data.rows(seed)
    attributes = read_attributes(data.z, len(data.z)).columns
    started = time.process_time()
    h = _erase(data, method, seen, np.hstack([z.standardised() for z in attributes]), seed, setting)
    seconds, leaks = time.process_time() - started, {}
    groups = {"colour": attributes} if len(attributes) == 3 else {z.name: [z] for z in attributes}
    for name, group in groups.items():
        z = np.hstack([z.standardised() for z in group])
        probe: Any = fit_nonlinear_probe(h[probed], z[probed], seed=seed)
        leaks[name] = {"r2": max(r_squared(z[tested], probe(h[tested])), 0), "family": probe.family}
    found: Record = {
        "width": h.shape[1],
        "leaks": leaks,
        "leak": max(one["r2"] for one in leaks.values()),
    }
    found["rows"] = {"eraser": len(seen), "probes": len(probed), "scored": len(tested)}
    unseen = np.r_[probed, tested]
    if data.seen == data.training:  # then the task is learnt there too, and scored on all the rest
        probed, tested = seen, unseen
    found["task"] = _task(h, data.y, probed, tested)
    if method.startswith("cells"):
        found["certificate"] = certify(h[unseen], sensitive=data.z.iloc[unseen]).to_dict()
    timing = {"date": str(date.today()), "cpu_seconds": round(seconds, 1)}
    return found | environment(torch.device("cpu")) | {"time": timing}


def _erase(
    data: Problem, method: str, seen: np.ndarray, z: np.ndarray, seed: int, setting: Any
) -> np.ndarray:
    x, sensitive = data.x, data.z.iloc[seen]
    if method == "as given":
        return x
    if method == "random projection":
        return scale(x) @ np.random.default_rng(seed).normal(size=(x.shape[1], data.width))
    if method == "CorrelationRemover":  # it alone reads the attributes of new rows too
        remover, both = (
            CorrelationRemover(sensitive_feature_ids=list(range(z.shape[1]))),
            np.hstack([z, x]),
        )
        return remover.fit(both[seen]).transform(both)
    if method == "adversary":
        options = {"dimensions": data.width, "weight": setting, "seed": seed}
        return fit_adversarial_eraser(x[seen], z[seen], **options)(x)
    if method == "kde-fare":
        kind, prepared = "embeddings", prepare_vectors(x, seen)
        if data.table is not None:
            kind, prepared = "table", Prepared(torch.tensor(x), data.sources, {})
        recipe = preset_recipe(kind, "quick", {"dimensions": round(setting * data.width)})
        rows = Rows(seen, seen[:0], torch.tensor(z[seen]).float(), [], seen)
        return train_network(recipe, prepared, rows, seed=seed)[0].apply(prepared.values)
    if method.startswith("cells") and data.table is not None:
        y = data.y[seen] if method == "cells" else None
        return (
            CellEraser(seed)
            .fit(data.table.iloc[seen], y, sensitive=sensitive)
            .transform(data.table)
        )
    width = data.width if method.endswith("narrow") else None
    eraser = LinearEraser() if method == "LEACE" else TransportEraser(width, seed)
    return eraser.fit(x[seen], sensitive=sensitive).transform(x)


def _task(h: np.ndarray, y: np.ndarray, learnt: np.ndarray, tested: np.ndarray) -> float:
    """A linear model's accuracy for a class, R² for a number, or mean AUC for several labels."""
    h = scale(h.astype(float))
    if y.ndim == 1 and y.dtype.kind != "f":
        tune, fit = np.split(learnt, [len(learnt) // 5])
        models = [logistic_regression(strength, steps=100) for strength in (10, 100, 1000)]
        with catch_warnings(action="ignore", category=ConvergenceWarning):
            best = max(models, key=lambda m: m.fit(h[fit], y[fit]).score(h[tune], y[tune]))
            return float(best.fit(h[learnt], y[learnt]).score(h[tested], y[tested]))
    predicted = RidgeCV(np.logspace(-1, 4, 11)).fit(h[learnt], 1.0 * y[learnt]).predict(h[tested])
    return (
        r_squared(y[tested], predicted)
        if y.ndim == 1
        else float(roc_auc_score(y[tested], predicted))
    )


def as_frame(records: dict[str, list[Record]]) -> pd.DataFrame:
    """Return a row for each run: its method, seed, width, task score, and largest leak."""
    fields = ("method", "seed", "width", "task", "leak")
    return pd.DataFrame({name: r[name] for name in fields} for row in records.values() for r in row)
