"""Chapter 14: a contrastive network in the place of ``fit``'s eraser, on a table."""

from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fare_lib import audit
from fare_lib.auditing.run import quick_audit
from fare_lib.data import load_adult
from fare_lib.fitting import FittedEncoder, column_roles
from fare_lib.fitting.pixels import balanced_matrix
from fare_lib.fitting.read import Data, read
from fare_lib.fitting.run import code
from fare_lib.reading import read_table
from fare_lib.records import Record, environment

from .contrastive import Network, train_network
from .stored import Stored

PROTECTED = ["sex", "age"]
#: The widths to try, as shares of the table's feature columns.
SHARES = (0.9, 0.7, 0.6, 0.45)
#: A width will do once each attribute's leak is this share of the input's, or is negligible.
TARGET, NEGLIGIBLE = 0.4, 0.03
#: With fewer rows, the probes passed widths that they failed once they had more.
PROBED_ROWS = 16_000


def adult_records(
    path: str | Path, rows: dict[str, tuple[Network, int]], *, train: bool = False
) -> dict[str, list[Record]]:
    """Return each row's records. A row holds a network's settings, and its number of seeds.

    Every encoder is trained on Adult's official training file, and audited on its test file.
    With ``train``, the runs that the file at ``path`` lacks are added to it.
    """
    stored, found = Stored(path, "fit-record", train=train), {}
    for row, (settings, seeds) in rows.items():
        found[row] = [stored.get(row, seed, partial(_run, settings, seed)) for seed in range(seeds)]
        if any(not asdict(settings).items() <= r["recipe"].items() for r in found[row]):
            raise ValueError(f"{path} holds {row!r} with other settings; give your row a new name")
    return found


def train_on_adult(people: pd.DataFrame, settings: Network, seed: int = 0) -> FittedEncoder:
    """Train on the rows of Adult that ``fit`` would not hold out."""
    return _widest_that_hides(_read(people, None, seed), settings, seed)


def _read(people: pd.DataFrame, held_out: np.ndarray | None, seed: int) -> Data:
    table = read_table(people)
    columns = column_roles(table, sensitive=PROTECTED, label="income")
    return read(table, columns, held_out=held_out, seed=seed)


def _run(settings: Network, seed: int) -> Record:
    training = load_adult("train")
    people = pd.concat([training, load_adult("test")], ignore_index=True)
    data = _read(people, people.index >= len(training), seed)
    encoder = _widest_that_hides(data, settings, seed)
    unseen = encoder.coding.encode(data.table.iloc[data.held_out.rows])
    income = data.table["income"].iloc[data.held_out.rows]
    after = audit(encoder.apply(unseen), sensitive=data.held_out, labels=income, seed=seed)
    found = {"recipe": asdict(settings), "dimensions": encoder.network.width}
    return found | {"after": after.to_dict()} | environment(torch.device("cpu"))


def _widest_that_hides(data: Data, settings: Network, seed: int) -> FittedEncoder:
    """Train at falling widths until the leak is small, unless the settings name a width.

    A map that keeps as many dimensions as the data use can be inverted, and then hides nothing
    from a nonlinear probe. If no width reaches the target, the one that comes nearest is kept.
    """
    encoder, values = code(data)
    x, z = values[data.train.rows], balanced_matrix(data.train.columns)
    probed, columns = data.train.take(slice(PROBED_ROWS)), len(encoder.coding.columns)

    def trained(width: int) -> FittedEncoder:
        narrowed = replace(settings, dimensions=width)
        return replace(
            encoder, network=train_network(narrowed, x, encoder.coding.sources(), z, seed)
        )

    def leaks(one: FittedEncoder) -> pd.Series:
        h = one.apply(x[:PROBED_ROWS])
        values = islice(quick_audit(h, probed, seed), len(PROTECTED))
        return pd.Series({reading.name: reading.r2 for reading in values})

    widths = [min(round(share * columns), columns - len(PROTECTED)) for share in SHARES]
    if settings.dimensions or not settings.strength:
        return trained(settings.dimensions or widths[0])
    allowed, tried = (TARGET * leaks(encoder)).clip(lower=NEGLIGIBLE), []
    for width in dict.fromkeys(widths):
        candidate = trained(width)
        excess = (leaks(candidate) - allowed).max()
        if excess <= 0:
            return candidate
        tried.append((excess, candidate))
    return min(tried, key=lambda pair: pair[0])[1]
