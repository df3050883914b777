"""How far ``ScoreEraser`` goes to hide the attributes, judged on rows that it did not fit."""

from bisect import bisect_left
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.kernel_approximation import Nystroem
from sklearn.neighbors import NearestNeighbors

from fare_lib.scoring.certificates import certificate
from fare_lib.scoring.questions import about_pairs, about_values, follow_ups
from fare_lib.scoring.whitening import whitening
from fare_lib.tables.attributes import Column
from fare_lib.transport.bins import fit_bins
from fare_lib.transport.quantiles import apply_matching, fit_matching, normal_scores
from fare_lib.transport.ridge import ridge_path
from fare_lib.transport.scores import choose_bins

#: The shares of the way that the scores may be moved.
MOVES = np.linspace(0, 1, 21).tolist()
#: The probe's kernel has this many centres, and its ridge is the best of these.
CENTRES, RIDGES = 256, np.logspace(-3, 4, 8)
NEIGHBOURS = (8, 24, 64)
#: An audit with more rows finds more than these probes, so their R² is multiplied by this.
CAUTION = 1.25
#: The bins aim at these shares of their limits in turn. The certificate allows for every attempt.
ATTEMPTS, CONFIDENCE = (1.0, 0.85, 0.65), 0.95


class Part(NamedTuple):
    """Some people's ``(n, k)`` standardised scores, their guesses s, and their attributes."""

    scores: np.ndarray
    s: np.ndarray
    attributes: list[Column]


def quantities(attributes: list[Column]) -> np.ndarray:
    """Return as ``(n, q)`` standardised columns all that an audit asks: values, bands and so on."""
    varying = [z for z in attributes if np.ptp(z.values)]
    every = np.arange(len(attributes[0].values))
    questions = [pair for *_, pair in about_pairs(varying)]
    questions += [one for z in varying for one in (about_values(z, every), *follow_ups(z))]
    columns = [np.empty((len(every), 0))]
    for one in questions:
        columns += [one.targets @ weights for weights, _ in one.readings.values()] or [one.targets]
    found = np.hstack(columns)
    found = found[:, found.std(0) > 1e-9]
    return (found - found.mean(0)) / found.std(0)


def highest_leak(h: np.ndarray, z: np.ndarray, seed: int) -> float:
    """Return a cautious upper estimate of the largest R² from ``(n, k)`` h to a column of z.

    The probes are kernel ridge regression, which finds a smooth leak, and nearest neighbours, which
    find a sharp one. They predict each row from all the others.
    """
    h = h - h.mean(0)
    h = h @ whitening(h.T @ h / len(h))[0]
    if not (h.size and z.size):
        return 0.0
    kernel = Nystroem(gamma=1 / h.shape[1], n_components=min(CENTRES, len(h)), random_state=seed)
    best = 1 - ridge_path(np.hstack([h, kernel.fit_transform(h)]), z, RIDGES).errors.min()
    search = "brute" if h.shape[1] > 4 else "auto"  # a tree is slower in many dimensions
    index = NearestNeighbors(n_neighbors=min(max(NEIGHBOURS), len(h) - 1), algorithm=search)
    nearest = index.fit(h).kneighbors(return_distance=False)
    sums = np.zeros_like(z)
    for count, rows in enumerate(nearest.T, start=1):
        sums += z[rows]
        if count in NEIGHBOURS:  # a correlation, since so few neighbours are a noisy guess
            spread = sums.std(0) + 1e-9
            best = max(best, np.max((sums * z).mean(0).clip(0) / spread) ** 2)
    return min(CAUTION * float(np.sqrt(max(best, 0)) + 1.64 / np.sqrt(len(h))) ** 2, 1.0)


def move_within(leak: float, seen: Part, held: Part, seed: int) -> dict[str, Any]:
    """Return the ``matching``, the least ``move`` that meets the target, and its ``leak``."""
    matching, z = None, quantities(held.attributes)
    start = end = held.scores
    if seen.s.size and highest_leak(start, z, seed) > leak:
        count = min(8 * seen.s.shape[1], 48, max(len(seen.s) // 20, 2))
        matching = fit_matching(seen.scores, seen.s, count, seed)
        start = normal_scores(matching, held.scores)
        end = apply_matching(matching, start, held.s)

    @cache
    def leak_after(move: float) -> float:
        return highest_leak(start + move * (end - start), z, seed)

    moves = MOVES if matching else [0.0]
    move = moves[bisect_left(moves[:-1], True, key=lambda move: leak_after(move) <= leak)]
    return {"matching": matching if move else None, "move": move, "leak": leak_after(move)}


def bin_within(
    leak: float, seen: Part, y: np.ndarray, held: Part, count: int, seed: int
) -> dict[str, Any]:
    """Return ``bins`` for labels y, their ``levels``, and their ``certificate`` with its ``leak``.

    If the held rows are too few to certify the target, return the first bins that measure under it.
    """
    z, rows = quantities(seen.attributes), np.arange(len(held.s))
    # Leave room for the certificate's two margins: for rare values, and for sampling noise.
    room = (leak - 6 * np.square(z).max(0) / len(rows)).clip(0)
    limits = np.square((np.sqrt(room) - 3.2 / np.sqrt(len(rows))).clip(np.sqrt(leak / 2)))
    is_certifiable = all(np.ptp(one.values) for one in held.attributes)
    tried = []
    for share in ATTEMPTS:
        bins = fit_bins(seen.scores, seen.s, y, z, share * limits, count, seed)
        own, new = (choose_bins(bins, np.hstack([part.scores, part.s])) for part in (seen, held))
        means = pd.DataFrame(y).groupby(own).mean()
        levels = means.reindex(range(len(bins["linear"][0][1])), fill_value=0).to_numpy()
        found = {"bins": bins, "levels": levels, "certificate": None, "leak": 1.0}
        if not is_certifiable:
            return found
        risk = (1 - CONFIDENCE) / len(ATTEMPTS)
        bounds = certificate(new, held.attributes, rows, rows, 1 - risk)
        bounds["confidence"] = CONFIDENCE
        every = [*bounds["attributes"].values(), *bounds["pairs"].values()]
        every += [one["part"] for one in every if "part" in one]
        found |= {"certificate": bounds, "leak": max(one["r2_at_most"] for one in every)}
        if found["leak"] <= leak:
            return found
        tried.append((max(one["r2"] for one in every), found))
    return next((found for measured, found in tried if measured <= leak), tried[-1][1])
