"""The library's layout, as the contributors' page gives it."""

import ast
import re
from pathlib import Path

import fare_lib

LIBRARY = Path(fare_lib.__file__).parent
PAGE = (Path(__file__).parents[1] / "book" / "contributing.md").read_text(encoding="utf-8")
ROOMS = ["", *re.findall(r"(?m)^\| `(\w+)/` \|", PAGE)]


def imports():
    for path in LIBRARY.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fare_lib."):
                yield path.relative_to(LIBRARY), node.module.removeprefix("fare_lib.")


def rank(first_part):
    return ROOMS.index(first_part if (LIBRARY / first_part).is_dir() else "")


def test_the_page_lists_every_package():
    assert set(ROOMS[1:]) == {path.parent.name for path in LIBRARY.glob("*/__init__.py")}


def test_a_package_imports_only_from_those_above_it():
    doors = (Path("__init__.py"), Path("__main__.py"))
    found = [(path, module) for path, module in imports() if path not in doors]
    wrong = [(str(p), m) for p, m in found if rank(m.split(".")[0]) > rank(p.parts[0])]
    assert found and not wrong


def test_training_and_the_baselines_know_no_data_set():
    names = {f"data.{name}" for name in ("colormnist", "mnist", "celeba", "adult", "compas")}
    knowing = {path.parts[0] for path, module in imports() if module in names}
    assert knowing == {"data", "experiments"}
