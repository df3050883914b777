"""The guess: a small model of the attributes, so that new rows need none."""

import math
from functools import partial
from typing import Any, TypedDict

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.stats import rankdata
from torch import Tensor
from torch.nn.functional import linear as linear_layer
from torch.nn.functional import silu

from fare_lib.scoring.contest import TUNING_ROWS, side_by_side
from fare_lib.scoring.probe_network import BATCH, fit_network
from fare_lib.transport.ridge import ridge_path
from fare_lib.transport.tensors import locate, takes_arrays

FOLDS, QUANTILES = 3, 101
#: The guess learns from at most this many rows.
MOST_ROWS = 60_000
#: A guess is used if its correlation with the truth is this many standard errors above 0.
CLEAR = 4.0
#: The weights and biases of each layer, for a ``network`` and perhaps a ``linear`` regression.
Models = dict[str, list[tuple[np.ndarray, np.ndarray]]]


class Regression(TypedDict):
    """Each fold's models, which read centred and scaled rows, and how they are blended."""

    centre: np.ndarray
    scale: float
    models: list[Models]
    blend: np.ndarray


class Guess(Regression):
    """A regression of the attributes, with the distribution of its ``used`` columns."""

    used: np.ndarray
    quantiles: np.ndarray
    spread: np.ndarray


def fit_regression(
    x: np.ndarray, z: np.ndarray, seed: int, *, linear: bool, enough: float = math.inf
) -> tuple[Regression, np.ndarray]:
    """Regress centred ``(n, k)`` z on ``(n, d)`` x. Return the models, and these rows' predictions.

    Each row is predicted by a model that never saw it, as a new row would be. With ``linear``,
    the network is blended with a ridge regression, which needs fewer rows. That is used alone for
    a column where its ranks covary with z at least ``enough`` times as much as the blend's do.
    """
    # One scale for all directions: blowing up the faint ones would bury the rest in noise.
    centre, scale = x.mean(0), float(np.sqrt(x.var(0).mean())) or 1.0
    x = ((x - centre) / scale).astype(np.float32)
    order = np.random.default_rng(seed).permutation(len(x))
    folds = np.array_split(order, FOLDS)

    def train(held: np.ndarray) -> Models:
        kept = order[~np.isin(order, held)][:MOST_ROWS]
        model: Models = {}
        if linear:
            path = ridge_path(x[kept], z[kept], np.logspace(-6, 2, 17) * len(kept))
            weights = path.weights[path.errors.mean(1).argmin()].T
            model["linear"] = [(weights, z[kept].mean(0) - weights @ x[kept].mean(0, float))]
        kept = np.resize(kept, max(len(kept), 10 * BATCH))  # few rows would mean too few steps
        return model | {"network": fit_network(x, z, kept, held[:TUNING_ROWS], seed=seed).layers()}

    models = side_by_side(*(partial(train, held) for held in folds))
    both = np.empty((*z.shape, 1 + linear))
    for model, held in zip(models, folds, strict=True):
        both[held] = apply_models(model, x[held])
    blend = np.array([nnls(both[:, j] - both[:, j].mean(0), z[:, j])[0] for j in range(z.shape[1])])
    if enough < math.inf:
        alone, blended = (
            ((rankdata(guess, axis=0) - len(z) / 2) * (z - z.mean(0))).mean(0)
            for guess in (both[..., 0], (both * blend).sum(-1))
        )
        blend[alone >= enough * blended] = [1, 0]
    found = Regression(centre=centre, scale=scale, models=models, blend=blend)
    return found, (both * blend).sum(-1)


@takes_arrays
def apply_regression(found: Any, x: Tensor) -> Tensor:
    """Predict for new rows, by the mean of the folds' models."""
    x = (x - found["centre"]) / found["scale"]
    return (sum(apply_models(model, x) for model in found["models"]) / FOLDS * found["blend"]).sum(
        -1
    )


def fit_guess(
    x: np.ndarray, z: np.ndarray, seed: int, *, linear: bool
) -> tuple[Guess | None, np.ndarray]:
    """Do :func:`fit_regression` for the attributes, and spread the guesses out.

    Columns of z that cannot be guessed are left out, and if that is all of them there is no guess.
    """
    regression, own = fit_regression(x, z, seed, linear=linear)
    noise = own.std(0) * z.std(0) / np.sqrt(len(z))
    used = np.flatnonzero((own * z).mean(0) > CLEAR * noise + 1e-12)
    own = own[:, used]
    if not len(used):
        return None, own
    quantiles = np.quantile(own, np.linspace(0, 1, QUANTILES), axis=0).T
    guess = Guess(**regression, used=used, quantiles=quantiles, spread=own.std(0))
    return guess, _calibrated(guess, own)


@takes_arrays
def apply_guess(guess: Any, x: Tensor) -> Tensor:
    """Guess at new rows."""
    return _calibrated(guess, apply_regression(guess, x)[:, guess["used"]])


@takes_arrays
def apply_models(model: Any, x: Tensor) -> Tensor:
    """Return the outputs of each of the ``Models``, side by side in a last dimension."""
    outputs = []
    for first, *others in model.values():
        outputs.append(linear_layer(x, *first))
        for layer in others:
            outputs[-1] = linear_layer(silu(outputs[-1]), *layer)
    return torch.stack(outputs, dim=-1)


@takes_arrays
def _calibrated(guess: Any, raw: Tensor) -> Tensor:
    """Add each guess to its rank, both standardised.

    The ranks spread out the many confident guesses. The values keep a rare group apart.
    """
    quantiles = guess["quantiles"]
    before, share = locate(raw, quantiles)
    ranks = 3**0.5 * (2 * (before + share).T / (quantiles.shape[1] - 1) - 1)
    return (ranks + raw.clamp(quantiles[:, 0], quantiles[:, -1]) / guess["spread"]) / 2
