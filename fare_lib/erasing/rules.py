"""A tree's leaves, written as conditions that a person can read."""

import numpy as np
import pandas as pd

from fare_lib.erasing.tree import Split

Path = list[tuple[Split, bool]]


def describe_leaves(splits: list[Split], table: pd.DataFrame) -> list[str]:
    """Return each leaf's rule, with one condition a column. ``table`` holds the tree's rows."""
    paths: list[Path] = [[]]
    for split in splits:
        paths.append([*paths[split.leaf], (split, True)])
        paths[split.leaf].append((split, False))
    rules = []
    for path in paths:
        columns = dict.fromkeys(split.column for split, _ in path)
        steps = {column: [step for step in path if step[0].column == column] for column in columns}
        conditions = (_condition(table.iloc[:, column], steps[column]) for column in columns)
        rules.append(" and ".join(conditions) or "every row")
    return rules


def _condition(column: pd.Series, steps: Path) -> str:
    name = column.name
    blank = column.hasnans and all(split.blanks == moves for split, moves in steps)
    if column.dtype.kind == "f":
        cuts = [(-np.inf if s.threshold is None else s.threshold, moves) for s, moves in steps]
        low = max((cut for cut, moves in cuts if not moves), default=-np.inf)
        high = min((cut for cut, moves in cuts if moves), default=np.inf)
        if low >= high:
            return f"{name} is blank"
        text = f"{name} < {high:.15g}" if high < np.inf else f"{name} >= {low:.15g}"
        if low > -np.inf and high < np.inf:
            text = f"{low:.15g} <= {text}"
        text = f"{name} is not blank" if (low, high) == (-np.inf, np.inf) else text
        return f"({text}, or is blank)" if blank else text
    every = column.dropna().unique()
    inside = {v for v in every if all((v in split.values) == moves for split, moves in steps)}
    chosen, others = sorted(inside), sorted(set(every) - inside)
    if column.hasnans:
        (chosen if blank else others).append("blank")
    verb, values = ("is", chosen) if len(chosen) <= len(others) else ("is not", others)
    return f"{name} {verb} " + (values[0] if len(values) == 1 else f"one of ({', '.join(values)})")


def outline(splits: list[Split], cells: np.ndarray, table: pd.DataFrame) -> list[str]:
    """Return the tree as indented lines. A branch whose leaves share a cell is one line."""

    def branches(leaf: int, start: int, path: Path) -> tuple[set[int], list[str]]:
        place = next((i for i in range(start, len(splits)) if splits[i].leaf == leaf), None)
        if place is None:
            return {int(cells[leaf])}, []
        split, reached, lines = splits[place], set[int](), []
        for child, moves in ((place + 1, True), (leaf, False)):
            steps = [*path, (split, moves)]
            own = [step for step in steps if step[0].column == split.column]
            found, below = branches(child, place + 1, steps)
            end = f" cell {min(found)}" if len(found) == 1 else ""
            lines.append(f"{_condition(table.iloc[:, split.column], own)}:{end}")
            lines += [f"  {line}" for line in below]
            reached |= found
        return reached, lines if len(reached) > 1 else []

    return branches(0, 0, [])[1] or ["every row: cell 0"]
