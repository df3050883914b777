"""A report's template writes HTML, in which users' words are escaped. Its text is read off that."""

import re
import textwrap
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from tabulate import tabulate

from fare_lib.auditing import summary
from fare_lib.auditing.charts import bar_chart, inline_svg
from fare_lib.scoring.estimates import Estimate
from fare_lib.scoring.findings import ProbeScore, Reading
from fare_lib.scoring.gaps import SMALL_CELL

WIDTH = 80
_fill = partial(textwrap.fill, width=WIDTH, break_on_hyphens=False)  # flags and paths stay whole
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Report:
    """Findings that a notebook shows as HTML, and ``print`` as text.

    A subclass names its ``template``, a file under ``fare_lib/``. That is given the ``report``,
    and ``page``, which is true only in :meth:`to_html`.
    """

    title: ClassVar[str]
    template: ClassVar[str]

    def to_html(self) -> str:
        """Return a whole page, with its charts, that needs no other file and no network."""
        return self._framed(page=True)

    def __repr__(self) -> str:
        return as_text(self.template, report=self, page=False)

    def _repr_html_(self) -> str:
        return self._framed(page=False)

    def _framed(self, *, page: bool) -> str:
        return _render("auditing/frame.html.jinja", report=self, page=page, figure=inline_svg)


def as_text(template: str, **names: Any) -> str:
    """Render a template for a terminal. Figures are left out, as the tables hold their numbers."""
    html = _render(template, figure=lambda *_: "", **names)
    return "".join(map(_as_lines, ElementTree.fromstring(f"<div>{html}</div>"))).strip()


def _render(template: str, **names: Any) -> str:
    html = _UNPRINTABLE.sub(" ", _JINJA.get_template(template).render(names))
    return re.sub(r"\n\s*\n", "\n", html)  # the template's own tags leave empty lines


def _as_lines(element: ElementTree.Element) -> str:
    if element.tag == "ul":
        return "".join(
            _fill(f"- {_words(item)}", subsequent_indent="  ") + "\n" for item in element
        )
    if element.tag == "div":
        header, *rows = ([_words(cell) for cell in row] for row in element.iter("tr"))
        words = int(element.attrib["data-words"])
        sides = ["left" if place < words else "right" for place in range(len(header))]
        lines = tabulate([header, *rows], tablefmt="plain", colalign=sides, disable_numparse=True)
    elif element.tag == "pre":
        lines = element.text or ""
    elif element.tag == "code":  # a command stays in one line, to be copied
        lines = "    " + (element.text or "").replace("\n", " ")
    else:
        lines = _fill(_words(element))
    if element.tag in ("h1", "h2", "h3"):
        lines += "\n" + ("-" if element.tag == "h3" else "=") * min(len(lines), WIDTH)
    return f"\n{lines}\n"


def _words(element: ElementTree.Element) -> str:
    return " ".join("".join(element.itertext()).split())


def amount(value: float) -> str:
    """Write a number to three figures, or in full if it is large."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def r2_text(score: ProbeScore | Reading) -> str:
    """Write a probe's R² with its interval."""
    return "{:.3f} ({:.3f}-{:.3f})".format(score.r2, *score.interval)


def with_interval(estimate: Estimate, form: str = "percent", digits: int = 1) -> str:
    """Write an estimate and its interval as a ``percent``, a ``ratio`` or an ``amount``."""
    if estimate.value is None or estimate.interval is None:
        return "undefined"
    value, (low, high) = estimate.value, estimate.interval
    if form == "amount":
        return f"{amount(value)} ({amount(low)} to {amount(high)})"
    if form == "ratio":
        return f"{value:.2f} ({low:.2f}-{high:.2f})"
    return f"{value:.{digits}%} ({100 * low:.{digits}f}-{100 * high:.{digits}f})"


def _unbroken(text: str) -> Markup:
    """On a narrow screen an interval may move below its value, but never breaks."""
    return Markup(re.sub(r"\([\d.-]+\)", r"<span>\g<0></span>", str(escape(text))))


_JINJA = Environment(
    loader=FileSystemLoader(Path(__file__).parents[1]),
    autoescape=True,
    undefined=StrictUndefined,
    extensions=["jinja2.ext.do"],
)
_JINJA.filters |= {"f": format, "quoted": repr, "unbroken": _unbroken}
_JINJA.filters |= {"amount": amount, "r2_text": r2_text, "with_interval": with_interval}
_JINJA.globals.update(bar_chart=bar_chart, summary=summary, SMALL_CELL=SMALL_CELL)
