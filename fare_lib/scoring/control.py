"""A positive control: could the probes have found a leak in these rows, if there were one?"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm, rankdata

from fare_lib.scoring.contest import Contest, predict_rows
from fare_lib.scoring.questions import SMALL
from fare_lib.scoring.whitening import Features
from fare_lib.tables.attributes import Column
from fare_lib.tables.people import Split

#: No leak is planted with a higher R² than this.
STRONGEST = 0.95
#: A number's outliers count as a group if they are at least this share of the rows.
STRAYS = 0.005


@dataclass
class Control:
    """The R² of a planted leak, and the R² with which the strongest probe ``found`` it.

    If it was planted in a group as small as a real one, ``group`` names that, with its ``rows``.
    """

    planted: float
    found: float
    group: str | None = None
    rows: int | None = None


def plant_and_find(
    features: Features,
    attributes: list[Column],
    split: Split,
    people: np.ndarray,
    seed: int,
    r2: float,
) -> Control:
    r"""Invent an attribute that these features reveal with this R², and probe for it.

    .. math:: z = \rho \, s + \sqrt{1 - \rho^2} \, \varepsilon

    The signal s is high where a row lies farther out along a random quarter of the whitened
    directions than along the rest. A linear eraser leaves such differences in spread behind.
    Each person has their own noise. If a real group is small, the highest z make a group as small.
    The guess is scored against the best possible one, and not against z, which takes out the noise.
    """
    rng, white = np.random.default_rng([seed, 8]), features.white
    signal = _signal(white, rng)
    noise = rng.normal(size=people.max() + 1)[people]

    control = Control(min(r2, STRONGEST), 0.0)
    small = min((_small_groups(z) for z in attributes), key=lambda sizes: sizes or [(np.inf, "")])
    if small:  # the planted group shares its contest with others, as the real one does
        (control.rows, control.group), shares = small[0], [rows / len(white) for rows, _ in small]
        best = _chances(signal, shares[0], control.planted)
        others = rng.random((people.max() + 1, len(small) - 1))[people] < shares[1:]
        z = np.column_stack([norm.cdf(noise) < best, others])
    else:
        best = control.planted**0.5 * signal
        z = (best + (1 - control.planted) ** 0.5 * noise)[:, None]
    probe = Contest(features, split.fit, split.tune, seed).winner(z.astype(np.float32))
    guess, best = predict_rows(probe.predict, features, split.test)[:, 0], best[split.test]
    if np.ptp(best):
        control.found = control.planted * max(
            float(1 - np.mean((best - guess) ** 2) / best.var()), 0
        )
    return control


def _signal(white: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return ``(n,)`` standard normal scores."""
    width = white.shape[1]
    directions = np.linalg.qr(rng.normal(size=(width, width // 4 or 1)))[0].astype(np.float32)
    # A little off centre, since two equal groups of rows lie equally far from their mean.
    spread = np.square(white @ directions - 0.01).mean(1)
    if width > 1:  # a row's whole length would be found too easily, at any width
        spread -= np.einsum("ij,ij->i", white, white) / width
    signal = norm.ppf(rankdata(spread.round(4)) / (len(white) + 1))
    return (signal - signal.mean()) / (signal.std() or 1)


def _small_groups(z: Column) -> list[tuple[int, str]]:
    """Return their numbers of rows and their names, the smallest first."""
    count = len(z.values)
    if z.categories is None:
        rows = int((z.values != z.tamed().values).sum())
        return [(rows, f"the outliers of {z.name}")] if rows >= STRAYS * count else []
    sizes = zip(np.bincount(z.values).tolist(), z.categories, strict=True)
    return sorted((rows, f"{z.name} = {name}") for rows, name in sizes if rows < SMALL * count)


def _chances(signal: np.ndarray, share: float, r2: float) -> np.ndarray:
    """Return each row's chance of being in a group with this share, whose R² is then ``r2``."""

    def chances(rho: float) -> np.ndarray:
        return norm.cdf((rho * signal - norm.isf(share)) / (1 - rho**2) ** 0.5)

    def excess(rho: float) -> float:
        found = chances(rho)
        return found.var() - r2 * found.mean() * (1 - found.mean())

    return chances(brentq(excess, 0, 0.999) if excess(0.999) > 0 > excess(0) else 0)
