"""The book's palette, and the pictures that several chapters draw. Nothing here trains."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike
from scipy import stats

#: One colour for each method, from Okabe and Ito's palette for colour-blind readers.
COLOURS = {
    "untrained": "#999999",
    "infonce": "#000000",
    "fair-infonce": "#E69F00",
    "cclk": "#009E73",
    "fare": "#D55E00",
    "sparse-fare": "#CC79A7",
    "kde-fare": "#0072B2",
    "adaptive-fare": "#56B4E9",
}
#: A marker for each method too, so that a figure survives printing in grey.
MARKERS = dict(zip(COLOURS, "Xs^DvPop", strict=True))
#: Rows of the experiments that are not weightings, mostly from Paul Tol's palettes.
OTHERS = {
    "LEACE": ("#88CCEE", "d"),
    "adversary": ("#882255", "<"),
    "penalties alone": ("#999933", ">"),
    "recolouring": ("#332288", "*"),
    "group-dro": ("#44AA99", "h"),
    "fscl": ("#DDCC77", "p"),
    "vfae": ("#AA4499", "8"),
    "reweighting": ("#CC6677", "H"),
    "chi-square-dro": ("#117733", "^"),
    "arl": ("#661100", "v"),
    "frozen fare": ("#8C510A", "h"),
    "transport": ("#EE3377", "P"),
    "scores": ("#6A3D9A", "o"),
    "ThresholdOptimizer": ("#EE7733", "X"),
    "regression": ("#994455", "x"),
    "cells": ("#009988", "h"),
    "CorrelationRemover": ("#CCBB44", "p"),
}


def style(name: str) -> dict[str, Any]:
    """Return the ``color`` and ``marker`` of a method, or of one of the other rows."""
    colour, marker = OTHERS[name] if name in OTHERS else (COLOURS[name], MARKERS[name])
    return {"color": colour, "marker": marker}


def row_style(name: str) -> dict[str, Any]:
    """Return the style of the method in a row's name. A row that adds to the method is hollow.

    A name with no method in it, such as a reader's own row, gets a red star.

    >>> row_style("kde-fare + penalties")
    {'color': '#0072B2', 'marker': 'o', 'markerfacecolor': 'white'}
    """
    parts = [part.split(",")[0] for part in name.split(" + ") if part != "CGL"]
    known = [part for part in parts[:1] if part in COLOURS | OTHERS]
    look = style(known[0]) if known else {"color": "#E41A1C", "marker": "*"}
    return look | ({"markerfacecolor": "white"} if parts[1:] else {})


def use_book_style() -> None:
    """Set matplotlib's defaults to the book's. The colour cycle avoids the methods' colours."""
    mpl.rcParams.update(
        {
            "figure.figsize": (7.0, 3.0),
            "figure.dpi": 110,
            "figure.constrained_layout.use": True,
            "font.size": 10,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": cycler(
                color=["#332288", "#88CCEE", "#999933", "#882255", "#DDCC77"]
            ),
            "legend.frameon": False,
            "legend.fontsize": 9,
        }
    )


def draw_images(ax: Axes, images: ArrayLike, *, columns: int = 12) -> None:
    """Draw ``(n, 3, h, w)`` images in [0, 1] as a grid."""
    images = np.asarray(images)
    spare = -len(images) % columns
    framed = np.pad(images, ((0, spare), (0, 0), (1, 1), (1, 1)), constant_values=1.0)
    grid = framed.reshape(-1, columns, *framed.shape[1:]).transpose(0, 3, 1, 4, 2)
    ax.imshow(grid.reshape(-1, columns * framed.shape[3], 3).clip(0, 1), interpolation="nearest")
    ax.set_axis_off()


def draw_by_digit(ax: Axes, points: ArrayLike, digits: ArrayLike, *, labels: bool = True) -> None:
    """Scatter ``(n, 2)`` points by digit. ``labels`` writes each digit where its points are."""
    points, digits = np.asarray(points), np.asarray(digits)
    ax.scatter(points[:, 0], points[:, 1], c=digits, cmap="tab10", vmin=0, vmax=9, s=5, lw=0)
    halo = [withStroke(linewidth=3, foreground="white")]
    for digit in np.unique(digits) if labels else ():
        x, y = np.median(points[digits == digit], axis=0)
        ax.text(x, y, str(digit), ha="center", va="center", weight="bold", path_effects=halo)
    _bare(ax)


def draw_by_colour(ax: Axes, points: ArrayLike, colours: ArrayLike) -> None:
    """Scatter ``(n, 2)`` points, each in its own ``(n, 3)`` colour in 0-255."""
    points = np.asarray(points)
    ax.scatter(points[:, 0], points[:, 1], c=np.asarray(colours) / 255, s=5, lw=0)
    _bare(ax)


def draw_weights(ax: Axes, weights: ArrayLike, *, limit: float | None = None) -> AxesImage:
    """Draw a ``(b, b)`` weight matrix: blue above zero, red below, saturating at ``limit``."""
    weights = np.asarray(weights)
    limit = limit or float(np.abs(weights).max()) or 1.0
    ax.set(xlabel="negative $j$", ylabel="anchor $i$", xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
    return ax.imshow(weights, cmap="RdBu", vmin=-limit, vmax=limit, interpolation="nearest")


def unbeaten(costs: ArrayLike, gains: ArrayLike) -> np.ndarray:
    """Return the positions of the ``(n,)`` points that no other beats, cheapest first.

    >>> unbeaten([3, 1, 2, 4], [9, 5, 4, 9])
    array([1, 0])
    """
    order = np.lexsort((-np.asarray(gains), np.asarray(costs)))
    record = np.maximum.accumulate(np.asarray(gains, dtype=float)[order])
    return order[np.diff(record, prepend=-np.inf) > 0]


def draw_frontier(ax: Axes, costs: ArrayLike, gains: ArrayLike, name: str, **options: Any) -> None:
    """Scatter a method's points, and join those that none of its others beats on both counts."""
    costs, gains = np.asarray(costs), np.asarray(gains)
    best = unbeaten(costs, gains)
    ax.scatter(costs, gains, 16, alpha=0.45, lw=0, **style(name))
    ax.plot(costs[best], gains[best], ms=4.5, lw=1.2, **style(name) | options)


def student_interval(trials: ArrayLike) -> tuple[float, float]:
    """The 95% interval of a mean, for seaborn's ``errorbar``. Its own is too narrow for few seeds.

    >>> np.round(student_interval([1.0, 2.0, 3.0]), 2)
    array([-0.48,  4.48])
    """
    trials = np.asarray(trials)
    half = stats.t.ppf(0.975, len(trials) - 1) * stats.sem(trials)
    return trials.mean() - half, trials.mean() + half


def draw_trials(ax: Axes, x: ArrayLike, trials: ArrayLike, **options: Any) -> None:
    """Draw the mean of ``(trials, len(x))`` values against ``x``, with its 95% interval.

    ``options`` go to ``seaborn.lineplot``: ``err_style="bars"`` gives bars in place of a band.
    """
    x, y = np.tile(x, len(np.asarray(trials))), np.ravel(trials)
    options = {"legend": False, "markeredgecolor": "auto", "sort": False} | options
    scale = ax.get_yscale()
    ax.set_yscale("linear")  # on a logarithmic axis, seaborn would average the logarithms
    sns.lineplot(x=x, y=y, errorbar=student_interval, ax=ax, **options)
    ax.set_yscale(scale)


def draw_seeds(ax: Axes, values: pd.Series, label: str) -> None:
    """Draw a table's column: a line for each name in the index, with its runs and their mean."""
    names = list(dict.fromkeys(values.index))
    ax.scatter(values, [names.index(name) for name in values.index], 18, "#332288", alpha=0.5, lw=0)
    ax.scatter(values.groupby(level=0).mean()[names], range(len(names)), 110, "black", marker="|")
    ax.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    ax.set_yticks(range(len(names)), names)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)


def _bare(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
