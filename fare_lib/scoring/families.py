"""The families of probes. To add one, write its learner here, and give it a row in ``FAMILIES``.

No one family finds every leak. Networks find smooth ones in many dimensions, trees find those
that follow a few coordinates, nearest neighbours find those in scattered clumps, and kernel ridge
finds what an eraser has spread thinly over many directions. The audit, ``fit`` and a run's
``r2_nonlinear`` all take the winner of a contest between these.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

Learnt = Callable[[np.ndarray], np.ndarray]

#: Audits and records name the set of probes that scored them. Raise this when the set changes.
#: Set 1 was one network. Set 2 lacked the kernels, the curve and the large network.
PROBE_SET = 3
TREES, NEIGHBOURS = 60, (3, 10, 30)
#: Wide rows are compared with at most this many neighbours.
SEARCHED = 25_000
#: Boosting rounds rows that are wider than this, since binning many exact columns takes seconds.
MOST_EXACT = 64


class Family(NamedTuple):
    """A kind of probe.

    Attributes:
        label: What a report calls it.
        learn: Takes ``(n, d)`` features, ``(n, k)`` targets and a seed. It returns a function from
            ``(m, d)`` new rows to ``(m, k)`` guesses, or to ``(m, k, g)`` if it makes g guesses for
            the contest to blend. The contest itself trains the two families that have none.
        most_columns: It sits out when there are more target columns than this.
        members: The first reads standardised features, and the second independent components.
    """

    label: str
    learn: Callable[[np.ndarray, np.ndarray, int], Learnt] | None
    most_columns: float = math.inf
    members: int = 2


def _trees(x: np.ndarray, z: np.ndarray, seed: int) -> Learnt:
    leaf = max(3, len(z) * (8 + z.shape[1]) // 250_000)  # larger leaves bound the memory
    forest = ExtraTreesRegressor(
        TREES,
        min_samples_leaf=leaf,
        max_features=min(x.shape[1], 24),
        n_jobs=torch.get_num_threads(),
        random_state=seed,
    )
    forest.fit(x, z.squeeze()).set_params(n_jobs=None)  # threads would add in a changing order
    return lambda new: forest.predict(new).reshape(len(new), -1)


def _boosting(x: np.ndarray, z: np.ndarray, seed: int) -> Learnt:
    options = {"early_stopping": len(z) >= 200, "learning_rate": 0.15, "random_state": seed}
    options["max_iter"] = 2 * TREES

    def rounded(rows: np.ndarray) -> np.ndarray:
        return rows if rows.shape[1] <= MOST_EXACT else (8 * rows.clip(-8, 8)).round()

    models = [HistGradientBoostingRegressor(**options).fit(rounded(x), column) for column in z.T]
    return lambda new: np.column_stack([model.predict(rounded(new)) for model in models])


def _neighbours(x: np.ndarray, z: np.ndarray, seed: int) -> Learnt:
    x = x if x.shape[1] <= 15 else x[:SEARCHED]  # only narrow rows can be searched by a tree
    index = NearestNeighbors(n_neighbors=min(max(NEIGHBOURS), len(x))).fit(x)

    def predict(new: np.ndarray) -> np.ndarray:
        distances, nearest = index.kneighbors(new)
        closeness, values = 1 / (distances[..., None] + 1e-6), z[nearest]
        means = [values[:, :k].mean(1) for k in NEIGHBOURS]
        return np.stack([*means, (closeness * values).sum(1) / closeness.sum(1)], axis=-1)

    return predict


def _curve(x: np.ndarray, z: np.ndarray, seed: int) -> Learnt:
    """A straight line predicts a small group poorly, even along the direction that separates it."""
    line = Ridge(alpha=x.shape[1]).fit(x.astype(float), z).coef_.reshape(z.shape[1], -1).T
    pairs = zip((x @ line).T, z.T, strict=True)
    curves = [IsotonicRegression(out_of_bounds="clip").fit(*pair) for pair in pairs]
    return lambda new: np.column_stack([c.predict(new @ line[:, j]) for j, c in enumerate(curves)])


FAMILIES = {
    "curve": Family("a rising curve along one direction", _curve, members=1),
    "network": Family("a neural network", None),
    "kernel": Family("kernel ridge regression", None, members=3),
    "trees": Family("a forest of trees", _trees),
    "boosting": Family("boosted trees", _boosting, most_columns=6),  # a model for each column
    "neighbours": Family("nearest neighbours", _neighbours),
}
#: What a report calls each winner. The linear probe wins when no family adds to it.
FAMILY_NAMES = {"linear": "a linear model"} | {name: one.label for name, one in FAMILIES.items()}
