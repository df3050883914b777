r"""Growing a tree that explains what is wanted and not what is protected, and merging its leaves.

Both steps raise one objective. ``targets`` is ``(n, t)`` and centred, and ``weights`` is ``(t,)``:
positive for what is wanted, and negative for the attributes. With S the sums of a cell's targets,

.. math:: J = \sum_{\text{cells}} \sum_j w_j S_j^2 / n_{\text{cell}},

which is n times the weighted variance that the cells' means explain.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

#: A column is cut at about this many places, and this many of its categories are told apart.
BINS = 64
#: With up to this many categories in a leaf, every way to part them is tried.
ALL_SUBSETS = 10
#: A split must add this much to J. The best of many useless splits adds about as much.
LEAST_GAIN = 8.0
#: Stands for all the values that few people share. Like a value never seen, it never moves.
RARE = "a rare value"


class Split(NamedTuple):
    """Moves some of a ``leaf``'s rows to a new one: those below a threshold, or of some values.

    An eraser's file holds these fields by name.
    """

    leaf: int
    column: int
    threshold: float | None = None
    values: Sequence[str] = ()
    blanks: bool = False

    def moves(self, column: pd.Series) -> np.ndarray:
        """Return which rows move. A value that was never seen stays."""
        found = column.isin(self.values) if self.threshold is None else column < self.threshold
        return np.where(column.isna(), self.blanks, found)


def find_leaves(splits: list[Split], table: pd.DataFrame) -> np.ndarray:
    """Return each row's leaf. Split number i makes leaf i + 1."""
    leaves = np.zeros(len(table), int)
    for new, split in enumerate(splits, start=1):
        rows = np.flatnonzero(leaves == split.leaf)
        leaves[rows[split.moves(table.iloc[rows, split.column])]] = new
    return leaves


def grow(
    table: pd.DataFrame, targets: np.ndarray, weights: np.ndarray, *, leaves: int, least: int
) -> list[Split]:
    """Make the best split of any leaf, again and again. A leaf keeps at least ``least`` rows."""
    bins = [_Bins(column) for _, column in table.items()]
    counted = np.column_stack([np.ones(len(targets)), targets])

    def best_split(leaf: int, rows: np.ndarray) -> tuple[float, Split | None]:
        best: tuple[float, Split | None] = LEAST_GAIN, None
        own, total = counted[rows], counted[rows].sum(0)
        for number, column in enumerate(bins):
            sums = sum_by(column.codes[rows], own, column.count)
            masks = column.candidates(sums, weights)
            moved = masks @ sums
            gains = worth(moved, weights) + worth(total - moved, weights) - worth(total, weights)
            gains[np.minimum(moved[:, 0], total[0] - moved[:, 0]) < least] = -np.inf
            if len(gains) and gains.max() > best[0]:
                how = column.describe(masks[gains.argmax()], sums[:, 0])
                best = gains.max(), Split(leaf, number, **how)
        return best

    members = [np.arange(len(table))]
    offers, splits = [best_split(0, members[0])], list[Split]()
    while len(members) < leaves:
        _, split = max(offers, key=lambda offer: offer[0])
        if split is None:
            break
        rows = members[split.leaf]
        moves = split.moves(table.iloc[rows, split.column])
        members[split.leaf] = rows[~moves]
        members.append(rows[moves])
        splits.append(split)
        offers[split.leaf] = best_split(split.leaf, members[split.leaf])
        offers.append(best_split(len(splits), members[-1]))
    return splits


def merge(leaves: np.ndarray, targets: np.ndarray, weights: np.ndarray, most: int) -> np.ndarray:
    """Return each leaf's cell. Join the best pair while that raises J, or there are too many.

    Two leaves with the same label and different attributes make one cell that hides them.
    """
    cells = np.arange(leaves.max() + 1)
    by_leaf = sum_by(leaves, np.column_stack([np.ones(len(targets)), targets]), len(cells))
    for count in range(len(cells), 1, -1):
        sums = sum_by(cells, by_leaf, count)
        first, second = np.triu_indices(count, 1)
        apart = worth(sums, weights)
        gains = worth(sums[first] + sums[second], weights) - apart[first] - apart[second]
        if count <= most and gains.max() < 0:
            break
        cells[cells == second[gains.argmax()]] = first[gains.argmax()]
        cells = np.unique(cells, return_inverse=True)[1]
    return cells


def sum_by(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Add up the ``(n, t)`` values that share a code."""
    ones = np.ones(len(codes))
    return csr_array((ones, (codes, np.arange(len(codes)))), (count, len(codes))) @ values


def worth(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A cell's term of J, from its count followed by its sums."""
    return np.square(sums[..., 1:]) @ weights / sums[..., 0].clip(1)


class _Bins:
    """A column's rows in ordered ranges, or by category. The last bin holds the blanks."""

    def __init__(self, column: pd.Series) -> None:
        self.cuts, self.names = np.zeros(0), None
        if column.dtype.kind == "f":
            values = column.dropna().to_numpy()
            self.cuts = np.array(list(_cuts(values)))
            self.codes, self.count = np.searchsorted(self.cuts, column), len(self.cuts) + 2
        else:
            self.names = column.value_counts().index.drop(RARE, errors="ignore")[:BINS]
            self.codes, self.count = self.names.get_indexer(column), len(self.names) + 2
            self.codes[self.codes < 0] = len(self.names)  # the rare ones, which never move
        self.codes[column.isna()] = self.count - 1

    def candidates(self, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return a mask of the bins that move, for each split worth trying."""
        places = np.arange(self.count)
        if self.names is None:
            below = places <= np.arange(len(self.cuts))[:, None]
            blank = places == self.count - 1
            return np.vstack([below, below | blank, blank]) if sums[-1, 0] else below
        present = np.flatnonzero((sums[:, 0] > 0) & (places != len(self.names)))
        if len(present) <= ALL_SUBSETS:
            chosen = np.arange(1, 2 ** len(present))[:, None] >> np.arange(len(present)) & 1 > 0
        else:  # order them along the direction in which the wanted means differ most
            means = sums[present, 1:] / sums[present, :1] * np.sqrt(weights.clip(0))
            spread = (means - means.mean(0)) * np.sqrt(sums[present, :1])
            ranks = (means @ np.linalg.svd(spread, full_matrices=False)[2][0]).argsort().argsort()
            low = ranks <= np.arange(len(present))[:, None]
            chosen = np.vstack([low, ~low, np.eye(len(present), dtype=bool)])
        masks = np.zeros((len(chosen), self.count), bool)
        masks[:, present] = chosen
        return masks

    def describe(self, mask: np.ndarray, sizes: np.ndarray) -> dict[str, Any]:
        """Return the fields of a :class:`Split`. Values never seen stay with the larger side."""
        if self.names is None:
            below = mask[:-1].sum()
            threshold = float(self.cuts[below - 1]) if below else None
            larger = 2 * sizes[mask].sum() > sizes.sum()
            return {"threshold": threshold, "blanks": bool(mask[-1] if sizes[-1] else larger)}
        if 2 * sizes[mask].sum() > sizes.sum() and not sizes[-2]:
            mask = ~mask & (sizes > 0)
        return {"values": sorted(self.names[mask[:-2]]), "blanks": bool(mask[-1])}


def _cuts(values: np.ndarray) -> Iterator[float]:
    """Yield short numbers that lie between neighbouring values, at about even shares.

    Shares of the distinct values count too, or a column that is mostly 0 would get few cuts.
    """
    distinct, shares = np.unique(values), np.linspace(0, 1, BINS // 2 + 1)
    if len(distinct) < 2:
        return
    lows = [np.quantile(part, shares, method="lower") for part in (values, distinct)]
    places = np.searchsorted(distinct, np.concatenate(lows)).clip(max=len(distinct) - 2)
    for place in np.unique(places):
        low, high = distinct[place : place + 2]
        rounded = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
        margin = (high - low) / 10
        yield next((cut for cut in rounded if low + margin < cut < high - margin), float(high))
