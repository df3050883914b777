"""Removing an attribute from features that already exist, as scikit-learn transformers."""

from fare_lib.erasing.cells import CellEraser
from fare_lib.erasing.erasers import LinearEraser, TransportEraser, load_eraser
from fare_lib.erasing.layer import EraserModule
from fare_lib.erasing.scores import ScoreEraser

__all__ = [
    "CellEraser", "EraserModule", "LinearEraser", "ScoreEraser", "TransportEraser", "load_eraser",
]  # fmt: skip
