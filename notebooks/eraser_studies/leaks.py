"""Chapter 13: populations with a leak of a known shape, or with none."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

#: The true leak is measured on this many rows that the audit never sees.
FRESH = 100_000

#: How the attribute shows in the embeddings. ``h`` has the columns, and ``u`` the same rotated.
SHAPES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "shift": lambda h, u: u[:, 0],
    "spread in one direction": lambda h, u: u[:, 0] ** 2,
    "spread in eight directions": lambda h, u: (u[:, :8] ** 2).sum(1),
    "length": lambda h, u: (h**2).sum(1),
    "correlation": lambda h, u: u[:, 0] * u[:, 1],
    "three correlations": lambda h, u: (u[:, :3] * u[:, 3:6]).sum(1),
    "exclusive or": lambda h, u: np.sign(h[:, 0] * h[:, 1]),
    "product of three": lambda h, u: u[:, :3].prod(1),
    "skew": lambda h, u: u[:, 0] ** 3 - 3 * u[:, 0],
    "ring": lambda h, u: np.abs(np.hypot(u[:, 0], u[:, 1]) - 1.2),
    "pocket": lambda h, u: np.linalg.norm(u[:, :3] - 0.5, axis=1),
    "ripple": lambda h, u: np.cos(3 * u[:, 0]),
    "stripes": lambda h, u: np.floor(2 * h[:, 0]) % 2,
    "largest of six": lambda h, u: np.abs(u[:, :6]).max(1),
    "rule on three columns": lambda h, u: np.where(h[:, 0] > 0, h[:, 1] > 0.5, h[:, 2] < -0.5),
}
#: These have embeddings or attributes of a special kind.
OTHERS = (
    "faint direction", "heavy tails", "clusters", "bits", "cells", "repeated people",
    "small group", "small group's spread", "small group's cell", "young and old", "wealth",
    "richest", "codes", "pair",
)  # fmt: skip
LEAKY = (*SHAPES, *OTHERS)
#: These are drawn again with no leak.
CLEAN = ("shift", "heavy tails", "clusters", "cells", "small group", "wealth", "codes", "pair")


class Sample(NamedTuple):
    """What an audit is given, and the true R² of the most exposed quantity."""

    h: np.ndarray
    arguments: dict[str, Any]
    truth: float


def draw(kind: str, rows: int, width: int, strength: float, seed: int = 0) -> Sample:
    """Draw embeddings, and attributes that owe this share of a hidden score to them.

    The true leak is the R² of the best guess from the signal that was planted, on fresh rows.
    """
    rng, count = np.random.default_rng([seed, LEAKY.index(kind), rows, width]), rows + FRESH
    h, signal = _embeddings(kind, rng, count, width)
    signal = pd.Series(rankdata(signal) / (count + 1))
    noise = rng.normal(size=count)
    arguments: dict[str, Any] = {}
    if kind == "repeated people":
        person = np.arange(count) // 4
        h, signal = h[person] + 0.1 * rng.normal(size=h.shape), pd.Series(signal.array[person])
        noise, arguments["person"] = noise[person], person[:rows]
    scores = norm.ppf(signal) if kind != "small group's cell" else 4.0 * (signal > 0.96).to_numpy()
    hidden = strength**0.5 * (scores - scores.mean()) / scores.std() + (1 - strength) ** 0.5 * noise
    sensitive, exposed = _attributes(kind, rng, hidden)
    fresh = pd.Series(exposed[rows:], dtype=float)
    best = fresh.groupby((200 * signal[rows:]).astype(int).to_numpy()).transform("mean")
    arguments["sensitive"] = {name: values[:rows] for name, values in sensitive.items()}
    return Sample(h[:rows], arguments, float(best.var() / fresh.var()) if strength else 0.0)


def _embeddings(
    kind: str, rng: np.random.Generator, count: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the embeddings, and the signal in them."""
    h, rotation = rng.normal(size=(count, width)), np.linalg.qr(rng.normal(size=(width, width)))[0]
    u = h @ rotation
    match kind:
        case "faint direction":
            return (u * np.geomspace(1, 0.01, width)) @ rotation.T, u[:, -1] ** 2
        case "heavy tails":
            return h / np.sqrt(rng.chisquare(3, (count, 1)) / 3), u[:, 0] * u[:, 1]
        case "clusters":
            cluster = rng.integers(50, size=count)
            return h[cluster] + 0.5 * u, cluster
        case "bits":
            return 1.0 * (h > 0), np.sign(h[:, 0] * h[:, 1]) + np.sign(h[:, 2] * h[:, 3])
        case "cells" | "small group's cell":
            cell = np.where(rng.random(count) < 0.04, 7, rng.integers(7, size=count))
            return h[cell], cell
        case "small group's spread":
            return h, (u[:, :2] ** 2).sum(1)
    return h, SHAPES.get(kind, SHAPES["shift"])(h, u)


def _attributes(
    kind: str, rng: np.random.Generator, hidden: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the attributes, and the quantity that the hidden score exposes most."""
    share, coin = rankdata(hidden) / (len(hidden) + 1), rng.random(len(hidden)) < 0.5
    match kind:
        case "small group" | "small group's spread" | "small group's cell":
            others = rng.choice(list("ABC"), len(hidden))
            return {"group": np.where(share > 0.96, "D", others)}, share > 0.96
        case "young and old":
            return {"age": 44 + 26 * np.where(coin, share, -share)}, np.abs(share) < 0.4
        case "wealth":
            return {"wealth": np.exp(2 * hidden)}, share
        case "richest":
            ordinary = rng.uniform(1, 2, len(hidden))
            return {"wealth": np.where(share > 0.99, 1000, 1) * ordinary}, share > 0.99
        case "codes":
            others = rng.choice(np.r_[1:10, 11:21], len(hidden))
            return {"site": np.where(share > 0.95, 10, others)}, share > 0.95
        case "pair":
            return {"sex": coin, "race": coin ^ (share > 0.5)}, share > 0.5
    return {"group": share > 0.6}, share > 0.6
