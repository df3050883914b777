"""From rows to scores: predict the labels, guess the attributes, and then move or bin."""

import math
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from fare_lib.transport.guess import (
    Guess,
    Models,
    Regression,
    apply_guess,
    apply_models,
    apply_regression,
    fit_guess,
    fit_regression,
)
from fare_lib.transport.quantiles import Matching, move_scores
from fare_lib.transport.tensors import takes_arrays

#: A table's number with more values than this also becomes ramps, so that a step can be learnt.
FEW_VALUES = 10
#: It gets this many ramps, or fewer if all the numbers together would have more than the second.
RAMPS, MOST_RAMPS = 16, 128
#: A linear score is far easier to clean, so it is used if it ranks this share as well as a network.
LINEAR_ENOUGH = 0.93


class Scores(TypedDict):
    """Rows are standardised, and their ``ramped`` columns cut at ``edges``, for the two models.

    The standardised scores then go this share of the way (``move``) to where the ``matching`` puts
    them. Or else ``bins`` chooses one of the ``levels``. ``units`` is the labels' scale and mean.
    """

    mean: np.ndarray
    spread: np.ndarray
    ramped: np.ndarray
    edges: np.ndarray
    labels: Regression
    guess: Guess | None
    matching: Matching | None
    move: float
    bins: Models | None
    levels: np.ndarray | None
    units: np.ndarray


def fit_scores(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, seed: int, *, is_table: bool
) -> tuple[Scores, np.ndarray, np.ndarray]:
    """Fit the models, which hide nothing yet. Also return the out-of-fold scores and guesses."""
    is_flag = ((x == 0) | (x == 1)).all(0) & is_table  # a rare category must not become an outlier
    mean, spread = x.mean(0), np.where(is_flag | (np.ptp(x, axis=0) == 0), 1, x.std(0))
    values = [np.unique(column) for column in ((x - mean) / spread).T] if is_table else []
    ramped = np.flatnonzero([len(distinct) > FEW_VALUES for distinct in values])
    levels = np.linspace(0, 1, 1 + min(RAMPS, MOST_RAMPS // max(len(ramped), 1)))
    edges = np.reshape([np.quantile(values[j], levels) for j in ramped], (-1, len(levels)))
    found: Any = {"mean": mean, "spread": spread, "ramped": ramped, "edges": edges}
    found["units"] = np.stack([np.where(np.ptp(y, axis=0) == 0, 1, y.std(0)), y.mean(0)])
    features = _features(found, x)
    found["labels"], scores = fit_regression(
        features,
        standardised(found, y),
        seed,
        linear=True,
        enough=math.inf if is_table else LINEAR_ENOUGH,
    )
    found["guess"], s = fit_guess(features, z, seed + 1, linear=True)
    return found | {"matching": None, "move": 0.0, "bins": None, "levels": None}, scores, s


def standardised(found: Scores, y: np.ndarray) -> np.ndarray:
    """Return ``(n, k)`` labels in the units of the scores."""
    return (y - found["units"][1]) / found["units"][0]


@takes_arrays
def scores_and_guesses(found: Any, x: Tensor) -> Tensor:
    """Return the k standardised scores of ``(n, d)`` rows, and then their guesses."""
    features = _features(found, x)
    scores = apply_regression(found["labels"], features)
    if not found["guess"]:
        return scores
    return torch.cat([scores, apply_guess(found["guess"], features)], dim=1)


@takes_arrays
def choose_bins(bins: Any, both: Tensor) -> Tensor:
    """Return the ``(n,)`` bins of rows with these :func:`scores_and_guesses`."""
    return apply_models(bins, both).sum(-1).argmax(1)


@takes_arrays
def apply_scores(found: Any, x: Tensor) -> Tensor:
    """Return ``(n, k)`` scores in the labels' units, for any ``(n, d)`` rows."""
    both, (scale, mean) = scores_and_guesses(found, x), found["units"].unbind()
    scores, s = both[:, : len(mean)], both[:, len(mean) :]
    if found["bins"]:
        scores = found["levels"][choose_bins(found["bins"], both)] + 0 * scores  # backward works
    elif found["move"]:
        scores = move_scores(found["matching"], scores, s, found["move"])
    return scores * scale + mean


@takes_arrays
def _features(found: Any, x: Tensor) -> Tensor:
    x, edges = (x - found["mean"]) / found["spread"], found["edges"]
    ramps = (x[:, found["ramped"], None] - edges[:, :-1]) / edges.diff().clamp(min=1e-6)
    return torch.cat([x, ramps.clamp(0, 1).flatten(1)], dim=1)
