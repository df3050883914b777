"""A reader adds a row to a chapter's dict: only that row is trained, and it is shown."""

import re

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from fare_lib.experiments.sweeps import DataAtHand
from tests.chapter_cells import cells_for, execute
from tools import book

NOTEBOOKS = book.ROOT / "notebooks"
OWN_WEIGHTING = """
import torch, fare_lib
class Manhattan(fare_lib.Weighting):
    def logits(self, z):
        return -torch.cdist(z, z, p=1) / 20
mine = Manhattan(3)
"""
#: Each chapter's added row, the cells that show its rows, its new runs, and its figures of them.
ADDED = {
    "09_colormnist": (
        "weighting=mine, full_data=False, rows=256",
        r"\b(runs|scores|first)\b",
        1,
        5,
    ),
    "10_celeba": ("method='kde-fare', score_every=1", r"\bscratch\b", 1, 2),
    "11_partial_labels": ("method='kde-fare', missing=True, size=28", r"\b(frame|LOOKS)\b", 3, 2),
    "12b_does_reweighting_work": ("method='kde-fare', rows=512", r"\badult_rows\b", 1, 1),
}


@pytest.mark.parametrize("chapter", ADDED)
@pytest.mark.usefixtures("drawn_celeba", "stand_in_backbone", "brief")
def test_only_an_added_row_is_trained_and_it_is_shown(chapter, monkeypatch, tmp_path):
    row, pattern, runs, figures = ADDED[chapter]
    path, parts = NOTEBOOKS / f"{chapter}.ipynb", []
    monkeypatch.setattr("fare_lib.notebook.display", lambda part, **_: parts.append(part))
    monkeypatch.setattr(DataAtHand, "made", lambda *_: True)  # the drawn faces pass for ours
    end, entry = re.compile(r"(?ms)^(ROWS = \{.*?)^\}"), f"'my row': dict({row}, epochs=1)"
    sources = [end.sub(rf"\1{entry}}}", cell) for cell in cells_for(path, re.compile(pattern))]
    execute(path, [OWN_WEIGHTING, *sources], preset="smoke", rerun=tmp_path)

    assert len(list((tmp_path / "rows").glob("*.json"))) == runs
    assert any("| my row" in getattr(part, "data", "") for part in parts)
    drawn = [part.findobj(Text) for part in parts if isinstance(part, Figure)]
    assert sum("my row" in map(Text.get_text, texts) for texts in drawn) == figures


@pytest.mark.usefixtures("drawn_celeba")
def test_with_other_faces_an_added_row_has_every_row_of_chapter_10_trained_on_them(
    monkeypatch, tmp_path
):
    path, parts = NOTEBOOKS / "10_celeba.ipynb", []
    monkeypatch.setattr("fare_lib.notebook.display", lambda part, **_: parts.append(part.data))
    table = re.compile(r"(?ms)^ROWS = \{.*?^\}")
    rows = 'ROWS = {"untrained": {}, "my row": {"epochs": 1}}'
    sources = [table.sub(rows, cell) for cell in cells_for(path, re.compile("on your faces"))]
    with pytest.warns(RuntimeWarning, match="another copy of CelebA"):
        execute(path, sources, preset="smoke", rerun=tmp_path)
    text = " ".join(parts)
    assert "Each row has 1 seed. A run trained for 1 epoch on 96 faces" in text
    assert "These rows were trained on your faces" in text
