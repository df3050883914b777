"""Chapter 15: ``ScoreEraser`` and its rivals, which all end with a score for each label."""

import time
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from warnings import catch_warnings

import numpy as np
import pandas as pd
import torch
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.preprocessing import CorrelationRemover
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

from fare_lib import CellEraser, LinearEraser, ScoreEraser, certify
from fare_lib.records import Record, environment
from fare_lib.scoring import fit_nonlinear_probe, r_squared
from fare_lib.scoring.families import PROBE_SET
from fare_lib.tables.attributes import Column, read_sensitive

from .problems import PROBLEMS, Problem
from .stored import Stored


def score_records(
    path: str | Path, rows: Mapping[str, Mapping[str, int]], *, train: bool = False
) -> list[Record]:
    """Return the records of each problem's rows. A row, such as ``"scores at 0.05"``, has seeds.

    With ``train``, the runs that the file at ``path`` lacks are added to it.
    """
    stored = Stored(path, "erasure-record", train=train)
    return [
        stored.get(f"{problem}: {name}", seed, partial(_run, problem, name, seed))
        for problem in rows
        for name, seeds in rows[problem].items()
        for seed in range(seeds)
    ]


def judge_eraser(eraser: Any, problem: str = "adult", *, seed: int = 0) -> Record:
    """Judge any object with ``fit(X, y, sensitive=z)`` and ``transform(X)``, as the book's are.

    It gets the problem's features as numbers, and the rivals' score model then reads its output.
    """
    return _judge(problem, seed, partial(_erased_and_scored, eraser))


def _run(problem: str, name: str, seed: int) -> Record:
    method, _, text = name.partition(" at ")
    setting = float(text) if text else None
    found = _judge(problem, seed, partial(_scores, method, setting))
    return {"method": method, "setting": setting} | found


def _judge(problem: str, seed: int, score: Callable[..., np.ndarray]) -> Record:
    data = PROBLEMS[problem]()
    seen, probed, tested = data.rows(seed)
    started, notes = time.process_time(), {}
    with catch_warnings(record=True, action="always", category=RuntimeWarning) as said:
        h = score(data, seen, seed, notes).reshape(len(data.x), -1)
    timing = {"date": str(date.today()), "cpu_seconds": round(time.process_time() - started, 1)}
    attributes, leaks = _attributes(data), {}
    for attribute in attributes:
        z = attribute.standardised()
        probe = fit_nonlinear_probe(h[probed], z[probed], seed=seed)
        r2 = max(r_squared(z[tested], probe(h[tested])), 0)
        leaks[attribute.name] = {"r2": r2, "family": probe.family}
    unseen = np.r_[probed, tested]
    judged = unseen if data.seen == data.training else tested  # as for the other erasers
    y, is_number = _labels(data)[judged], data.y.dtype.kind == "f"
    found = {"problem": problem, "leaks": leaks, "leak": max(one["r2"] for one in leaks.values())}
    found["task"] = r_squared(y, h[judged]) if is_number else float(roc_auc_score(y, h[judged]))
    if not is_number:
        first = attributes[0].grouped()[0][judged]
        found["selection_ratio"] = _selection_ratio(h[judged], y, first)
    if len(np.unique(h, axis=0)) <= 32:
        with catch_warnings(action="ignore"):
            bounds = certify(h[unseen], sensitive=data.z.iloc[unseen], unseen=True)
        found["certificate"] = bounds.to_dict()
    found |= {"probe_set": PROBE_SET, "warned": bool(said), **notes}
    found["rows"] = {"eraser": len(seen), "probes": len(probed), "scored": len(tested)}
    return found | environment(torch.device("cpu")) | {"time": timing}


def _selection_ratio(h: np.ndarray, y: np.ndarray, groups: np.ndarray) -> float:
    """Select as many rows as have each label, and divide the lowest group's rate by the highest.

    Rows that tie at the threshold are selected in part. The result is the mean over the labels.
    """
    ratios = []
    for score, label in zip(h.T, y.T, strict=True):
        threshold = np.quantile(score, 1 - label.mean(), method="lower")
        is_above, is_tied = score > threshold, score == threshold
        share = (label.mean() - is_above.mean()) / is_tied.mean()
        rates = pd.Series(is_above + share * is_tied).groupby(groups).mean()
        ratios.append(rates.min() / rates.max())
    return float(np.mean(ratios))


def _scores(
    method: str, setting: Any, data: Problem, seen: np.ndarray, seed: int, notes: Record
) -> np.ndarray:
    """Fit a method on the ``seen`` rows, and return its scores for all the rows."""
    given, sensitive = data.x if data.table is None else data.table, data.z.iloc[seen]
    z = np.hstack([one.standardised() for one in _attributes(data)])
    match method:
        case "scores":
            eraser = ScoreEraser(setting, random_state=seed)
            eraser.fit(_take(given, seen), _labels(data)[seen], sensitive=sensitive)
            notes |= {"own_leak": eraser.leak_, "move": eraser.move_}
            return eraser.transform(given)
        case "as given":
            return _scored(given, data, seen, seed)
        case "LEACE":
            return _erased_and_scored(LinearEraser(), data, seen, seed, notes)
        case "cells":  # a cell's score is its mean label
            eraser = CellEraser(seed, strength=setting)
            cells = eraser.fit(given.iloc[seen], data.y[seen], sensitive=sensitive).transform(given)
            return LinearRegression().fit(cells[seen], _labels(data)[seen]).predict(cells).round(9)
        case "CorrelationRemover":  # it reads the attributes of new rows too
            remover = CorrelationRemover(sensitive_feature_ids=range(z.shape[1]), alpha=setting)
            both = np.hstack([z, data.x])
            return _scored(remover.fit(both[seen]).transform(both), data, seen, seed)
        case "ThresholdOptimizer":  # so does this, whose output is a decision
            groups = np.column_stack([one.grouped()[0] for one in _attributes(data)])
            scores = _scored(given, data, seen, seed).T[..., None].astype(float)
            decide = partial(_decisions, groups, seen, seed)
            return np.column_stack(list(map(decide, scores, _labels(data).T)))
    raise ValueError(f"unknown method {method!r}; to try your own, give it to judge_eraser")


def _erased_and_scored(
    eraser: Any, data: Problem, seen: np.ndarray, seed: int, notes: Record
) -> np.ndarray:
    eraser.fit(data.x[seen], data.y[seen], sensitive=data.z.iloc[seen])
    return _scored(np.asarray(eraser.transform(data.x)), data, seen, seed)


def _scored(x: Any, data: Problem, seen: np.ndarray, seed: int) -> np.ndarray:
    """Return the scores of ``ScoreEraser``'s own model, which a target of 1 leaves unmoved."""
    model = ScoreEraser(1, bins=None, random_state=seed)
    return model.fit(_take(x, seen), _labels(data)[seen], sensitive=data.z.iloc[seen]).transform(x)


def _decisions(
    groups: np.ndarray, seen: np.ndarray, seed: int, score: np.ndarray, y: np.ndarray
) -> np.ndarray:
    options = {"objective": "balanced_accuracy_score", "predict_method": "predict"}
    optimizer = ThresholdOptimizer(estimator=LinearRegression(), **options)
    optimizer.fit(score[seen], y[seen], sensitive_features=groups[seen])
    return optimizer.predict(score, sensitive_features=groups, random_state=seed)


def _take(x: Any, rows: np.ndarray) -> Any:
    return x.iloc[rows] if isinstance(x, pd.DataFrame) else x[rows]


def _attributes(data: Problem) -> list[Column]:
    return read_sensitive(data.z, len(data.z), amounts=True).columns


def _labels(data: Problem) -> np.ndarray:
    """Return ``(n, k)`` numbers, with a column for each score."""
    is_classes = data.y.dtype.kind == "i" and data.y.max() > 1
    return np.eye(data.y.max() + 1)[data.y] if is_classes else 1.0 * data.y.reshape(len(data.y), -1)
