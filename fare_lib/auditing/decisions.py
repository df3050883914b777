"""The second half of an audit: predictions of a label, and how each group fares under them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any
from warnings import catch_warnings

import numpy as np
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fare_lib.reading.labels import Judged
from fare_lib.scoring.contest import predict_rows
from fare_lib.scoring.findings import Estimate, as_dict
from fare_lib.scoring.gaps import SMALL_CELL, compare_groups, compare_means
from fare_lib.scoring.intervals import resampled_r2
from fare_lib.scoring.ridge import Ridge
from fare_lib.scoring.whitening import Features
from fare_lib.tables.attributes import Column
from fare_lib.tables.columns import MAX_CATEGORIES
from fare_lib.tables.people import Split

LABEL_PROBE_STEPS = 200
#: Pairs of attributes are compared when there are at most this many.
MOST_CROSSED = 4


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
    probe = LogisticRegression(solver=solver, max_iter=LABEL_PROBE_STEPS)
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
    warnings: list[str] = field(default_factory=list)

    def compare(self, attributes: list[Column], *, collapsed: bool) -> dict[str, Any]:
        """Score the predictions, and compare the groups of each attribute and intersection."""
        label = self.judged.label
        found: dict[str, Any] = {"label": label.name, "classes": label.categories}
        found |= {"rows": len(self.rows), **(self._accuracy() if label.categories else self._r2())}
        score, floor = (
            (found["accuracy"], found["majority"]) if label.categories else (found["r2"], 0)
        )
        if useless := score["interval"][0] <= floor:
            rival = "naming the commonest class" if label.categories else "guessing the mean"
            kind = "classifier" if label.categories else "regression"
            self.warnings.append(
                f"The {kind} does not clearly beat always {rival}, "
                "so small gaps between the groups do not show that it is fair."
            )
        groupings = found["groupings"] = {}
        for title, groups, names in self._groupings(attributes):
            grouping = groupings[title] = self._by_group(groups[self.rows], names)
            grouping["is_intersection"] = all(title != z.name for z in attributes)
            if collapsed and (useless or np.ptp(self.predicted) == 0):
                for part in ("gaps", "ratios"):
                    nothing = as_dict(Estimate(None, None, "the embeddings have collapsed"))
                    grouping[part] = dict.fromkeys(grouping.get(part, ()), nothing)
            if small := sum(group["smallest_cell"] < SMALL_CELL for group in grouping["groups"]):
                self.warnings.append(
                    f"{title}: small cells. {small} of {len(names)} groups have fewer than "
                    f"{SMALL_CELL} rows{' of some class' * bool(label.categories)}, so their "
                    "rates, and the gaps, are unreliable."
                )
        gaps = [
            gap for one in groupings.values() for gap in one["gaps"].values() if "chance" in gap
        ]
        for gap in gaps:  # one of many gaps passes its 95% level by luck, so ask for more
            stricter = norm.isf(0.025 / len(gaps)) / norm.isf(0.025)
            gap["beyond_chance"] = bool(gap["value"] > stricter * gap["chance"] + 1e-9)
        return found

    def _accuracy(self) -> dict[str, Any]:
        label, positive, scores = self.judged.label, self.judged.positive, self.judged.scores
        truth = label.values[self.rows]
        (everyone,) = self._by_group(np.zeros_like(truth), ["all"])["groups"]
        found = {
            "accuracy": everyone["accuracy"],
            "majority": float(np.bincount(truth).max() / len(truth)),
            "positive": None if positive is None else (label.categories or [])[positive],
            "positive_is_chosen": self.judged.is_chosen,
        }
        if scores is not None:
            found |= {"threshold": self.judged.threshold, "auc": everyone["auc"]}
            if (everyone["auc"] or 0.5) < 0.5:
                self.warnings.append(
                    f"Higher scores were taken to mean {found['positive']!r}, but their AUC is "
                    f"{everyone['auc']:.2f}. Name the class that they mean "
                    "with positive= (--positive)."
                )
        return found

    def _r2(self) -> dict[str, Any]:
        truth, rng = self.judged.label.values[self.rows], np.random.default_rng([self.seed, 3])
        if np.ptp(truth) == 0:
            raise ValueError(
                f"column {self.judged.label.name!r} has one value in the held-out rows"
            )
        people = self.rows if self.people is None else self.people
        (r2,), draws = resampled_r2(truth[:, None], [self.predicted[:, None]], people, rng)
        interval = np.quantile(draws, [0.025, 0.975]).tolist()
        return {"r2": {"value": float(r2), "interval": interval, "reason": None}}

    def _by_group(self, groups: np.ndarray, names: list[str]) -> dict[str, Any]:
        label, positive, scores = self.judged.label, self.judged.positive, self.judged.scores
        shared: dict[str, Any] = {"labels": label.values[self.rows], "predictions": self.predicted}
        shared |= {"groups": groups, "names": names, "seed": self.seed, "people": self.people}
        if label.categories is None:
            return as_dict(compare_means(**shared))
        found = as_dict(compare_groups(**shared, classes=label.categories, positive=positive))
        for number, group in enumerate(found["groups"] if scores is not None else ()):
            rows = self.rows[groups == number]
            truth = label.values[rows] == positive
            has_both = truth.any() and not truth.all()
            group["auc"] = (
                float(roc_auc_score(truth, np.asarray(scores)[rows])) if has_both else None
            )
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
