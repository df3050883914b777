"""The weightings. Each says how much sample j counts as a negative for anchor i."""

from fare_lib.weightings.adaptive import AdaptiveDistance, ascent_direction
from fare_lib.weightings.attention import DotProduct
from fare_lib.weightings.base import Weighting
from fare_lib.weightings.chunks import ChunkedAttention, Sparsity
from fare_lib.weightings.diagnostics import describe_weights
from fare_lib.weightings.distance import Distance, MultiHeadDistance, fit_bandwidth
from fare_lib.weightings.groups import SameGroup, Uniform
from fare_lib.weightings.hashing import angular_codes, angular_hash, grid_codes
from fare_lib.weightings.kernel import KERNELS, KernelRidge, kernel_matrix, ridge_weights
from fare_lib.weightings.partial import PartialDistance
from fare_lib.weightings.weights import effective_negatives

__all__ = [
    "KERNELS",
    "AdaptiveDistance",
    "ChunkedAttention",
    "Distance",
    "DotProduct",
    "KernelRidge",
    "MultiHeadDistance",
    "PartialDistance",
    "SameGroup",
    "Sparsity",
    "Uniform",
    "Weighting",
    "angular_codes",
    "angular_hash",
    "ascent_direction",
    "describe_weights",
    "effective_negatives",
    "fit_bandwidth",
    "grid_codes",
    "kernel_matrix",
    "ridge_weights",
]
