"""How much of each attribute, each group and each pair of attributes the embeddings reveal."""

from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from fare_lib.scoring.dependence import DEPENDENCE_ROWS, centred_kernel, hsic
from fare_lib.scoring.families import (
    FAMILIES,
    Contest,
    Predictor,
    Probe,
    predict_rows,
    side_by_side,
)
from fare_lib.scoring.intervals import resampled_r2
from fare_lib.scoring.probes import r_squared
from fare_lib.scoring.significance import LEVEL, Tests, shuffled_orders
from fare_lib.scoring.whitening import Features, chunks
from fare_lib.tables.attributes import Column
from fare_lib.tables.columns import MAX_CATEGORIES

PROBES = ("linear", "nonlinear")
#: The tests shuffle at most this many people.
SHUFFLED_ROWS = 30_000
#: Pairs are probed when there are at most this many attributes.
MOST_PAIRED = 6
#: A score is still rising if doubling the rows adds this much, and more than noise.
RISE = 0.01
#: If two attributes each have this R², their pair can add little news, and only trees probe it.
PLAIN_LEAK = 0.1


class Split(NamedTuple):
    """Rows that fit the probes, that choose among them, and that are only scored."""

    fit: np.ndarray
    tune: np.ndarray
    test: np.ndarray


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
        self.smaller = {share: self.contest.on_fewer_rows(share) for share in (0.25, 0.5)}

    def run(self, attributes: list[Column]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return what is found of each attribute and of each pair, with a ``verdict``."""
        found, pairs = {z.name: self._attribute(z) for z in attributes}, {}
        for a, b in combinations(attributes, 2) if len(attributes) <= MOST_PAIRED else ():
            plain = min(found[z.name]["nonlinear"]["r2"] for z in (a, b)) > PLAIN_LEAK
            if pair := self._pair(a, b, ("trees",) if plain else FAMILIES):
                pairs[f"{a.name} & {b.name}"] = pair
        self.tests.adjust()
        for entry in (*found.values(), *pairs.values()):
            groups = entry.get("groups", {}).values()
            for group in groups:
                group["exposed"] = group["adjusted_p"] <= LEVEL
            tests = [*groups, *(entry[key] for key in (*PROBES, "dependence") if key in entry)]
            leaks = min(test["adjusted_p"] for test in tests) <= LEVEL
            entry["verdict"] = "leaks" if leaks else "not found"
        return found, pairs

    def _predict(self, predict: Predictor) -> np.ndarray:
        return np.concatenate([predict(part) for part in self.held_out])

    def _attribute(self, z: Column) -> dict[str, Any]:
        targets = _targets(z, self.split)
        probe = self.contest.winner(targets)
        found, predictions = self._scores(targets, probe)
        found["nonlinear"] |= self._curve(targets, probe, predictions[1])
        rows, kernel, orders = self._dependence_rows
        values = hsic(kernel, z, rows, orders)
        test = {"hsic": float(values[0]), "shuffled": _top(values), "rows": len(rows)}
        found["dependence"] = self.tests.add(test, values)
        if z.categories is None:
            return {"type": "continuous", "categories": None, **found}
        if len(z.categories) == 2:
            predictions = [np.hstack([1 - guess, guess]) for guess in predictions]
        found["groups"] = self._groups(z, predictions, [found[name] for name in PROBES])
        return {"type": "categorical", "categories": [*z.categories, *z.absent], **found}

    @cached_property
    def _dependence_rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self.split.test[self.tested[:DEPENDENCE_ROWS]]
        orders = self.orders[self.orders < len(rows)].reshape(-1, len(rows))
        return rows, centred_kernel(self.features.standard[rows]), orders

    def _scores(self, targets: np.ndarray, probe: Probe) -> tuple[dict[str, Any], list[np.ndarray]]:
        """Both probes' R², with its interval, and against the same predictions when shuffled."""
        truth, found = targets[self.split.test].astype(np.float64), {}
        predictions = [self._predict(probe.linear), self._predict(probe.predict)]
        scores, draws = resampled_r2(truth, predictions, self.people, self.rng)
        values, codes = np.unique(truth[self.tested], axis=0, return_inverse=True)
        codes = codes.ravel()
        for name, guess, r2, drawn in zip(PROBES, predictions, scores, draws.T, strict=True):
            guess = guess[self.tested]
            if len(values) <= MAX_CATEGORIES:  # looking products up is quicker than making them
                products, rows = guess @ values.T, np.arange(len(guess))
                overlap = np.array([products[rows, codes[order]].sum() for order in self.orders])
            else:
                overlap = np.array([np.vdot(guess, values[codes[o]]) for o in self.orders])
            errors = np.square(values[codes]).sum() + np.square(guess).sum() - 2 * overlap
            shuffled = 1 - errors / (len(guess) * values[codes].var(0).sum() or np.inf)
            score = {
                "r2": max(float(r2), 0.0),
                "interval": np.quantile(drawn, [0.025, 0.975]).clip(0).tolist(),
                "shuffled": max(_top(shuffled), 0.0) if len(values) > 1 else 0.0,
            }
            found[name] = self.tests.add(score, shuffled)
        found["nonlinear"] |= {"family": probe.family, "tuning": probe.tuning}
        return found, predictions

    def _curve(self, targets: np.ndarray, probe: Probe, final: np.ndarray) -> dict[str, Any]:
        """Score the winning family again with a quarter and a half of the rows."""
        fewer = side_by_side(*(partial(c.repeat, targets, probe) for c in self.smaller.values()))
        predictions = [*(self._predict(one.predict) for one in fewer), final]
        scores, draws = resampled_r2(targets[self.split.test], predictions, self.people, self.rng)
        rows = [len(contest.fit) for contest in (*self.smaller.values(), self.contest)]
        scores, gains = scores.clip(0), np.diff(draws.clip(0))[:, -1]
        return {
            "curve": [{"rows": n, "r2": float(r2)} for n, r2 in zip(rows, scores, strict=True)],
            "rising": bool(scores[2] - scores[1] > RISE and np.quantile(gains, 0.05) > 0),
        }

    def _groups(
        self, z: Column, predictions: list[np.ndarray], scores: list[dict[str, Any]]
    ) -> dict[str, Any]:
        """Set each category against the rest, since pooling hides a small group that stands out."""
        names, codes, sums = z.categories or [], z.values[self.split.test], []
        members = codes[:, None] == np.arange(len(names))
        present = np.flatnonzero(members.any(0))
        for score, guess in zip(scores, predictions, strict=True):
            errors = np.square(members - guess).mean(0) / members.var(0).clip(1e-12)
            aucs = {names[c]: float(roc_auc_score(members[:, c], guess[:, c])) for c in present}
            r2 = {names[c]: max(float(1 - errors[c]), 0.0) for c in present}
            score["by_category"] = dict.fromkeys(names) | r2
            score |= {"auc": float(np.mean(list(aucs.values()))), "auc_by_category": aucs}
            # Savage's scores reward the very top ranks, where a few exposed rows would be.
            tops = -np.log(rankdata(-guess[self.tested], axis=0) / len(self.tested))
            rows, orders = np.arange(len(tops)), (codes[self.tested][o] for o in self.orders)
            sums.append(np.array([np.bincount(c, tops[rows, c], len(names)) for c in orders]))
        return {
            names[c]: self.tests.add(
                {
                    "rows": int(members[:, c].sum()),
                    "r2": max(score["by_category"][names[c]] for score in scores),
                    "auc": max(score["auc_by_category"][names[c]] for score in scores),
                },
                *(found[:, c] for found in sums),
            )
            for c in present
        }

    def _pair(self, a: Column, b: Column, families: tuple[str, ...]) -> dict[str, Any] | None:
        """Probe the interaction: the part of a pair's groups that neither explains alone."""
        both = np.column_stack([a.grouped()[0], b.grouped()[0]])
        cells, codes = np.unique(both, axis=0, return_inverse=True)
        if len(cells) > MAX_CATEGORIES:
            return None
        codes, alone = codes.ravel(), np.hstack([pd.get_dummies(c, dtype=float) for c in cells.T])
        root = np.sqrt(np.bincount(codes[self.split.fit], minlength=len(cells)) + 0.5)[:, None]
        residuals = null_space((root * alone).T)
        directions, spreads, _ = np.linalg.svd(residuals @ (residuals * root).T / root)
        targets = (directions * spreads)[codes, : residuals.shape[1]].astype(np.float32)
        if not all(targets[rows].var(0).sum() > 1e-9 for rows in (self.split.fit, self.split.test)):
            return None  # one attribute decides the other
        found, _ = self._scores(targets, self.contest.winner(targets, families))
        return {"attributes": [a.name, b.name], **found}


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
    if z.categories is None:
        return ((z.values - z.values[split.fit].mean()) / z.values[split.fit].std())[:, None]
    count = len(z.categories)
    return np.eye(count, dtype=np.float32)[z.values, int(count == 2) :]


def _top(values: np.ndarray) -> float:
    """The level that 95% of the shuffles stay at or below."""
    return float(np.quantile(values[1:], 0.95))
