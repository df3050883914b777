"""An eraser is applied by one function on tensors, whether it is given arrays or is a layer."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fare_lib.numerics import without_autocast
from fare_lib.scoring.whitening import CHUNK


def map_leaves(change: Callable[[Any], Any], tree: Any) -> Any:
    """Return nested dicts and lists with ``change`` applied to all that is neither."""
    if isinstance(tree, dict):
        return {key: map_leaves(change, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [map_leaves(change, value) for value in tree]
    return change(tree)


def as_tensor(leaf: Any) -> Any:
    """Turn an array of numbers into a tensor, and NumPy's other values into Python's."""
    if not isinstance(leaf, np.ndarray | np.generic):
        return leaf
    is_plain = leaf.dtype == object or not leaf.ndim
    return leaf.tolist() if is_plain else torch.from_numpy(np.require(leaf, None, ["C", "W"]))


def in_precision(leaf: Any, dtype: torch.dtype) -> Any:
    """Cast a tensor of floats, and leave anything else as it is."""
    return leaf.to(dtype) if isinstance(leaf, Tensor) and leaf.is_floating_point() else leaf


def takes_arrays(apply: Callable[..., Tensor]) -> Callable[..., Any]:
    """Let ``apply(learnt, *rows)`` take arrays too. They go through a part at a time.

    The result is then an array, of float32 if the first rows are, and otherwise of float64.
    """

    @wraps(apply)
    def either(learnt: Any, *rows: Any) -> Any:
        if isinstance(rows[0], Tensor):
            return apply(learnt, *rows)
        dtype = torch.float32 if rows[0].dtype == np.float32 else torch.float64
        learnt = map_leaves(lambda leaf: in_precision(as_tensor(leaf), dtype), learnt)
        for start in range(0, len(rows[0]), CHUNK):
            parts = (as_tensor(array[start : start + CHUNK]).to(dtype) for array in rows)
            with without_autocast():
                part = apply(learnt, *parts).numpy()
            if not start:
                found = np.empty((len(rows[0]), *part.shape[1:]), part.dtype)
            found[start : start + CHUNK] = part
        return found

    return either


def locate(x: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
    """Find each column of ``(n, k)`` x among its ``(k, m)`` rising knots.

    Returns:
        The ``(k, n)`` knots that come before the values, and the share of the way to the next.
    """
    x = x.T.contiguous()
    before = (torch.searchsorted(knots, x, right=True) - 1).clamp(0, knots.shape[1] - 2)
    low, high = knots.gather(1, before), knots.gather(1, before + 1)
    share = (x - low) / torch.where(high > low, high - low, 1)
    return before, torch.where(x >= high, 1, share.clamp(min=0))


def interpolate(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Do ``numpy.interp`` for each column of ``(n, k)`` x, with ``(k, m)`` knots and values.

    >>> knots = torch.tensor([[0.0, 2.0]])
    >>> interpolate(torch.tensor([[0.5], [9.0]]), knots, 4 * knots)
    tensor([[2.],
            [8.]])
    """
    before, share = locate(x, knots)
    return values.gather(1, before).lerp(values.gather(1, before + 1), share).T
