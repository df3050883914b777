"""Argument checks shared by the whole library. None of them reads a tensor's values."""

import math
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real

from torch import Tensor


def check_positive(name: str, value: float, *, or_zero: bool = False) -> None:
    """Refuse anything but a finite number above zero (or at zero, with ``or_zero``)."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or value < 0 or (value == 0 and not or_zero):
        wanted = "zero or a positive number" if or_zero else "a positive number"
        raise ValueError(f"{name} must be {wanted}, got {value!r}")


def check_share(name: str, value: float, whole: str, *, or_zero: bool = False) -> None:
    """Refuse anything but a positive number of at most 1."""
    check_positive(name, value, or_zero=or_zero)
    if value > 1:
        raise ValueError(f"{name} is a share of the {whole}, got {value!r}")


def check_count(name: str, value: int, *, least: int = 1) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")


def check_flag(name: str, value: bool) -> None:
    """Refuse a stand-in for a boolean: the string "false" would count as true."""
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, got {value!r}")


class UnknownNameError(ValueError):
    """A name is not one of the ``choices``. The message offers the nearest, and lists them."""

    def __init__(self, kind: str, value: str, choices: Collection[str]) -> None:
        super().__init__(kind, value, choices := list(choices))
        self.kind, self.value, self.choices = kind, value, choices

    @property
    def nearest(self) -> str | None:
        """The choice that the name is probably a misspelling of."""
        return next(iter(get_close_matches(str(self.value).lower(), self.choices, 1, 0.7)), None)

    def __str__(self) -> str:
        hint = f". Did you mean {self.nearest!r}? Otherwise" if self.nearest else ";"
        return f"unknown {self.kind} {self.value!r}{hint} choose one of: {', '.join(self.choices)}"


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse an unknown name, and list the valid ones."""
    if not isinstance(value, str) or value not in choices:
        raise UnknownNameError(name, value, choices)


def check_pair(names: str, first: Tensor, second: Tensor, *, rows: int | None = None) -> None:
    """Refuse two tensors that are not matrices of one shape, with at least two rows."""
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        kinds = f"{type(first).__name__} and {type(second).__name__}"
        raise TypeError(f"{names} must be torch tensors, got {kinds}")
    if first.ndim != 2 or first.shape != second.shape:
        shapes = f"{tuple(first.shape)} and {tuple(second.shape)}"
        raise ValueError(f"{names} must be matrices of the same shape (b, d), got {shapes}")
    if rows is not None and len(first) != rows:
        raise ValueError(f"{names} have {len(first)} rows, but the batch has {rows}")
    if len(first) < 2:
        raise ValueError(f"a batch needs at least 2 rows to have a negative, got {len(first)}")
