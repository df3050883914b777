import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from fare_lib import METHODS, plots
from fare_lib.notebook import markdown_table, slider_html
from fare_lib.scoring.intervals import mean_interval


def test_text_in_a_table_stays_text():
    frame = pd.DataFrame({"<b>": ["<script>x</script>", "[a](b)|c"]}, index=["one\ntwo", "three"])
    page = MarkdownIt().enable("table").render(markdown_table(frame))
    assert "<script>" not in page and "<a " not in page and "<b>" not in page
    assert page.count("<td") == 4


def test_every_method_has_a_colour_of_its_own():
    names = [*METHODS, "untrained", *plots.OTHERS]
    assert len({plots.style(name)["color"] for name in names}) == len(names)


def test_images_are_laid_out_row_by_row():
    ax = Figure().subplots()
    plots.draw_images(ax, np.arange(3).reshape(3, 1, 1, 1) / 4 * np.ones((3, 3, 1, 1)), columns=2)
    assert ax.images[0].get_array()[1::3, 1::3, 0].tolist() == [[0, 0.25], [0.5, 1]]


def test_intervals_over_three_seeds_cover_the_truth_as_often_as_they_claim():
    mean, half = mean_interval(np.random.default_rng(0).normal(size=(3, 20_000)))
    assert (np.abs(mean) < half).mean() == pytest.approx(0.95, abs=0.01)


def test_a_slider_starts_at_its_own_frame_and_keeps_labels_as_text():
    figures = {label: Figure(figsize=(1, 1)) for label in ('"><b>', "second")}
    figures["second"].text(0.5, 0.5, "2")
    page = BeautifulSoup(slider_html(figures, 'say "<i>"', start=1), "html.parser")
    frames = json.loads(page.input["data-frames"])
    assert [label for label, _ in frames] == list(figures) and not page.select("b, i")
    assert page.img["src"] == frames[1][1] != frames[0][1]
    assert (page.input["value"], page.span.text, page.img["alt"]) == ("1", "second", 'say "<i>"')
