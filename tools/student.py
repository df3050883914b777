"""The student edition: the same chapters with blanks for solutions, and the checks kept."""

import re
from pathlib import Path

import nbformat

from tools import bundle
from tools.exercises import ExerciseError, exercises, has_tag
from tools.writing import claim, write_folder

WRITTEN_SOLUTION = re.compile(r"\s*<details>\s*<summary>\s*Solution.*?</details>", re.DOTALL)


def student_chapter(path: Path) -> nbformat.NotebookNode:
    """Read a chapter, and take out its solutions and whatever they printed or drew."""
    notebook = nbformat.read(path, as_version=4)
    try:
        found = exercises(notebook)
    except ExerciseError as error:
        raise ExerciseError(f"{path.name}, {error}") from None
    for exercise in found:
        blank = exercise.blank()
        for check in exercise.checks:
            check.source = exercise.guarded(check)
        exercise.solution.update(source=blank, metadata={"tags": ["answer"]})
        for cell in (exercise.solution, *exercise.following):
            cell.update(outputs=[], execution_count=None)
            cell.metadata.pop("mystnb", None)  # a figure's alt text tells the result
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = WRITTEN_SOLUTION.sub("", cell.source)
    kept = (cell for cell in notebook.cells if not has_tag(cell, "your-answer"))
    notebook.cells = [cell for cell in kept if cell.source.strip()]
    return notebook


def downloads(root: Path) -> dict[str, bytes]:
    """Return each student chapter for the site, under a name that cannot replace the full one."""
    files = bundle.edition(root, student_chapter)
    chapters = (name for name in files if name.endswith(".ipynb"))
    return {f"{Path(name).stem}_student.ipynb": files[name] for name in chapters}


def write_edition(root: Path, out: Path, *, overwrite: bool = False) -> None:
    """Write a folder that can be handed out alone, laid out as the Colab bundle is."""
    if out.resolve() == root.resolve():
        raise FileExistsError(f"{out} holds the book's source; choose another folder with --out")
    claim(out, overwrite=overwrite)
    write_folder(out, bundle.edition(root, student_chapter))
