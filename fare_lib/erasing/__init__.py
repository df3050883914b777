"""Removing an attribute from features that already exist, as scikit-learn transformers."""

from fare_lib.erasing.cells import CellEraser
from fare_lib.erasing.erasers import LinearEraser, TransportEraser, load_eraser

__all__ = ["CellEraser", "LinearEraser", "TransportEraser", "load_eraser"]
