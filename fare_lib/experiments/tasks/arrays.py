"""A reader's own arrays as a data set."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fare_lib.baselines import BASELINES
from fare_lib.data.rows import Rows, short_hash
from fare_lib.data.tabular import TableRows
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks.base import TASKS, Changes, Task, erasures
from fare_lib.experiments.tasks.groups import GroupTask
from fare_lib.numerics import seeded
from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.probes import fit_nonlinear_probe, probe_all, r_squared
from fare_lib.tables.cells import is_number
from fare_lib.tables.typed import check_order
from fare_lib.views.crop import Crop

FEWEST_ROWS = 100


@dataclass(frozen=True)
class Images(Rows):
    """``(n, 3, size, size)`` images in [0, 1]. A view is a random crop."""

    pixels: Tensor
    z: Tensor
    y: Tensor
    crop: Crop
    per_row = ("pixels", "z", "y")

    def inputs(self, index: Tensor | slice) -> Tensor:
        return self.pixels[index]

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        return self.crop(self.pixels[index.repeat(2)], self.pixels.shape[-1], generator)

    def fingerprint(self) -> str:
        return short_hash(self.pixels, self.z, self.y)


class ArrayTask(Task):
    """Any labels and attributes. A fixed, random fifth of the rows is the test split."""

    title = "your arrays"

    def __init__(self, x: Tensor, z: Tensor, y: Tensor) -> None:
        order = torch.randperm(len(x), generator=seeded(0))
        self.x, self.z, self.y = x[order], z[order], y[order]
        quick: Changes = {"temperature": 0.2, "learning_rate": 3e-3, "batch_size": 128}
        if x.ndim == 2:
            self.takes = (*self.takes, "corruption")
            quick |= {"encoder": "small-mlp", "epochs": 10}
        else:
            self.takes = (*self.takes, "crop")
            quick |= {"encoder": "cnn" if x.shape[-1] == 32 else "resnet18", "epochs": 10}
            quick |= {"least_area": 0.4}
        smoke, long = quick | {"rows": 512, "epochs": 2}, quick | {"epochs": 100}
        self.presets = {"smoke": smoke, "quick": quick, "cpu": quick, "long": long}

    def load(self, settings: Settings, accelerator: str = "auto") -> tuple[Any, Any]:
        """The validation split is the last fifth of the training rows."""
        cut, end = len(self.x) * 4 // 5, len(self.x)
        if settings.split == "validation":
            cut, end = cut * 4 // 5, cut
        rows: Images | TableRows
        if self.x.ndim == 2:
            spread, mean = torch.std_mean(self.x[:cut], dim=0)
            features = (self.x - mean) / torch.where(spread > 0, spread, 1)
            columns, corruption = torch.arange(features.shape[1]), settings.data.corruption
            rows = TableRows(features.float(), columns, self.z, self.y, corruption)
        else:
            rows = Images(self.x, self.z, self.y, settings.crop)
        return rows.subset(slice(cut)), rows.subset(slice(cut, end))

    def check(self, settings: Settings) -> None:
        super().check(settings)
        if settings.method in BASELINES and not isinstance(self, GroupTask):
            raise ValueError(f"{settings.method} needs y and each column of z to have two values")

    def score(self, settings: Settings, *run: Any) -> dict[str, Any]:
        def probe(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
            train, test = ([arrays[f"{side}_{x}"] for x in "hzy"] for side in ("train", "test"))
            return probe_all(train, test, settings.seed)

        arrays = run[-1]
        return probe(arrays) | {name: probe(after) for name, after, _ in erasures(settings, arrays)}


class GroupedArrayTask(GroupTask, ArrayTask):
    """A binary label and binary attributes, which are scored group by group, as Adult is."""

    takes = ("known", "guess_groups", "labelled", "equalise")

    def upper_sides(self, settings: Settings) -> list[str]:
        return [f"z{column}" for column in range(self.z.shape[1])]

    def score(self, settings: Settings, *run: Any) -> dict[str, Any]:
        found, arrays = super().score(settings, *run), run[-1]
        probe = fit_nonlinear_probe(arrays["train_h"], arrays["train_z"], seed=settings.seed)
        found["metrics"]["r2_nonlinear"] = r_squared(arrays["test_z"], probe(arrays["test_h"]))
        return found | {"probe_set": PROBE_SET}


@contextmanager
def as_experiment(arrays: Mapping[str, ArrayLike]) -> Iterator[str]:
    """Enter ``x``, ``z`` and ``y`` in ``TASKS`` for a while, under a hash of their values."""
    if not isinstance(arrays, Mapping) or set(arrays) != set("xzy"):
        raise ValueError("data must be a data set's name, or a dict of the arrays x, z and y")
    check_order(**arrays)
    x, z, y = _inputs(arrays["x"]), _columns(arrays["z"], "z"), _columns(arrays["y"], "y")
    if not len(x) == len(z) == len(y) >= FEWEST_ROWS:
        found = f"got {len(x)}, {len(z)} and {len(y)}"
        raise ValueError(f"x, z and y need the same number of rows, {FEWEST_ROWS} or more; {found}")
    if y.shape[1] > 1 or 2 * y[0].nunique() > len(y):
        raise ValueError("y must be one column of classes, and not of amounts")

    kind = ArrayTask
    if (z.nunique() == 2).all():
        z = z.apply(lambda column: 2 * pd.factorize(column, sort=True)[0] - 1)
        kind = GroupedArrayTask if y[0].nunique() == 2 else ArrayTask
    for _, column in z.items():
        if pd.api.types.is_string_dtype(column.dtype) and column.map(str).map(is_number).all():
            raise ValueError(
                f"z holds numbers as text, such as {column.iloc[0]!r}; convert that column with "
                '.astype(float) if they are amounts, or .astype("category") if they are groups'
            )
    attributes = torch.tensor(pd.get_dummies(z).to_numpy(np.float32))
    labels = torch.tensor(pd.factorize(y[0], sort=True)[0]).long()
    name = f"arrays-{short_hash(x, attributes, labels, name=str(x.shape))}"
    TASKS[name] = kind(x, attributes, labels)
    try:
        yield name
    finally:
        del TASKS[name]


def _inputs(values: ArrayLike) -> Tensor:
    try:  # vectors keep all their digits until they are standardised
        x = torch.tensor(np.asarray(values, np.float64 if np.ndim(values) == 2 else np.float32))
    except (TypeError, ValueError):
        raise ValueError("x must hold only numbers; code a table with TableCoding") from None
    are_images = x.ndim == 4 and x.shape[1] == 3 and x.shape[2] == x.shape[3]
    if x.ndim != 2 and not are_images:
        raise ValueError(f"x must be (n, d) or (n, 3, size, size), got {tuple(x.shape)}")
    if not x.isfinite().all():
        raise ValueError("x holds values that are NaN or infinite")
    if are_images and (x.min() < 0 or x.max() > 1):
        raise ValueError("the images in x must have values from 0 to 1")
    return x


def _columns(values: Any, name: str) -> pd.DataFrame:
    table = pd.DataFrame(np.asarray(values) if isinstance(values, Tensor) else values)
    if table.replace([np.inf, -np.inf], np.nan).isna().any(axis=None):
        raise ValueError(f"{name} holds values that are blank or infinite")
    if (table.nunique() < 2).any():
        raise ValueError(f"{name} has a column with only one value")
    return table.set_axis(range(table.shape[1]), axis=1).infer_objects()
