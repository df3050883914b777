"""Transport in rounds: guess the attributes, even out the moments, and guess again."""

import warnings
from typing import Any, TypedDict

import numpy as np
from sklearn.utils import check_random_state
from torch import Tensor

from fare_lib.scoring.whitening import ROUNDING
from fare_lib.tables.attributes import Column
from fare_lib.transport.codes import code_contrasts
from fare_lib.transport.guess import CLEAR, Guess, apply_guess, fit_guess
from fare_lib.transport.leace import apply_leace, fit_leace
from fare_lib.transport.moments import Transport, apply_transport, fit_transport
from fare_lib.transport.tensors import takes_arrays

#: At full width, the faintest directions may be dropped, up to this share of the variance.
FAINT = 0.08
#: Fitting reads at most this many values.
MOST_VALUES = 50_000_000
#: With up to this many rows a round is quick, and misses more.
FEW_ROWS = 4000
#: Below this R² of the first guess, matching spreads would add more noise than it removes leak.
SLIGHT = 0.15
#: A group with fewer rows than this gets a warning.
TINY_GROUP = 30


class Round(TypedDict):
    """A guess of the attributes, and the transport that attends to it."""

    guess: Guess
    transport: Transport


class Rounds(TypedDict):
    """Centred rows go ``into`` principal directions, through the ``rounds``, and ``back`` out.

    Unless they are ``narrowed``, they come out in the input's space. ``leace`` says whether
    ``back`` erases something too; a file of version 2 lacks it.
    """

    mean: np.ndarray
    into: np.ndarray
    rounds: list[Round]
    back: np.ndarray
    narrowed: bool
    leace: bool


def fit_rounds(
    x: np.ndarray,
    attributes: list[Column],
    *,
    dimensions: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    rounds: int | None = None,
    landmarks: int | None = None,
) -> Rounds:
    """Learn from ``(n, d)`` rows. :class:`~fare_lib.TransportEraser` explains the options."""
    z, seed = guess_targets(attributes), int(check_random_state(random_state).randint(2**31))
    rows = np.random.default_rng(seed).permutation(len(x))[: MOST_VALUES // x.shape[1]]
    x, z = x[rows].astype(np.float64), z[rows]
    z = np.hstack([z, *(code_contrasts(x, one.take(rows)) for one in attributes)])
    dimensions = None if dimensions == x.shape[1] else dimensions
    mean, varies = x.mean(0), np.ptp(x, axis=0) > 0
    if not varies.any():
        raise ValueError("X is the same in every row, so there is nothing to erase")
    spread = np.where(varies, x.std(0), np.inf)
    x = (x - mean) / spread

    directions, needed = _principal_directions(x)
    basis = directions[:, : dimensions + z.shape[1] if dimensions else needed]  # z uses some up
    flattens = not dimensions and needed < directions.shape[1]
    is_free = not (rounds or landmarks)
    is_linear = flattens and is_free and _is_linear(x, z, basis, seed)
    if not is_linear:
        found, erased, guessed = _repeat(x @ basis, z, seed, rounds, landmarks)
    if flattens and (is_linear or not found or (is_free and guessed.max() < SLIGHT)):
        basis = directions  # no covariance is estimated, so none need be flattened
        found, erased, guessed = _repeat(x @ basis, z, seed, rounds, landmarks, is_linear)
    if not (found or dimensions):
        basis, erased = np.eye(x.shape[1]), x

    # LEACE takes what the rounds left out. A guess can miss a rare group that one column shows.
    is_left = (guessed > 0) | (np.abs(x.T @ z).max(0) > CLEAR * np.sqrt(len(x)))
    for one in found:
        is_left[one["guess"]["used"]] = False
    back = np.eye(basis.shape[1])
    if is_left.any() and erased.any():
        leace = fit_leace(erased, z[:, is_left])
        back -= leace["into"] @ leace["back"]
    elif not found:
        kept = "only narrowed" if dimensions else "left as they are"
        message = f"the attributes could not be guessed from X, so the rows are {kept}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)

    if dimensions:
        strongest = np.linalg.eigh(back.T @ (erased.T @ erased) @ back)[1][:, ::-1][:, :dimensions]
        back = back @ np.pad(strongest, [(0, 0), (0, dimensions - strongest.shape[1])])
    else:
        back = back @ basis.T * np.where(varies, spread, 0)
    return Rounds(
        mean=mean,
        into=basis / spread[:, None],
        rounds=found,
        back=back,
        narrowed=bool(dimensions),
        leace=bool(is_left.any()),
    )


@takes_arrays
def apply_rounds(found: Any, x: Tensor) -> Tensor:
    """Erase any ``(n, d)`` rows."""
    if not (found["rounds"] or found["narrowed"] or found.get("leace")):
        return x
    x = (x - found["mean"]) @ found["into"]
    for one in found["rounds"]:
        x = apply_transport(one["transport"], x, apply_guess(one["guess"], x))
    return x @ found["back"] + (0 if found["narrowed"] else found["mean"])


def _is_linear(x: np.ndarray, z: np.ndarray, basis: np.ndarray, seed: int) -> bool:
    """Say whether LEACE leaves neither a difference in spread, nor anything to guess."""
    left = apply_leace(fit_leace(x, z), x)
    strong = left @ basis
    for column in z.T:  # score each row by how the other rows' second moments vary with z
        scores = (strong @ (strong.T * column @ strong) * strong).sum(1)
        scores -= column * np.square(strong).sum(1) ** 2
        if (scores * column).mean() > CLEAR * scores.std() / np.sqrt(len(x)):
            return False
    return fit_guess(left, z, seed, linear=False)[0] is None


def _repeat(
    x: np.ndarray,
    z: np.ndarray,
    seed: int,
    rounds: int | None,
    landmarks: int | None,
    is_linear: bool = False,
) -> tuple[list[Round], np.ndarray, np.ndarray]:
    """Return the rounds, the rows that they leave, and the first guess's R² for each column of z.

    A linear leak gets no round unless it is slight, since LEACE moves the rows less.
    """
    found: list[Round] = []
    guessed = np.zeros(z.shape[1])
    for number in range(rounds or (4 if len(x) <= FEW_ROWS else 2)):
        guess, s = fit_guess(x, z, seed + number, linear=number == 0)
        if guess is None:
            break
        if number == 0:
            correlations = ((s - s.mean(0)) * z[:, guess["used"]]).mean(0) / s.std(0)
            guessed[guess["used"]] = np.square(correlations)
        is_slight = guessed.max() < SLIGHT and not (landmarks or rounds)
        if is_linear and not is_slight:
            break
        usual = {1: 6, 2: 12}.get(s.shape[1], min(max(24, 2 * s.shape[1]), 100))
        count = 1 if is_slight else min(landmarks or usual, max(len(x) // 20, 2))
        transport = fit_transport(x, s, count, seed)
        found.append(Round(guess=guess, transport=transport))
        x = apply_transport(transport, x, s)
        if is_slight:
            break
    return found, x, guessed


def _principal_directions(x: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the principal directions, and how many of them to work in at full width.

    A covariance in d dimensions takes of the order of d² rows to estimate, and its errors leak.
    """
    variances, directions = (part[..., ::-1] for part in np.linalg.eigh(x.T @ x))
    strong = int(np.searchsorted(variances.cumsum(), (1 - FAINT) * variances.sum())) + 1
    return directions[:, variances > ROUNDING * variances[0]], max(strong, round(len(x) ** 0.5))


def guess_targets(attributes: list[Column]) -> np.ndarray:
    """Return what to guess: each category, and each number's rank, all with variance 1."""
    for z in attributes:
        sizes = dict(zip(z.categories, np.bincount(z.values), strict=True)) if z.categories else {}
        if sizes and min(sizes.values()) < TINY_GROUP:
            name = min(sizes, key=sizes.__getitem__)
            message = f"{z.name}: group {name!r} has only {sizes[name]} rows"
            warnings.warn(f"{message}, so it may stay exposed", RuntimeWarning, stacklevel=4)
    targets = np.hstack([z.ranked().standardised() for z in attributes])
    return targets / targets.std(0)
