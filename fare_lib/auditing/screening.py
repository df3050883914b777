"""Faults in the data that would decide an audit's scores: collapse, outliers and bits.

A function that takes ``warnings`` adds a sentence to them when it finds its fault.
"""

import numpy as np
import pandas as pd

from fare_lib.auditing.findings import Collapse
from fare_lib.scoring.whitening import CHUNK, Features
from fare_lib.tables.attributes import WILD, Column

#: Embeddings have collapsed if their spread is less than this share of their length,
LEAST_SPREAD = 1e-3
#: or if this share of them is one point, or if they have 8 dimensions and use fewer than this.
MOST_IDENTICAL, LEAST_RANK = 0.95, 1.5


def row_keys(h: np.ndarray) -> np.ndarray:
    """Number the distinct rows of ``(n, d)`` embeddings, in the order in which they appear."""
    return pd.factorize(np.array([hash((row + 0).tobytes()) for row in h]))[0]  # -0.0 is 0.0


def collapse_check(keys: np.ndarray, features: Features) -> Collapse:
    """Say whether the embeddings still tell rows apart. A constant leaks nothing, and is useless.

    The effective rank is the exponential of the entropy of the standardised features' spectrum:
    the number of equally strong directions that they are worth.
    """
    shares = features.variances / features.variances.sum()
    rank = float(np.exp(-shares @ np.log(shares))) if len(shares) else 0.0
    copies = np.bincount(keys)
    rows, width = features.standard.shape
    reason = None
    if copies.max() >= MOST_IDENTICAL * rows:
        reason = f"{copies.max():,} of the {rows:,} rows are identical"
    elif features.spread < LEAST_SPREAD:
        reason = f"the rows differ by only {features.spread:.1g} of their length"
    elif rank < LEAST_RANK and width >= 8:
        reason = f"the {width} dimensions vary along hardly more than one line"
    return Collapse(reason is not None, reason, rank, features.spread, len(copies))


def check_bytes(h: np.ndarray, warnings: list[str]) -> None:
    """Bits that are packed into bytes hide from probes, which read a byte as one number."""
    if h.dtype in (np.uint8, np.int8) and int(h.max()) - int(h.min()) > 127:
        warnings.append(
            f"The embeddings are {h.dtype} bytes, and were read as numbers. If each byte packs "
            "8 bits, the scores are too low: audit numpy.unpackbits(h, axis=1) instead."
        )


def tame_rows(h: np.ndarray, numbers: np.ndarray, warnings: list[str]) -> np.ndarray:
    """Pull far-out embeddings to just beyond the others, where they can still be told apart.

    ``numbers`` holds each row's place in the user's data.
    """
    centre = np.median(h[:: len(h) // 2000 + 1].astype(np.float64), axis=0)
    parts = (h[start : start + CHUNK] - centre for start in range(0, len(h), CHUNK))
    distances = np.concatenate([np.linalg.norm(part, axis=1) for part in parts])
    usual = np.quantile(distances, 0.95, method="lower")
    wild = distances > 2 * WILD * (usual or np.inf)
    if not wild.any():
        return h
    h = h.astype(np.result_type(h, np.float32))
    low = h.min(0, where=~wild[:, None], initial=np.inf)
    high = h.max(0, where=~wild[:, None], initial=-np.inf)
    margin = np.where(high > low, high - low, np.median(high - low) or usual) / 4
    h[wild] = h[wild].clip(low - margin, high + margin)
    warnings.append(
        f"Outliers among the embeddings: {wild.sum():,}, the farthest in row "
        f"{numbers[distances.argmax()]} (counting from 0), which lies "
        f"{distances.max() / usual:,.0f} times as far out as 95% of the rows. They were moved to "
        "the edge of the others, so that they do not decide the scores."
    )
    return h


def check_values(z: Column, numbers: np.ndarray, warnings: list[str]) -> None:
    """Name a number's outliers, which the probes clip, and then treat as a group of their own."""
    usual = z.tamed().values
    beyond = np.abs(z.values - usual)
    if beyond.any():
        worst = beyond.argmax()
        warnings.append(
            f"Outliers in {z.name}: {np.count_nonzero(beyond):,}, the farthest {z.values[worst]:g} "
            f"in row {numbers[worst]} (counting from 0). They were clipped to the others' range, "
            f"{usual.min():g} to {usual.max():g}, and probed as a group of their own. If they mean "
            "'unknown', make them blank."
        )
