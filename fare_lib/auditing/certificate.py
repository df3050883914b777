"""``certify``: bounds that hold for every probe, when the output has finitely many values."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from fare_lib.auditing.report import Certificate
from fare_lib.scoring.certificates import certificate
from fare_lib.tables.attributes import read_sensitive
from fare_lib.tables.typed import as_frame, check_order


def certify(
    cells: Any,
    *,
    sensitive: Any,
    unseen: bool = False,
    confidence: float = 0.95,
    types: Mapping[str, str] | None = None,
    person: Any = None,
    drop_blank: bool = False,
) -> Certificate:
    """Bound the R² of every probe, and the parity gap of every classifier, on an encoder's output.

    The output must take finitely many values, its *cells*. The rows must be a random sample of the
    people it will be used for, which the encoder never saw. All the bounds then hold together, at
    the stated confidence. The bound on parity holds at any sample size, and those on R² are
    asymptotic. A number is certified by its ranks and its bands. Its values are not, since a few
    people whom the sample missed could hold most of their variance.

    Args:
        cells: ``(n,)`` codes, or ``(n, k)`` outputs, in which equal rows are one cell.
        sensitive: Categories, numbers or both, as in :func:`~fare_lib.audit`.
        unseen: Must be True, which declares that the encoder never saw these rows, and that each
            is a different person's unless ``person`` says otherwise.
        confidence: The probability that every bound holds.
        person: ``(n,)`` identifiers, if a person has several rows. One row of each is used.

    Returns:
        For each attribute, ``to_dict()["attributes"]`` has the measured ``r2`` and its bound
        ``r2_at_most``, and the same for the ``part``, a group or band, with the highest bound.
        Categories also have ``parity`` and ``parity_at_most``. Interactions are under ``"pairs"``.

    >>> rng = np.random.default_rng(0)
    >>> cells, sex = rng.integers(10, size=10_000), rng.choice(["f", "m"], 10_000)
    >>> found = certify(cells, sensitive={"sex": sex}, unseen=True).to_dict()["attributes"]["sex"]
    >>> found["r2_at_most"] < 0.01, found["parity_at_most"] < 0.07
    (True, True)
    """
    if isinstance(confidence, bool) or not np.isreal(confidence) or not 0.5 <= confidence < 1:
        raise ValueError(f"confidence must be at least 0.5 and below 1, got {confidence!r}")
    if unseen is not True:
        raise ValueError(
            "a certificate holds only on rows that the encoder never saw, with one for each person "
            "(or person= to say whose they are); if these are such rows, pass unseen=True"
        )
    check_order(cells=cells, sensitive=sensitive, person=person)
    outputs = as_frame("cells", cells)
    if not outputs.size:
        raise ValueError("there are no cells to certify")
    blank = outputs.isna().any(axis=1)
    if blank.any():
        raise ValueError(f"the cells are blank or NaN, first in row {blank.argmax()} (from 0)")
    codes = outputs.groupby(list(outputs), sort=False, observed=True).ngroup().to_numpy()
    typed = read_sensitive(sensitive, len(codes), types=types, person=person, drop_blank=drop_blank)
    every = np.arange(len(typed.rows))
    content = certificate(codes[typed.rows], typed.columns, every, typed.people, confidence)
    if len(every) < len(codes):
        content["warnings"].append(f"{len(codes) - len(every):,} rows with a blank were left out.")
    for text in content["warnings"]:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    return Certificate(content)
