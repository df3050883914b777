"""Running a part of a chapter in the test's own process."""

import ast
import sys
from contextlib import chdir
from unittest.mock import patch

import matplotlib.pyplot as plt
import nbformat

from tools.names import defined, needed


def cells_for(path, pattern):
    """Return the code cells that match, and the earlier ones that they take names from."""
    cells = nbformat.read(path, as_version=4).cells
    chosen, wanted = [], set()
    for source in reversed([cell.source for cell in cells if cell.cell_type == "code"]):
        tree = ast.parse(source)
        if pattern.search(source) or wanted & set(defined(tree)):
            chosen.insert(0, source)
            wanted |= needed(tree)
    return chosen


def execute(path, sources, **parameters):
    names = {}
    beside = patch("sys.path", [str(path.parent), *sys.path])  # as in a kernel
    with chdir(path.parent), beside, plt.rc_context():
        for source in sources:
            exec(source, names)
            names |= parameters
