"""A chapter can be taken away: downloaded, and run on Colab with the bundle."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tools import book, bundle


@pytest.mark.parametrize("path", book.chapters(), ids=lambda path: path.stem)
def test_each_chapter_says_how_to_run_it_on_colab(path):
    assert bundle.COLAB_LINE in book.read(path).cells[0].source


def test_the_setup_page_shows_the_bundles_two_lines():
    page = (book.ROOT / "book" / "setup.md").read_text("utf-8")
    assert "\n## Colab\n" in page and bundle.COLAB_CELL in page
    assert f'href="../{bundle.NAME}"' in page


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("content")
    book.write_bundle(folder / bundle.NAME)
    shutil.unpack_archive(folder / bundle.NAME, folder / "fare-book")
    return folder / "fare-book"


def test_the_bundle_holds_what_every_route_of_the_setup_page_reads(unpacked):
    project = (unpacked / "pyproject.toml").read_text("utf-8")
    wanted = {"Makefile", "environment.yml", "constraints.txt", "_config.yml", "_toc.yml"}
    wanted |= set(re.findall(r'"([\w/]*(?:README.md|LICENSE))"', project))  # pip reads these
    for folder in ("fare_lib", "book", "tools", "tests", "benchmarks", "notebooks/*"):
        files = book.ROOT.glob(f"{folder}/**/[!.]*.*")
        wanted |= {path.relative_to(book.ROOT) for path in files if ".pyc" not in path.suffixes}
    assert not [name for name in wanted if not (unpacked / name).exists()]
    assert book.check_contents(unpacked) == book.check_contents()
    assert not list(unpacked.glob("tools/__pycache__"))
    with pytest.raises(FileExistsError, match="--overwrite"):
        book.write_bundle(unpacked.parent / bundle.NAME)


def test_the_colab_route_installs_the_library_and_runs_a_chapter(unpacked, tmp_path):
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    pip = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", tmp_path, unpacked]
    subprocess.run(pip, check=True)
    cells = book.read(unpacked / "notebooks" / "08_costs.ipynb").cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    done = subprocess.run(
        [sys.executable, "-"],
        input=f"{code}\nimport fare_lib; print(fare_lib.__file__)",
        cwd=unpacked / "notebooks",
        env=os.environ | {"PYTHONPATH": str(tmp_path), "MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    assert "Figure(" in done.stdout and done.stdout.splitlines()[-1].startswith(str(tmp_path))


def test_links_to_pages_that_are_left_behind_keep_their_words():
    text = "[a](../book/running.md#celeba), [b](02_what_leaks.ipynb#x), [c](../book/setup.md#colab)"
    assert bundle.relink(text) == "a, [b](02_what_leaks.ipynb#x), [c](../README.md#colab)"


def test_a_chapter_without_a_download_fails_the_site(tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks" / "one.html").write_text('<a href="../_sources/notebooks/one.ipynb">')
    with pytest.raises(book.ChapterError, match="cannot be downloaded"):
        book.check_site(tmp_path, ["notebooks/one"])
    book.write(tmp_path / "_sources" / "notebooks" / "one.ipynb", b"{}")
    book.check_site(tmp_path, ["notebooks/one"])
