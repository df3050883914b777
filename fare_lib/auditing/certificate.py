"""``certify``: bounds that hold for every probe, when the output has finitely many values."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fare_lib.auditing.render import Block, Report, Table, Text
from fare_lib.scoring.certificates import certificate, promises, rounded_up
from fare_lib.tables.attributes import read_sensitive
from fare_lib.tables.typed import as_frame, check_order


class Certificate(Report):
    """What :func:`fare_lib.certify` found. A notebook shows it as HTML, and ``print`` as text."""

    title = "Certificate of a representation"

    def blocks(self) -> Iterator[Block]:
        """Yield the certificate's paragraphs and its table."""
        yield Text(self.title, "title")
        yield from (Text(line, "item") for line in promises(self._content))
        yield from (Text(f"Warning: {text}", "warning") for text in self._content["warnings"])
        yield from bounds_table(self._content)


def certify(
    cells: Any,
    *,
    sensitive: Any,
    confidence: float = 0.95,
    types: Mapping[str, str] | None = None,
    person: Any = None,
    drop_blank: bool = False,
) -> Certificate:
    """Bound the R² of every probe, and the parity gap of every classifier, on an encoder's output.

    The output must take finitely many values, its *cells*. The rows must be a random sample of the
    people it will be used for, which the encoder never saw. All the bounds then hold together, at
    the stated confidence. The bound on parity holds at any sample size. The one on R² is
    asymptotic, and for a number it needs tails that the sample shows.

    Args:
        cells: ``(n,)`` codes, or ``(n, k)`` outputs, in which equal rows are one cell.
        sensitive: Categories, numbers or both, as in :func:`~fare_lib.audit`.
        confidence: The probability that every bound holds.
        person: ``(n,)`` identifiers, if a person has several rows. One row of each is used.

    Returns:
        For each attribute, ``to_dict()["attributes"]`` has the measured ``r2`` and its bound
        ``r2_at_most``. Categories also have ``parity`` and ``parity_at_most``.

    >>> rng = np.random.default_rng(0)
    >>> cells, sex = rng.integers(10, size=10_000), rng.choice(["f", "m"], 10_000)
    >>> found = certify(cells, sensitive={"sex": sex}).to_dict()["attributes"]["sex"]
    >>> found["r2_at_most"] < 0.01, found["parity_at_most"] < 0.07
    (True, True)
    """
    if isinstance(confidence, bool) or not np.isreal(confidence) or not 0.5 <= confidence < 1:
        raise ValueError(f"confidence must be at least 0.5 and below 1, got {confidence!r}")
    check_order(cells=cells, sensitive=sensitive, person=person)
    outputs = as_frame("cells", cells)
    if not outputs.size:
        raise ValueError("there are no cells to certify")
    if (blank := outputs.isna().any(axis=1)).any():
        raise ValueError(f"the cells are blank or NaN, first in row {blank.argmax()} (from 0)")
    codes = outputs.groupby(list(outputs), sort=False, observed=True).ngroup().to_numpy()
    typed = read_sensitive(sensitive, len(codes), types=types, person=person, drop_blank=drop_blank)
    every = np.arange(len(typed.rows))
    content = certificate(codes[typed.rows], typed.columns, every, typed.people, confidence)
    if dropped := len(codes) - len(typed.rows):
        content["warnings"].append(f"{dropped:,} rows with a blank were left out.")
    for text in content["warnings"]:
        warnings.warn(text, RuntimeWarning, stacklevel=2)
    return Certificate(content)


def bounds_table(found: dict[str, Any]) -> Iterator[Block]:
    """Set each bound beside what was measured."""
    rows = [
        [name, label, f"{bounds[key]:.3f}", f"{rounded_up(bounds[f'{key}_at_most']):.3f}"]
        for name, bounds in found["attributes"].items()
        for key, label in (("r2", "R2"), ("parity", "parity gap"))
        if key in bounds
    ]
    yield Table(["attribute", "measure", "measured", "at most"], rows, words=2)
    yield Text(
        f"The output takes {found['cells']:,} distinct values (its cells) on {found['rows']:,} "
        "rows. R2 is the share of the attribute's variance that a model can recover from the "
        "output. The parity gap is the largest difference between two groups in how often a "
        "classifier says yes.",
        "aside",
    )
    yield Text(
        "The bounds hold only if the rows are a random sample that the encoder never saw. The "
        "bound on the parity gap holds at any sample size, while the bound on R2 is an "
        "approximation for large samples. Neither limits the gap in error rates, and neither "
        "covers a model that also uses other columns.",
        "aside",
    )
