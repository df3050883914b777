"""Blending the families' guesses with the linear probe's, so that noise cannot bury a leak."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

#: An array for each family and member.
Guesses = dict[tuple[str, int], np.ndarray]

#: The share of the tuning error that a member of a family must remove.
WORTHWHILE = 0.002
#: A column gets a blend of its own if that removes this many rows' worth of its error. The best
#: of the useless blends removes a few.
EXCEPTIONAL = 16


class Blend(NamedTuple):
    """The best ``family``, every family's ``r2``, and ``(k, m)`` weights for the members in use."""

    family: str
    r2: dict[str, float]
    weights: Guesses
    has_exceptions: bool


def blend(left: np.ndarray, corrections: Guesses, total: float) -> Blend:
    """Fit the linear probe's ``(n, k)`` errors by each family's ``(n, k, m)`` corrections.

    The best family serves every column, except one for which another blend is clearly better.
    Otherwise a small group that stands out would be shrunk to suit the groups that do not.
    ``total`` is the error of guessing the mean.
    """
    pooled = _by_family(left, corrections)
    family = min(pooled, key=lambda name: pooled[name][0])
    chosen, has_exceptions = [pooled[family][1]] * left.shape[1], False
    for j in range(left.shape[1]) if left.shape[1] > 1 else ():
        column = {member: guesses[:, j] for member, guesses in corrections.items()}
        usual = np.square(left[:, j] - sum(column[m] @ w for m, w in chosen[j].items())).sum()
        error, own = min(_by_family(left[:, j], column).values(), key=lambda found: found[0])
        if own and usual - error > EXCEPTIONAL * error / len(left):
            chosen[j], has_exceptions = own, True
    weights = {
        member: np.array([own.get(member, np.zeros(guesses.shape[-1])) for own in chosen])
        for member, guesses in corrections.items()
        if any(member in own for own in chosen)
    }
    r2 = {name: float(1 - error / total) for name, (error, _) in pooled.items()}
    return Blend(family, r2, weights, has_exceptions)


def _by_family(left: np.ndarray, corrections: Guesses) -> dict[str, tuple[float, Guesses]]:
    """Return each family's least error, and the weights that give it.

    Each member must cut the error by a little more than noise would, since it costs time to apply.
    """
    left = left.ravel()
    nobody = float(left @ left), Guesses()
    found = {"linear": nobody}
    for family in dict.fromkeys(family for family, _ in corrections):
        members, tried = [member for member in corrections if member[0] == family], [nobody]
        for size in range(len(members)):
            for some in combinations(members, size + 1):
                parts = [corrections[member].reshape(len(left), -1) for member in some]
                weights, norm = nnls(np.hstack(parts), left)
                tried.append((norm**2, dict(zip(some, np.split(weights, len(some)), strict=True))))
        found[family] = min(tried, key=lambda one: one[0] * (1 + WORTHWHILE) ** len(one[1]))
    return found
