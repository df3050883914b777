"""Chapter 15: transport and cells, beside LEACE, CorrelationRemover and two trained networks."""

import time
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from warnings import catch_warnings

import numpy as np
import torch
from fairlearn.preprocessing import CorrelationRemover
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from fare_lib import CellEraser, LinearEraser, TransportEraser, certify
from fare_lib.fitting import Standardiser
from fare_lib.records import Record, environment
from fare_lib.scoring import fit_nonlinear_probe, r_squared
from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.probes import logistic_regression
from fare_lib.tables.attributes import Column, read_sensitive

from .adversary import fit_adversarial_eraser
from .contrastive import FOR_EMBEDDINGS, Network, train_network
from .problems import PROBLEMS, Problem
from .stored import Stored

SEEDS = 5
#: What the trained baselines try on tuning rows: a weight, or a share of the narrow width.
TRIALS = {"adversary": (1.0, 4.0, 16.0), "kde-fare": (0.125, 0.25, 0.5)}
#: In the choice between trials, four points of leak are worth one point of the task.
LEAK_WORTH = 0.25


def erasure_records(
    path: str | Path, rows: dict[str, list[str]], *, train: bool = False
) -> list[Record]:
    """Return the records of each problem's methods, by seed, without the tuning trials.

    With ``train``, the runs that the file at ``path`` lacks are added to it.
    """
    stored, found = Stored(path, "erasure-record", train=train), []
    for problem, methods in rows.items():
        for method in methods:
            row, run = f"{problem}: {method}", partial(_run, problem, method)
            trials = [
                stored.get(f"{row}, trial at {setting:g}", 0, partial(run, 0, setting, tuning=True))
                for setting in TRIALS.get(method, ())
            ]
            best = max(trials, key=lambda r: r["task"] - LEAK_WORTH * r["leak"], default={})
            # These have no randomness of their own, and are slow to probe.
            is_fixed = method in ("as given", "CorrelationRemover") and problem != "communities"
            for seed in range(1 if is_fixed else SEEDS):
                found.append(stored.get(row, seed, partial(run, seed, best.get("setting"))))
    return found


def _run(
    problem: str, method: str, seed: int, setting: float | None, *, tuning: bool = False
) -> Record:
    data = PROBLEMS[problem]().for_tuning() if tuning else PROBLEMS[problem]()
    seen, probed, tested = data.rows(seed)
    attributes = read_sensitive(data.z, len(data.z), amounts=True).columns
    started = time.process_time()
    h = _erase(data, method, seen, _matrix(attributes), seed, setting)
    seconds, leaks = time.process_time() - started, {}
    groups = {"colour": attributes} if problem == "digits" else {z.name: [z] for z in attributes}
    for name, group in groups.items():
        z = _matrix(group)
        probe = fit_nonlinear_probe(h[probed], z[probed], seed=seed)
        leaks[name] = {"r2": max(r_squared(z[tested], probe(h[tested])), 0), "family": probe.family}
    found = {"problem": problem, "method": method, "setting": setting, "width": h.shape[1]}
    found |= {"leaks": leaks, "leak": max(one["r2"] for one in leaks.values())}
    found["probe_set"] = PROBE_SET
    found["rows"] = {"eraser": len(seen), "probes": len(probed), "scored": len(tested)}
    unseen = np.r_[probed, tested]
    if data.seen == data.training:  # then the task is learnt there too, and scored on all the rest
        probed, tested = seen, unseen
    found["task"] = _task(h, data.y, probed, tested)
    if method.startswith("cells"):
        found["certificate"] = certify(
            h[unseen], sensitive=data.z.iloc[unseen], unseen=True
        ).to_dict()
    timing = {"date": str(date.today()), "cpu_seconds": round(seconds, 1)}
    return found | environment(torch.device("cpu")) | {"time": timing}


def _matrix(attributes: list[Column]) -> np.ndarray:
    return np.hstack([z.standardised() for z in attributes])


def _erase(
    data: Problem, method: str, seen: np.ndarray, z: np.ndarray, seed: int, setting: float | None
) -> np.ndarray:
    """Fit a method on the ``seen`` rows, and return its output for all the rows."""
    x, sensitive = data.x, data.z.iloc[seen]
    match method:
        case "as given":
            return x
        case "random projection":
            return scale(x) @ np.random.default_rng(seed).normal(size=(x.shape[1], data.width))
        case "LEACE":
            return LinearEraser().fit(x[seen], sensitive=sensitive).transform(x)
        case "CorrelationRemover":  # it alone reads the attributes of new rows too
            remover = CorrelationRemover(sensitive_feature_ids=list(range(z.shape[1])))
            both = np.hstack([z, x])
            return remover.fit(both[seen]).transform(both)
        case "adversary":
            options = {"dimensions": data.width, "weight": setting, "seed": seed}
            return fit_adversarial_eraser(x[seen], z[seen], **options)(x)
        case "kde-fare":
            return _contrasted(data, seen, z, seed, round(setting * data.width))
        case "transport" | "transport, narrow":
            eraser = TransportEraser(None if method == "transport" else data.width, seed)
            return eraser.fit(x[seen], sensitive=sensitive).transform(x)
        case "cells" | "cells, no label":
            y = data.y[seen] if method == "cells" else None
            eraser = CellEraser(seed).fit(data.table.iloc[seen], y, sensitive=sensitive)
            return eraser.transform(data.table)
    raise ValueError(f"unknown method {method!r}; add it to _erase in {Path(__file__).name}")


def _contrasted(
    data: Problem, seen: np.ndarray, z: np.ndarray, seed: int, width: int
) -> np.ndarray:
    if data.table is None:
        x = Standardiser.fit(data.x[seen]).encode(data.x)
        settings, sources = FOR_EMBEDDINGS, torch.arange(x.shape[1])
    else:
        x, settings, sources = torch.tensor(data.x), Network(), data.sources
    settings = replace(settings, dimensions=width)
    network = train_network(settings, x[seen], sources, torch.tensor(z[seen]).float(), seed)
    return network(x).detach().numpy()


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
