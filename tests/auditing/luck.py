"""Margins for claims about tests that have a rate of false alarms."""

from scipy.stats import binom

from fare_lib.scoring.significance import LEVEL


def by_luck(draws, rate=LEVEL):
    """The count that an event of this rate exceeds once in 10,000 tries."""
    return binom.isf(1e-4, draws, rate)


def noise_r2(rows):
    """The R² that a useless guess stays below on this many rows: four standard errors."""
    return 4**2 / rows
