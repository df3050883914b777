"""Telling an encoder's training rows from new ones, without keeping any row."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fare_lib.tables.attributes import category_name
from fare_lib.tables.cells import category_key

#: Hashes are cut so short that one new row in this many matches by accident.
ACCIDENTS = 1000
#: If at most this share of new rows matches, leaving those out does not bias an audit.
RARE = 0.01
#: Otherwise rows pass as new only all together, if at most this share can be training rows.
FEW_SEEN = 0.05


@dataclass(frozen=True)
class Fingerprint:
    """Short hashes of the training rows.

    Attributes:
        hashes: Sorted numbers below ``modulus``, of the coded rows or of a ``column``.
        column: The name of the person's or the image's column, if that tells rows apart.
        coincidences: The share of the ``held_out`` rows that match too, as strangers can.
    """

    hashes: Tensor
    modulus: int
    column: str | None
    coincidences: float
    held_out: int

    @classmethod
    def of(cls, seen: np.ndarray, held_out: np.ndarray, column: str | None) -> Self:
        """Take the :func:`row_hashes` of the training rows, and of some that are new."""
        modulus = ACCIDENTS * len(seen)
        hashes = np.unique(seen % modulus)
        coincidences = float(np.isin(held_out % modulus, hashes).mean())
        return cls(torch.from_numpy(hashes), modulus, column, coincidences, len(held_out))

    def unseen(self, hashes: np.ndarray) -> np.ndarray:
        """Return which rows are known to be new."""
        matches, usual = np.isin(hashes % self.modulus, self.hashes.numpy()), self.coincidences
        if usual <= RARE:
            return ~matches
        # Strangers often have equal rows here. Without those, only unusual people would be left.
        noise = np.sqrt(usual * (1 - usual) * (1 / len(hashes) + 1 / self.held_out))
        excess = matches.mean() - usual + 2 * noise
        return np.full(len(hashes), excess < FEW_SEEN * (1 - usual))


def row_hashes(rows: Tensor | pd.Series) -> np.ndarray:
    """Hash ``(n, d)`` coded rows, or a column's cells in whatever way a file spells them."""
    if isinstance(rows, pd.Series):
        texts = (str(category_key(category_name(cell))) for cell in rows.astype(object).fillna(""))
        contents: Iterable[bytes] = (text.encode(errors="replace") for text in texts)
    else:
        contents = ((row + 0).astype("<f4").tobytes() for row in rows.numpy())  # -0.0 is 0.0
    digests = (hashlib.blake2b(content, digest_size=7).digest() for content in contents)
    return np.array([int.from_bytes(digest) for digest in digests], np.int64)
