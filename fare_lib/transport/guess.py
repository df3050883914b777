"""The guess: a small model of the attributes, so that new rows need none."""

from functools import partial
from typing import TypedDict

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit
from sklearn.linear_model import RidgeCV

from fare_lib.scoring.contest import TUNING_ROWS, side_by_side
from fare_lib.scoring.probe_network import BATCH, fit_network

FOLDS, QUANTILES = 3, 101
#: The guess learns from at most this many rows.
MOST_ROWS = 60_000
#: A guess is used if its correlation with the truth is this many standard errors above 0.
CLEAR = 4.0
#: The weights and biases of each layer, for a ``network`` and perhaps a ``linear`` regression.
Models = dict[str, list[tuple[np.ndarray, np.ndarray]]]


class Guess(TypedDict):
    """Each fold's models, how they are blended, and the distribution of the ``used`` columns."""

    centre: np.ndarray
    scale: float
    models: list[Models]
    blend: np.ndarray
    used: np.ndarray
    quantiles: np.ndarray
    spread: np.ndarray


def fit_guess(
    x: np.ndarray, z: np.ndarray, seed: int, *, linear: bool
) -> tuple[Guess | None, np.ndarray]:
    """Fit a guess of ``(n, k)`` z from ``(n, d)`` x. Return it, and these rows' own guesses.

    Each row is guessed by a model that never saw it, as a new row would be. Columns of z that
    cannot be guessed are left out, and if that is all of them there is no guess. With
    ``linear``, the network is blended with a ridge regression, which needs fewer rows.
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
            ridge = RidgeCV(np.logspace(-6, 2, 17) * len(kept)).fit(x[kept].astype(float), z[kept])
            model["linear"] = [(ridge.coef_.reshape(z.shape[1], -1), ridge.intercept_)]
        kept = np.resize(kept, max(len(kept), 10 * BATCH))  # few rows would mean too few steps
        return model | {"network": fit_network(x, z, kept, held[:TUNING_ROWS], seed=seed).layers()}

    models = side_by_side(*(partial(train, held) for held in folds))
    both = np.empty((*z.shape, 1 + linear))
    for model, held in zip(models, folds, strict=True):
        both[held] = _both(model, x[held])
    blend = np.array([nnls(both[:, j] - both[:, j].mean(0), z[:, j])[0] for j in range(z.shape[1])])
    own = (both * blend).sum(-1)
    noise = own.std(0) * z.std(0) / np.sqrt(len(z))
    used = np.flatnonzero((own * z).mean(0) > CLEAR * noise + 1e-12)
    own = own[:, used]
    if not len(used):
        return None, own
    guess = Guess(
        centre=centre,
        scale=scale,
        models=models,
        blend=blend,
        used=used,
        quantiles=np.quantile(own, np.linspace(0, 1, QUANTILES), axis=0).T,
        spread=own.std(0),
    )
    return guess, _calibrated(guess, own)


def apply_guess(guess: Guess, x: np.ndarray) -> np.ndarray:
    """Guess at new rows, by the mean of the folds' models."""
    x = ((x - guess["centre"]) / guess["scale"]).astype(x.dtype)
    both = sum(_both(model, x) for model in guess["models"]) / FOLDS
    return _calibrated(guess, (both * guess["blend"]).sum(-1)[:, guess["used"]]).astype(x.dtype)


def _both(model: Models, x: np.ndarray) -> np.ndarray:
    return np.stack([_forward(layers, x) for layers in model.values()], axis=-1)


def _forward(layers: list[tuple[np.ndarray, np.ndarray]], x: np.ndarray) -> np.ndarray:
    for place, (weight, bias) in enumerate(layers):
        x = (x * expit(x) if place else x) @ weight.T.astype(x.dtype) + bias.astype(x.dtype)
    return x


def _calibrated(guess: Guess, raw: np.ndarray) -> np.ndarray:
    """Add each guess to its rank, both standardised.

    The ranks spread out the many confident guesses. The values keep a rare group apart.
    """
    evenly, quantiles = np.linspace(-(3**0.5), 3**0.5, QUANTILES), guess["quantiles"]
    ranks = [np.interp(column, q, evenly) for column, q in zip(raw.T, quantiles, strict=True)]
    values = raw.clip(quantiles[:, 0], quantiles[:, -1]) / guess["spread"]
    return (np.column_stack(ranks) + values) / 2
