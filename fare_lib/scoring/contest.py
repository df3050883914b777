"""The contest between the families of probes, which finds the strongest for given embeddings."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple, TypeVar
from warnings import catch_warnings

import numpy as np
import torch
from scipy.optimize import nnls
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from fare_lib.checks import check_choice
from fare_lib.scoring.families import FAMILIES
from fare_lib.scoring.probe_network import BATCH, fit_network
from fare_lib.scoring.whitening import Features, View, chunks

Predictor = Callable[[View], np.ndarray]
Result = TypeVar("Result")

#: Choices are made on at most this many tuning rows.
TUNING_ROWS = 4096
#: scikit-learn's families compete on this many values, and the winner trains again on more.
CONTEST_VALUES, WINNER_VALUES, MOST_ROWS = 2_000_000, 8_000_000, 100_000
#: The share of the tuning error that a member of a family must remove.
WORTHWHILE = 0.002
#: A family's second member reads at most this many independent components.
COMPONENTS = 32
#: A family that adds less R² than this to the linear probe's is not worth training again.
GAIN = 0.005
#: Up to this width, the second network reads the standardised features beside the whitened ones.
NARROW = 256
#: The penalties that the linear probe chooses from.
RIDGES = np.r_[0, np.logspace(-12, 6, 73)]


class Ridge:
    """The linear probe: regressions on some rows' standardised features, from one decomposition.

    Plain least squares overfits when there are few rows to a dimension, and then finds nothing. So
    this is a ridge regression, with the penalty that generalised cross-validation picks.
    """

    def __init__(self, features: Features, rows: np.ndarray) -> None:
        self.white, self.rows, spread = features.white, rows, np.sqrt(features.variances)
        parts = chunks(rows)
        self.centre = sum(self.white[part].sum(0, dtype=np.float64) for part in parts) / len(rows)
        # Whitened features keep their faint directions in float32. Their scale is put back after.
        products = sum(self.white[part].T @ self.white[part] for part in parts) / len(rows)
        covariance = (products - np.outer(self.centre, self.centre)) * spread * spread[:, None]
        variances, directions = np.linalg.eigh(covariance)
        kept = variances > 0.01 * features.variances.min(initial=np.inf)
        self.variances = variances[kept]
        self.basis = spread[:, None] * directions[:, kept] / np.sqrt(self.variances)

    def fit(self, targets: np.ndarray) -> Predictor:
        """Regress ``(n, k)`` targets, of which only these rows are read."""
        mean, n = targets[self.rows].mean(0, dtype=np.float64), len(self.rows)
        centred = np.zeros(targets.shape, np.float32)  # zeros pick the rows without a copy
        centred[self.rows] = targets[self.rows] - mean
        weights = self.basis.T @ (self.white.T @ centred) / n
        shrink = self.variances / (self.variances + RIDGES[:, None])
        explained = (shrink * (2 - shrink)) @ np.square(weights).sum(1)
        residual = np.square(centred).sum(dtype=np.float64) / n - explained
        freedom = 1 - (shrink.sum(1) + 1) / n
        errors = np.where(freedom > 0.05, residual.clip(0) / freedom.clip(0.05) ** 2, np.inf)
        slopes = (self.basis @ (shrink[errors.argmin(), :, None] * weights)).astype(np.float32)
        return lambda new: new.white @ slopes + (mean - self.centre @ slopes)


class Probe(NamedTuple):
    """The winner of a contest, the linear probe, and every family's R² on the tuning rows."""

    family: str
    members: tuple[int, ...]
    predict: Predictor
    linear: Predictor
    tuning: dict[str, float]


@dataclass
class Contest:
    """Fits probes on the ``fit`` rows, which are in random order, and picks one on ``tune``.

    A family has two members. Those of scikit-learn read the standardised features and the
    independent components. Their predictions are blended with the linear probe's, by weights from
    the tuning rows, so that a family's noise cannot bury a faint leak. No other row is read.
    """

    features: Features
    fit: np.ndarray
    tune: np.ndarray
    seed: int = 0
    share: float = 1.0

    @cached_property
    def ridge(self) -> Ridge:
        return Ridge(self.features, self.fit)

    @cached_property
    def unmixing(self) -> np.ndarray:
        """The matrix from whitened features to the independent components of their largest ones.

        Trees cut along axes, and an encoder has usually mixed the axes that matter. On the
        encoders that ``fit`` makes of Adult, undoing that doubles what the trees find.
        """
        count = min(COMPONENTS, max(len(self.fit) // 4, 1))
        largest = np.eye(len(self.features.variances), dtype=np.float32)[:, -count:]
        rows = (self.features.white[self.fit[:TUNING_ROWS]] @ largest).astype(np.float64)
        ica = FastICA(whiten=False, max_iter=50, random_state=self.seed % 2**32)
        with catch_warnings(action="ignore", category=ConvergenceWarning):  # any rotation will do
            return largest @ ica.fit(rows).components_.T.astype(np.float32)

    def on_fewer_rows(self, share: float) -> "Contest":
        """Return the same contest with this share of the fitting rows."""
        fewer = replace(self, fit=self.fit[: round(share * len(self.fit))], share=share)
        if len(self.features.variances):
            fewer.unmixing = self.unmixing  # it reads no target
        return fewer

    def winner(self, targets: np.ndarray, families: Sequence[str] | None = None) -> Probe:
        """Return the probe that best predicts the ``(n, k)`` targets of the tuning rows."""
        entrants: dict[str, tuple[int, ...]] = {}
        for family in FAMILIES if families is None else families:
            check_choice("family", family, tuple(FAMILIES))
            if len(self.features.variances) and targets.shape[1] <= FAMILIES[family].most_columns:
                entrants[family] = (0, 1)
        return self._best(targets, entrants)

    def repeat(self, targets: np.ndarray, probe: Probe) -> Probe:
        """Fit another contest's winner on these rows, unless it added little to a linear probe."""
        helps = probe.tuning[probe.family] - probe.tuning["linear"] > GAIN
        return self._best(targets, {probe.family: probe.members} if helps else {})

    def _best(self, targets: np.ndarray, entrants: dict[str, tuple[int, ...]]) -> Probe:
        linear, tune = self.ridge.fit(targets), self.tune[:TUNING_ROWS]
        view, known = self.features[tune], targets[self.fit]
        base = linear(view)
        left = (targets[tune] - base).ravel()
        errors, blends = {"linear": left @ left}, {}
        for family, members in entrants.items():
            jobs = [partial(self._train, family, m, targets, linear, self.fit) for m in members]
            models = side_by_side(*jobs) if family == "network" else [job() for job in jobs]
            corrections = [model(view) - base[..., None] for model in models]
            errors[family], chosen, weights = _blend(left, corrections)
            blends[family] = {members[i]: models[i] for i in chosen}, weights
        total = len(tune) * (targets[tune].var(0).sum() or known.var(0).sum() or 1)
        tuning = {name: float(1 - error / total) for name, error in errors.items()}
        best = max(tuning, key=tuning.__getitem__)
        if best == "linear":
            return Probe(best, (), linear, linear, tuning)

        kept, weights = blends[best]
        if best != "network" and tuning[best] - tuning["linear"] > GAIN:
            every = np.r_[self.fit, self.tune] if self.share == 1 else self.fit
            kept = {m: self._train(best, m, targets, linear, every, WINNER_VALUES) for m in kept}
        low, high = known.min(0), known.max(0)

        def predict(new: View) -> np.ndarray:
            base = linear(new)
            guesses = np.concatenate([model(new) for model in kept.values()], axis=-1)
            return (base + (guesses - base[..., None]) @ weights).clip(low, high)

        return Probe(best, tuple(kept), predict, linear, tuning)

    def _train(
        self,
        family: str,
        member: int,
        targets: np.ndarray,
        linear: Predictor,
        rows: np.ndarray,
        values: int = CONTEST_VALUES,
    ) -> Predictor:
        """Train one of a family's two members. It gives m guesses, in an ``(n, k, m)`` array."""
        learn = FAMILIES[family].learn
        if learn is None:
            return self._network(targets, linear if member else None)

        def axes(view: View) -> np.ndarray:
            return view.white @ self.unmixing if member else view.standard

        # The contest is on the same rows for both members, and the winner takes all that it can.
        width = self.features.standard.shape[1]
        if member and values > CONTEST_VALUES:
            width = COMPONENTS
        rows = rows[: min(max(values // width, 2000), MOST_ROWS)]
        x = np.concatenate([axes(self.features[part]) for part in chunks(rows)])
        model = learn(x, targets[rows], self.seed % 2**32)
        return lambda new: model(axes(new)).reshape(len(new.white), targets.shape[1], -1)

    def _network(self, targets: np.ndarray, linear: Predictor | None) -> Predictor:
        """Learn the targets from standardised features. Given the ``linear`` probe, learn what it
        leaves over instead, with whitened features, which expose directions of small variance.
        """
        every, emphasis = View(self.features.standard, self.features.white), self.features.emphasis
        is_small = every.standard.shape[1] <= NARROW and every.standard.size <= 10 * CONTEST_VALUES

        def inputs(view: View) -> np.ndarray:
            if linear:
                return np.hstack(view) if is_small else view.white
            return view.standard if emphasis is None else view.standard * emphasis

        start = linear or (lambda view: np.zeros(()))
        wanted, known = targets - start(every), np.zeros(len(targets), bool)
        known[self.fit] = known[self.tune] = True
        wanted[~known] = wanted[known].mean(0)
        # Few rows would mean too few steps. Smaller batches are quicker, but miss rippled leaks.
        fit = np.resize(self.fit, max(len(self.fit), round(10 * BATCH * self.share)))
        tune = self.tune[: round(self.share * TUNING_ROWS)]
        network = fit_network(inputs(every), wanted, fit, tune, seed=self.seed, share=self.share)
        return lambda new: (start(new) + network(inputs(new)))[..., None]


def _blend(left: np.ndarray, corrections: list[np.ndarray]) -> tuple[float, list[int], np.ndarray]:
    """Fit what is left by the members' corrections. Return the error, who is in, and the weights.

    Each member must cut the error by a little more than noise would, since it costs time to apply.
    """
    tried = [(left @ left, list[int](), np.zeros(0))]
    for size in range(len(corrections)):
        for chosen in combinations(range(len(corrections)), size + 1):
            columns = np.concatenate([corrections[i] for i in chosen], -1).reshape(len(left), -1)
            weights, norm = nnls(columns, left)
            tried.append((norm**2, list(chosen), weights))
    return min(tried, key=lambda found: found[0] * (1 + WORTHWHILE) ** len(found[1]))


def predict_rows(predict: Predictor, features: Features, rows: np.ndarray) -> np.ndarray:
    """Apply a probe to some rows, a part at a time."""
    return np.concatenate([predict(features[part]) for part in chunks(rows)])


def side_by_side(*jobs: Callable[[], Result]) -> list[Result]:
    """Share torch's threads between the jobs. Steps this small gain little from a second thread."""
    threads = torch.get_num_threads()
    if min(len(jobs), threads) < 2:
        return [job() for job in jobs]

    def work(job: Callable[[], Result]) -> Result:
        torch.get_num_threads()  # a thread's first call sets its count, and would undo ours
        torch.set_num_threads(max(threads // len(jobs), 1))
        return job()

    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            return list(pool.map(work, jobs))
    finally:
        torch.set_num_threads(threads)
