"""An audit and a certificate as objects. Their fields are the keys of their JSON."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from fare_lib.auditing.outcomes import Classified, Regressed, Thresholded
from fare_lib.scoring.certificates import promises, rounded_up
from fare_lib.scoring.control import Control
from fare_lib.scoring.findings import (
    AttributeLeak,
    GroupLeak,
    PairLeak,
    Reading,
    as_dict,
)


@dataclass
class Collapse:
    """Whether the embeddings still tell rows apart, and if they do not, the ``reason``."""

    collapsed: bool
    reason: str | None
    effective_rank: float
    spread: float
    distinct_rows: int


@dataclass
class Withheld:
    """An attribute of collapsed embeddings. It gets no score, since a 0 would read as praise."""

    type: str
    categories: list[str] | None
    linear: None
    nonlinear: None
    dependence: None
    groups: dict[str, GroupLeak] = field(default_factory=dict)
    verdict: str = "collapsed"


@dataclass
class Bound:
    """The measured R² of a group, a band or a pair's interaction, and its upper bound."""

    name: str
    r2: float
    r2_at_most: float


@dataclass
class Bounds:
    """What was measured of one attribute, and its upper bounds. Only categories have a parity.

    A number's R² is that of its ranks. ``part`` is the group or band with the highest bound.
    """

    type: str
    r2: float
    r2_at_most: float
    parity: float | None = None
    parity_at_most: float | None = None
    part: Bound | None = None


@dataclass
class Certified:
    """Every attribute's bounds, which hold together at this ``confidence``."""

    format: str
    format_version: int
    rows: int
    cells: int
    confidence: float
    attributes: dict[str, Bounds]
    warnings: list[str]
    pairs: dict[str, Bound] = field(default_factory=dict)

    @property
    def highest(self) -> float:
        """The highest bound on any R²."""
        return max(bound for _, measure, _, bound in self.lines() if measure.startswith("R2"))

    def promises(self) -> list[str]:
        """Say in a sentence what is certified of each attribute."""
        return list(promises(as_dict(self)))

    def lines(self) -> Iterator[tuple[str, str, float, float]]:
        """Yield an attribute's name, a measure, its value, and its bound rounded up."""
        for name, bounds in self.attributes.items():
            is_ranked = bounds.type == "continuous" and self.format_version > 1
            yield (
                name,
                "R2 of ranks" if is_ranked else "R2",
                bounds.r2,
                rounded_up(bounds.r2_at_most),
            )
            if bounds.part:
                yield bounds.part.name, "R2", bounds.part.r2, rounded_up(bounds.part.r2_at_most)
            if bounds.parity is not None and bounds.parity_at_most is not None:
                yield name, "parity gap", bounds.parity, rounded_up(bounds.parity_at_most)
        for name, pair in self.pairs.items():
            yield name, "R2", pair.r2, rounded_up(pair.r2_at_most)


@dataclass
class Verdict:
    """Whether the leak is under a ``target``, with the ``highest`` score of any probe.

    The ``outcome`` is certified, met, missed or inconclusive, and the last two have ``reasons``.
    About ``rows_needed`` rows would settle an inconclusive one, if more rows can.
    """

    target: float
    outcome: str
    reasons: list[str]
    highest: Reading | None
    control: Control | None = None
    rows_needed: int | None = None


@dataclass(kw_only=True)
class Audit:
    """All that an audit found. An adjusted p-value of at most ``level`` counts as a leak.

    ``files`` and ``flags`` say what a command was given, so that the report can advise another.
    ``unseen`` says whether the rows are new to the encoder, and is None if that is not known.
    """

    format: str
    format_version: int
    rows: int
    dimensions: int
    seed: int
    held_out: int
    level: float
    collapse: Collapse
    people: int | None
    files: dict[str, str] = field(default_factory=dict)
    certificate: Certified | None
    outcomes: Thresholded | Classified | Regressed | None
    near_copies: bool = False
    attributes: dict[str, AttributeLeak | Withheld]
    pairs: dict[str, PairLeak] = field(default_factory=dict)
    warnings: list[str]
    notes: list[str]
    flags: dict[str, Any] | None = None
    checksums: dict[str, str] | None = None
    library: str | None = None
    probe_set: int | None = None
    unseen: bool | None = None
    verdict: Verdict | None = None


_field_types = cache(get_type_hints)


def from_dict(kind: Any, stored: Any) -> Any:
    """Undo ``as_dict``, or raise a TypeError. Of several kinds, the first that fits is taken.

    >>> from_dict(Collapse | Bounds, {"type": "continuous", "r2": 0.1, "r2_at_most": 0.2}).r2
    0.1
    """
    if isinstance(kind, UnionType):
        for member in get_args(kind):
            with suppress(TypeError):
                return from_dict(member, stored)
        raise TypeError(f"expected {kind}")
    container = dict if is_dataclass(kind) else get_origin(kind)
    if (stored is None) != (kind is NoneType) or (container and not isinstance(stored, container)):
        raise TypeError(f"expected {kind}")
    if container is list:
        return [from_dict(get_args(kind)[0], value) for value in stored]
    if get_origin(kind) is dict:
        return {key: from_dict(get_args(kind)[1], value) for key, value in stored.items()}
    if container is dict:
        types = _field_types(kind)
        names = {name: name.removesuffix("_") for name in types if name.removesuffix("_") in stored}
        return kind(**{name: from_dict(types[name], stored[key]) for name, key in names.items()})
    return stored
