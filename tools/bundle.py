"""The book to take away: all of its source, or an edition of the chapters that stands alone."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import nbformat

NAME = "fare-book.zip"
#: What the chapters need in order to run.
PATTERNS = (
    "pyproject.toml",
    "LICENSE",
    "fare_lib/**/*.py",
    "fare_lib/py.typed",
    "fare_lib/*/*.jinja",
    "fare_lib/data/sample/*",
    "notebooks/results/**/*",
    "notebooks/eraser_studies/*.py",
)
#: What the source holds besides.
SOURCE = (
    *("README.md", "CHANGELOG.md", "CITATION.cff"),
    *("Makefile", "*.yml", "constraints.txt", ".ci/run"),
    *(f"{folder}/**/*" for folder in ("book", "tools", "tests", "benchmarks")),
    "notebooks/*.ipynb",
)
CLUTTER = re.compile(r"/\.|__pycache__")
#: Every chapter has this line under its title.
COLAB_LINE = (
    "*To run this chapter on Colab, download it and paste in the two lines from "
    "[Setting up](../book/setup.md#colab).*"
)
#: The two lines. ``book/setup.md`` shows them too.
COLAB_CELL = """\
!unzip -qn /content/fare-book.zip -d /content/fare-book && pip install -q /content/fare-book
%cd /content/fare-book/notebooks"""
README = f"""\
# Fairness Meets Attention

The book's chapters, the results that they read, and the library `fare_lib`. You need Python 3.11 or
later. In this folder, and best in a new virtual environment:

```sh
pip install . jupyterlab
jupyter lab notebooks
```

## Colab

Open a chapter with *File > Upload notebook*. Upload this folder's contents, zipped as `{NAME}`,
in the *Files* pane. Then run this in a new first cell:

```
{COLAB_CELL}
```
"""


def relink(text: str) -> str:
    """Keep only the words of a link to one of the site's own pages, which are left behind."""
    text = text.replace("](../book/setup.md#colab)", "](../README.md#colab)")
    return re.sub(r"\[([^\[\]]*)\]\(\.\./book/[^)]*\)", r"\1", text)


def matching(root: Path, patterns: Iterable[str]) -> dict[str, bytes]:
    """Return each file by its relative path, without caches and editors' hidden files."""
    found = (path for pattern in patterns for path in root.glob(pattern) if path.is_file())
    names = sorted(path.relative_to(root).as_posix() for path in found)
    return {name: (root / name).read_bytes() for name in names if not CLUTTER.search(name)}


def source(root: Path) -> dict[str, bytes]:
    """Return the files of the site's zip, in which every command of ``book/setup.md`` works."""
    return matching(root, (*PATTERNS, *SOURCE))


def edition(root: Path, read: Callable[[Path], nbformat.NotebookNode]) -> dict[str, bytes]:
    """Return the chapters as ``read`` gives them, with what they need and a README of their own."""
    files = {"README.md": README.encode(), **matching(root, PATTERNS)}
    for path in sorted(root.glob("notebooks/[!.]*.ipynb")):
        notebook = read(path)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = relink(cell.source)
            for output in cell.get("outputs", []):
                if "text/markdown" in output.get("data", {}):
                    output.data["text/markdown"] = relink(output.data["text/markdown"])
        files[f"notebooks/{path.name}"] = f"{nbformat.writes(notebook)}\n".encode()
    return files


def zipped(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
