"""The student edition gives nothing away, and its checks tell a blank from a solution."""

import ast
import json
import re
from itertools import pairwise

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from tools import book, names, student
from tools.exercises import ExerciseError, add_prompts, exercises, has_tag, with_trials


def exercise(solution, check, text=""):
    cells = [new_markdown_cell(f"### Exercise{text}")]
    for source, tag in ((solution, "solution"), (check, "self-check")):
        if source:
            cells.append(new_code_cell(source, metadata={"tags": [tag]}))
    return cells


def execute(notebook):
    scope = {}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            exec(cell.source, scope)
    return scope


def test_names_follow_scopes():
    tree = ast.parse(
        "import a.b\nfor i in c: d = [j + e for j in i]\ndef f(g): h = g + k; print(h)"
    )
    assert names.defined(tree) == ["a", "i", "d", "f"]
    assert names.needed(tree) == {"c", "e", "k", "print"}


def test_a_blank_keeps_the_shape_of_the_answers_and_nothing_else():
    solution = '''# Solution: a secret
import math
def helper(): return "secret"
class Shape(dict):
    secret = 1
    def area(self, r=1):
        """A hint."""
        return math.pi * r**2
scratch, answer = "secret", 42'''
    cells = exercise(solution, "assert Shape().area() == math.pi and answer == 42")
    (one,) = exercises(new_notebook(cells=cells))
    assert one.answers == ["Shape", "answer"]
    assert not re.search("secret|helper|scratch|pi|42", one.blank())
    scope = {}
    exec(one.blank(), scope)
    assert scope["answer"] is ... and "math" in scope and scope["Shape"].area.__doc__ == "A hint."
    with pytest.raises(NotImplementedError, match="write area"):
        scope["Shape"]().area(r=2)


def test_a_name_from_the_chapter_does_not_pass_for_the_answer(tmp_path):
    cells = [new_code_cell("answer = 42"), *exercise("answer = 6 * 7", "assert answer == 42")]
    nbformat.write(new_notebook(cells=cells), tmp_path / "one.ipynb")
    with pytest.raises(AssertionError, match="fill in answer"):
        execute(student.student_chapter(tmp_path / "one.ipynb"))


def test_an_answer_typed_into_the_full_chapter_is_what_its_check_tests():
    notebook = new_notebook(cells=exercise("answer = 6 * 7", "assert answer == 42, 'wrong'"))
    add_prompts(notebook)
    assert execute(notebook)["answer"] == 42
    (typed,) = (cell for cell in notebook.cells if has_tag(cell, "your-answer"))
    typed.source = typed.source.replace("# answer = ...", "answer = 41")
    add_prompts(notebook)  # executing the chapter again keeps what was typed
    with pytest.raises(AssertionError, match="wrong"):
        execute(notebook)


def test_a_trial_leaves_the_chapter_as_it_was():
    cells = [new_code_cell("answer = 41"), *exercise("answer += 1", "assert answer == 42")]
    assert execute(with_trials(new_notebook(cells=cells)))["answer"] == 42


@pytest.mark.parametrize(
    ("solution", "check", "error", "message"),
    [
        ("answer = 42", "assert answer", AssertionError, "passes on the blank"),
        ("def f(): return 1", "assert callable(f)", AssertionError, "passes on the blank"),
        ("answer = 42", "assert other == answer", NameError, "other"),
        ("answer = 41", "assert answer == 42, 'wrong'", AssertionError, "wrong"),
        ("answer = 42", "assert 1 + 1 == 2", ExerciseError, "reads nothing"),
        ("answer = 42", None, ExerciseError, "no self-check"),
        (None, "assert answer", ExerciseError, "no solution"),
        ("%time answer = 42", "assert answer", ExerciseError, "not plain Python"),
        ("answer = 42", "assert answer == first", ExerciseError, "first comes from another"),
    ],
)
def test_a_faulty_exercise_is_refused(solution, check, error, message):
    cells = exercise("first = 42", "assert first == 42") + exercise(solution, check)
    with pytest.raises(error, match=message):
        execute(with_trials(new_notebook(cells=cells)))


def test_solutions_and_their_outputs_are_removed(tmp_path):
    written = "\n\nWhy?\n\n<details><summary>Solution</summary>\n\nA secret.\n\n</details>"
    cells = [new_code_cell("print('kept')"), *exercise("a = 'secret'", "assert len(a)", written)]
    cells.append(new_code_cell("draw(a)", metadata={"mystnb": {"image": {"alt": "secret"}}}))
    for cell, text in zip(cells, ["shown", None, *3 * ["secret"]], strict=True):
        if text:
            cell.outputs = [new_output("stream", text=text)]
    nbformat.write(new_notebook(cells=cells), tmp_path / "one.ipynb")
    text = nbformat.writes(student.student_chapter(tmp_path / "one.ipynb"))
    assert "secret" not in text
    assert all(kept in text for kept in ("shown", "Why?", "assert len(a)", "draw(a)"))


def test_work_is_never_overwritten_unasked(tmp_path):
    root, out = tmp_path / "book", tmp_path / "student"
    (root / "notebooks").mkdir(parents=True)
    nbformat.write(new_notebook(), root / "notebooks" / "one.ipynb")
    student.write_edition(root, out)
    work, notes = out / "notebooks" / "one.ipynb", out / "notes.txt"
    for path in (work, notes):
        path.write_text("mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        student.write_edition(root, out)
    assert work.read_text() == "mine"
    student.write_edition(root, out, overwrite=True)
    assert work.read_text() != "mine" and notes.read_text() == "mine"
    with pytest.raises(FileExistsError, match="source"):
        student.write_edition(root, out / ".." / "book", overwrite=True)
    with pytest.raises(NotADirectoryError):
        student.write_edition(root, notes, overwrite=True)


@pytest.fixture(scope="module")
def edition(tmp_path_factory):
    out = tmp_path_factory.mktemp("student")
    student.write_edition(book.ROOT, out)
    return out / "notebooks"


@pytest.mark.parametrize("path", book.chapters(), ids=lambda path: path.stem)
def test_each_chapter_has_a_student_edition(edition, path):
    cells, solved = book.read(edition / path.name).cells, exercises(book.read(path))
    assert len(solved) >= 2
    assert [cell.source for cell in cells if has_tag(cell, "answer")] == [e.blank() for e in solved]
    assert sum(has_tag(cell, "self-check") for cell in cells) == sum(len(e.checks) for e in solved)
    assert not re.search(r"# Solution|<summary>\s*Solution", json.dumps(cells))
    for cell in cells:
        links = re.findall(r"\]\((?!https?:)([^)#\s]+)", cell.source)
        for target in links if cell.cell_type == "markdown" else []:
            assert (edition / target).exists(), f"a broken link to {target}"
        for target in re.findall(r'"(results/[\w./-]+)"', cell.source):
            assert (edition / target).exists()


@pytest.mark.parametrize("path", book.chapters(), ids=lambda path: path.stem)
def test_each_solution_is_followed_by_a_cell_for_the_readers_answer(path):
    notebook = book.read(path)
    after = [cell.source for last, cell in pairwise(notebook.cells) if has_tag(last, "solution")]
    assert after == [exercise.prompt().source for exercise in exercises(notebook)]


def test_the_site_offers_the_student_edition_of_every_chapter(edition):
    offered = student.downloads(book.ROOT)
    names = {f"{path.stem}_student.ipynb": path.name for path in book.chapters()}
    assert offered == {own: (edition / name).read_bytes() for own, name in names.items()}
    assert not set(offered) & set(names.values()), "none can overwrite a full chapter"


def test_a_new_weighting_takes_under_20_lines():
    chapter = book.read(book.ROOT / "notebooks" / "06_attention.ipynb")
    (one,) = (each for each in exercises(chapter) if each.answers == ["MyWeighting"])
    assert len(one.solution.source.splitlines()) < 20
    assert any("draw_frontier" in cell.source for cell in one.following)
