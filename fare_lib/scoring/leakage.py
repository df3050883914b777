"""How much of each attribute, each group and each pair of attributes the embeddings reveal."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from fare_lib.scoring.contest import Contest, Predictor, Probe, predict_rows, side_by_side
from fare_lib.scoring.findings import (
    AttributeLeak,
    CurvePoint,
    Dependence,
    GroupLeak,
    PairLeak,
    ProbeScore,
    Significance,
)
from fare_lib.scoring.intervals import resampled_r2
from fare_lib.scoring.probes import r_squared
from fare_lib.scoring.significance import (
    DEPENDENCE_ROWS,
    LEVEL,
    Tests,
    centred_kernel,
    chance_level,
    hsic,
    shuffled_orders,
)
from fare_lib.scoring.whitening import Features, chunks
from fare_lib.tables.attributes import Column
from fare_lib.tables.columns import MAX_CATEGORIES
from fare_lib.tables.people import Split

#: The tests shuffle at most this many people.
SHUFFLED_ROWS = 30_000
#: Pairs are probed when there are at most this many attributes.
MOST_PAIRED = 6
#: A score is still rising if doubling the rows adds this much, and more than noise.
RISE = 0.01
#: If two attributes each have this R², their pair can add little news, and only trees probe it.
PLAIN_LEAK = 0.1


class Examination:
    """Probes and tests on one split. ``people`` numbers each row's person, and none straddles it.

    Scores use every held-out row, and resample whole people. Tests use one row of each person.
    """

    def __init__(self, features: Features, split: Split, people: np.ndarray, seed: int) -> None:
        self.features, self.split, self.people = features, split, people[split.test]
        self.contest, self.tests = Contest(features, split.fit, split.tune, seed), Tests()
        self.held_out = [features[part] for part in chunks(split.test)]
        self.rng = np.random.default_rng([seed, 1])
        self.tested = np.flatnonzero(~pd.Series(self.people).duplicated())[:SHUFFLED_ROWS]
        self.orders = shuffled_orders(len(self.tested), self.rng)
        self.smaller = [self.contest.on_fewer_rows(share) for share in (0.25, 0.5)]

    def run(self, attributes: list[Column]) -> tuple[dict[str, AttributeLeak], dict[str, PairLeak]]:
        """Return what is found of each attribute and of each pair, with a ``verdict``."""
        found, pairs = {z.name: self._attribute(z) for z in attributes}, {}
        for a, b in combinations(attributes, 2) if len(attributes) <= MOST_PAIRED else ():
            targets = _interaction(a, b, self.split)
            if targets is not None:
                is_plain = min(found[z.name].nonlinear.r2 for z in (a, b)) > PLAIN_LEAK
                probe = self.contest.winner(targets, ["trees"] if is_plain else None)
                scores = self._scores(targets, probe, self._predictions(probe))
                pairs[f"{a.name} & {b.name}"] = PairLeak([a.name, b.name], *scores)

        self.tests.adjust()
        for leak in found.values():
            groups = (leak.groups or {}).values()
            for group in groups:
                group.exposed = group.adjusted_p <= LEVEL
            leak.verdict = _verdict(leak.linear, leak.nonlinear, leak.dependence, *groups)
        for pair in pairs.values():
            pair.verdict = _verdict(pair.linear, pair.nonlinear)
        return found, pairs

    def _predict(self, predict: Predictor) -> np.ndarray:
        return np.concatenate([predict(part) for part in self.held_out])

    def _predictions(self, probe: Probe) -> list[np.ndarray]:
        return [self._predict(probe.linear), self._predict(probe.predict)]

    def _attribute(self, z: Column) -> AttributeLeak:
        targets = _targets(z, self.split)
        probe = self.contest.winner(targets)
        predictions = self._predictions(probe)
        linear, best = self._scores(targets, probe, predictions)
        best.curve, best.rising = self._curve(targets, probe, predictions[1])
        dependence = self._dependence(z)
        if z.categories is None:
            return AttributeLeak("continuous", None, linear, best, dependence)
        if len(z.categories) == 2:
            predictions = [np.hstack([1 - guess, guess]) for guess in predictions]
        groups = self._groups(z.categories, z.values[self.split.test], predictions, [linear, best])
        categories = [*z.categories, *z.absent]
        return AttributeLeak("categorical", categories, linear, best, dependence, groups)

    @cached_property
    def _dependence_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self.split.test[self.tested[:DEPENDENCE_ROWS]]
        orders = self.orders[self.orders < len(rows)].reshape(-1, len(rows))
        return rows, centred_kernel(self.features.standard[rows]), orders

    def _dependence(self, z: Column) -> Dependence:
        rows, kernel, orders = self._dependence_rows
        values = hsic(kernel, z.take(rows), orders)
        found = Dependence(float(values[0]), chance_level(values), len(rows))
        self.tests.add(found, values)
        return found

    def _scores(
        self, targets: np.ndarray, probe: Probe, predictions: list[np.ndarray]
    ) -> tuple[ProbeScore, ProbeScore]:
        """Both probes' R², with its interval, and against the same predictions when shuffled."""
        truth, found = targets[self.split.test].astype(np.float64), []
        scores, draws = resampled_r2(truth, predictions, self.people, self.rng)
        values, codes = np.unique(truth[self.tested], axis=0, return_inverse=True)
        for guess, r2, drawn in zip(predictions, scores, draws.T, strict=True):
            shuffled = _shuffled_r2(values, codes.ravel(), guess[self.tested], self.orders)
            interval = np.quantile(drawn, [0.025, 0.975]).clip(0).tolist()
            chance = max(chance_level(shuffled), 0.0) if len(values) > 1 else 0.0
            found.append(ProbeScore(max(float(r2), 0.0), interval, chance))
            self.tests.add(found[-1], shuffled)
        linear, best = found
        best.family, best.tuning = probe.family, probe.tuning
        return linear, best

    def _curve(
        self, targets: np.ndarray, probe: Probe, final: np.ndarray
    ) -> tuple[list[CurvePoint], bool]:
        """Score the winning family with a quarter and a half of the rows. Is it still rising?"""
        fewer = side_by_side(*(partial(c.repeat, targets, probe) for c in self.smaller))
        predictions = [*(self._predict(one.predict) for one in fewer), final]
        scores, draws = resampled_r2(targets[self.split.test], predictions, self.people, self.rng)
        rows = [len(contest.fit) for contest in (*self.smaller, self.contest)]
        scores, gains = scores.clip(0), np.diff(draws.clip(0))[:, -1]
        rising = scores[2] - scores[1] > RISE and np.quantile(gains, 0.05) > 0
        return list(map(CurvePoint, rows, scores.tolist())), bool(rising)

    def _groups(
        self,
        names: list[str],
        codes: np.ndarray,
        predictions: list[np.ndarray],
        scores: Sequence[ProbeScore],
    ) -> dict[str, GroupLeak]:
        """Set each category against the rest, since pooling hides a small group that stands out."""
        members = codes[:, None] == np.arange(len(names))
        present = {names[c]: c for c in np.flatnonzero(members.any(0))}
        r2s, aucs, sums = [], [], []
        for score, guess in zip(scores, predictions, strict=True):
            errors = np.square(members - guess).mean(0) / members.var(0).clip(1e-12)
            r2s.append({name: max(float(1 - errors[c]), 0.0) for name, c in present.items()})
            aucs.append(
                {
                    name: float(roc_auc_score(members[:, c], guess[:, c]))
                    for name, c in present.items()
                }
            )
            score.by_category = {name: r2s[-1].get(name) for name in names}
            score.auc, score.auc_by_category = float(np.mean(list(aucs[-1].values()))), aucs[-1]
            # Savage's scores reward the very top ranks, where a few exposed rows would be.
            tops = -np.log(rankdata(-guess[self.tested], axis=0) / len(self.tested))
            rows, orders = np.arange(len(tops)), (codes[self.tested][o] for o in self.orders)
            sums.append(np.array([np.bincount(c, tops[rows, c], len(names)) for c in orders]))
        groups = {}
        for name, c in present.items():
            r2, auc = max(one[name] for one in r2s), max(one[name] for one in aucs)
            groups[name] = GroupLeak(int(members[:, c].sum()), r2, auc)
            self.tests.add(groups[name], *(one[:, c] for one in sums))
        return groups


def strongest_r2(contest: Contest, z: Column, split: Split) -> float:
    """Return the winning probe's score alone, which is quicker than a whole examination."""
    targets = _targets(z, split)
    predicted = predict_rows(contest.winner(targets).predict, contest.features, split.test)
    return max(r_squared(targets[split.test], predicted), 0.0)


def _targets(z: Column, split: Split) -> np.ndarray:
    """Return ``(n, k)`` numbers. Two categories need one column."""
    for rows, role in ((split.fit, "fitting"), (split.test, "held-out")):
        if np.ptp(z.values[rows]) == 0:
            raise ValueError(f"column {z.name!r} has one value in the {role} rows; more are needed")
    return z.standardised(split.fit) if z.categories is None else z.matrix().astype(np.float32)


def _interaction(a: Column, b: Column, split: Split) -> np.ndarray | None:
    """Return the part of a pair's groups that neither explains alone, if it can be probed."""
    both = np.column_stack([a.grouped()[0], b.grouped()[0]])
    cells, codes = np.unique(both, axis=0, return_inverse=True)
    if len(cells) > MAX_CATEGORIES:
        return None
    codes, alone = codes.ravel(), np.hstack([pd.get_dummies(c, dtype=float) for c in cells.T])
    root = np.sqrt(np.bincount(codes[split.fit], minlength=len(cells)) + 0.5)[:, None]
    residuals = null_space((root * alone).T)
    directions, spreads, _ = np.linalg.svd(residuals @ (residuals * root).T / root)
    targets = (directions * spreads)[codes, : residuals.shape[1]].astype(np.float32)
    varies = all(targets[rows].var(0).sum() > 1e-9 for rows in (split.fit, split.test))
    return targets if varies else None  # otherwise one attribute decides the other


def _shuffled_r2(
    values: np.ndarray, codes: np.ndarray, guess: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """Return the R² of ``guess`` for each order of the true rows, which are ``values[codes]``."""
    if len(values) <= MAX_CATEGORIES:  # looking products up is quicker than making them
        products, rows = guess @ values.T, np.arange(len(guess))
        overlap = np.array([products[rows, codes[order]].sum() for order in orders])
    else:
        overlap = np.array([np.vdot(guess, values[codes[order]]) for order in orders])
    errors = np.square(values[codes]).sum() + np.square(guess).sum() - 2 * overlap
    return 1 - errors / (len(guess) * values[codes].var(0).sum() or np.inf)


def _verdict(*tests: Significance) -> str:
    return "leaks" if min(test.adjusted_p for test in tests) <= LEVEL else "not found"
