"""The second half of an audit: predictions of a label, and how each group fares under them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from warnings import catch_warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

from fare_lib.auditing.outcomes import (
    Classified,
    Grouping,
    Outcomes,
    Regressed,
    ScoredGroup,
    Thresholded,
)
from fare_lib.reading.labels import Judged
from fare_lib.scoring.contest import predict_rows
from fare_lib.scoring.differences import clear_gaps
from fare_lib.scoring.estimates import Comparison, Estimate, Gap
from fare_lib.scoring.gaps import SMALL_CELL, compare_groups, compare_means, regression_measures
from fare_lib.scoring.intervals import resampled_r2
from fare_lib.scoring.probes import logistic_regression
from fare_lib.scoring.ridge import Ridge
from fare_lib.scoring.whitening import Features
from fare_lib.tables.attributes import Column
from fare_lib.tables.columns import MAX_CATEGORIES
from fare_lib.tables.people import Split

LABEL_PROBE_STEPS = 200
#: Pairs of attributes are compared when there are at most this many.
MOST_CROSSED = 4
#: Where all groups are treated alike, at most this share of audits call any gap beyond chance.
FALSE_ALARMS = 0.05
_USELESS = (
    "The {} does not clearly beat always {}, "
    "so small gaps between the groups do not show that it is fair."
)


def predict_label(features: Features, label: Column, split: Split) -> np.ndarray:
    """Predict the held-out rows' labels, by logistic regression or by ridge regression."""
    train = np.r_[split.fit, split.tune]
    if np.ptp(label.values[train]) == 0:
        raise ValueError(f"column {label.name!r} has one class in the fitting rows")
    if label.categories is None:
        ridge = Ridge(features, train).fit(label.values[:, None])
        return predict_rows(ridge, features, split.test).ravel()
    # Newton's method needs a few steps where L-BFGS needs hundreds, but each is cubic in the width.
    is_tall = len(label.categories) == 2 and 20 * features.standard.shape[1] < len(train)
    solver = "newton-cholesky" if is_tall and features.standard.shape[1] <= 1024 else "lbfgs"
    probe = logistic_regression(1.0, steps=LABEL_PROBE_STEPS, solver=solver)
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # its accuracy is reported
        probe.fit(features.standard[train], label.values[train])
    return probe.predict(features.standard[split.test])


@dataclass
class Decisions:
    """The predictions for some ``rows``, whose ``people`` are given if any has several."""

    judged: Judged
    predicted: np.ndarray
    rows: np.ndarray
    people: np.ndarray | None
    seed: int
    warnings: list[str]

    def compare(self, attributes: list[Column], *, collapsed: bool) -> Classified | Regressed:
        """Score the predictions, and compare the groups of each attribute and intersection."""
        label = self.judged.label
        common = Outcomes(
            label=label.name,
            classes=label.categories,
            rows=len(self.rows),
            classifier="probe" if self.judged.predictions is None else "given",
            groupings={},
        )
        found: Classified | Regressed
        if label.categories is None:
            found, is_useless = self._regressed(common)
        else:
            found, is_useless = self._classified(common)
        groupings = list(self._groupings(attributes))
        for title, groups, names in groupings:
            is_intersection = all(title != z.name for z in attributes)
            compared = self._by_group(groups[self.rows], names)
            grouping = Grouping(**vars(compared), is_intersection=is_intersection)
            if collapsed and (is_useless or np.ptp(self.predicted) == 0):
                nothing = Gap(None, None, "the embeddings have collapsed")
                grouping.gaps = dict.fromkeys(grouping.gaps, nothing)
                grouping.ratios = dict.fromkeys(grouping.ratios or (), nothing)
            self._test(grouping.gaps, groups[self.rows], names, FALSE_ALARMS / len(groupings))
            found.groupings[title] = grouping
            small = sum(group.smallest_cell < SMALL_CELL for group in grouping.groups)
            if small:
                rows = "rows of some class" if label.categories else "rows"
                self.warnings.append(
                    f"{title}: small cells. {small} of {len(names)} groups have fewer than "
                    f"{SMALL_CELL} {rows}, so their rates, and the gaps, are unreliable."
                )
        return found

    def _test(
        self, gaps: dict[str, Gap], groups: np.ndarray, names: list[str], level: float
    ) -> None:
        """Mark the gaps in which two groups clearly differ, sharing ``level`` between them."""
        tested = {key: gap for key, gap in gaps.items() if gap.value is not None}
        odds = tested.pop("equalized_odds", None)
        for key, gap in tested.items():
            classes, clear = self._classes_of(key), []
            for code, name in classes.items():
                values, rows = self._averaged(key, code)
                people = None if self.people is None else self.people[rows]
                share = level / len(tested) / len(classes)
                found = clear_gaps(values[rows], groups[rows], people, names, share)
                clear += [replace(one, class_=name) for one in found]
            gap.clearest = max(clear, key=lambda one: one.interval or [], default=None)
            gap.beyond_chance = bool(clear)
        if odds:  # it is a mean of the gaps in error rates
            odds.beyond_chance = any(
                gap.beyond_chance for key, gap in tested.items() if key != "demographic_parity"
            )

    def _classes_of(self, key: str) -> dict[int | None, str | None]:
        """Return the classes that a gap is about, by their codes. A regression's is about none."""
        classes, positive = self.judged.label.categories, self.judged.positive
        if classes is None:
            return {None: None}
        if positive is None or (len(classes) > 2 and key in ("demographic_parity", "recall")):
            return dict(enumerate(classes))
        return {positive: classes[positive]}

    def _averaged(self, key: str, code: int | None) -> tuple[np.ndarray, np.ndarray | slice]:
        """Return the values whose means a gap compares, and the rows that count."""
        truth, predicted = self.judged.label.values[self.rows], self.predicted
        if code is None:
            return regression_measures(truth, predicted)[key], slice(None)
        if key == "demographic_parity":
            return predicted == code, slice(None)
        return predicted == code, (truth == code) != (key == "false_positive_rate")

    def _classified(self, common: Outcomes) -> tuple[Classified, bool]:
        """Add the accuracy, and say whether it is no better than guessing."""
        judged, truth = self.judged, self.judged.label.values[self.rows]
        (everyone,) = self._by_group(np.zeros_like(truth), ["all"]).groups
        assert everyone.accuracy and everyone.accuracy.interval and common.classes
        found = Classified(
            **vars(common),
            accuracy=everyone.accuracy,
            majority=float(np.bincount(truth).max() / len(truth)),
            positive=None if judged.positive is None else common.classes[judged.positive],
            positive_is_chosen=judged.is_chosen,
        )
        if isinstance(everyone, ScoredGroup):
            assert judged.threshold is not None and judged.predicts is not None
            meant, auc = common.classes[judged.predicts], everyone.auc
            found = Thresholded(**vars(found), threshold=judged.threshold, auc=auc, predicts=meant)
            if auc is not None and auc < 0.5:
                self.warnings.append(
                    f"Higher scores were taken to mean {meant!r}, but their AUC is {auc:.2f}. "
                    "Name the class that they mean with predicts= (--predicts)."
                )
        is_useless = everyone.accuracy.interval[0] <= found.majority
        if is_useless:
            self.warnings.append(_USELESS.format("classifier", "naming the commonest class"))
        return found, is_useless

    def _regressed(self, common: Outcomes) -> tuple[Regressed, bool]:
        """Add the R², and say whether it is no better than guessing."""
        truth, rng = self.judged.label.values[self.rows], np.random.default_rng([self.seed, 3])
        if np.ptp(truth) == 0:
            raise ValueError(f"column {common.label!r} has one value in the held-out rows")
        people = self.rows if self.people is None else self.people
        (r2,), draws = resampled_r2(truth[:, None], [self.predicted[:, None]], people, rng)
        low, high = np.quantile(draws, [0.025, 0.975]).tolist()
        if low <= 0:
            self.warnings.append(_USELESS.format("regression", "guessing the mean"))
        return Regressed(**vars(common), r2=Estimate(float(r2), [low, high], None)), low <= 0

    def _by_group(self, groups: np.ndarray, names: list[str]) -> Comparison:
        label, positive, scores = self.judged.label, self.judged.positive, self.judged.scores
        compare: Callable[..., Comparison] = compare_means
        if label.categories is not None:
            compare = partial(compare_groups, classes=label.categories, positive=positive)
        found = compare(
            labels=label.values[self.rows],
            predictions=self.predicted,
            groups=groups,
            names=names,
            seed=self.seed,
            people=self.people,
        )
        if scores is not None:
            for number, group in enumerate(found.groups):
                rows = self.rows[groups == number]
                truth = label.values[rows] == self.judged.predicts
                has_both = truth.any() and not truth.all()
                auc = float(roc_auc_score(truth, scores[rows])) if has_both else None
                found.groups[number] = ScoredGroup(**vars(group), auc=auc)
        return found

    def _groupings(self, attributes: list[Column]) -> Iterator[tuple[str, np.ndarray, list[str]]]:
        """Yield each attribute's groups, then each pair's, then those of all together."""
        chosen: list[tuple[Column, ...]] = [(z,) for z in attributes]
        chosen += combinations(attributes, 2) if len(attributes) <= MOST_CROSSED else []
        chosen += [tuple(attributes)] if len(attributes) > 2 else []
        if len(attributes) > MOST_CROSSED:
            self.warnings.append(
                "Pairs of attributes were not compared: there are more than four attributes."
            )
        for columns in chosen:
            title = " & ".join(z.name for z in columns)
            codes, names = zip(*(z.grouped() for z in columns), strict=True)
            groups = np.zeros(len(codes[0]), np.int64)
            for more in codes:
                _, firsts, groups = np.unique(
                    groups * (more.max() + 1) + more, return_index=True, return_inverse=True
                )
            if len(firsts) > MAX_CATEGORIES:
                self.warnings.append(f"{title}: {len(firsts):,} groups are too many to compare.")
                continue
            named = [" & ".join(n[c[i]] for c, n in zip(codes, names, strict=True)) for i in firsts]
            yield title, groups, named + list(columns[0].absent if len(columns) == 1 else ())
