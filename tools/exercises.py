"""A chapter's exercises, and the blank that stands in for each solution.

An exercise is a cell tagged ``solution`` and the code cells after it, up to the next heading. One
of those is tagged ``self-check``. The *answers* are the names that the solution defines and those
cells read. A cell tagged ``your-answer`` follows the solution, so that what a reader types there
replaces it before the check runs.
"""

import ast
import copy
from dataclasses import dataclass

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from tools.names import defined, needed

# A copy of the globals keeps the blanks out of the chapter. A NameError is no honest failure: it
# means that the check needs something which the student was never given.
TRIAL = """\
for _attempt in {attempts!r}:
    try:
        exec(_attempt, dict(globals()))
    except (NameError, SyntaxError):
        raise
    except Exception:
        continue
    raise AssertionError({complaint!r})"""

PROMPT = (
    "# Your answer. Uncomment and complete it, and the check tests it in place of the solution."
)


class ExerciseError(ValueError):
    """An exercise cannot be set to a student; the message says why."""


def has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", [])


@dataclass
class Exercise:
    """A solution cell, and the code cells that follow it under the same heading."""

    title: str
    solution: NotebookNode
    following: list[NotebookNode]

    @property
    def checks(self) -> list[NotebookNode]:
        return [cell for cell in self.following if has_tag(cell, "self-check")]

    @property
    def answers(self) -> list[str]:
        """The names that the student must define."""
        tree = ast.parse(self.solution.source)
        tree.body = [node for node in tree.body if not _is_import(node)]
        read, own = set(), set()
        for code in (ast.parse(cell.source) for cell in self.following):
            read |= needed(code) - own
            own |= set(defined(code))
        return [name for name in defined(tree) if name in read]

    @property
    def values(self) -> list[str]:
        """The answers that are neither functions nor classes."""
        return [name for name in self.answers if name not in self._definitions()]

    def blank(self) -> str:
        """Return the solution's imports, its answers' signatures, and ``...`` for other answers."""
        imports = filter(_is_import, ast.parse(self.solution.source).body)
        stubs = [_stub(node) for name, node in self._definitions().items() if name in self.answers]
        values = "\n".join(f"{name} = ..." for name in self.values)
        parts = ["\n".join(map(ast.unparse, imports)), *map(ast.unparse, stubs), values]
        return "# Your answer\n" + "\n\n\n".join(filter(None, parts))

    def prompt(self) -> NotebookNode:
        """Return the full chapter's cell for an answer: the blank, commented out."""
        lines = [f"# {line}".rstrip() for line in self.blank().splitlines()[1:]]
        tags = ["your-answer", "remove-cell"]  # the site has nowhere to type
        return new_code_cell("\n".join([PROMPT, *lines]), metadata={"tags": tags})

    def guarded(self, check: NotebookNode) -> str:
        """Return a check that begins by naming any value which is still blank."""
        guards = [f'assert {name} is not ..., "fill in {name} first"' for name in self.values]
        lines = check.source.splitlines()
        start = int(lines[0].startswith("#"))
        return "\n".join([*lines[:start], *guards, *lines[start:]])

    def trial(self) -> NotebookNode:
        """Return a cell that fails unless the check, with its guard or without, fails the blank."""
        guarded = "\n".join(map(self.guarded, self.checks))
        bare = "\n".join(check.source for check in self.checks)
        attempts = [f"{self.blank()}\n{check}" for check in dict.fromkeys([guarded, bare])]
        complaint = f"{self.title}: the check passes on the blank"
        return new_code_cell(TRIAL.format(attempts=attempts, complaint=complaint))

    def _definitions(self) -> dict[str, ast.FunctionDef | ast.ClassDef]:
        body = ast.parse(self.solution.source).body
        return {n.name: n for n in body if isinstance(n, ast.FunctionDef | ast.ClassDef)}


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _stub(node: ast.FunctionDef | ast.ClassDef) -> ast.stmt:
    """Keep a definition's signature and docstring, and a class's methods likewise."""
    methods = [_stub(child) for child in node.body if isinstance(child, ast.FunctionDef)]
    missing = ast.parse(f"raise NotImplementedError('write {node.name} first')").body
    body = (methods or ast.parse("pass").body) if isinstance(node, ast.ClassDef) else missing
    node.body = (node.body[:1] if ast.get_docstring(node) else []) + body
    return node


def exercises(notebook: NotebookNode) -> list[Exercise]:
    """Return a chapter's exercises, after checking that each can be done without the others."""
    found: list[Exercise] = []
    title, current = "an exercise", None
    earlier: set[str] = set()  # what only the solutions of earlier exercises define
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            if headings := [line for line in cell.source.splitlines() if line.startswith("#")]:
                if current:
                    earlier |= set(defined(_parse(current.solution, title)))
                title, current = headings[-1].lstrip("# "), None
        elif has_tag(cell, "solution"):
            if current:
                raise ExerciseError(f"{title}: two solution cells under one heading")
            current = Exercise(title, cell, [])
            found.append(current)
            earlier -= set(defined(_parse(cell, title)))
        elif has_tag(cell, "your-answer"):
            continue
        elif has_tag(cell, "self-check") and not current:
            raise ExerciseError(f"{title}: a self-check cell with no solution before it")
        elif found:
            code = _parse(cell, title)
            if borrowed := sorted(needed(code) & earlier):
                raise ExerciseError(f"{title}: {', '.join(borrowed)} comes from another solution")
            earlier -= set(defined(code))
            if current:
                current.following.append(cell)
    for exercise in found:
        if not exercise.checks:
            raise ExerciseError(f"{exercise.title}: a solution with no self-check cell after it")
        if not exercise.answers:
            raise ExerciseError(f"{exercise.title}: the check reads nothing from the solution")
    return found


def _parse(cell: NotebookNode, title: str) -> ast.Module:
    try:
        return ast.parse(cell.source)
    except SyntaxError as error:
        raise ExerciseError(f"{title}: a cell is not plain Python ({error})") from None


def with_trials(notebook: NotebookNode) -> NotebookNode:
    """Return a copy in which each check meets the blank first, and then the solution."""
    notebook = copy.deepcopy(notebook)
    for exercise in exercises(notebook):
        place = next(i for i, cell in enumerate(notebook.cells) if cell is exercise.solution)
        notebook.cells.insert(place, exercise.trial())
    return notebook


def add_prompts(notebook: NotebookNode) -> None:
    """Put a cell for the reader's answer after each solution that has none."""
    for exercise in exercises(notebook):
        place = 1 + next(i for i, cell in enumerate(notebook.cells) if cell is exercise.solution)
        if not has_tag(notebook.cells[place], "your-answer"):
            notebook.cells.insert(place, exercise.prompt())
