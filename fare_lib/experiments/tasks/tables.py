"""What the tables of numbers and categories share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch

from fare_lib.checks import check_choice
from fare_lib.data.tabular import TableRows
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks.base import Changes
from fare_lib.experiments.tasks.groups import GroupTask
from fare_lib.scoring.rates import slide_measures
from fare_lib.tables.coding import TableCoding


class TableTask(GroupTask):
    """A table with a binary label. A subclass says what its columns are.

    Attributes:
        read: Returns the ``train`` or the ``test`` rows.
        label: The label's column, and its positive value.
        attributes: What may be protected, the usual one first, and the value that is coded +1.
        best_trials: Each method's choices on the validation split, if it was tuned.
    """

    read: Callable[[str], pd.DataFrame]
    label: tuple[str, Any]
    numbers: tuple[str, ...]
    categories: tuple[str, ...]
    attributes: dict[str, str | None]
    epochs: int
    best_trials: dict[str, Changes] = {}
    takes = (*GroupTask.takes, "corruption")

    def __init__(self) -> None:
        cpu = {"encoder": "small-mlp", "temperature": 0.5, "learning_rate": 1e-2}
        cpu |= {"epochs": self.epochs, "batch_size": 128}
        # Chai and Wang's slides say nothing of how tables are trained. This is their CelebA
        # script's schedule, with our cosine decay, and their share of labelled rows.
        paper = {"encoder": "mlp", "temperature": 0.5, "epochs": 500, "batch_size": 512}
        paper |= {"learning_rate": 1e-3, "weight_decay": 1e-6, "labelled": 0.2}
        long = cpu | {"epochs": 10 * self.epochs}
        smoke = cpu | {"rows": 1024, "epochs": 2}
        self.presets = {"smoke": smoke, "quick": cpu, "cpu": cpu, "long": long, "paper": paper}
        twins = {"hardt": "supervised", "kde-fare": "infonce", "untrained": "infonce"}
        best = self.best_trials | {new: self.best_trials.get(old, {}) for new, old in twins.items()}
        self.tuned = {"quick": best, "cpu": best}

    def load(self, settings: Settings, accelerator: str = "auto") -> tuple[TableRows, TableRows]:
        """The validation split is the last fifth of the training rows.

        A protected column is no feature. A binary one is -1 or +1. A number is in standard
        deviations from the training median: the losses see all of it, and the rows above the
        median form a group for scoring.
        """
        protected, (training, held_out) = self._protected(settings), self._frames(settings)
        types = dict.fromkeys(self.numbers, "continuous") | dict.fromkeys(
            self.categories, "categorical"
        )
        coding = TableCoding.fit(training, {n: types[n] for n in types if n not in protected})

        def attribute(table: pd.DataFrame, name: str) -> np.ndarray:
            if blanks := table[name].isna().sum():
                raise ValueError(f"the protected column {name!r} is blank in {blanks} rows")
            if (value := self.attributes[name]) is None:
                return ((table[name] - training[name].median()) / training[name].std()).to_numpy()
            if (chosen := table[name] == value).nunique() < 2:
                raise ValueError(
                    f"column {name!r} must hold {value!r} in some rows, and not in all"
                )
            return np.where(chosen, 1.0, -1.0)

        def coded(table: pd.DataFrame) -> TableRows:
            z = torch.tensor(
                np.column_stack([attribute(table, name) for name in protected])
            ).float()
            y = torch.tensor((table[self.label[0]] == self.label[1]).to_numpy()).long()
            return TableRows(coding.encode(table), coding.sources(), z, y, settings.data.corruption)

        return coded(training), coded(held_out)

    def upper_sides(self, settings: Settings) -> list[str]:
        return [
            self.attributes[name] or f"{name} over {self._frames(settings)[0][name].median():g}"
            for name in self._protected(settings)
        ]

    def measures(self, outcomes: list[Any]) -> dict[str, np.ndarray]:
        """Add Chai and Wang's two."""
        return super().measures(outcomes) | slide_measures(outcomes)

    def summary(self, metrics: dict[str, float]) -> dict[str, str]:
        return super().summary(metrics) | {
            "positive rates' gap": f"{100 * metrics['parity_gap']:.1f} points",
            "both odds gaps, summed": f"{100 * metrics['odds_sum']:.1f} points",
        }

    def _frames(self, settings: Settings) -> tuple[pd.DataFrame, pd.DataFrame]:
        training = self.read("train")
        if settings.split == "validation":
            cut = len(training) * 4 // 5
            training, held_out = training.iloc[:cut], training.iloc[cut:]
        else:
            held_out = self.read("test")
        return training.iloc[: settings.rows], held_out.iloc[: settings.rows]

    def _protected(self, settings: Settings) -> list[str]:
        names = (settings.data.protected or next(iter(self.attributes))).lower().split(",")
        for name in names:
            check_choice("protected column", name.strip(), self.attributes)
        return list(dict.fromkeys(name.strip() for name in names))
