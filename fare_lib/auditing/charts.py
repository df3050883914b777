"""A report's charts: drawn by matplotlib, and set in the page so that they follow its theme."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from markupsafe import Markup

BLUE, ORANGE, FAINT = "#56B4E9", "#D55E00", "#88888822"
#: A chart is this many inches wide, which leaves its text readable on a phone.
WIDTH = 6.1
_STYLE = {"font.size": 13, "svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False}
#: A group's name, the bar's own, a value from 0 to 1, its interval, and what chance reaches.
Bar = tuple[str, str, float, Sequence[float], float]


def inline_svg(alt: str, draw: Callable[..., None], *arguments: Any) -> Markup:
    """Call ``draw(axes, *arguments)``. What it draws in black takes the colour of the text."""
    from matplotlib import style  # a report that is only printed need not wait for these
    from matplotlib.figure import Figure

    file = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently")  # browsers draw
        figure = Figure(figsize=(WIDTH, 3.4))
        draw(figure.add_subplot(), *arguments)
        for artist in figure.findobj():
            artist.set_clip_on(False)
        figure.savefig(file, format="svg", transparent=True)
    # Keep the drawing alone. Its preamble would restyle the whole page, and its ids would repeat.
    drawing = "<g>" + file.getvalue().partition('<g id="figure_1">')[2]
    drawing = re.sub(r'<g id="\w+"', "<g", drawing).replace(
        "stroke: #000000", "stroke: currentColor"
    )
    opening = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return opening.format(*(72 * figure.get_size_inches()), alt) + Markup(drawing)


def bar_chart(axes: Any, title: str, bars: Sequence[Bar], form: str = ".2f") -> None:
    """Draw a line for each bar, under the name of its group. ``form`` formats the values."""
    left, line, places = -0.64, 0.0, []
    axes.text(left, line, title, weight="bold", va="center")
    for group, members in groupby(bars, key=lambda bar: bar[0]):
        line += 1.15
        name = group if len(group) <= 50 else group[:47] + "..."
        axes.text(left, line, name, weight="bold", va="center")
        for _, label, value, *_ in members:
            line += 1
            places.append(line)
            axes.text(left + 0.03, line, label, va="center")
            axes.text(1.025, line, format(value, form), va="center")
    _, _, values, intervals, chances = zip(*bars, strict=True)
    axes.hlines(places, 0, 1, FAINT, lw=13)
    axes.hlines(places, 0, values, BLUE, lw=13)
    ends = [[place + shift for place in places] for shift in (-0.42, 0.42)]
    axes.vlines(chances, *ends, ORANGE, lw=2.5, label="chance level")
    axes.hlines(places, *zip(*intervals, strict=True), "black", label="95% interval")
    for tick in (0, 0.25, 0.5, 0.75, 1):
        text = format(tick, form if "%" in form else "g")
        axes.text(tick, line + 1.1, text, ha="center", va="center", alpha=0.7)
    axes.legend(loc="lower right", ncols=2, frameon=False, borderaxespad=0, handlelength=1.2)
    axes.set(xlim=(left, 1.2), ylim=(line + 3, -0.6), position=(0, 0, 1, 1))
    axes.set_axis_off()
    axes.figure.set_figheight((line + 3.6) * 0.265)
