"""How the groups fare under some predictions, as objects. Their fields are keys of the JSON."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fare_lib.scoring.estimates import Comparison, Estimate, Extreme, Gap, GroupOutcomes
from fare_lib.scoring.gaps import SMALL_CELL

#: The first lines name one gap of each of these kinds.
_KINDS_OF_GAP = (
    ["demographic_parity"],
    ["true_positive_rate", "false_positive_rate", "recall"],
    ["mean_prediction"],
    ["mean_error"],
    ["absolute_error"],
)
_ANY_KIND = [key for keys in _KINDS_OF_GAP for key in keys]


class NamedGap(NamedTuple):
    """A gap, with the ``title`` of its grouping, such as ``sex``, and the ``key`` of its kind."""

    title: str
    key: str
    gap: Gap


class Ratio(NamedTuple):
    """The lowest rate of the positive class over the highest, among one grouping's groups."""

    value: float
    title: str
    lowest: Extreme
    highest: Extreme


@dataclass(kw_only=True)
class ScoredGroup(GroupOutcomes):
    """A group under a user's own scores. It has no AUC if its rows are all of one class."""

    auc: float | None


@dataclass(kw_only=True)
class Grouping(Comparison):
    """The groups of one attribute, or those of an intersection of several."""

    groups: list[ScoredGroup | GroupOutcomes]
    is_intersection: bool = False


@dataclass(kw_only=True)
class Outcomes:
    """Predictions of a label. The ``classifier`` is the audit's own ``probe``, or ``given``."""

    label: str
    classes: list[str] | None
    rows: int
    classifier: str
    groupings: dict[str, Grouping]

    def gaps(self) -> list[Gap]:
        """Return every gap of every grouping."""
        return [gap for grouping in self.groupings.values() for gap in grouping.gaps.values()]

    def largest_gap(
        self, keys: Collection[str] = _ANY_KIND, *, singles: bool = False
    ) -> NamedGap | None:
        """Return the largest gap of these kinds. With ``singles``, intersections are left out."""
        gaps = (
            g
            for g in self._named(keys)
            if not (singles and self.groupings[g.title].is_intersection)
        )
        return max(gaps, key=lambda one: one.gap.value or 0, default=None)

    def clearest_gap(self, keys: Collection[str] = _ANY_KIND) -> NamedGap | None:
        """Return the gap beyond chance whose interval starts highest, if there is one.

        An intersection's groups are small, so it wins only if it is clearly the widest.
        """
        clear = [  # version 2 of the JSON judged only the groups at a gap's ends
            NamedGap(title, key, gap.clearest or gap)
            for title, key, gap in self._named(keys)
            if gap.beyond_chance
        ]

        def firmness(one: NamedGap) -> float:
            return one.gap.interval[0] if one.gap.interval else 0

        best = max(clear, key=firmness, default=None)
        singles = (one for one in clear if not self.groupings[one.title].is_intersection)
        single = max(singles, key=firmness, default=None)
        return single if best and single and (single.gap.value or 0) >= firmness(best) else best

    def headlines(self) -> Iterator[tuple[NamedGap, NamedGap | None]]:
        """Yield the clearest gap of each kind that has one, and the largest of that kind."""
        for keys in _KINDS_OF_GAP:
            if clearest := self.clearest_gap(keys):
                yield clearest, self.largest_gap(keys)

    def selection_ratio(self, title: str | None = None) -> Ratio | None:
        """Return the lowest selection ratio of any single attribute, or that of one grouping.

        A small group counts only if it is in the clearest parity gap. There is no ratio without
        a positive class and two groups that count, or when nobody is selected.
        """
        ratios = []
        for name, grouping in self.groupings.items():
            parity = grouping.gaps.get("demographic_parity")
            is_wanted = name == title if title else not grouping.is_intersection
            if not is_wanted or parity is None or parity.value is None:
                continue
            ends = [parity.clearest.lowest, parity.clearest.highest] if parity.clearest else []
            rates = [
                Extreme(group.name, group.selection_rate.value)
                for group in grouping.groups
                if group.selection_rate and group.selection_rate.value is not None
                if group.rows >= SMALL_CELL or group.name in [end.name for end in ends if end]
            ]
            rates.sort(key=lambda rate: rate.value)
            if len(rates) > 1 and rates[-1].value:
                ratios.append(Ratio(rates[0].value / rates[-1].value, name, rates[0], rates[-1]))
        return min(ratios, key=lambda ratio: ratio.value, default=None)

    def _named(self, keys: Collection[str]) -> Iterator[NamedGap]:
        for title, grouping in self.groupings.items():
            for key, gap in grouping.gaps.items():
                if key in keys and gap.value is not None:
                    yield NamedGap(title, key, gap)


@dataclass(kw_only=True)
class Regressed(Outcomes):
    """Predictions of a number."""

    r2: Estimate


@dataclass(kw_only=True)
class Classified(Outcomes):
    """Predictions of classes. Always naming the commonest has an accuracy of ``majority``."""

    accuracy: Estimate
    majority: float
    positive: str | None
    positive_is_chosen: bool = False


@dataclass(kw_only=True)
class Thresholded(Classified):
    """Classes that were cut from a user's own scores. A high score ``predicts`` one of them.

    Before version 3 of the JSON, that class was always the positive one.
    """

    threshold: float
    auc: float | None
    predicts: str | None = None
