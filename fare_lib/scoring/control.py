"""A positive control: could the probes have found a leak in these rows, if there were one?"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm, rankdata

from fare_lib.scoring.contest import Contest, predict_rows
from fare_lib.scoring.whitening import Features
from fare_lib.tables.people import Split

#: No leak is planted with a higher R² than this.
STRONGEST = 0.95


@dataclass
class Control:
    """The R² of a planted leak, and the R² with which the strongest probe ``found`` it."""

    planted: float
    found: float


def plant_and_find(
    features: Features, split: Split, people: np.ndarray, seed: int, r2: float
) -> Control:
    r"""Invent an attribute that these features reveal with this R², and probe for it.

    .. math:: z = \sqrt{R^2} \, s + \sqrt{1 - R^2} \, \varepsilon

    The signal s grows with a row's distance from the centre, along √d random directions of the d
    whitened ones. That is how a difference in spread looks, which a linear eraser leaves behind.
    Each person has their own noise. The guess is scored against s itself, which has none.
    """
    rng, white, r2 = np.random.default_rng([seed, 8]), features.white, min(r2, STRONGEST)
    width = white.shape[1]
    directions = np.linalg.qr(rng.normal(size=(width, round(width**0.5))))[0]
    # A little off centre, since two equal groups of rows lie equally far from their mean.
    distances = np.square(white @ directions.astype(np.float32) - 0.01).sum(1).round(4)
    signal = norm.ppf(rankdata(distances) / (len(white) + 1))
    signal = r2**0.5 * (signal - signal.mean()) / (signal.std() or 1)
    z = signal + (1 - r2) ** 0.5 * rng.normal(size=people.max() + 1)[people]
    probe = Contest(features, split.fit, split.tune, seed).winner(z[:, None].astype(np.float32))
    guess, truth = predict_rows(probe.predict, features, split.test).ravel(), signal[split.test]
    share = 1 - np.square(truth - guess).mean() / truth.var() if np.ptp(truth) else 0.0
    return Control(r2, r2 * max(float(share), 0.0))
