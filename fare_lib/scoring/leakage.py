"""How much of each attribute, each group and each pair of attributes the embeddings reveal."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from fare_lib.scoring.contest import Contest, Probe, predict_rows, side_by_side
from fare_lib.scoring.findings import (
    AttributeLeak,
    CurvePoint,
    Dependence,
    GroupLeak,
    PairLeak,
    ProbeScore,
    Reading,
    Significance,
)
from fare_lib.scoring.intervals import resampled_r2
from fare_lib.scoring.questions import Question, about_pairs, about_values, follow_ups
from fare_lib.scoring.significance import (
    DEPENDENCE_ROWS,
    LEVEL,
    Tests,
    centred_kernel,
    chance_level,
    hsic,
    shuffled_orders,
)
from fare_lib.scoring.whitening import Features, Predictor
from fare_lib.tables.attributes import Column
from fare_lib.tables.columns import MAX_CATEGORIES
from fare_lib.tables.people import Split

#: The tests shuffle at most this many people.
SHUFFLED_ROWS = 30_000
#: A score is still rising if doubling the rows adds this much, and more than noise.
RISE = 0.01
#: If attributes have this R², their bands or pair can add little news, so two quick probes try.
PLAIN_LEAK, QUICK_PROBES = 0.3, [("curve", 0), ("kernel", 2)]


class Examination:
    """Probes and tests on one split. ``people`` numbers each row's person, and none straddles it.

    Scores use every held-out row, and resample whole people. Tests use one row of each person.
    A question's *guesses* are the held-out predictions of the linear probe, of the winner with a
    quarter and a half of the rows, and of the winner itself.
    """

    def __init__(self, features: Features, split: Split, people: np.ndarray, seed: int) -> None:
        self.features, self.split, self.people = features, split, people
        self.contest, self.tests = Contest(features, split.fit, split.tune, seed), Tests()
        self.rng = np.random.default_rng([seed, 1])
        self.tested = np.flatnonzero(~pd.Series(people[split.test]).duplicated())[:SHUFFLED_ROWS]
        self.orders = shuffled_orders(len(self.tested), self.rng)
        self.smaller = [self.contest.on_fewer_rows(share) for share in (0.25, 0.5)]

    def run(self, attributes: list[Column]) -> tuple[dict[str, AttributeLeak], dict[str, PairLeak]]:
        """Return what is found of each attribute and of each pair, with a ``verdict``."""
        found, pairs = {z.name: self._attribute(z) for z in attributes}, {}
        for a, b, question in about_pairs(attributes):
            least = min(found[z.name].nonlinear.r2 for z in (a, b))
            scores = self._scores(question.targets, *self._ask(question, known=least))
            pairs[f"{a.name} & {b.name}"] = PairLeak([a.name, b.name], *scores)

        self.tests.adjust()
        for leak in found.values():
            groups, readings = (leak.groups or {}).values(), (leak.readings or {}).values()
            for group in groups:
                group.exposed = group.adjusted_p <= LEVEL
            if leak.readings and "groups" in leak.readings:
                leak.readings["groups"].adjusted_p = min(group.adjusted_p for group in groups)
            tests = leak.linear, leak.nonlinear, leak.dependence, *groups, *readings
            leak.verdict = _verdict(*tests)
        for pair in pairs.values():
            pair.verdict = _verdict(pair.linear, pair.nonlinear)
        return found, pairs

    def _predict(self, predict: Predictor) -> np.ndarray:
        return predict_rows(predict, self.features, self.split.test)

    def _ask(self, question: Question, known: float = 0.0) -> tuple[Probe, list[np.ndarray]]:
        """Hold the contest, and return its guesses. An R² of ``known`` is found already."""
        targets = question.targets
        if known > PLAIN_LEAK:
            probe = self.contest.among(targets, QUICK_PROBES)
        else:
            probe = self.contest.winner(targets)
        fewer = side_by_side(*(partial(c.among, targets, probe.helpful) for c in self.smaller))
        probes = [probe.linear, *(one.predict for one in fewer), probe.predict]
        return probe, [self._predict(one) for one in probes]

    def _attribute(self, z: Column) -> AttributeLeak:
        check_varies(z, self.split)
        question = about_values(z, self.split.fit)
        probe, guesses = self._ask(question)
        linear, best = self._scores(question.targets, probe, guesses)
        found = AttributeLeak("continuous", None, linear, best, self._dependence(z))
        found.readings = take_readings(question, guesses, self.split, self.people, self.rng)
        for other in follow_ups(z):
            found.readings |= self._follow_up(other, known=best.r2)
        if z.categories is None:
            return found

        both = [guesses[0], guesses[-1]]
        if len(z.categories) == 2:
            both = [np.hstack([1 - guess, guess]) for guess in both]
        found.groups = self._groups(z.categories, z.values[self.split.test], both, [linear, best])
        found.type, found.categories = "categorical", [*z.categories, *z.absent]
        return found

    def _follow_up(self, question: Question, known: float) -> dict[str, Reading]:
        guesses = self._ask(question, known)[1]
        readings = take_readings(question, guesses, self.split, self.people, self.rng)
        for kind, (weights, _) in question.readings.items():
            own = weights.any(1)
            truth = question.targets[self.split.test][:, own]
            self.tests.add(readings[kind], self._shuffled(truth, guesses[-1][:, own]))
        return readings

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
        self, targets: np.ndarray, probe: Probe, guesses: list[np.ndarray]
    ) -> tuple[ProbeScore, ProbeScore]:
        """Both probes' R², with its interval, and against the same predictions when shuffled."""
        truth, found = targets[self.split.test].astype(np.float64), []
        scores, draws = resampled_r2(truth, guesses, self.people[self.split.test], self.rng)
        scores, draws = scores.clip(0), draws.clip(0)
        for place in (0, -1):
            shuffled = self._shuffled(truth, guesses[place])
            interval = np.quantile(draws[:, place], [0.025, 0.975]).tolist()
            chance = (
                max(chance_level(shuffled), 0.0) if np.ptp(truth[self.tested], 0).any() else 0.0
            )
            found.append(ProbeScore(float(scores[place]), interval, chance))
            self.tests.add(found[-1], shuffled)
        linear, best = found
        rows = [len(contest.fit) for contest in (*self.smaller, self.contest)]
        best.family, best.tuning = probe.family, probe.tuning
        best.curve = list(map(CurvePoint, rows, scores[1:].tolist()))
        best.rising = _is_rising(scores, draws)
        return linear, best

    def _shuffled(self, truth: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Return the R² of the held-out ``guess``, for each order of the true rows."""
        values, codes = np.unique(truth[self.tested].astype(float), axis=0, return_inverse=True)
        codes, guess, orders = codes.ravel(), guess[self.tested].astype(float), self.orders
        if len(values) <= MAX_CATEGORIES:  # looking products up is quicker than making them
            products, rows = guess @ values.T, np.arange(len(guess))
            overlap = np.array([products[rows, codes[order]].sum() for order in orders])
        else:
            overlap = np.array([np.vdot(guess, values[codes[order]]) for order in orders])
        errors = np.square(values[codes]).sum() + np.square(guess).sum() - 2 * overlap
        return 1 - errors / (len(guess) * values[codes].var(0).sum() or np.inf)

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


def quick_readings(
    contest: Contest, attributes: list[Column], split: Split, people: np.ndarray
) -> Iterator[Reading]:
    """Yield an examination's scores, with no tests or curves. Attributes' values come first."""

    def questions() -> Iterator[tuple[str | None, Question]]:
        yield from ((z.name, about_values(z, split.fit)) for z in attributes)
        yield from ((None, question) for z in attributes for question in follow_ups(z))
        yield from ((f"{a.name} & {b.name}", pair) for a, b, pair in about_pairs(attributes))

    rng = np.random.default_rng([contest.seed, 1])
    for name, question in questions():
        probe = contest.winner(question.targets)
        guesses = [
            predict_rows(p, contest.features, split.test) for p in (probe.linear, probe.predict)
        ]
        if name is not None:
            truth = question.targets[split.test]
            scores, draws = resampled_r2(truth, guesses, people[split.test], rng)
            yield _reading([name], scores[:, None], draws[..., None])
        yield from take_readings(question, guesses, split, people, rng).values()


def take_readings(
    question: Question,
    guesses: list[np.ndarray],
    split: Split,
    people: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Reading]:
    """Score each kind of reading by the first and the last of the held-out ``guesses``."""
    found = {}
    for kind, (weights, names) in question.readings.items():
        weights = weights.astype(np.float32)
        truth, *guessed = (part @ weights for part in (question.targets[split.test], *guesses))
        scores, draws = resampled_r2(truth, guessed, people[split.test], rng, pooled=False)
        found[kind] = _reading(names, scores, draws)
    return found


def _reading(names: list[str], scores: np.ndarray, draws: np.ndarray) -> Reading:
    scores, draws = scores.clip(0), draws.clip(0)
    best = scores[[0, -1]].max(0)
    ends = np.quantile(draws[:, [0, -1]], [0.025, 0.975], axis=0).max((1, 2))
    rising = len(scores) > 2 and _is_rising(scores, draws)
    return Reading(names[best.argmax()], float(best.max()), ends.tolist(), rising)


def check_varies(z: Column, split: Split) -> None:
    """Refuse an attribute that a probe could not learn, or could not be scored on."""
    for rows, role in ((split.fit, "fitting"), (split.test, "held-out")):
        if np.ptp(z.values[rows]) == 0:
            raise ValueError(f"column {z.name!r} has one value in the {role} rows; more are needed")


def _is_rising(scores: np.ndarray, draws: np.ndarray) -> bool:
    """Say whether the highest score of the last guess clearly beats that of the one before."""
    scores = scores.reshape(len(scores), -1).max(-1)
    draws = draws.reshape(*draws.shape[:2], -1).max(-1)
    is_clear = np.quantile(draws[:, -1] - draws[:, -2], 0.05) > 0
    return bool(scores[-1] - scores[-2] > RISE and is_clear)


def _verdict(*tests: Significance) -> str:
    return "leaks" if min(test.adjusted_p for test in tests) <= LEVEL else "not found"
