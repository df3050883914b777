"""What ``fit`` returns: the encoder, and its audits side by side."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fare_lib.auditing import AuditReport
from fare_lib.auditing.charts import BLUE, ORANGE
from fare_lib.auditing.findings import Verdict, from_dict
from fare_lib.auditing.views import Report
from fare_lib.fitting.choose import Choice
from fare_lib.fitting.encoder import ENCODER_FILE, FittedEncoder
from fare_lib.fitting.plan import LEAK
from fare_lib.fitting.step import FittedStep
from fare_lib.folders import RECORD_FILE, all_or_none, claimed
from fare_lib.records import write_record

FILES = (RECORD_FILE, ENCODER_FILE, "report.html")


@dataclass(repr=False, eq=False)
class FitResult(Report, FittedStep):
    """A finished fit. A notebook shows it as HTML, and ``print`` as text.

    It can stand in a scikit-learn pipeline, as its encoder can. Neither is fitted again there.

    Attributes:
        encoder: A :class:`~fare_lib.fitting.FittedEncoder`.
        before: The audit of the input, or for pixels of the untrained encoder, on held-out rows.
        after: The audit of the encoder's output on the same rows.
        columns: Each column's role and type.
        choice: The erasers that were tried, and the one that was chosen, or None if none was.
        about: The rest of :attr:`record`: settings, counts of rows, the history and the machine.
    """

    encoder: FittedEncoder
    before: AuditReport
    after: AuditReport
    columns: pd.DataFrame
    choice: Choice | None
    about: dict[str, Any]

    title = "A fitted encoder, before and after"
    template = "fitting/report.html.jinja"

    @property
    def verdict(self) -> Verdict:
        """The outcome, with its reasons. A record of 0.1.0 can only be missed or inconclusive."""
        return self.after.found.verdict or self.after.verdict(
            self.choice.leak if self.choice else LEAK
        )

    @property
    def outcome(self) -> str:
        """``"certified"``, ``"met"``, ``"missed"`` or ``"inconclusive"``, on the held-out rows."""
        return self.verdict.outcome

    @property
    def record(self) -> dict[str, Any]:
        """What ``result.json`` holds: all but the encoder, as plain JSON values."""
        return self.about | {
            "columns": self.columns.reset_index().to_dict("records"),
            "choice": self.choice and asdict(self.choice, dict_factory=_without_additions),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
        }

    @classmethod
    def from_record(cls, encoder: FittedEncoder, record: dict[str, Any]) -> Self:
        """Undo :attr:`record`, of any version."""
        about = dict(record)
        before, after = AuditReport(about.pop("before")), AuditReport(about.pop("after"))
        columns = pd.DataFrame(about.pop("columns")).set_index("column")
        choice = from_dict(Choice | None, about.pop("choice", None))
        return cls(encoder, before, after, columns, choice, about)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the encoder, the record and the page. None is put in place until all are ready."""
        with claimed(folder, "fit", FILES, overwrite=overwrite) as free:
            self.write(free)

    def write(self, folder: Path) -> None:
        """Do the same in a folder that is claimed already."""
        with all_or_none(folder, FILES) as (record, encoder, page):
            write_record(record, self.record)
            self.encoder.save(encoder, overwrite=True)
            page.write_text(self.to_html(), encoding="utf-8")

    def transform(self, X: Any) -> np.ndarray:
        return self.encoder.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.encoder.get_feature_names_out()

    @staticmethod
    def draw_frontier(axes: Any, choice: Choice) -> None:
        """Plot what each eraser that was tried keeps, against what it leaks."""
        points = [(trial.leak, trial.kept) for trial in choice.trials]
        unbeaten = [p for p in points if not any(q[0] < p[0] and q[1] >= p[1] for q in points)]
        axes.plot(*zip(*sorted(unbeaten), strict=True), color="grey", lw=1)
        axes.axvline(choice.leak, color=ORANGE, ls="--", lw=1)
        axes.annotate("target", (choice.leak, 0), (-4, 0), textcoords="offset points", ha="right")
        for number, point in enumerate(points):
            colour, size = (ORANGE, 14) if number == choice.chosen else (BLUE, 8)
            axes.plot(*point, "o", color=colour, ms=size)
            axes.annotate(number + 1, point, (0, 9), textcoords="offset points", ha="center")
        axes.update_datalim([(0, 0), (0.05, 0.05)])
        axes.margins(0.05, 0.15)
        axes.set_xlabel("leak (the highest R2)")
        axes.set_ylabel(f"kept: {choice.measure} for {choice.keep or 'the input'}"[:34])
        axes.spines[["top", "right"]].set_visible(False)
        axes.figure.set_layout_engine("constrained")


def _without_additions(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Leave out what older records go without, so that one is written back as it was."""
    return dict(field for field in fields if field not in (("aim", None), ("measure", "R2")))
