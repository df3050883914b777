"""Scoring a binary label group by group, which faces and tables share."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from fare_lib.baselines.hardt import Hardt
from fare_lib.data.partial import group_numbers
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks.base import (
    Task,
    embed_splits,
    erasures,
    known_attributes,
    labelled_rows,
)
from fare_lib.records import Record
from fare_lib.scoring.group_probes import fit_adam_probe, fit_binary_probe
from fare_lib.scoring.probes import fit_linear_probe, r_squared
from fare_lib.scoring.rates import count_outcomes, summarise
from fare_lib.training import ObjectiveModule, ReweightedModule, StepModule

#: The strengths of the equalised probe that an examined run tries.
STRENGTHS = (3, 10, 30, 100, 300)


class GroupTask(Task):
    """A data set with a binary label, whose protected columns each have two sides."""

    takes: tuple[str, ...] = ("protected", "assumed", "known", "guess_groups", "labelled")
    takes += ("adam_probe", "equalise")

    def upper_sides(self, settings: Settings) -> list[str]:
        """Name, for each protected column, the rows that are above zero in it."""
        raise NotImplementedError

    def measures(self, outcomes: list[Any]) -> dict[str, np.ndarray]:
        """Return the metrics of one classifier's ``(groups, 2, 2)`` counts."""
        return summarise(outcomes)

    def judge(self, outcomes: dict[str, Any], r2_linear: float) -> dict[str, Any]:
        """Take every metric from one classifier, and name it.

        That is the equalised probe if it was asked for, else the method's own, else the plain one.
        """
        name = next(name for name in ("equalised", "own", "plain") if name in outcomes)
        metrics = {
            measure: float(value) for measure, value in self.measures(outcomes[name]).items()
        }
        metrics["r2_linear"] = r2_linear
        return {"classifier": name, "metrics": metrics, "outcomes": outcomes}

    def score(self, settings: Settings, *run: Any) -> dict[str, Any]:
        """Count each classifier's outcomes, and again after each eraser."""
        module, _, held_out, arrays = run
        outcomes, r2_linear = _probe(settings, arrays)
        own = _own_predictions(module, torch.tensor(arrays["test_h"]), held_out.z)
        if own is not None:
            outcomes["own"] = _outcomes(arrays, own.numpy())
        found = self.judge(outcomes, r2_linear)
        if isinstance(module, ReweightedModule) and module.history:
            found["anchor_weights"] = _cell_weights(module, arrays)
        for name, erased, _ in erasures(settings, arrays):
            found[name] = self.judge(*_probe(settings, erased))
        sides = self.upper_sides(settings)
        names = [
            ", ".join(name if group >> bit & 1 else f"not {name}" for bit, name in enumerate(sides))
            for group in range(2 ** len(sides))
        ]
        return {"groups": names, **found}

    def glance(self, settings: Settings, *run: Any) -> dict[str, Any]:
        """Run the plain and the balanced probe."""
        return self.judge(*_probe(replace(settings, examine=False), embed_splits(*run)))

    def recap(self, scores: dict[str, Any]) -> dict[str, Any]:
        """Return what ``glance`` would, given ``score`` of the same encoder."""
        probes = ("plain", "balanced", "equalised")
        outcomes = {name: found for name, found in scores["outcomes"].items() if name in probes}
        return self.judge(outcomes, scores["metrics"]["r2_linear"])

    def updated(self, record: Record) -> Record:
        """Version 1 named no classifier, and with ``equalise`` it could mix the gaps of two."""
        if "classifier" in record:
            return record
        found = record | self.judge(record["outcomes"], record["metrics"]["r2_linear"])
        erased = {name: found[name] for name in ("erased", "transported") if name in found}
        return found | {name: self.updated(scores) for name, scores in erased.items()}

    def summary(self, metrics: dict[str, float]) -> dict[str, str]:
        return {
            "accuracy": f"{metrics['accuracy']:.1%}",
            "equalized odds": f"{100 * metrics['equalized_odds']:.1f} points",
            "worst group's accuracy": f"{metrics['worst_group']:.1%}",
            "attribute R2, linear": f"{metrics['r2_linear']:.3f}",
        }


@torch.no_grad()
def _own_predictions(module: StepModule, h: torch.Tensor, z: torch.Tensor) -> torch.Tensor | None:
    if isinstance(module, ReweightedModule) and module.history:
        return module.cpu().predict(h)
    if not isinstance(module, ObjectiveModule):
        return None
    objective = module.objective.cpu().eval()
    if isinstance(objective, Hardt):
        return objective.postprocess(module.encoder, module.data, h, z, seed=module.seed)
    return objective.predict(h)


def _probe(settings: Settings, arrays: dict[str, np.ndarray]) -> tuple[dict[str, Any], float]:
    """Return each probe's outcomes, and the linear R² of the attributes."""
    data, z = settings.data, known_attributes(settings, torch.tensor(arrays["train_z"]))
    groups = group_numbers(z).masked_fill(z.isnan().any(1), -1)  # the unknown are one more group
    labelled = labelled_rows(settings, len(z)).numpy()
    rows = arrays["train_h"][labelled], arrays["train_y"][labelled], groups[labelled]
    fit = partial(fit_adam_probe, seed=settings.seed) if settings.adam_probe else fit_binary_probe
    probes = {"plain": fit(*rows)}
    if data.known == 1 and not data.assumed:  # this one needs every row's group
        probes["balanced"] = fit(*rows, balanced=True)
    if settings.examine and not data.assumed and (data.known == 1 or data.labelled < 1):
        for strength in STRENGTHS:
            probes[f"equalised-{strength}"] = fit_binary_probe(*rows, equalise=strength)
    if settings.equalise:
        probes["equalised"] = fit_binary_probe(*rows, equalise=settings.equalise)
    outcomes = {name: _outcomes(arrays, probe(arrays["test_h"])) for name, probe in probes.items()}
    attributes = fit_linear_probe(arrays["train_h"], arrays["train_z"])(arrays["test_h"])
    return outcomes, r_squared(arrays["test_z"], attributes)


def _outcomes(arrays: dict[str, np.ndarray], predicted: np.ndarray) -> list[Any]:
    z = torch.tensor(arrays["test_z"])
    labels: dict[str, Any] = {
        "y_true": arrays["test_y"],
        "y_pred": predicted,
        "groups": group_numbers(z),
    }
    return count_outcomes(**labels, group_count=2 ** z.shape[1]).tolist()


def _cell_weights(module: ReweightedModule, arrays: dict[str, np.ndarray]) -> list[Any]:
    """Return ``(groups, 2)``: the mean weight that each (group, label) cell's rows were given."""
    z, weights = torch.tensor(arrays["train_z"]), module.weight_sums.cpu() / len(module.history)
    cells = 2 * group_numbers(z) + torch.tensor(arrays["train_y"])
    means = [weights[cells == cell].mean().item() for cell in range(2 * 2 ** z.shape[1])]
    return np.reshape(means, (-1, 2)).round(4).tolist()
