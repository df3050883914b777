"""How a model treats each group: a classifier's rates, a regression's errors, and their gaps."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import binomtest, t

from fare_lib.scoring.differences import group_means
from fare_lib.scoring.estimates import Comparison, Estimate, Extreme, Gap, GroupOutcomes, WorstGroup
from fare_lib.scoring.intervals import RESAMPLES
from fare_lib.scoring.rates import confusion_gap, count_outcomes, redraw

#: A rate from fewer rows than this is flagged.
SMALL_CELL = 30
#: The rates that are about the positive class.
POSITIVE_RATES = ("selection_rate", "true_positive_rate", "false_positive_rate")
#: These hold the share of every class. Any other rate is hits among hits and misses.
_EVERY_CLASS = ("selection", "confusion")
Arrays = dict[str, np.ndarray]


def compare_groups(
    *,
    labels: np.ndarray,
    predictions: np.ndarray,
    groups: np.ndarray,
    classes: list[str],
    names: list[str],
    seed: int = 0,
    positive: int | None = None,
    people: np.ndarray | None = None,
) -> Comparison:
    """Return each group's rates, and their gaps and ratios. Arrays are ``(n,)`` indices.

    Of two classes, the second is ``positive`` by default. With ``people``, whole people are
    resampled. A value that cannot be computed is None, and its ``reason`` says why. A gap in one
    rate is among the groups that have that rate.

    >>> y, groups = np.array([1, 0, 0, 0]), np.array([0, 0, 1, 1])
    >>> found = compare_groups(
    ...     labels=y, predictions=y, groups=groups, classes=["0", "1"], names=["A", "B"]
    ... )
    >>> found.gaps["equalized_odds"].reason
    "group 'B' has no row whose true class is '1'"
    """
    positive = 1 if positive is None and len(classes) == 2 else positive
    counts = count_outcomes(
        y_true=labels,
        y_pred=predictions,
        groups=groups,
        group_count=len(names),
        classes=len(classes),
    )
    by_person = None
    if people is not None:
        cells = np.ravel_multi_index((groups, labels, predictions), counts.shape)
        people = np.unique(people, return_inverse=True)[1]
        by_person = csr_array(
            (np.ones(len(cells)), (cells, people)), (counts.size, people.max() + 1)
        )
    table = _RateTable(counts, by_person, names, classes, positive, seed)

    gaps = {key: table.gap(key, value) for key, value in _gaps(table.rates).items()}
    ratios = {}
    for key in POSITIVE_RATES if positive is not None else ():
        reason = gaps.get(key, gaps["demographic_parity"]).reason
        ratios[key] = Estimate(None, None, reason) if reason else table.ratio(key)
    return Comparison([table.group(g) for g in range(len(names))], gaps, table.worst(), ratios)


def regression_measures(labels: np.ndarray, predictions: np.ndarray) -> Arrays:
    """Return, for each of a regression's gaps, the ``(n,)`` values whose means it compares."""
    errors = predictions - labels
    return {"mean_prediction": predictions, "mean_error": errors, "absolute_error": abs(errors)}


def compare_means(
    *,
    labels: np.ndarray,
    predictions: np.ndarray,
    groups: np.ndarray,
    names: list[str],
    seed: int = 0,
    people: np.ndarray | None = None,
) -> Comparison:
    """Return each group's means and their gaps, in the label's units.

    An error is the prediction less the label. Intervals are Student's, with each person's rows
    as one observation. A group of one person has none, and takes no part in the gaps.

    >>> y, groups = np.arange(6.0), np.arange(6) // 3
    >>> found = compare_means(labels=y, predictions=y + groups, groups=groups, names=["A", "B"])
    >>> found.gaps["mean_error"].value
    1.0
    """
    measures, rng = regression_measures(labels, predictions), np.random.default_rng([seed, 2])
    found = {key: group_means(v, groups, people, len(names)) for key, v in measures.items()}
    sizes = np.bincount(groups, minlength=len(names))

    def mean_of(key: str, g: int) -> Estimate:
        mean, error, count = (float(part[g]) for part in found[key])
        if count < 2:
            return Estimate(None, None, f"group {names[g]!r} has fewer than two people")
        half = float(t.ppf(0.975, count - 1) * error)
        return Estimate(mean, [mean - half, mean + half], None)

    def gap_in(key: str) -> Gap:
        means, spreads, counts = (part[found[key].people > 1] for part in found[key])
        if len(means) < 2:
            return Gap(None, None, "only one group has two people or more")
        noise = spreads * rng.standard_t(counts - 1, (RESAMPLES, len(means)))
        value, chances = float(np.ptp(means)), np.ptp(noise, axis=1)
        gap = Gap(value, _around(value, chances, np.inf), None, chance=_upper(chances))
        gap.lowest, gap.highest = _ends(found[key].values, names)
        return gap

    outcomes = [
        GroupOutcomes(name, size, size, **{key: mean_of(key, g) for key in measures})  # type: ignore[arg-type]
        for g, (name, size) in enumerate(zip(names, sizes.tolist(), strict=True))
    ]
    return Comparison(outcomes, {key: gap_in(key) for key in measures})


class _RateTable:
    """A classifier's rates and their bootstrap, all from one table of counts.

    ``counts[g, y, p]`` is the number of rows in group g whose class is y and whose prediction is
    p. ``by_person`` holds the same counts, flattened, with a column for each person.
    """

    def __init__(
        self,
        counts: np.ndarray,
        by_person: csr_array | None,
        names: list[str],
        classes: list[str],
        positive: int | None,
        seed: int,
    ) -> None:
        self.counts, self.by_person = counts, by_person
        self.names, self.classes, self.positive = names, classes, positive
        self.present = np.flatnonzero(counts.sum((1, 2)))
        self.true = np.flatnonzero(counts.sum((0, 2)))  # a class may be only ever predicted
        self.tallies = _tallies(counts, positive)
        self.rates = _shares(self.tallies)

        rng, errors, draws = np.random.default_rng([seed, 2]), [], []
        for again in self._resampled(rng):
            errors.append(_gaps({key: again[key] - rate for key, rate in self.rates.items()}))
            draws.append({key: rate for key, rate in again.items() if key not in _EVERY_CLASS})
        self.draws, self.errors = _stacked(draws), _stacked(errors)
        self.chances = _stacked(list(self._alike(rng))) if by_person is None else self.errors

    def group(self, g: int) -> GroupOutcomes:
        sizes = self.counts[g, self.true].sum(1)
        found = GroupOutcomes(self.names[g], int(sizes.sum()), int(sizes.min()))
        found.accuracy = self._rate("accuracy", g)
        if self.positive is not None:
            found.selection_rate = self._rate("selection_rate", g)
            found.true_positive_rate = self._rate("true_positive_rate", g)
            found.false_positive_rate = self._rate("false_positive_rate", g)
        if len(self.classes) > 2:
            found.recall = {name: self._rate("recall", g, c) for c, name in enumerate(self.classes)}
        return found

    def gap(self, key: str, value: np.ndarray) -> Gap:
        if len(self.present) < 2:
            return Gap(None, None, "only one group has rows")
        rates = self.rates.get(key, self.rates["confusion"][:, self.true])
        if np.isnan(value) or (key in POSITIVE_RATES and np.isfinite(rates).sum() < 2):
            lacking = next(int(g) for g in self.present if np.isnan(rates[g]).any())
            return Gap(None, None, self._lacks(key, lacking))
        interval = _around(float(value), self.errors[key])
        gap = Gap(float(value), interval, None, chance=_upper(self.chances[key]))
        if key != "equalized_odds":  # that one is a mean over classes
            rates = self.rates["selection" if key == "demographic_parity" else key]
            label = self.positive or 0
            if rates.ndim > 1:
                label = label if len(self.classes) == 2 else int(_spans(rates).argmax())
                rates = rates[:, label]
            gap.class_ = self.classes[label]
            gap.lowest, gap.highest = _ends(rates, self.names)
        return gap

    def ratio(self, key: str) -> Estimate:
        """The lowest rate over the highest, with :func:`_around`'s margin on the logarithms."""
        known = np.isfinite(self.rates[key])
        rates, draws = self.rates[key][known], self.draws[key][:, known]
        if not rates.max():
            return Estimate(None, None, "that rate is 0 in every group")
        value = float(rates.min() / rates.max())
        if not value:
            return Estimate(value, [0.0, _upper(draws.min(1) / draws.max(1))], None)
        factor = float(np.exp(_upper(np.ptp(np.log(draws / rates), axis=1))))
        return Estimate(value, [value / factor, min(value * factor, 1.0)], None)

    def worst(self) -> WorstGroup:
        lowest, _ = _ends(self.rates["accuracy"], self.names)
        errors = np.abs(self.draws["accuracy"] - self.rates["accuracy"])[:, self.present].max(1)
        return WorstGroup(lowest.value, _around(lowest.value, errors), None, lowest.name)

    def _rate(self, key: str, *place: int) -> Estimate:
        """Give Wilson's interval to independent rows, and the resamples' to people."""
        misses, hits = self.tallies[key][place].tolist()
        if not hits + misses:
            return Estimate(None, None, self._lacks(key, *place))
        value = hits / (hits + misses)
        if self.by_person is None:
            low, high = binomtest(hits, hits + misses).proportion_ci(method="wilson")
        else:
            low, high = np.quantile(np.moveaxis(self.draws[key], 0, -1)[place], [0.025, 0.975])
        return Estimate(value, [float(min(low, value)), float(max(high, value))], None)

    def _lacks(self, key: str, group: int, label: int | None = None) -> str:
        """Say why a group has no such rate."""
        name = self.names[group]
        if key in ("accuracy", "selection_rate"):
            return f"group {name!r} has no rows"
        if label is None:
            lacking = np.flatnonzero(self.counts[group].sum(1) == 0).tolist()
            empty = [c for c in lacking if c in self.true or c == self.positive]
            needed = [c for c in empty if (c == self.positive) == (key == "true_positive_rate")]
            label = int([*needed, *empty, 0][0])
        return f"group {name!r} has no row whose true class is {self.classes[label]!r}"

    def _resampled(self, rng: np.random.Generator) -> Iterator[Arrays]:
        """Yield the rates under Rubin's bootstrap, which gives each person a random weight.

        Each rate also gets one imaginary person, spread over its outcomes. Without that, 5 hits
        out of 5 would count as a certain 100%.
        """
        people = self.counts.sum() if self.by_person is None else self.by_person.shape[1]
        rows_each = self.counts.sum() / people
        for _ in range(RESAMPLES):
            if self.by_person is None:
                weighted = rng.gamma(self.counts)  # the sum of each cell's exponential weights
            else:
                weighted = self.by_person @ rng.exponential(size=people)
            tallies = _tallies(weighted.reshape(self.counts.shape), self.positive)
            for key, tally in tallies.items():
                tallies[key] = tally + rows_each * rng.gamma(1 / tally.shape[-1], size=tally.shape)
            yield _shares(tallies)

    def _alike(self, rng: np.random.Generator) -> Iterator[Arrays]:
        """Yield gaps between groups that share the pooled rates. Noise alone makes a gap."""
        given = self.counts.sum(1)
        for _ in range(RESAMPLES):
            tallies = _tallies(redraw(self.counts, rng, self.counts.sum(0)), self.positive)
            yield _gaps(_shares(tallies | {"selection": redraw(given, rng, given.sum(0))}))


def _tallies(counts: np.ndarray, positive: int | None) -> Arrays:
    """Return, for each rate, its outcomes along the last axis. A pair is misses, then hits."""
    sizes, right, given = counts.sum(2), counts.diagonal(axis1=1, axis2=2), counts.sum(1)
    pairs = {"accuracy": (right.sum(1), sizes.sum(1))}
    if counts.shape[1] > 2:
        pairs["recall"] = right, sizes
    if positive is not None:
        hits, chosen, deserving = right[:, positive], given[:, positive], sizes[:, positive]
        pairs["selection_rate"] = chosen, sizes.sum(1)
        pairs["true_positive_rate"] = hits, deserving
        pairs["false_positive_rate"] = chosen - hits, sizes.sum(1) - deserving
    tallies = {
        key: np.stack([total - hits, hits], -1).clip(0) for key, (hits, total) in pairs.items()
    }
    return tallies | {"selection": given, "confusion": counts}


def _shares(tallies: Arrays) -> Arrays:
    with np.errstate(invalid="ignore"):
        shares = {key: tally / tally.sum(-1, keepdims=True) for key, tally in tallies.items()}
    return {k: v if k in _EVERY_CLASS else v[..., 1] for k, v in shares.items()}


def _gaps(rates: Arrays) -> Arrays:
    rates = {key: rate[~np.isnan(rates["accuracy"])] for key, rate in rates.items()}
    confusion = rates["confusion"]
    confusion = confusion[:, ~np.isnan(confusion).all((0, 2))]  # classes that are ever true
    gaps = {
        "demographic_parity": np.ptp(rates["selection"], axis=0).max(),
        "equalized_odds": confusion_gap(confusion),
    }
    if "recall" in rates:
        gaps["recall"] = _spans(rates["recall"]).max()
    return gaps | {key: _spans(rates[key]) for key in POSITIVE_RATES[1:] if key in rates}


def _spans(rates: np.ndarray) -> np.ndarray:
    """The gap in each column of ``(groups, classes)`` rates, among the groups that have one."""
    return np.nan_to_num(np.fmax.reduce(rates) - np.fmin.reduce(rates))


def _ends(values: np.ndarray, names: list[str]) -> tuple[Extreme, Extreme]:
    """The lowest and the highest of the groups that have a value."""
    low, high = np.nanargmin(values), np.nanargmax(values)
    return Extreme(names[low], float(values[low])), Extreme(names[high], float(values[high]))


def _around(value: float, errors: np.ndarray, most: float = 1.0) -> list[float]:
    """Give ``value`` a margin that covers 95% of the resamples' errors.

    Percentiles of a resampled gap would sit too high, and never include 0. By the triangle
    inequality a gap is off by at most the gap of the rates' errors, so that is what we resample.
    """
    return np.clip([value - _upper(errors), value + _upper(errors)], 0, most).tolist()


def _upper(draws: np.ndarray) -> float:
    return float(np.quantile(draws, 0.95))


def _stacked(draws: list[Arrays]) -> Arrays:
    return {key: np.stack([draw[key] for draw in draws]) for key in draws[0]}
