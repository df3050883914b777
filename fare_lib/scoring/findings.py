"""What an audit measures, as objects. Their fields are the keys of its JSON.

A field whose default is None applies to some results only, and the JSON leaves it out of others.
"""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any


def as_dict(found: Any) -> Any:
    """Return findings, or a dict or list of them, as the plain values that JSON holds.

    >>> as_dict([CurvePoint(100, 0.5)])
    [{'rows': 100, 'r2': 0.5}]
    """
    if is_dataclass(found):
        return {
            field.name.removesuffix("_"): as_dict(getattr(found, field.name))
            for field in fields(found)
            if getattr(found, field.name) is not None or field.default is not None
        }
    if isinstance(found, dict):
        return {key: as_dict(value) for key, value in found.items()}
    return [as_dict(value) for value in found] if isinstance(found, list) else found


@dataclass(kw_only=True)
class Significance:
    """The outcome of a permutation test, alone and then allowing for all the audit's others."""

    p_value: float = 1.0
    adjusted_p: float = 1.0


@dataclass
class CurvePoint:
    """A probe's R² after learning from this many rows."""

    rows: int
    r2: float


@dataclass
class ProbeScore(Significance):
    """A probe's R² on held-out rows. 95% of the shuffles score at most ``shuffled``.

    The contest's winner also has its ``family``, every family's R² on the ``tuning`` rows, and
    its learning ``curve``. The last three fields are for an attribute with categories.
    """

    r2: float
    interval: list[float]
    shuffled: float
    family: str | None = None
    tuning: dict[str, float] | None = None
    curve: list[CurvePoint] | None = None
    rising: bool | None = None
    by_category: dict[str, float | None] | None = None
    auc: float | None = None
    auc_by_category: dict[str, float] | None = None


@dataclass
class Dependence(Significance):
    """The normalised HSIC of this many rows. 95% of the shuffles give at most ``shuffled``."""

    hsic: float
    shuffled: float
    rows: int


@dataclass
class GroupLeak(Significance):
    """How well the better probe tells one category from all the others."""

    rows: int
    r2: float
    auc: float
    exposed: bool = False


@dataclass
class Reading(Significance):
    """The most exposed of some quantities, such as a number's bands, under the better probe.

    Each end of the ``interval`` is the highest of any of them, and one ``rising`` is enough.
    """

    name: str
    r2: float
    interval: list[float]
    rising: bool


@dataclass
class AttributeLeak:
    """All that is found of one attribute, whose ``type`` is continuous or categorical.

    ``readings`` are of its groups and small groups, or of its ranks, bands, codes and outliers.
    """

    type: str
    categories: list[str] | None
    linear: ProbeScore
    nonlinear: ProbeScore
    dependence: Dependence
    groups: dict[str, GroupLeak] | None = None
    readings: dict[str, Reading] | None = None
    verdict: str = "not found"


@dataclass
class PairLeak:
    """The scores for the interaction of two attributes."""

    attributes: list[str]
    linear: ProbeScore
    nonlinear: ProbeScore
    verdict: str = "not found"
