"""An encoder for your own table, images or embeddings: read, code, erase, judge."""

from fare_lib.fitting.encoder import FittedEncoder, InputWarning, load_fitted
from fare_lib.fitting.inputs import ImageReader, Standardiser
from fare_lib.fitting.pixels import Recipe
from fare_lib.fitting.read import column_roles
from fare_lib.fitting.report import FitResult
from fare_lib.fitting.run import fit

__all__ = [
    "FitResult", "FittedEncoder", "ImageReader", "InputWarning", "Recipe", "Standardiser",
    "column_roles", "fit", "load_fitted",
]  # fmt: skip
