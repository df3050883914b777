"""What ``fit`` returns: the encoder, and its audits side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from fare_lib.auditing import AuditReport
from fare_lib.auditing.render import (
    Bar,
    Block,
    Chart,
    Frontier,
    Table,
    Text,
    as_html,
    as_page,
    as_text,
)
from fare_lib.auditing.report import r2_text
from fare_lib.auditing.summary import MEANS, as_warning, best_r2, with_interval
from fare_lib.erasing.erasers import ERASERS
from fare_lib.fitting.encoder import ENCODER_FILE, FittedEncoder
from fare_lib.folders import RECORD_FILE, all_or_none, claimed
from fare_lib.records import write_record
from fare_lib.scoring.certificates import at_least_measured, promises

FILES = (RECORD_FILE, ENCODER_FILE, "report.html")
_SIDES = ("before", "after")
#: A wider table lists only the columns that are not plain features.
MOST_COLUMNS_SHOWN = 40
#: A leak gets a warning if it keeps this share of its R², unless it is small.
UNCUT, SMALL_LEAK = 0.7, 0.1
_BEFORE = {
    "table": "the feature columns",
    "embeddings": "the given embeddings",
    "pretrained": "the frozen backbone's features",
    "pixels": "the untrained encoder",
}


@dataclass(frozen=True, repr=False)
class FitResult:
    """A finished fit. A notebook shows it as HTML, and ``print`` as text.

    Attributes:
        encoder: A :class:`~fare_lib.fitting.FittedEncoder`.
        record: What ``result.json`` holds: settings, columns, both audits and the history.
    """

    encoder: FittedEncoder
    record: dict[str, Any]

    @property
    def before(self) -> AuditReport:
        """The audit of the input, or for pixels of the untrained encoder, on held-out rows."""
        return AuditReport(self.record["before"])

    @property
    def after(self) -> AuditReport:
        """The audit of the encoder's output on the same rows."""
        return AuditReport(self.record["after"])

    @property
    def columns(self) -> pd.DataFrame:
        """Each column's role and type."""
        return pd.DataFrame(self.record["columns"]).set_index("column")

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the encoder, the record and the page. None is put in place until all are ready."""
        with claimed(folder, "fit", FILES, overwrite=overwrite) as free:
            self.write(free)

    def write(self, folder: Path) -> None:
        """Do the same in a folder that is claimed already."""
        with all_or_none(folder, FILES) as (record, encoder, page):
            write_record(record, self.record)
            self.encoder.save(encoder)
            page.write_text(self.to_html(), encoding="utf-8")

    def to_html(self) -> str:
        """Return one self-contained page: the comparison, the columns, and both audits in full."""
        blocks = [*comparison(self.record), *column_blocks(self.columns)]
        if rules := (self.record.get("choice") or {}).get("rules"):
            blocks += [
                Text("The rules that assign rows to cells", "heading"),
                Text("\n".join(rules), "listing"),
            ]
        for side, report in zip(_SIDES, (self.before, self.after), strict=True):
            title, *rest = report.blocks(advice=False)
            assert isinstance(title, Text)
            blocks += [Text(f"{side.title()}: {title.words.lower()}", "title"), *rest]
        return as_page("A fitted encoder, before and after", blocks)

    def __repr__(self) -> str:
        return as_text(comparison(self.record))

    def _repr_html_(self) -> str:
        return as_html(comparison(self.record))


def column_blocks(columns: pd.DataFrame) -> Iterator[Block]:
    """Show the result of ``column_roles``."""
    yield Text("Columns", "heading")
    plain = (columns["role"] == "feature") | (columns["reason"] == "not needed")
    hidden = plain & (plain.cumsum() > MOST_COLUMNS_SHOWN)
    shown = columns[~hidden].reset_index()[
        ["column", "role", "type", "reason", "distinct", "blank"]
    ]
    yield Table(list(shown), shown.astype(str).to_numpy().tolist(), words=4)
    if hidden.any():
        yield Text(f"{hidden.sum():,} more columns are not shown.", "aside")


def comparison(record: dict[str, Any]) -> Iterator[Block]:
    """Set the two audits side by side."""
    rows, recipe = record["rows"], record["recipe"]
    penalties = " with leak penalties" if record["history"] and recipe["strength"] else ""
    width = f"{record['dimensions']} dimension{'s' * (record['dimensions'] > 1)}"
    method, choice = recipe and recipe["method"] + penalties, record.get("choice")
    if choice:
        chosen = _named(choice["trials"][choice["chosen"]])
        method = f"{method}, then {chosen}" if record["input"] == "pixels" else chosen
    yield Text("Before and after", "title")
    before = _BEFORE[record["input"]]
    yield Text(
        f"The method is {method}. It was fitted on {rows['train']:,} rows, and its output has "
        f'{width}. "Before" is an audit of {before}, and "after" is an audit of the output. Both '
        f"use the same {rows['held_out']:,} held-out rows."
    )
    if choice:
        yield _verdict(record, choice["leak"])
    if certificate := record["after"].get("certificate"):
        yield from (Text(line, "item") for line in promises(certificate))
    yield from map(as_warning, _warnings(record))

    bars, lines = [], []
    for name in record["after"]["attributes"]:
        for probe in ("linear", "nonlinear"):
            scores = [record[side]["attributes"][name][probe] for side in _SIDES]
            lines.append(
                [f"{name}: {probe} R2", *(r2_text(s) if s else "collapsed" for s in scores)]
            )
        bars += [
            Bar(name, side, score["r2"], score["interval"], score["shuffled"])
            for side, score in zip(_SIDES, scores, strict=True)
            if score
        ]
    if bars:
        yield Chart("Variance recovered by the nonlinear probe (R2)", bars, "chance level")
    yield Table(["", *_SIDES], [*lines, *_outcome_lines(record)])
    yield Text(_how_to_read(record["after"]["outcomes"]), "aside")

    if choice:
        yield from _choice(choice)
    if (kept := record["kept_variance"]) is not None:
        yield Text(
            f"A linear model can rebuild {kept:.0%} of the input's variance from the output, not "
            "counting the part that the protected attributes explain.",
            "aside",
        )
    if record["notes"]:
        yield Text(f"Notes: {'; '.join(record['notes'])}.", "aside")


def _how_to_read(outcomes: dict[str, Any] | None) -> str:
    text = (
        "An attribute's R2 is the share of its variance that a probe recovers, where a probe is a "
        "model that is trained to predict it. Lower is better. "
    )
    if outcomes and outcomes["classes"]:
        text += (
            "Demographic parity is the gap between groups in how often a class is predicted, and "
            "equalized odds is their gap in error rates. "
        )
    return text + "The brackets give 95% confidence intervals."


def _named(trial: dict[str, Any]) -> str:
    if trial["method"] == "cells":
        return f"cells at strength {trial['strength']:g}"
    width = f"to width {trial['dimensions']}" if trial["dimensions"] else "at full width"
    return "LEACE" if trial["method"] == "leace" else f"transport {width}"


def _verdict(record: dict[str, Any], aim: float) -> Text:
    """Say whether the aim was met on the held-out rows, which the choice never saw."""
    leaks = {name: best_r2(found) for name, found in record["after"]["attributes"].items()}
    leaks = at_least_measured(leaks, record["after"].get("certificate"))
    target = f"The target, an R2 of at most {aim:g} for every attribute, was"
    if missed := ", ".join(f"{name} has {r2:.3f}" for name, r2 in leaks.items() if r2 > aim):
        return Text(f"{target} MISSED on held-out rows: {missed}.", "warning")
    if record["after"]["collapse"]["collapsed"]:
        return Text(f"{target} met only because the output carries no information.", "warning")
    return Text(f"{target} met on held-out rows.")


def _choice(choice: dict[str, Any]) -> Iterator[Block]:
    trials, kept = choice["trials"], choice["keep"] or "the input"
    points = [(max(trial["leaks"].values()), trial["kept"]) for trial in trials]
    lines = [
        [
            f"{n + 1}. {_named(trial)}" + " (chosen)" * (n == choice["chosen"]),
            *(f"{v:.3f}" for v in points[n]),
        ]
        for n, trial in enumerate(trials)
    ]
    yield Text("The erasers that were tried", "heading")
    yield Frontier(points, choice["chosen"], choice["leak"], f"kept: R2 for {kept}")
    yield Table(["eraser", "leak", "kept"], lines)
    yield Text(
        f"Each eraser was evaluated on {choice['rows']:,} of the training rows. "
        '"Leak" is the R2 of the best probe, for the most exposed attribute. "Kept" is the R2 of a '
        f"linear model that predicts {kept} from the output. The chosen eraser keeps the most "
        "among those that meet the target, or leaks the least if none does. It was then fitted "
        "again on all the training rows.",
        "aside",
    )
    tried = dict.fromkeys(trial["method"] for trial in trials)
    text = " ".join(ERASERS[method].in_brief for method in tried)
    yield Text(text, "aside")


def _outcome_lines(record: dict[str, Any]) -> Iterator[list[str]]:
    outcomes = [record[side]["outcomes"] for side in _SIDES]
    if not outcomes[0]:
        return
    has_classes = bool(outcomes[0]["classes"])
    write, score = partial(with_interval, percent=has_classes), "accuracy" if has_classes else "r2"
    yield [
        f"{outcomes[0]['label']}: {score.replace('r2', 'R2')}",
        *(write(o[score]) for o in outcomes),
    ]
    titles = {gap: gap.replace("_", " ") for gap in ("demographic_parity", "equalized_odds")}
    titles = titles if has_classes else {gap: f"gap in {text}" for gap, text in MEANS.items()}
    for name in record["after"]["attributes"]:
        for gap, title in titles.items():
            found = [o["groupings"][name]["gaps"][gap] for o in outcomes]
            yield [f"{name}: {title}", *map(write, found)]


def _warnings(record: dict[str, Any]) -> Iterator[str]:
    after = record["after"]
    if after["collapse"]["collapsed"]:
        yield (
            f"The output has COLLAPSED: {after['collapse']['reason']}. It carries almost no "
            "information, so a small leak does not show that it is fair."
        )
    if record["history"] and record["recipe"]["strength"] and record["preset"] != "smoke":
        for name, found in after["attributes"].items():
            was, now = best_r2(record["before"]["attributes"][name]), best_r2(found)
            if now > max(UNCUT * was, SMALL_LEAK) and found["verdict"] == "leaks":
                yield f"{name} is NOT hidden: its R2 went from {was:.2f} to {now:.2f}."
    for name, found in after["attributes"].items():
        if found["verdict"] == "leaks" and found["nonlinear"].get("rising"):
            yield (
                f"The R2 of {name} is still rising as the probe gets more training rows, so the "
                "true leak is probably larger."
            )
    yield from (f"{text}." for text in (record.get("choice") or {}).get("warnings", ()))
    if dropped := record["rows"]["dropped"]:
        yield f"{dropped:,} rows with a blank were left out. They may not be typical."
    if record["preset"] == "smoke":
        yield "The smoke preset does almost no training. It only checks that the data can be read."
    yield from after["warnings"]
