"""Execute, check and render the book, and export parts of it.

python tools/book.py build             execute every chapter in place, then render
python tools/book.py execute [PATH..]  execute chapters in place, storing their outputs
python tools/book.py check [PATH..]    execute chapters once as tests, changing nothing
python tools/book.py render            build the site strictly from the stored outputs
python tools/book.py student           write the student edition into student/
python tools/book.py figures [PATH..]  export the figures into figures/
python tools/book.py bundle            write fare-book.zip, the book's source
"""

import argparse
import base64
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import nbformat
import yaml
from nbformat.v4 import new_code_cell

if not __package__:  # run as a script
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tools import bundle, figures, student
from tools.exercises import ExerciseError, add_prompts, has_tag, with_trials
from tools.writing import claim, write, write_folder

ROOT = Path(__file__).resolve().parents[1]
CELL_SECONDS = 1200
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
# Chapters by the time that they take. The short ones go last, to fill the gaps.
LONGEST_FIRST = "14 01 06 02 13 09 06b 11 10 05 12 12b 04 03 15 07 08"
MOST_WORKERS = 4  # each holds a gigabyte or more
# Stored outputs hold no progress bars, so a run that is compared with them must draw none.
NO_PROGRESS_BARS = """\
import functools, io, tqdm
tqdm.tqdm.__init__ = functools.partialmethod(tqdm.tqdm.__init__, file=io.StringIO())
del functools, io, tqdm
"""


class ChapterError(Exception):
    """A chapter failed; the message names it."""


def chapters(root: Path = ROOT) -> list[Path]:
    return sorted((root / "notebooks").glob("[!.]*.ipynb"))


def tagged(notebook: nbformat.NotebookNode, tag: str) -> list[nbformat.NotebookNode]:
    return [cell for cell in notebook.cells if has_tag(cell, tag)]


def read(path: Path) -> nbformat.NotebookNode:
    try:
        return nbformat.read(path, as_version=4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise ChapterError(f"{path.name} cannot be read as a notebook: {error}") from None


def run_chapter(
    path: Path, notebook: nbformat.NotebookNode, parameters: dict[str, str] | None = None
) -> nbformat.NotebookNode:
    """Execute a copy of ``notebook`` under papermill, in the folder of ``path``, and return it."""
    import papermill  # slow to load, and most actions do without

    with tempfile.TemporaryDirectory() as scratch:
        nbformat.write(notebook, Path(scratch) / path.name)
        try:
            return papermill.execute_notebook(
                Path(scratch) / path.name,
                Path(scratch) / "executed.ipynb",
                parameters=parameters,
                kernel_name="python3",
                cwd=path.parent,
                execution_timeout=CELL_SECONDS,
                request_save_on_cell_execute=False,
                progress_bar=False,
            )
        except Exception as error:
            raise ChapterError(f"{path.name} failed: {error}") from None


def tidy(notebook: nbformat.NotebookNode) -> None:
    """Drop timings and progress bars, and put each figure's alt text where the book reads it."""
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        tags = cell.metadata.get("tags")
        cell.metadata = {"tags": tags} if tags else {}
        if cell.cell_type != "code":
            continue
        cell.outputs = [output for output in cell.outputs if not _is_progress_bar(output)]
        if alts := [o.metadata.alt for o in cell.outputs if "alt" in o.get("metadata", {})]:
            cell.metadata["mystnb"] = {"image": {"alt": " ".join(alts)}}
        if "solution" in (tags or []):
            prompts = {
                f"code_prompt_{verb}": f"{verb.title()} solution code" for verb in ("show", "hide")
            }
            cell.metadata.setdefault("mystnb", {}).update(prompts)
            cell.metadata["jupyter"] = {"source_hidden": True}  # JupyterLab folds it too


def _is_progress_bar(output: nbformat.NotebookNode) -> bool:
    lines = output.get("text", "").strip().splitlines()
    return output.get("name") == "stderr" and all("%|" in line for line in lines if line.strip())


def execute(path: Path) -> None:
    add_prompts(notebook := read(path))
    notebook = run_chapter(path, notebook)
    tidy(notebook)
    write(path, f"{nbformat.writes(notebook)}\n".encode())
    for cell in tagged(notebook, "headline"):
        (picture,) = (o.data["image/png"] for o in cell.outputs if "image/png" in o.get("data", {}))
        write(path.parents[1] / "book" / "headline.png", base64.b64decode(picture))


def check(path: Path) -> None:
    """A chapter with a preset trains: run it small. Any other must repeat its stored outputs.

    In the same run, each self-check must fail on the student's blank and pass on the solution.
    """
    notebook = read(path)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    if any(cell.execution_count is None for cell in code):  # nbval would compare nothing
        raise ChapterError(f"{path.name} has cells that were never executed")
    notebook = with_trials(notebook)
    if tagged(notebook, "parameters"):
        run_chapter(path, notebook, {"preset": "smoke"})
    else:
        compare_outputs(path, notebook)


def compare_outputs(path: Path, notebook: nbformat.NotebookNode) -> None:
    """Execute a copy of ``notebook`` under nbval, in the folder of ``path``."""
    notebook.cells.insert(0, new_code_cell(f"__import__('os').chdir({str(path.parent)!r})"))
    notebook.cells.insert(0, new_code_cell(NO_PROGRESS_BARS))
    nbval = ["--nbval", "--nbval-current-env", f"--nbval-cell-timeout={CELL_SECONDS}"]
    with tempfile.TemporaryDirectory() as scratch:
        nbformat.write(notebook, Path(scratch) / path.name)
        command = [sys.executable, "-m", "pytest", "-q", *nbval, path.name]
        done = subprocess.run(command, cwd=scratch, capture_output=True, errors="replace")
    if done.returncode:
        report = done.stdout + done.stderr
        raise ChapterError(f"{path.name} failed, or no longer gives its stored outputs\n{report}")


def _timed(task: Callable[[Path], None], path: Path) -> tuple[float, str | None]:
    started, failure = time.perf_counter(), None
    try:
        task(path)
    except ChapterError as error:
        failure = str(error)
    except ExerciseError as error:
        failure = f"{path.name}, {error}"
    return time.perf_counter() - started, failure


def side_by_side(task: Callable[[Path], None], paths: list[Path]) -> None:
    """Execute or check chapters, a worker to a core, and name every one that fails."""
    if len(paths) > 1:  # the workers would otherwise fight over the cores
        os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")})
    ranks = {number: rank for rank, number in enumerate(LONGEST_FIRST.split())}
    paths = sorted(paths, key=lambda path: ranks.get(path.name.partition("_")[0], -1))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    failed = []
    with ProcessPoolExecutor(min(len(paths), cores or 1, MOST_WORKERS)) as pool:
        jobs = {pool.submit(_timed, task, path): path.name for path in paths}
        try:
            for job in as_completed(jobs):
                seconds, failure = job.result()
                print(f"{jobs[job]}: {seconds:.0f} s{', FAILED' if failure else ''}", flush=True)
                if failure:
                    print(failure, flush=True)
                    failed.append(jobs[job])
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C, drop the chapters that wait
    if failed:
        raise ChapterError(f"these chapters failed: {', '.join(sorted(failed))}")


def export_figures(paths: list[Path], out: Path, *, rerun: bool, overwrite: bool) -> None:
    """Write the stored figures, or with ``rerun`` draw them again at slide quality."""
    claim(out, overwrite=overwrite)
    notebooks = {path: read(path) for path in paths}
    for path, notebook in notebooks.items() if rerun else ():
        print(f"running {path.name}", flush=True)
        notebook.cells.insert(0, new_code_cell(figures.SLIDE_QUALITY))
        notebooks[path] = run_chapter(path, notebook)
    write_folder(out, figures.figure_files({path.stem: one for path, one in notebooks.items()}))


def write_bundle(out: Path, *, overwrite: bool = False) -> None:
    if out.is_dir():
        raise IsADirectoryError(f"{out} is a folder; give --out the name of a zip file")
    if out.exists() and not overwrite:
        raise FileExistsError(f"{out} exists; replace it with --overwrite")
    write(out, bundle.zipped(bundle.source(ROOT)))


def listed_pages(entry: object) -> list[str]:
    if isinstance(entry, dict):
        own = [entry[name] for name in ("root", "file") if name in entry]
        return own + listed_pages(list(entry.values()))
    return [page for item in entry for page in listed_pages(item)] if type(entry) is list else []


def check_contents(root: Path = ROOT) -> list[str]:
    """Return the site's pages, after checking that the contents and the files agree."""
    listed = listed_pages(yaml.safe_load((root / "_toc.yml").read_text(encoding="utf-8")))
    files = [*chapters(root), *(root / "book").glob("*.md")]
    present = {path.relative_to(root).with_suffix("").as_posix() for path in files}
    if missing := set(listed) - present:
        raise ChapterError(f"in _toc.yml, but there is no such file: {', '.join(sorted(missing))}")
    if unlisted := present - set(listed):
        raise ChapterError(
            f"missing from _toc.yml, so from the site: {', '.join(sorted(unlisted))}"
        )
    return listed


def render() -> None:
    pages = check_contents()
    shutil.rmtree(ROOT / "_build", ignore_errors=True)  # an incremental build hides old failures
    builder = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    if subprocess.call([*builder, "build", ".", "-W", "-n", "--keep-going", "-q"], cwd=ROOT):
        raise ChapterError("the site did not build cleanly; see the warnings above")
    check_site(ROOT / "_build" / "html", pages)
    write_bundle(ROOT / "_build" / "html" / bundle.NAME)
    write_folder(ROOT / "_build" / "html" / "student", student.downloads(ROOT))


def check_site(site: Path, pages: list[str]) -> None:
    """Every page must be there, and every chapter's download button must give its notebook."""
    for page in pages:
        if not (site / f"{page}.html").exists():
            raise ChapterError(f"{page} is missing from the site")
        if page.startswith("notebooks/"):
            source, html = f"_sources/{page}.ipynb", (site / f"{page}.html").read_text("utf-8")
            if f'href="../{source}"' not in html or not (site / source).exists():
                raise ChapterError(f"{page} cannot be downloaded from the site")


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(usage=__doc__)
    actions = parser.add_subparsers(dest="action", required=True, prog="tools/book.py")
    outs = {"student": "student", "figures": "figures", "bundle": bundle.NAME}
    for name in ("build", "execute", "check", "render", *outs):
        action = actions.add_parser(name)
        if name in ("build", "execute", "check", "figures"):
            action.add_argument("paths", nargs="*", type=Path, help="default: every chapter")
        if name in outs:
            default = ROOT / outs[name]
            action.add_argument("--out", type=Path, default=default, help=f"default: {outs[name]}")
            action.add_argument("--overwrite", action="store_true", help="replace what is there")
        if name == "figures":
            quality = "execute the chapters again, for SVG, PDF and PNG at 300 dpi"
            action.add_argument("--rerun", action="store_true", help=quality)
    return parser.parse_args(arguments)


def act(options: argparse.Namespace) -> None:
    action = options.action
    paths = [path.resolve() for path in getattr(options, "paths", [])] or chapters()
    if action in ("build", "execute"):
        side_by_side(execute, paths)
    if action in ("build", "render"):
        render()
    elif action == "check":
        side_by_side(check, paths)
    elif action == "student":
        student.write_edition(ROOT, options.out, overwrite=options.overwrite)
    elif action == "figures":
        export_figures(paths, options.out, rerun=options.rerun, overwrite=options.overwrite)
    elif action == "bundle":
        write_bundle(options.out, overwrite=options.overwrite)
    if "out" in options:
        print(f"wrote {options.out}")


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    # The kernel is "python" on the PATH: make that this interpreter, activated or not.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    try:
        act(options)
    except (ChapterError, ExerciseError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
