"""What ``fit`` returns: the encoder, and its audits side by side."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fare_lib.auditing import AuditReport
from fare_lib.auditing.charts import BLUE, ORANGE
from fare_lib.auditing.summary import best_r2
from fare_lib.auditing.views import Report
from fare_lib.erasing.erasers import ERASERS
from fare_lib.fitting.encoder import ENCODER_FILE, FittedEncoder
from fare_lib.folders import RECORD_FILE, all_or_none, claimed
from fare_lib.records import write_record
from fare_lib.scoring.certificates import at_least_measured

FILES = (RECORD_FILE, ENCODER_FILE, "report.html")


@dataclass(frozen=True, repr=False)
class FitResult(Report):
    """A finished fit. A notebook shows it as HTML, and ``print`` as text.

    Attributes:
        encoder: A :class:`~fare_lib.fitting.FittedEncoder`.
        record: What ``result.json`` holds: settings, columns, both audits and the history.
    """

    encoder: FittedEncoder
    record: dict[str, Any]

    title = "A fitted encoder, before and after"
    template = "fitting/report.html.jinja"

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

    def missed(self) -> dict[str, float]:
        """Return each R² above the target, on the held-out rows, which the choice never saw."""
        leaks = {name: best_r2(leak) for name, leak in self.after.found.attributes.items()}
        leaks = at_least_measured(leaks, self.record["after"].get("certificate"))
        return {name: r2 for name, r2 in leaks.items() if r2 > self.record["choice"]["leak"]}

    def erasers_in_brief(self) -> list[str]:
        """Return a sentence or two on each kind of eraser that was tried."""
        tried = dict.fromkeys(trial["method"] for trial in self.record["choice"]["trials"])
        return [ERASERS[method].in_brief for method in tried]

    def draw_frontier(self, axes: Any) -> None:
        """Plot what each eraser that was tried keeps, against what it leaks."""
        choice, target = self.record["choice"], self.record["choice"]["leak"]
        points = [(max(trial["leaks"].values()), trial["kept"]) for trial in choice["trials"]]
        unbeaten = [p for p in points if not any(q[0] < p[0] and q[1] >= p[1] for q in points)]
        axes.plot(*zip(*sorted(unbeaten), strict=True), color="grey", lw=1)
        axes.axvline(target, color=ORANGE, ls="--", lw=1)
        axes.annotate("target", (target, 0), (-4, 0), textcoords="offset points", ha="right")
        for number, point in enumerate(points):
            colour, size = (ORANGE, 14) if number == choice["chosen"] else (BLUE, 8)
            axes.plot(*point, "o", color=colour, ms=size)
            axes.annotate(number + 1, point, (0, 9), textcoords="offset points", ha="center")
        axes.update_datalim([(0, 0), (0.05, 0.05)])
        axes.margins(0.05, 0.15)
        axes.set_xlabel("leak (R2 of the most exposed attribute)")
        axes.set_ylabel(f"kept: R2 for {choice['keep'] or 'the input'}"[:34])
        axes.spines[["top", "right"]].set_visible(False)
        axes.figure.set_layout_engine("constrained")
