"""The contest between the families of probes, which finds the strongest for given embeddings."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, TypeVar
from warnings import catch_warnings

import numpy as np
import torch
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from fare_lib.checks import check_choice
from fare_lib.scoring.blending import Guesses, blend
from fare_lib.scoring.families import FAMILIES
from fare_lib.scoring.kernel_ridge import FEWEST_ROWS, KernelRidge, affordable_rows, fit_with_metric
from fare_lib.scoring.probe_network import BATCH, fit_network
from fare_lib.scoring.ridge import Ridge
from fare_lib.scoring.whitening import Features, Predictor, View, chunks

Result = TypeVar("Result")

#: Choices are made on at most this many tuning rows.
TUNING_ROWS = 4096
#: scikit-learn's families compete on this many values, and the winner trains again on more.
CONTEST_VALUES, WINNER_VALUES, MOST_ROWS = 2_000_000, 8_000_000, 100_000
#: A family's second member reads at most this many independent components.
COMPONENTS = 32
#: A kernel learns its metric on at most this many principal components.
METRIC_WIDTH = 128
#: A family that adds less R² than this to the linear probe's is not worth training again.
GAIN = 0.005
#: Up to this width, the second network reads the standardised features beside the whitened ones.
NARROW = 256
#: With this many narrow rows, a winning network is joined by the large one, unless R² is high.
LARGE, MANY_ROWS, HIGH = 2, 20_000, 0.5


class Probe(NamedTuple):
    """The winner of a contest, the linear probe, and every family's R² on the tuning rows.

    ``helpful`` lists the members that add enough to the linear probe to be trained again.
    """

    family: str
    helpful: list[tuple[str, int]]
    predict: Predictor
    linear: Predictor
    tuning: dict[str, float]


@dataclass
class Contest:
    """Fits probes on the ``fit`` rows, which are in random order, and picks one on ``tune``.

    A family has several members. Those of scikit-learn read the standardised features and the
    independent components. Their predictions are blended with the linear probe's, by weights from
    the tuning rows. No other row is read.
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

    @cached_property
    def kernel(self) -> KernelRidge:
        """The regression on the rows' directions from their mean, in the features' own units."""
        rows = self.fit[: round(self.share * affordable_rows(self.features.standard.shape[1]))]
        return KernelRidge(self._directions(self.features[rows]), gamma=2.0, ridge=0.3)

    def on_fewer_rows(self, share: float) -> "Contest":
        """Return the same contest with this share of the fitting rows."""
        fewer = replace(self, fit=self.fit[: round(share * len(self.fit))], share=share)
        if len(self.features.variances):
            fewer.unmixing = self.unmixing  # it reads no target
        return fewer

    def winner(self, targets: np.ndarray, families: Sequence[str] | None = None) -> Probe:
        """Return the probe that best predicts the ``(n, k)`` targets of the tuning rows."""
        entrants = []
        for family in FAMILIES if families is None else families:
            check_choice("family", family, tuple(FAMILIES))
            if len(self.features.variances) and targets.shape[1] <= FAMILIES[family].most_columns:
                entrants += [(family, member) for member in range(FAMILIES[family].members)]
        return self.among(targets, entrants)

    def among(self, targets: np.ndarray, entrants: list[tuple[str, int]]) -> Probe:
        """Do the same with these members of these families."""
        linear, tune = self.ridge.fit(targets), self.tune[:TUNING_ROWS]
        view, known = self.features[tune], targets[self.fit]
        base, models, corrections = linear(view), dict[tuple[str, int], Predictor](), Guesses()
        total = len(tune) * (targets[tune].var(0).sum() or known.var(0).sum() or 1)

        def enter(*members: tuple[str, int]) -> None:
            jobs = [partial(self._train, *member, targets, linear, self.fit) for member in members]
            for member, model in zip(members, side_by_side(*jobs), strict=True):
                models[member], corrections[member] = model, model(view) - base[..., None]

        enter(*(member for member in entrants if member[0] == "network"))
        for member in entrants:
            if member not in models:
                enter(member)
        found = blend(targets[tune] - base, corrections, total)
        if self._is_worth_the_large_network(found.family, found.r2):
            enter(("network", LARGE))
            found = blend(targets[tune] - base, corrections, total)
        if not found.weights:
            return Probe(found.family, [], linear, linear, found.r2)

        helps = found.has_exceptions or found.r2[found.family] - found.r2["linear"] > GAIN
        kept = {member: models[member] for member in found.weights}
        every = np.r_[self.fit, self.tune] if self.share == 1 else self.fit
        for member in kept:
            if helps and FAMILIES[member[0]].learn:
                kept[member] = self._train(*member, targets, linear, every, WINNER_VALUES)
        low, high = known.min(0), known.max(0)

        def predict(new: View) -> np.ndarray:
            base = linear(new)
            steps = (
                ((model(new) - base[..., None]) * found.weights[member]).sum(-1)
                for member, model in kept.items()
            )
            return (base + sum(steps)).clip(low, high)

        return Probe(found.family, list(kept) if helps else [], predict, linear, found.r2)

    def _is_worth_the_large_network(self, winner: str, r2: dict[str, float]) -> bool:
        has_room = self.features.standard.shape[1] <= NARROW and len(self.fit) >= MANY_ROWS
        is_faint = winner == "network" and r2["linear"] + GAIN < r2[winner] < HIGH
        return has_room and is_faint and self.share == 1

    def _train(
        self,
        family: str,
        member: int,
        targets: np.ndarray,
        linear: Predictor,
        rows: np.ndarray,
        values: int = CONTEST_VALUES,
    ) -> Predictor:
        """Train one member of a family. It gives m guesses, in an ``(n, k, m)`` array."""
        learn = FAMILIES[family].learn
        if family == "kernel":
            return self._kernel(targets, member)
        if learn is None:
            return self._network(targets, linear if member == 1 else None, large=member == LARGE)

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

    def _directions(self, view: View) -> np.ndarray:
        return normalize(view.standard * self.features.scales)

    def _kernel(self, targets: np.ndarray, member: int) -> Predictor:
        """The first member's kernel is fixed. The others learn theirs, from two starts."""
        if member == 0:
            model = self.kernel.fit(targets[self.fit[: len(self.kernel.x)]])
            return lambda new: model(self._directions(new))[..., None]
        rows, each = self.fit[: MOST_ROWS // 5], round(self.share * FEWEST_ROWS)
        x = self.features.white[rows, -METRIC_WIDTH:]
        model = fit_with_metric(x, targets[rows], each, from_spread=member == 2)
        return lambda new: model(new.white[:, -METRIC_WIDTH:])[..., None]

    def _network(self, targets: np.ndarray, linear: Predictor | None, *, large: bool) -> Predictor:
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
        network = fit_network(
            inputs(every), wanted, fit, tune, seed=self.seed, share=self.share, large=large
        )
        return lambda new: (start(new) + network(inputs(new)))[..., None]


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
