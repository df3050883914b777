"""The library's layout, as the contributors' page gives it: a core, two wings and the command."""

import ast
import re
from pathlib import Path

import fare_lib

LIBRARY = Path(fare_lib.__file__).parent
PAGE = (Path(__file__).parents[1] / "book" / "contributing.md").read_text(encoding="utf-8")
PART_OF = {"": "Core"} | {
    room: part for part, room in re.findall(r"(?m)^\| ([\w ]+) \| `(\w+)/` \|", PAGE)
}
MAY_IMPORT = {
    "Core": {"Core"},
    "Your data": {"Core", "Your data"},
    "Laboratory": {"Core", "Laboratory"},
    "Command": {"Core", "Your data", "Laboratory", "Command"},
}


def imported_rooms(source):
    """Return the rooms that code imports from, in any way and at any depth."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    firsts = [name.split(".")[1] for name in names if name.startswith("fare_lib.")]
    homes = [fare_lib._HOME_OF.get(first, first).split(".")[0] for first in firsts]
    return {home if home in PART_OF else "" for home in homes}


def imports():
    for path in LIBRARY.rglob("*.py"):
        room, *inside = path.relative_to(LIBRARY).parts
        if room not in ("__init__.py", "__main__.py"):  # the front doors lead everywhere
            for other in imported_rooms(path.read_text(encoding="utf-8")):
                yield path, room if inside else "", other


def test_every_form_of_import_is_seen():
    source = "import fare_lib.data.mnist\ndef f():\n from fare_lib import audit, checks, fitting"
    assert imported_rooms(source) == {"data", "auditing", "", "fitting"}


def test_the_page_lists_every_package():
    assert set(PART_OF) == {"", *(path.parent.name for path in LIBRARY.glob("*/__init__.py"))}


def test_the_core_imports_from_neither_wing_and_the_wings_never_from_each_other():
    pairs = [(path, PART_OF[room], PART_OF[other]) for path, room, other in imports()]
    assert {own for _, own, _ in pairs} == set(MAY_IMPORT)
    assert not [path for path, own, other in pairs if other not in MAY_IMPORT[own]]


def test_a_package_imports_only_from_those_above_it():
    order = list(PART_OF)
    assert not [path for path, room, other in imports() if order.index(other) > order.index(room)]
