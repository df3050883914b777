"""Groups' rates and gaps, as objects. Their fields are the keys of an audit's JSON."""

from dataclasses import dataclass


@dataclass
class Estimate:
    """A value with its 95% interval, or the ``reason`` why there is none."""

    value: float | None
    interval: list[float] | None
    reason: str | None


@dataclass
class WorstGroup(Estimate):
    """The lowest accuracy, and whose it is."""

    name: str


@dataclass
class Extreme:
    """The group at one end of a gap."""

    name: str
    value: float


@dataclass
class Gap(Estimate):
    """The largest difference between two groups. Noise stays below ``chance`` 95% of the time.

    The gap is ``beyond_chance`` if any two groups clearly differ, and ``clearest`` is then the gap
    between the two for which the evidence is strongest. They need not be those at the ends.
    """

    class_: str | None = None
    lowest: Extreme | None = None
    highest: Extreme | None = None
    chance: float | None = None
    beyond_chance: bool | None = None
    clearest: "Gap | None" = None


@dataclass
class GroupOutcomes:
    """One group's rates under a classifier, or its means under a regression."""

    name: str
    rows: int
    smallest_cell: int
    accuracy: Estimate | None = None
    selection_rate: Estimate | None = None
    true_positive_rate: Estimate | None = None
    false_positive_rate: Estimate | None = None
    recall: dict[str, Estimate] | None = None
    mean_prediction: Estimate | None = None
    mean_error: Estimate | None = None
    absolute_error: Estimate | None = None


@dataclass
class Comparison:
    """Every group's outcomes, and the gaps between them. A regression has no more than that."""

    groups: list[GroupOutcomes]
    gaps: dict[str, Gap]
    worst_group: WorstGroup | None = None
    ratios: dict[str, Estimate] | None = None
