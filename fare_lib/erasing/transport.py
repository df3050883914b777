"""``TransportEraser``: moving every group's features onto one distribution."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fare_lib.checks import check_count
from fare_lib.erasing.base import Eraser, read_attributes, unit_columns
from fare_lib.erasing.guess import apply_guess, fit_guess
from fare_lib.erasing.moments import apply_transport, fit_transport
from fare_lib.scoring.whitening import CHUNK, ROUNDING, chunks
from fare_lib.tables.typed import plain

#: At full width, the faintest directions may be dropped, up to this share of the variance.
FAINT = 0.08
#: ``fit`` needs this many rows, and reads at most this many values.
FEWEST_ROWS, MOST_VALUES = 10, 50_000_000
#: With up to this many rows a round is quick, and misses more.
FEW_ROWS = 4000
#: Below this R² of the first guess, matching spreads would add more noise than it removes leak.
SLIGHT = 0.15
#: A group with fewer rows than this gets a warning.
TINY_GROUP = 30


class TransportEraser(Eraser):
    r"""Remove attributes from embeddings or measurements, by matching two moments with attention.

    A small model guesses the attributes from a row x. The guess s attends to m landmarks with
    weights :math:`a_k`, which give the features' mean :math:`\mu(s)` and their covariance at each
    landmark. The output is

    .. math:: \sum_k a_k(s) \, A_k \, (x - \mu(s)),

    where :math:`A_k` is the least movement onto the common covariance. New rows need no
    attribute, and each is treated alone. Only two moments are matched, so audit the result on
    rows that ``fit`` never saw. For columns with a few distinct values, use
    :class:`~fare_lib.CellEraser`.

    Args:
        dimensions: The output's width; a narrower one leaks less. By default the output stays in
            the input's space and units. The faintest directions are then flattened if there are
            too few rows to treat them, up to 8% of the standardised variance.
        rounds: The most times to guess and transport, each on what the last one left. By default
            2, or 4 for up to 4,000 rows. It stops when nothing more can be guessed.
        landmarks: By default 6 for one guessed column, 12 for two, and 24 or more beyond.
            If neither this nor ``rounds`` is given, and the guess explains under 15% of each
            attribute, the eraser only subtracts a linear regression on the guess.

    >>> rng = np.random.default_rng(0)
    >>> z = rng.choice(["a", "b"], 600)
    >>> x = rng.normal(size=(600, 4)) + np.where(z == "a", 3, -3)[:, None]
    >>> erased = TransportEraser().fit(x[:400], sensitive=z[:400]).transform(x[400:])
    >>> bool(abs(erased[z[400:] == "a"].mean() - erased[z[400:] == "b"].mean()) < 0.3)
    True
    """

    def __init__(
        self,
        dimensions: int | None = None,
        random_state: Any = 0,
        *,
        rounds: int | None = None,
        landmarks: int | None = None,
    ) -> None:
        self.dimensions, self.random_state = dimensions, random_state
        self.rounds, self.landmarks = rounds, landmarks

    def fit(self, X: Any, y: Any = None, *, sensitive: Any = None) -> Self:
        """Learn from ``(n, d)`` numbers, and categories, numbers or both. ``y`` is not used."""
        for name in ("rounds", "dimensions", "landmarks"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        x = validate_data(self, plain(X), dtype=_FLOATS, ensure_min_samples=FEWEST_ROWS)
        if (self.dimensions or 0) > x.shape[1]:
            raise ValueError(f"dimensions is {self.dimensions}, but X has {x.shape[1]} feature(s)")
        z, seed = _targets(read_attributes(sensitive, len(x), X=X)), self._seed()
        rows = np.random.default_rng(seed).permutation(len(x))[: MOST_VALUES // x.shape[1]]
        x, z = x[rows].astype(np.float64), z[rows]
        self.mean_, varies = x.mean(0), np.ptp(x, axis=0) > 0
        if not varies.any():
            raise ValueError("X is the same in every row, so there is nothing to erase")
        spread = np.where(varies, x.std(0), np.inf)
        x = (x - self.mean_) / spread
        directions, count = self._principal(x, spare=z.shape[1])
        basis = directions[:, :count]
        erased, is_slight = self._fit_rounds(x @ basis, z, seed)
        if is_slight and not self.dimensions and count < directions.shape[1]:
            basis = directions  # no covariance was estimated, so none need be flattened
            erased, _ = self._fit_rounds(x @ basis, z, seed)
        if not self.rounds_:
            kept = "only narrowed" if self.dimensions else "left as they are"
            message = f"the attributes could not be guessed from X, so the rows are {kept}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

        self.into_, self.n_features_out_ = basis / spread[:, None], self.dimensions or len(spread)
        self.back_ = basis.T * np.where(varies, spread, 0)
        if self.dimensions:
            strongest = np.linalg.eigh(erased.T @ erased)[1][:, ::-1][:, : self.dimensions]
            self.back_ = np.pad(strongest, [(0, 0), (0, self.dimensions - strongest.shape[1])])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(n, dimensions)`` numbers, float32 if X is. Rows go through a part at a time."""
        check_is_fitted(self)
        x = validate_data(self, plain(X), reset=False)
        kind = np.dtype(np.float32 if x.dtype == np.float32 else np.float64)
        if not (self.rounds_ or self.dimensions):
            return x.astype(kind)
        out = np.empty((len(x), self.n_features_out_), kind)
        into, back = self.into_.astype(kind), self.back_.astype(kind)
        for start in range(0, len(x), CHUNK):
            part = (x[start : start + CHUNK] - self.mean_).astype(kind) @ into
            for one in self.rounds_:
                part = apply_transport(one["transport"], part, apply_guess(one["guess"], part))
            out[start : start + CHUNK] = part @ back + (0 if self.dimensions else self.mean_)
        return out

    def _fit_rounds(self, x: np.ndarray, z: np.ndarray, seed: int) -> tuple[np.ndarray, bool]:
        """Set ``rounds_``. Return the erased rows, and whether there was little to erase."""
        self.rounds_, is_slight = [], False
        for number in range(self.rounds or (4 if len(x) <= FEW_ROWS else 2)):
            guess, s = fit_guess(x, z, seed + number, linear=not number)
            if guess is None:
                break
            if not (number or self.landmarks or self.rounds):
                is_slight = _explained(s, z) < SLIGHT
            usual = {1: 6, 2: 12}.get(s.shape[1], min(max(24, 2 * s.shape[1]), 100))
            count = 1 if is_slight else min(self.landmarks or usual, max(len(x) // 20, 2))
            transport = fit_transport(x, s, count, seed)
            self.rounds_.append({"guess": guess, "transport": transport})
            parts = chunks(np.arange(len(x)))
            x = np.vstack([apply_transport(transport, x[part], s[part]) for part in parts])
            if is_slight:
                break
        return x, is_slight

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _principal(self, x: np.ndarray, spare: int) -> tuple[np.ndarray, int]:
        """Return the principal directions, and how many to work in, with ``spare`` ones to use up.

        A covariance in d dimensions takes of the order of d² rows to estimate, and its errors leak.
        """
        variances, directions = (part[..., ::-1] for part in np.linalg.eigh(x.T @ x))
        needed = np.searchsorted(variances.cumsum(), (1 - FAINT) * variances.sum()) + 1
        count = self.dimensions + spare if self.dimensions else max(needed, round(len(x) ** 0.5))
        return directions[:, variances > ROUNDING * variances[0]], int(count)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


_FLOATS = [np.float64, np.float32]


def _explained(s: np.ndarray, z: np.ndarray) -> float:
    """Return the largest squared correlation between a guess and an attribute's column."""
    return float(np.square((s - s.mean(0)).T @ z / len(z) / s.std(0)[:, None]).max())


def _targets(attributes: list[Any]) -> np.ndarray:
    """Return what to guess: each category, and each number's rank, all with variance 1."""
    columns = []
    for z in attributes:
        if z.categories and (sizes := np.bincount(z.values)).min() < TINY_GROUP:
            name = z.categories[sizes.argmin()]
            message = (
                f"{z.name}: group {name!r} has only {sizes.min()} rows, so it may stay exposed"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        columns.append(unit_columns(z if z.categories else replace(z, values=rankdata(z.values))))
    return np.hstack(columns) / np.hstack(columns).std(0)
