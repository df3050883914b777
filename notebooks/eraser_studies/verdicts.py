"""Chapter 13: how often the audit's outcome is wrong, on leaks whose size is known."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from fare_lib import audit
from fare_lib.records import Record

from .leaks import CLEAN, LEAKY, draw
from .stored import Stored

TARGET = 0.1
#: The rule and the probes were developed on other seeds than this.
SEED = 2
#: Rows and widths. Most are near the fewest rows with which an audit of that width says "met".
SIZES = (1000, 8), (2000, 8), (3600, 16), (3600, 32), (12_000, 32), (12_000, 64)
#: A planted leak has a true R² in this range. Those just over twice the target are the hardest.
PLANTED = (0.21, 0.4)


def verdict_records(path: str | Path, *, train: bool = False) -> list[Record]:
    """Return a record for each kind of leak, and each clean kind, at every size and width.

    With ``train``, the audits that the file at ``path`` lacks are added to it.
    """
    stored, found = Stored(path, "verdict-record", train=train), []
    kinds = [*((kind, True) for kind in LEAKY), *((kind, False) for kind in CLEAN)]
    for (rows, width), (kind, leaks) in product(SIZES, kinds):
        row = f"{kind}{'' if leaks else ', clean'}: {rows} by {width}"
        found.append(stored.get(row, SEED, partial(judged, kind, rows, width, leaks=leaks)))
    return found


def judged(kind: str, rows: int, width: int, *, leaks: bool, seed: int = SEED) -> Record:
    """Draw one sample, and audit it."""
    strength = 0.0
    if leaks:
        wanted = np.random.default_rng([seed, LEAKY.index(kind), rows, width, 1]).uniform(*PLANTED)
        strength = brentq(lambda s: draw(kind, 0, 8, s).truth - wanted, 0.01, 0.999, xtol=0.005)
    h, arguments, truth = draw(kind, rows, width, strength, seed)
    report = audit(h, **arguments, leak=TARGET, unseen=True, seed=seed)
    verdict = report.verdict()
    return {
        "kind": kind,
        "rows": rows,
        "width": width,
        "truth": round(truth, 4),
        "outcome": verdict.outcome,
        "r2": round(verdict.highest.r2, 4),
        "upper": round(verdict.highest.interval[1], 4),
        "control": verdict.control and round(verdict.control.found, 4),
        "rows_needed": verdict.rows_needed,
        "probe_set": report.found.probe_set,
    }
