"""Drawing a report's blocks as text or as HTML. Users' words are escaped here, and only here."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from copy import deepcopy
from html import escape
from typing import Any, NamedTuple


class Text(NamedTuple):
    """A title, heading, subheading, item, warning, aside, command, listing or plain paragraph."""

    words: str
    role: str = "plain"


class Table(NamedTuple):
    """The first ``words`` columns are aligned left, and the rest right."""

    header: list[str]
    rows: list[list[str]]
    words: int = 1


class Bar(NamedTuple):
    """A value from 0 to 1 with its interval, and the level that chance reaches."""

    group: str
    label: str
    value: float
    interval: tuple[float, float]
    baseline: float


class Chart(NamedTuple):
    """Horizontal bars. Text leaves charts out, since the tables hold the same numbers."""

    title: str
    bars: list[Bar]
    baseline: str
    percent: bool = False


class Frontier(NamedTuple):
    """Numbered points (leak, kept), one of them chosen, and a line at the aim."""

    points: list[tuple[float, float]]
    chosen: int
    target: float
    kept: str


Block = Text | Table | Chart | Frontier


class Report:
    """Findings as plain values. A notebook shows them as HTML, and ``print`` as text."""

    title: str

    def __init__(self, content: dict[str, Any]) -> None:
        self._content = content

    def blocks(self) -> Iterator[Block]:
        """Yield the paragraphs, tables and charts, to set them in a larger report."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return every number as plain JSON values. What is undefined is None, with a reason."""
        return deepcopy(self._content)

    def to_html(self) -> str:
        """Return a whole page, with its charts, that needs no other file and no network."""
        return as_page(self.title, self.blocks())

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


# Colours are inherited or translucent, so that the report suits a dark theme too.
_STYLE = """
.fare-audit {font: 15px/1.45 system-ui, sans-serif; max-width: 46rem; overflow-wrap: anywhere}
.fare-audit p {margin: .5em 0}
.fare-audit .a-title {font-size: 1.4em; font-weight: 700}
.fare-audit .a-heading {font-size: 1.2em; font-weight: 700; margin-top: 1.3em}
.fare-audit .a-subheading {font-weight: 700; margin-top: 1.3em}
.fare-audit .a-item {display: list-item; margin: .2em 0 .2em 1.3em}
.fare-audit .a-aside {font-size: .88em; opacity: .8}
.fare-audit .a-warning {border-left: 4px solid #E69F00; background: #E69F0022; padding: .3em .6em}
.fare-audit .a-command {font: .88em/1.45 ui-monospace, monospace; background: #8882;
  padding: .5em .7em; border-radius: 4px}
.fare-audit .a-listing {font: .8em/1.35 ui-monospace, monospace; white-space: pre; overflow-x: auto}
.fare-audit .a-scroll {overflow-x: auto; margin: .7em 0}
.fare-audit .a-scroll::-webkit-scrollbar {height: 6px}
.fare-audit .a-scroll::-webkit-scrollbar-thumb {background: #888a; border-radius: 3px}
.fare-audit table {border-collapse: collapse; margin: 0; font-size: .9em;
  font-variant-numeric: tabular-nums}
.fare-audit th, .fare-audit td {padding: .2em .7em; border-bottom: 1px solid #8884;
  text-align: right; overflow-wrap: normal}
@media (max-width: 500px) {.fare-audit th, .fare-audit td {padding: .2em .3em; font-size: .92em}}
.fare-audit .a-words {text-align: left !important}
.fare-audit svg {display: block; width: 100%; max-width: 480px; margin: .8em 0; font-size: 13px}
"""
_LEVELS = {"title": 1, "heading": 2, "subheading": 3}


def as_text(blocks: Iterable[Block]) -> str:
    """Write blocks for a terminal."""
    text = ""
    for block in blocks:
        if isinstance(block, Table):
            rows = [list(map(_printable, row)) for row in (block.header, *block.rows)]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            specs = [f"{'<' if i < block.words else '>'}{width}" for i, width in enumerate(widths)]
            text += "\n" + "".join(
                "  ".join(map(format, row, specs)).rstrip() + "\n" for row in rows
            )
        elif isinstance(block, Text) and block.role == "listing":
            text += "\n" + "".join(_printable(line) + "\n" for line in block.words.split("\n"))
        elif isinstance(block, Text) and block.role == "command":  # in one line, to be copied
            text += f"\n    {_printable(block.words)}\n"
        elif isinstance(block, Text):
            words, item = _printable(block.words), block.role == "item"
            lines = textwrap.fill("- " * item + words, 80, subsequent_indent="  " * item)
            rule = {"title": "=", "heading": "=", "subheading": "-"}.get(block.role)
            text += "\n" * (not item) + lines + "\n"
            text += rule * min(len(words), 80) + "\n" if rule else ""
    return text.strip()


def as_html(blocks: Iterable[Block]) -> str:
    """Write blocks as a fragment whose style touches nothing outside it."""
    parts = []
    for block in blocks:
        if isinstance(block, Table):
            parts.append(_table(block))
        elif isinstance(block, Chart):
            parts.append(_chart(block))
        elif isinstance(block, Frontier):
            parts.append(_frontier(block))
        else:
            level = _LEVELS.get(block.role)
            words = "\n".join(map(_safe, block.words.split("\n")))
            role = f' role="heading" aria-level="{level}"' if level else ""
            parts.append(f'<p class="a-{block.role}"{role}>{words}</p>')
    body = "\n".join(parts)
    classes = "fare-audit tex2jax_ignore mathjax_ignore"  # or "$5 to $9" would become a formula
    return f'<div class="{classes}"><style>{_STYLE}</style>\n{body}</div>'


def as_page(title: str, blocks: Iterable[Block]) -> str:
    """Write blocks as a whole page."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>{_safe(title)}</title></head>\n'
        '<body style="max-width: 46rem; margin: 1.5rem auto; padding: 0 1rem">'
        f"{as_html(blocks)}</body></html>\n"
    )


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def _safe(text: str) -> str:
    return escape(_printable(text))


def _cell(text: str) -> str:
    """On a narrow screen an interval may move below its value, but never breaks."""
    return re.sub(r"\([\d.-]+\)", r'<span style="white-space: nowrap">\g<0></span>', _safe(text))


def _table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        kinds = [' class="a-words"' * (i < table.words) for i in range(len(cells))]
        pairs = zip(kinds, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{_cell(c)}</{tag}>" for kind, c in pairs) + "</tr>"

    head, body = row("th", table.header), "\n".join(row("td", cells) for cells in table.rows)
    return f'<div class="a-scroll"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def _chart(chart: Chart) -> str:
    def x(value: float) -> float:
        return round(150 + 240 * value, 1)

    def text(left: float, top: float, words: str, style: str = "") -> str:
        return f'<text x="{left}" y="{top}" fill="currentColor" {style}>{_safe(words)}</text>'

    def line(path: str, style: str = 'stroke="currentColor"') -> str:
        return f'<path d="{path}" {style}/>'

    mark, bold = 'stroke="#D55E00" stroke-width="2.5"', 'font-weight="700"'
    parts, y, group = [text(0, 14, chart.title, bold)], 18, None
    for bar in chart.bars:
        if bar.group != group:
            y, group = y + 22, bar.group
            parts.append(text(0, y, group if len(group) <= 50 else group[:47] + "...", bold))
        y += 19
        low, high = bar.interval
        parts += [
            text(8, y, bar.label),
            line(f"M{x(0)} {y - 4}H{x(1)}", 'stroke="#8882" stroke-width="13"'),
            line(f"M{x(0)} {y - 4}H{x(bar.value)}", 'stroke="#56B4E9" stroke-width="13"'),
            line(f"M{x(low)} {y - 4}H{x(high)}M{x(low)} {y - 7}v6M{x(high)} {y - 7}v6"),
            line(f"M{x(bar.baseline)} {y - 12}v16", mark),
            text(396, y, format(bar.value, ".0%" if chart.percent else ".2f")),
        ]
    for tick in (0, 0.25, 0.5, 0.75, 1):
        label = format(tick, ".0%" if chart.percent else "g")
        parts.append(text(x(tick), y + 20, label, 'text-anchor="middle" opacity=".7"'))
    parts += [line(f"M150 {y + 28}v14", mark), text(157, y + 40, chart.baseline)]
    parts += [line(f"M250 {y + 35}h20m0 -3v6m-20 -6v6"), text(276, y + 40, "95% interval")]
    label = _safe(f"{chart.title}: a bar chart of the numbers in the tables")
    return f'<svg viewBox="0 0 440 {y + 48}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _frontier(chart: Frontier) -> str:
    right = max(chart.target * 1.2, 0.05, *(1.1 * leak for leak, _ in chart.points))
    top = max(0.05, *(1.15 * kept for _, kept in chart.points))

    def place(leak: float, kept: float) -> tuple[float, float]:
        return round(60 + 360 * leak / right, 1), round(200 - 185 * kept / top, 1)

    def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
        return f'<text x="{x}" y="{y}" fill="currentColor" {style}>{_safe(words)}</text>'

    unbeaten = [
        p
        for p in sorted(chart.points)
        if not any(q[0] < p[0] and q[1] >= p[1] for q in chart.points)
    ]
    line, edge = " ".join("{},{}".format(*place(*p)) for p in unbeaten), place(chart.target, 0)[0]
    parts = [
        '<path d="M60 10V200H425" fill="none" stroke="currentColor"/>',
        f'<path d="M{edge} 10V200" stroke="#D55E00" stroke-dasharray="5"/>',
        f'<polyline points="{line}" fill="none" stroke="#8888"/>',
        text(edge + 4, 194, "target", ""),
        text(240, 236, "leak (R2 of the most exposed attribute)"),
        text(-105, 14, chart.kept[:34], 'text-anchor="middle" transform="rotate(-90)"'),
    ]
    for share in (0, 0.5, 1):
        x, y = place(share * right, share * top)
        parts += [
            text(x, 217, f"{share * right:.2f}"),
            text(54, y + 4, f"{share * top:.2f}", 'text-anchor="end"'),
        ]
    for number, point in enumerate(chart.points):
        (x, y), size = place(*point), 8 if number == chart.chosen else 4
        colour = "#D55E00" if number == chart.chosen else "#56B4E9"
        parts.append(f'<circle cx="{x}" cy="{y}" r="{size}" fill="{colour}"/>')
        parts.append(text(x, y - size - 3, str(number + 1)))
    label = "How much each eraser keeps, against how much it leaks. The table has the same numbers."
    return f'<svg viewBox="0 0 440 244" role="img" aria-label="{label}">{"".join(parts)}</svg>'
