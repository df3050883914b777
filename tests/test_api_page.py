"""The API page must lead a reader to every name that a chapter imports."""

import ast
import re

from tools import book

PAGE = (book.ROOT / "book" / "api.md").read_text(encoding="utf-8")


def listed():
    """Return the objects' names. A module that is shown whole lists all that it exports."""
    names = set(re.findall(r"(?::: |`)fare_lib[\w.]*\.(\w+)", PAGE))
    for module in re.findall(r"automodule:: ([\w.]+)", PAGE):
        names |= set(getattr(__import__(module, fromlist=["_"]), "__all__", ()))
    return names


def test_the_page_lists_every_name_that_a_chapter_imports():
    imported = {
        alias.name
        for path in book.chapters()
        for cell in book.read(path).cells
        if cell.cell_type == "code"
        for node in ast.walk(ast.parse(cell.source))
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "fare_lib"
        for alias in node.names
    }
    assert "make_loss" in imported and not imported - listed()
