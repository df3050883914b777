"""The checks that guard the book must themselves fail when they should."""

import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from tools import book


def chapter(folder, *sources, trains=False):
    cells = [new_code_cell(source) for source in sources]
    if trains:
        cells.insert(0, new_code_cell('preset = "quick"', metadata={"tags": ["parameters"]}))
    path = folder / "chapter.ipynb"
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": book.KERNEL}), path)
    return path


def test_a_wrong_stored_number_fails_and_a_progress_bar_does_not(tmp_path):
    path = chapter(tmp_path, "from tqdm import tqdm\nprint(sum(tqdm([40, 2], disable=False)))")
    with pytest.raises(book.ChapterError, match="never executed"):
        book.check(path)
    book.execute(path)
    book.check(path)
    assert [output.text for output in book.read(path).cells[0].outputs] == ["42\n"]
    path.write_text(path.read_text().replace('"42\\n"', '"43\\n"'))
    with pytest.raises(book.ChapterError, match="chapter.ipynb.*stored outputs"):
        book.check(path)


def test_a_failing_cell_names_its_chapter(tmp_path):
    path = chapter(tmp_path, 'assert preset == "quick"', trains=True)
    book.execute(path)
    with pytest.raises(book.ChapterError, match="(?s)chapter.ipynb failed.*AssertionError"):
        book.check(path)


def test_checks_side_by_side_name_every_failure(tmp_path):
    """A strong check passes. A weak one fails under papermill and under nbval alike."""
    paths = []
    for name, test, tags in [
        ("strong", "assert answer == 42", []),
        ("weak", "assert answer", []),
        ("weak_smoke", "assert answer", ["parameters"]),
    ]:
        cells = [
            new_code_cell(source, metadata={"tags": its_tags}, execution_count=1)
            for source, its_tags in [
                ("assert open('beside.txt').read() == 'here'", tags),
                ("answer = 42", ["solution"]),
                (test, ["self-check"]),
            ]
        ]
        paths.append(tmp_path / f"{name}.ipynb")
        nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": book.KERNEL}), paths[-1])
    (tmp_path / "beside.txt").write_text("here")
    command = [sys.executable, book.__file__, "check", *paths, tmp_path / "gone.ipynb"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "these chapters failed: gone.ipynb, weak.ipynb, weak_smoke.ipynb\n" in done.stderr
    reports = done.stdout.split("FAILED\n")
    assert sum("passes on the blank" in report for report in reports) == 2


def test_the_tool_loads_no_torch():
    code = "import sys, tools.book; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=book.ROOT).returncode == 0


def test_an_overlong_cell_names_its_chapter(tmp_path, monkeypatch):
    monkeypatch.setattr(book, "CELL_SECONDS", 1)
    with pytest.raises(book.ChapterError, match="(?s)chapter.ipynb failed.*timed out"):
        book.execute(chapter(tmp_path, "import time\nwhile True: time.sleep(0.1)"))


@pytest.mark.parametrize(
    ("files", "message"),
    [([], "missing from _toc"), (["notebooks/chapter", "notebooks/gone"], "no such file")],
)
def test_a_missing_page_fails(tmp_path, files, message):
    (tmp_path / "notebooks").mkdir()
    chapter(tmp_path / "notebooks")
    (tmp_path / "_toc.yml").write_text(str({"chapters": [{"file": name} for name in files]}))
    with pytest.raises(book.ChapterError, match=message):
        book.check_contents(tmp_path)


@pytest.mark.parametrize("path", book.chapters(), ids=lambda path: path.stem)
def test_stored_chapters_are_fit_to_read(path):
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "markdown":
            assert "```{" not in cell.source and "{cite" not in cell.source, "MyST shows raw in Lab"
        for output in cell.get("outputs", []):
            assert output.get("name") != "stderr", f"a stored warning: {output.text}"
            if "image/png" in output.get("data", {}):
                assert output.metadata.get("alt"), f"no alt text: {cell.source}"
