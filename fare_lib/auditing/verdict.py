"""The one rule by which ``audit`` and ``fit`` say whether a leak is under a target."""

from collections.abc import Callable, Iterator
from math import ceil, floor, log10
from numbers import Real
from typing import Any

from fare_lib.auditing.findings import Audit, Verdict, Withheld
from fare_lib.scoring.control import Control
from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.findings import Reading
from fare_lib.scoring.questions import MOST_PAIRED, SMALL

#: The exit status of a command. An error is 1, and a mistyped flag 2.
STATUSES = {"certified": 0, "met": 0, "missed": 3, "inconclusive": 4}
#: A planted leak counts as found from this share of it. A real one's interval would then reach
#: the target, which is half of it.
FOUND = 0.4
#: With fewer people than this, divided by the target, the probes find it by luck if at all.
FEWEST_PEOPLE = 200
#: An estimate of the rows that would settle a case stays within these multiples of those at hand.
FEWEST_TIMES, MOST_TIMES = 2, 100


def check_target(leak: Any) -> float:
    """Refuse anything but an R²."""
    if isinstance(leak, bool) or not isinstance(leak, Real) or not 0 <= float(leak) <= 1:
        raise ValueError(f"leak is an R² from 0 to 1, such as 0.05; got {leak!r}")
    return float(leak)


def readings(found: Audit) -> Iterator[Reading]:
    """Yield the better probe's score for each attribute, each of its readings, and each pair."""
    for name, leak in (found.attributes | found.pairs).items():
        if isinstance(leak, Withheld):
            continue
        both = leak.linear, leak.nonlinear
        ends = [max(score.interval[end] for score in both) for end in (0, 1)]
        r2, p = max(score.r2 for score in both), min(score.adjusted_p for score in both)
        yield Reading(name, r2, ends, bool(leak.nonlinear.rising), adjusted_p=p)
        yield from (getattr(leak, "readings", None) or {}).values()


def judge(found: Audit, target: float, plant: Callable[[float], Control] | None) -> Verdict:
    """Apply the rule. ``plant`` runs the positive control, if the rows are still at hand."""
    scores = sorted(readings(found), key=lambda reading: -reading.r2)
    verdict = Verdict(target, "inconclusive", [], scores[0] if scores else None)
    # On a handful of rows the interval is too narrow, but the shuffles are still exact.
    over = [one for one in scores if one.interval[0] > target and one.adjusted_p <= found.level]
    if over:
        verdict.outcome = "missed"
        verdict.reasons = [f"a probe recovers {_described(reading)}" for reading in over]
        return verdict
    verdict.reasons = list(_obstacles(found))
    if verdict.reasons:
        return verdict
    if found.certificate and max(found.certificate.highest, scores[0].r2) <= target:
        verdict.outcome = "certified"
        return verdict

    if plant and target * (found.people or found.rows) >= FEWEST_PEOPLE:
        verdict.control = plant(2 * target)
    elif found.verdict and found.verdict.target <= target:
        verdict.control = found.verdict.control  # what finds a faint leak finds a strong one
    doubts = dict(_doubts(found, target, scores, verdict.control))
    if doubts:
        rows = found.rows * max(*doubts.values(), FEWEST_TIMES)
        unit = 10 ** (floor(log10(rows)) - 1)
        verdict.reasons, verdict.rows_needed = list(doubts), ceil(rows / unit) * unit
    else:
        verdict.outcome = "met"
    return verdict


def _obstacles(found: Audit) -> Iterator[str]:
    """Yield what more rows of the same kind would not mend."""
    if found.collapse.collapsed:
        yield "the embeddings have collapsed, so they hide the attributes only by hiding everything"
    if found.unseen is False:
        yield "the encoder may have been trained on these rows, or on other rows of these people"
    if found.near_copies:
        yield "many rows seem to be the same person's, and nothing says whose they are"
    if len(found.attributes) > MOST_PAIRED:
        yield f"pairs are probed among at most {MOST_PAIRED} attributes; audit fewer at a time"
    if found.probe_set != PROBE_SET:
        yield "this audit was made with an older set of probes; audit the embeddings again"


def _doubts(
    found: Audit, target: float, scores: list[Reading], control: Control | None
) -> Iterator[tuple[str, float]]:
    """Yield what stands in the way of "met", with how many times the rows would remove it."""
    for reading in scores:
        margin, upper = abs(target - reading.r2), reading.interval[1]
        if upper > target:  # an interval narrows with the square root of the rows
            times = 2 * ((upper - reading.r2) / (margin or 1e-9)) ** 2
            yield f"a probe may recover more: {_described(reading)}", min(times, MOST_TIMES)
        elif reading.rising and reading.interval[0] > 0:  # noise can rise too, but stays near 0
            yield f"the leak is still rising with more rows: {_described(reading)}", 4
    people = found.people or found.rows
    # A difference in spread has of the order of d² numbers to learn.
    needed = max(found.dimensions**2, FEWEST_PEOPLE) / max(target, 1e-3)
    if target * people < FEWEST_PEOPLE:
        unit = "people" if found.people else "rows"
        yield f"{people:,} {unit} are too few to be sure of finding a leak", needed / people
    elif control is None:
        yield "no leak was planted to try the probes at this target; audit the embeddings again", 1
    elif control.found < FOUND * control.planted:
        times, where = needed / people, ""
        if control.rows:
            times = max(times, 2 * SMALL * needed / control.rows)
            where = f" in a group as small as {control.group} ({control.rows:,} rows)"
        reason = (
            f"the probes are too weak on these rows: given a planted leak{where}, with an R2 of "
            f"{control.planted:.2g}, they found only {control.found:.2f}"
        )
        yield reason, times


def _described(reading: Reading) -> str:
    return "{}, with an R2 of {:.3f} ({:.3f}-{:.3f})".format(
        reading.name, reading.r2, *reading.interval
    )
