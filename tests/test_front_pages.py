"""The README and the welcome page may repeat a figure only as its chapter prints it."""

import re

import pytest

from tools.book import ROOT, read

LINK = re.compile(r"\[([^\]]+)\]\((?:\.\./)?(notebooks/\w+\.ipynb)")
FIGURE = re.compile(r"\d+\.\d+%?(?: ± \d+\.\d+%?)?")


def printed(chapter):
    cells = read(ROOT / chapter).cells
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    return " ".join(output.get("text/markdown", "") for output in outputs)


def missing(text, chapter):
    shown = printed(chapter)
    return [one for one in FIGURE.findall(text) if not re.search(rf"{re.escape(one)}(?!\d)", shown)]


@pytest.mark.parametrize("page", ["README.md", "book/welcome.md"])
def test_each_of_the_five_steps_quotes_its_chapter(page):
    steps = re.findall(r"^\d\. \*\*.*", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)
    assert len(steps) == 5
    for step in steps:
        text, chapter = LINK.search(step).groups()
        assert FIGURE.search(text) and not missing(text, chapter), step


def test_the_readmes_table_quotes_its_chapters():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\|.*", text, re.MULTILINE)[2:]
    assert 0 < len(rows) <= 8
    for row in rows:
        if link := LINK.search(row):  # a row without a link continues the one above
            chapter = link[2]
        assert FIGURE.search(row) and not missing(row, chapter), row


def test_a_figure_that_no_chapter_prints_is_noticed():
    assert missing("12.3456 ± 0.1", "notebooks/09_colormnist.ipynb") == ["12.3456 ± 0.1"]
