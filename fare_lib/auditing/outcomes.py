"""How the groups fare under some predictions, as objects. Their fields are keys of the JSON."""

from dataclasses import dataclass

from fare_lib.scoring.estimates import Comparison, Estimate, Gap, GroupOutcomes

#: The first lines name the largest gap of each of these kinds.
_KINDS_OF_GAP = (
    ["demographic_parity"],
    ["true_positive_rate", "false_positive_rate", "recall"],
    ["mean_prediction"],
    ["mean_error"],
    ["absolute_error"],
)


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

    def largest_gaps(self) -> list[tuple[str, str, Gap]]:
        """Of each kind, find the gap beyond chance whose interval starts highest.

        An intersection's groups are small, so it wins only if it is clearly the widest.
        """
        largest = []
        for keys in _KINDS_OF_GAP:
            intervals = {
                (title, key): gap.interval
                for title, grouping in self.groupings.items()
                for key, gap in grouping.gaps.items()
                if key in keys and gap.beyond_chance and gap.interval
            }
            ranked = sorted(intervals, key=lambda names: -intervals[names][0])
            single = [names for names in ranked if not self.groupings[names[0]].is_intersection]
            if single and intervals[single[0]][1] >= intervals[ranked[0]][0]:
                ranked = single
            largest += [(title, key, self.groupings[title].gaps[key]) for title, key in ranked[:1]]
        return largest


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
    """Classes that were cut from a user's own scores."""

    threshold: float
    auc: float | None
