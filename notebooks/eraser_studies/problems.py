"""The data that the erasers are compared on, each cut into rows with one use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from fare_lib.data import (
    TableCoding,
    frozen_features,
    load_adult,
    load_celeba,
    load_colormnist,
    load_compas,
)
from fare_lib.data.places import data_folders
from fare_lib.models import Encoder
from fare_lib.reading import column_types

FACE_TASKS = """
    Smiling Eyeglasses Black_Hair Bangs Wearing_Hat Mouth_Slightly_Open Brown_Hair Pale_Skin
"""


@dataclass(frozen=True)
class Problem:
    """Features, attributes and a task. The first ``training`` rows are the training file.

    An eraser learns from ``seen`` of those. Probes learn from the rest, and from any other rows
    but the last ``tested``. ``width`` is that of the narrow outputs.
    """

    x: np.ndarray
    z: pd.DataFrame
    y: np.ndarray
    training: int
    seen: int
    tested: int
    width: int
    table: pd.DataFrame | None = None
    sources: torch.Tensor | None = None

    def rows(self, seed: int) -> list[np.ndarray]:
        """Return the eraser's rows, the probes' and the scored ones.

        The seed deals the training rows between the first two.
        """
        order = np.random.default_rng(seed).permutation(self.training)
        order = np.r_[order, self.training : len(self.x)]
        return np.split(order, [self.seen, len(order) - self.tested])

    def for_tuning(self) -> "Problem":
        """Return the same problem within the training file."""
        count, table = self.training, self.table
        parts: dict[str, Any] = {"x": self.x[:count], "z": self.z[:count], "y": self.y[:count]}
        sizes: dict[str, Any] = {
            "training": count * 85 // 100,
            "seen": count * 55 // 100,
            "tested": count * 15 // 100,
        }
        return replace(self, **parts, **sizes, table=None if table is None else table[:count])


def _faces() -> Problem:
    names = ["Male", *FACE_TASKS.split()]
    faces = (
        load_celeba(s, size=84, face_only=True, protected=names) for s in ("train", "valid", "test")
    )
    parts = [frozen_features(part, "dinov2-small") for part in faces]
    x, has = (
        torch.cat([p.cached[:, 0] for p in parts]).numpy(),
        torch.cat([p.z for p in parts]).numpy() > 0,
    )
    count = len(parts[0])
    return Problem(
        x, pd.DataFrame({"Male": has[:, 0]}), has[:, 1:], count, count * 7 // 10, len(parts[2]), 128
    )


def _digits() -> Problem:
    parts = load_colormnist("train"), load_colormnist("test")
    with torch.no_grad():
        x = Encoder("lenet").eval()(torch.cat([part.inputs(slice(None)) for part in parts])).numpy()
    z = pd.DataFrame(
        torch.cat([part.z for part in parts]).numpy(), columns=["red", "green", "blue"]
    )
    y, count = torch.cat([part.y for part in parts]).numpy(), len(parts[0])
    return Problem(x, z, y, count, count * 6 // 10, len(parts[1]), 32)


def _adult() -> Problem:
    training, test = load_adult("train"), load_adult("test")
    people = pd.concat([training, test], ignore_index=True)
    table, count = people.drop(columns=["sex", "age", "income"]), len(training)
    coding = TableCoding.fit(table[:count], column_types(table)["type"].to_dict())
    x, y = coding.encode(table).numpy(), (people["income"] == ">50K").to_numpy()
    return Problem(
        x, people[["sex", "age"]], y, count, count, len(test) * 3 // 10, 32, table, coding.sources()
    )


def _compas() -> Problem:
    training, test = load_compas("train"), load_compas("test")
    people = pd.concat([training, test], ignore_index=True)
    table, count = people.drop(columns=["race", "sex", "two_year_recid"]), len(training)
    types = dict.fromkeys(table, "continuous")
    types |= dict.fromkeys(["c_charge_degree", "c_charge_desc"], "categorical")
    x = TableCoding.fit(table[:count], types).encode(table).numpy()
    z = pd.DataFrame({"Black": people["race"] == "African-American", "sex": people["sex"]})
    y = people["two_year_recid"].to_numpy() == 1
    return Problem(x, z, y, count, count * 7 // 10, len(test), 16, table)


def _file(folder: str, name: str) -> Path:
    for path in (place / name for place in data_folders(folder)):
        if path.exists():
            return path
    raise FileNotFoundError(f"{name} is not in the {folder} folder of FARE_DATA")


def _communities() -> Problem:
    table = pd.read_csv(_file("communities", "communities.csv")).iloc[:, 5:].dropna(axis=1)
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    z, y = table.pop("racepctblack").to_frame(), table.pop("ViolentCrimesPerPop").to_numpy()
    return Problem(table.to_numpy(), z, y, len(table) - 400, 1000, 400, 24)


def _happydb() -> Problem:
    authors = pd.read_csv(_file("happydb", "authors.csv"))
    order = np.argsort(authors["split"], kind="stable")  # fit, probe, test
    authors, x = (
        authors.iloc[order].reset_index(drop=True),
        np.load(_file("happydb", "minilm.npy"))[order],
    )
    count, y = int((authors["split"] == "fit").sum()), authors["concept"].factorize()[0]
    return Problem(
        x.astype(np.float32),
        authors[["gender"]],
        y,
        count,
        count,
        int((authors["split"] == "test").sum()),
        128,
    )


_LOADERS = {
    "digits": _digits,
    "faces": _faces,
    "adult": _adult,
    "compas": _compas,
    "communities": _communities,
    "happydb": _happydb,
}
PROBLEMS: dict[str, Callable[[], Problem]] = {name: cache(load) for name, load in _LOADERS.items()}
