"""The chapters' live training, with the cells that it needs and those that use its modules."""

import re

import pytest

pytest.importorskip("nbformat", reason="the chapters need Jupyter")
pytest.importorskip("IPython", reason="the chapters need Jupyter")

from tests.chapter_cells import cells_for, execute  # noqa: E402
from tools import book  # noqa: E402

LIVE = re.compile(r"(?<![.\w])(run|fit|train)\(|\.criterion\b|\.encoder\b")
TRAINING = [
    path for path in book.chapters() if re.search(r"\b(run|fit)\(", "".join(cells_for(path, LIVE)))
]


def test_the_chapters_that_train_are_found():
    assert {path.name[:2] for path in TRAINING} >= {"01", "02", "06", "14"}


@pytest.mark.parametrize("path", TRAINING, ids=lambda path: path.stem)
def test_live_training(steps, drawn_celeba, quick_probes, path):
    execute(path, cells_for(path, LIVE), preset="smoke")
    steps()
