"""How a chapter shows things: sentences and tables made from results, figures with alt text."""

import base64
import html
import inspect
import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import Markdown, display
from matplotlib.figure import Figure


def say(text: str) -> None:
    """Show Markdown, so that a sentence quotes the number that was just computed."""
    display(Markdown(inspect.cleandoc(text)))


def show(figure: Figure, alt: str) -> None:
    """Show a figure and close it. ``alt`` describes it to a reader who cannot see it."""
    display(figure, metadata={"alt": " ".join(alt.split())})
    plt.close(figure)


def slider_html(figures: Mapping[str, Figure], alt: str, start: int = 0) -> str:
    """Return a picture with a slider that steps through ``figures``, each under its label.

    It needs no kernel and no network. Where scripts are stripped, the figure at ``start`` remains.
    """
    frames = []
    for label, figure in figures.items():
        figure.savefig(file := io.BytesIO(), format="webp", pil_kwargs={"quality": 85})
        source = f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
        frames.append((label, source))
    label, source = frames[start]
    move = (
        "const box = this.closest('div'), frame = JSON.parse(this.dataset.frames)[this.value];"
        "box.querySelector('span').textContent = this.ariaValueText = frame[0];"
        "box.querySelector('img').src = frame[1];"
    )
    return (
        f'<div class="slider"><img src="{source}" alt="{html.escape(" ".join(alt.split()))}"'
        ' style="max-width: 100%"><br><label>'
        f'<input type="range" max="{len(frames) - 1}" value="{start}" autocomplete="off"'
        f' style="width: 16em; vertical-align: middle" oninput="{move}"'
        f' data-frames="{html.escape(json.dumps(frames))}"> <span>{html.escape(label)}</span>'
        "</label></div>"
    )


def slider(
    draw: Callable[[Any], Figure], states: Mapping[str, Any], alt: str, start: int = 0
) -> None:
    """Show ``draw(state)`` for each labelled state, under a slider that begins at ``start``."""
    figures = {label: draw(state) for label, state in states.items()}
    still = list(figures.values())[start]
    shell = InteractiveShell.instance()
    formats, metadata = shell.display_formatter.format(still)  # type: ignore[union-attr]
    formats["text/html"] = slider_html(figures, alt, start)
    display(formats, raw=True, metadata=metadata | {"alt": " ".join(alt.split())})
    for figure in figures.values():
        plt.close(figure)


def markdown_table(frame: pd.DataFrame, formats: str | dict[str, str] = ".3g") -> str:
    """Write a frame as a Markdown table. Its index is the first column, unless it only counts.

    ``formats`` is a format for all floats, or one for each column by name. Cells stay text.

    >>> print(markdown_table(pd.DataFrame({"name": ["a|b"], "share": [0.5]}), {"share": ".0%"}))
    | name     |   share |
    |:---------|--------:|
    | a&#124;b |     50% |
    """
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        frame = frame.reset_index(names=[name or " " for name in frame.index.names])

    def cell(value: object, column: str = "") -> str:
        if isinstance(value, float):
            spec = formats if isinstance(formats, str) else formats.get(column, ".3g")
            return "–" if pd.isna(value) else format(value, spec)
        text = html.escape(" ".join(str(value).split()), quote=False)
        return re.sub(r"[|\[\]]", lambda found: f"&#{ord(found[0])};", text)

    cells = pd.DataFrame([map(cell, row, frame.columns) for row in frame.itertuples(index=False)])
    sides = ["right" if pd.api.types.is_numeric_dtype(kind) else "left" for kind in frame.dtypes]
    headers = list(map(cell, frame.columns))
    return cells.to_markdown(index=False, headers=headers, colalign=sides, disable_numparse=True)


def table(frame: pd.DataFrame, formats: str | dict[str, str] = ".3g") -> None:
    """Show a frame as a Markdown table, which reads the same in the book and in JupyterLab."""
    display(Markdown(markdown_table(frame, formats)))
