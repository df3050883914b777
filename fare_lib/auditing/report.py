"""What ``audit`` and ``certify`` return: their findings, with text, HTML and JSON as views."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar

from fare_lib.auditing.findings import Audit, Certified, Verdict, from_dict
from fare_lib.auditing.verdict import check_target, judge, readings
from fare_lib.auditing.views import Report
from fare_lib.files import check_stamp
from fare_lib.scoring.control import Control
from fare_lib.scoring.findings import as_dict


class _Stored(Report):
    """A report that is made from its findings, or opened from what ``to_dict`` once gave."""

    kind: ClassVar[str]
    _findings: ClassVar[type]

    def __init__(self, content: Audit | Certified | dict[str, Any]) -> None:
        self._stored: dict[str, Any] | None = content if isinstance(content, dict) else None
        self.found: Any = self._open(content) if isinstance(content, dict) else content

    def to_dict(self) -> dict[str, Any]:
        """Return every number as plain JSON values. What is undefined is None, with a reason."""
        return deepcopy(self._stored) if self._stored else as_dict(self.found)

    def _open(self, stored: dict[str, Any]) -> Any:
        check_stamp(stored, self.kind, Path("this"))
        try:
            is_old = (stored["format"], stored["format_version"]) == ("fare-audit", 1)
            return from_dict(self._findings, _upgraded(stored) if is_old else stored)
        except (KeyError, TypeError) as error:
            raise ValueError(f"this {self.kind} is damaged: {error}") from None


class Certificate(_Stored):
    """What :func:`fare_lib.certify` found. A notebook shows it as HTML, and ``print`` as text.

    ``found`` holds the numbers as objects, and ``Certificate(stored)`` opens them from JSON.
    """

    found: Certified
    kind, _findings, title = "certificate", Certified, "Certificate of a representation"
    template = "auditing/certificate.html.jinja"


class AuditReport(_Stored):
    """What :func:`fare_lib.audit` found. A notebook shows it as HTML, and ``print`` as text.

    ``found`` holds the numbers as objects, such as ``found.attributes["age"].linear.r2``.
    ``AuditReport(stored)`` opens what :meth:`to_dict` or ``--json`` gave.
    """

    found: Audit
    kind, _findings, title = "audit", Audit, "Audit of a representation"
    template = "auditing/audit.html.jinja"

    def __init__(
        self, content: Audit | dict[str, Any], plant: Callable[[float], Control] | None = None
    ) -> None:
        super().__init__(content)
        self._plant = plant

    def outcome(self, leak: float | None = None) -> str:
        """Return ``"certified"``, ``"met"``, ``"missed"`` or ``"inconclusive"`` for a target R².

        By default the target is the one that the audit was given.
        """
        return self.verdict(leak).outcome

    def verdict(self, leak: float | None = None) -> Verdict:
        """Return the ``outcome`` with its ``reasons``, and the ``rows_needed`` to settle it.

        A new target may take one more contest of the probes, on a planted leak.
        """
        given = self.found.verdict
        if given and (leak is None or leak == given.target):
            return given
        return judge(self.found, check_target(leak), self._plant)

    def above(self, r2: float) -> dict[str, float]:
        """Return each R² that is above ``r2``. None above it is not enough: see :meth:`outcome`."""
        return {reading.name: reading.r2 for reading in readings(self.found) if reading.r2 > r2}


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Spell out what version 1 took for granted: one network, and p-values judged one by one."""
    stored = deepcopy(stored) | {"level": 0.01, "people": None, "certificate": None}
    for attribute in stored["attributes"].values():
        if attribute["verdict"] != "collapsed":
            attribute["nonlinear"]["family"] = "network"
            for test in ("linear", "nonlinear", "dependence"):
                attribute[test]["adjusted_p"] = attribute[test]["p_value"]
    if stored["outcomes"]:
        classes = stored["outcomes"]["classes"]
        stored["outcomes"]["positive"] = classes[1] if len(classes) == 2 else None
    return stored
