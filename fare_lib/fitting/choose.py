"""Trying the erasers that suit an input, and taking the one that keeps most within a leak."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from warnings import catch_warnings

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV
from tqdm import tqdm

from fare_lib.auditing.run import split_people, strongest_leaks
from fare_lib.erasing import CellEraser, LinearEraser, TransportEraser
from fare_lib.fitting.erased import ErasingNetwork, eraser_input
from fare_lib.fitting.prepare import Prepared, Rows
from fare_lib.fitting.recipes import ERASERS
from fare_lib.scoring import r_squared
from fare_lib.scoring.certificates import at_least_measured, certificate
from fare_lib.tables.attributes import Column

#: The largest R² that is aimed for, unless the user names one.
LEAK = 0.1
WIDTHS, STRENGTHS = (128, 32, 8), (0.5, 2.0, 8.0)
#: A trial's eraser sees this share of the training people, and its probes see the others.
SEEN, MOST_ROWS = 0.6, 40_000
#: With fewer people than this, the probes must share rows with the eraser.
FEWEST_APART = 100


class Candidate(NamedTuple):
    """A method, with transport's ``dimensions`` or the cells' ``strength``."""

    method: str
    dimensions: int | None = None
    strength: float | None = None

    def build(self, seed: int) -> Any:
        if self.method == "cells":  # fit's own audit certifies them, on rows that it held out
            return CellEraser(seed % 2**32, strength=float(self.strength or 0), certify_share=0)
        is_linear = self.method == "leace"
        return LinearEraser() if is_linear else TransportEraser(self.dimensions, seed % 2**32)


def candidates(
    width: int, changes: dict[str, Any], *, table: bool, few: bool
) -> Iterator[Candidate]:
    """Yield what suits the input, within any ``method`` and setting that the user named."""
    widths = [None, *(one for one in WIDTHS if one <= 0.75 * width and not few)]
    strengths = STRENGTHS[1:2] if few else STRENGTHS
    for method in [changes["method"]] if "method" in changes else ERASERS[: 2 + table]:
        if method == "leace":
            yield Candidate(method)
        elif method == "transport":
            given = [changes["dimensions"]] if "dimensions" in changes else widths
            yield from (Candidate(method, dimensions=one) for one in given)
        else:
            named = [changes["strength"]] if "strength" in changes else strengths
            yield from (Candidate(method, strength=one) for one in named)


def choose(
    tried: list[Candidate],
    prepared: Prepared,
    rows: Rows,
    *,
    keep: Column | None,
    leak: float,
    seed: int,
    progress: bool,
) -> tuple[ErasingNetwork, dict[str, Any]]:
    """Judge each candidate within the training rows, and fit the best on all of them.

    The best keeps most, among those whose every leak is within ``leak``. If there is none, it is
    the one that leaks least. Returns it, and a record of the choice.
    """
    values, coding = prepared.values[rows.train], prepared.parts.get("coding")
    sensitive = pd.DataFrame({z.name: _as_given(z) for z in rows.attributes})
    people = rows.people[:MOST_ROWS]
    is_seen = people < SEEN * (people.max() + 1)
    seen, probed = np.flatnonzero(is_seen), np.flatnonzero(~is_seen | (people.max() < FEWEST_APART))
    attributes = [replace(z, values=z.values[probed]) for z in rows.attributes]
    people = pd.factorize(people[probed])[0]
    wanted = values[probed].numpy() if keep is None else keep.standardised()[probed]

    def fitted(candidate: Candidate, part: np.ndarray) -> ErasingNetwork:
        eraser, y = candidate.build(seed), None if keep is None else _as_given(keep)[part]
        eraser.fit(
            eraser_input(eraser, values[part], coding),
            y,
            sensitive=sensitive.iloc[part].reset_index(drop=True),
        )
        return ErasingNetwork(eraser, coding=coding).eval()

    trials = []
    for candidate in tqdm(tried, "trying erasers", disable=not progress):
        with catch_warnings(action="ignore", category=RuntimeWarning):
            h = fitted(candidate, seen)(values[probed]).numpy()
        leaks = strongest_leaks(h, attributes, people, seed)
        if candidate.method == "cells" and all(np.ptp(z.values) for z in attributes):
            found = certificate(h.argmax(1), attributes, np.arange(len(h)), people)
            leaks = at_least_measured(leaks, found)
        trial = candidate._asdict() | {"width": h.shape[1], "kept": _kept(h, wanted, people, seed)}
        trial |= {"leaks": leaks, "on_target": max(leaks.values()) <= leak}
        trials.append(trial | {"collapsed": not np.ptp(h, axis=0).any()})

    def merit(trial: dict[str, Any]) -> tuple[bool, bool, float]:
        score = trial["kept"] if trial["on_target"] else -max(trial["leaks"].values())
        return not trial["collapsed"], trial["on_target"], score

    best = max(range(len(trials)), key=lambda place: merit(trials[place]))
    with catch_warnings(record=True, action="always", category=RuntimeWarning) as said:
        network = fitted(tried[best], np.arange(len(values)))
    if (standardiser := prepared.parts.get("standardiser")) and not tried[best].dimensions:
        network.units = torch.stack([standardiser.scale.nan_to_num(posinf=0), standardiser.mean])
    choice = {"leak": leak, "keep": keep and keep.name, "trials": trials, "chosen": best}
    choice |= {"rows": len(probed), "warnings": [str(warning.message) for warning in said or ()]}
    return network, choice | {"rules": getattr(network.eraser, "outline_", None)}


def _as_given(column: Column) -> Any:
    if column.categories is None:
        return column.values
    return pd.Categorical.from_codes(column.values, column.categories)


def _kept(h: np.ndarray, wanted: np.ndarray, people: np.ndarray, seed: int) -> float:
    """The held-out R² of a linear map from the output to what is wanted."""
    fit, tune, test = split_people(people, None, seed)
    learnt = np.r_[fit, tune]
    if not (np.ptp(h[learnt], axis=0).any() and np.ptp(wanted[test], axis=0).any()):
        return 0.0
    h = (h - h.mean(0, dtype=np.float64)) / np.sqrt(h.var(0).mean())  # one scale: some are rounding
    ridge = RidgeCV(np.logspace(-1, 4, 6)).fit(h[learnt], wanted[learnt])
    return max(r_squared(wanted[test], ridge.predict(h[test])), 0.0)
