"""The uncertainty of a mean over seeds, and of a score over rows."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.stats import t

RESAMPLES = 500
#: With more people than this, several are resampled together, which is quicker and as valid.
MOST_BLOCKS = 2000


def mean_interval(values: ArrayLike, axis: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the half-width of its 95% Student interval, NaN for a single value.

    To compare two methods, pass their differences over shared seeds.

    >>> np.round(mean_interval([1.0, 2.0, 3.0]), 2)
    array([2.  , 2.48])
    """
    values = np.asarray(values, dtype=float)
    count, mean = values.shape[axis], values.mean(axis)
    if count < 2:
        return mean, np.full_like(mean, np.nan)
    return mean, t.ppf(0.975, count - 1) * values.std(axis, ddof=1) / np.sqrt(count)


def plus_minus(values: ArrayLike, spec: str = ".2f") -> str:
    """Write :func:`mean_interval` of ``(n,)`` values as text.

    >>> plus_minus([1.0, 2.0, 3.0], ".1f"), plus_minus([0.5], ".0%")
    ('2.0 ± 2.5', '50% (one run)')
    """
    mean, half = map(float, mean_interval(values))
    if np.isnan(half):
        return f"{mean:{spec}} (one run)"
    return f"{mean:{spec}} ± {half:{spec.lstrip('+')}}"


def resampled_r2(
    z: np.ndarray,
    predictions: list[np.ndarray],
    people: np.ndarray,
    rng: np.random.Generator,
    *,
    pooled: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the R² of m predictions of ``(n, k)`` values, and ``(draws, m)`` bootstraps of it.

    ``people`` names each row's person. A draw takes all of a person's rows, or none. Unless they
    are ``pooled``, the k columns are scored apart, along a last axis. A constant scores 0.
    """
    blocks = pd.factorize(people)[0] % MOST_BLOCKS
    add_up = csr_array((np.ones(len(z)), (blocks, np.arange(len(z)))))
    count, centred = add_up.shape[0], z - z.mean(0, dtype=np.float64)
    drawn = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    weights = np.array([np.ones(count), *drawn])
    weights /= (weights @ np.bincount(blocks))[:, None]

    def means(values: np.ndarray) -> np.ndarray:
        return weights @ (add_up @ values)

    errors = np.stack([means(np.square(z - guess)) for guess in predictions], axis=1)
    variances = (means(np.square(centred)) - np.square(means(centred)))[:, None]
    if pooled:
        errors, variances = errors.sum(-1), variances.sum(-1)
    varied = variances > 1e-9 * variances[0] + 1e-300
    scores = np.where(varied, 1 - errors / np.where(varied, variances, 1), 0)
    return scores[0], scores[1:]
