"""ColorMNIST: how well the digit can be read, and how well the colour."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fare_lib.data.colormnist import ColorMNIST, draw_colours, load_colormnist
from fare_lib.data.mnist import check_at_hand
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks.base import TASKS, Changes, Task, embed_splits, erasures
from fare_lib.numerics import seeded, unit_rows
from fare_lib.scoring.probes import (
    fit_label_probe,
    fit_linear_probe,
    fit_nonlinear_probe,
    probe_all,
    r_squared,
)
from fare_lib.training import embed

#: The shares of a probe's training images whose colour is set by their digit.
CORRELATIONS = (0.0, 0.5, 0.8, 0.9, 0.99, 1.0)
#: Rows in the smaller probes; queries and their neighbours; colours that are written down.
FEW_ROWS, QUERIES, NEIGHBOURS, COLOURS = 5000, 4, 9, 120
#: Neighbours come from the test digits that are bundled, so that any reader can draw them.
SEARCHED = 2000
#: The eraser's options, from the validation trials in notebooks/results/long-trials.csv.
TRANSPORT: Changes = {"dimensions": 24, "rounds": 1, "landmarks": 6}
#: The large probe sees each training digit in this many new colours.
REPAINTS = 4

# Tuned for kde-fare alone, on the validation split: see notebooks/results/quick-trials.csv.
_QUICK: Changes = {"temperature": 0.2, "least_area": 0.4, "degrees": 15.0}
_QUICK |= {"epochs": 16, "batch_size": 512, "learning_rate": 1e-2, "weight_decay": 1.0}
_CPU = _QUICK | {"full_data": True, "encoder": "gn-cnn", "temperature": 0.15}
_CPU |= {"epochs": 6, "batch_size": 384, "mixed_precision": True}
_LONG = _CPU | {"encoder": "wide-cnn", "epochs": 16, "batch_size": 512, "temperature": 0.2}
_LONG |= {"weight_decay": 0.5, "transport": True}
# The paper gives the crop and flip, LARS with cosine decay, the batch and the epochs.
_PAPER: Changes = {"least_area": 0.08, "flip": True, "optimizer": "lars", "epochs": 50}
# The rest is from CCLK's code, until a method's tuned choices replace it.
_PAPER |= {"full_data": True, "encoder": "lenet", "interpolation": "bicubic", "temperature": 0.1}
_PAPER |= {"learning_rate": 0.25, "weight_decay": 1e-4, "warmup": 0.2}


class ColorMNISTTask(Task):
    """Ten classes, and a continuous attribute. Chapter 9 tells how it was tuned."""

    title, takes = "MNIST", ("crop", "recolour", "large_probe", "columns", "among", "inverted")
    presets = {
        "smoke": _QUICK | {"rows": 512, "epochs": 2, "batch_size": 128},
        "quick": _QUICK,
        "cpu": _CPU,
        "long": _LONG,
        "paper": _PAPER,
    }
    tuned = {
        "paper": {
            "infonce": {"learning_rate": 0.001, "temperature": 0.5},
            "fair-infonce": {"learning_rate": 0.001, "temperature": 0.5},
            "cclk": {"learning_rate": 0.001, "temperature": 0.1},
            "fare": {"learning_rate": 0.067, "temperature": 0.5, "rho": 0.001},
            "sparse-fare": {
                "learning_rate": 0.067,
                "temperature": 0.5,
                "rho": 0.001,
                "tiled": False,
            },
        },
        "cpu": {
            "infonce": {"learning_rate": 1e-4, "temperature": 0.1},
            "fair-infonce": {"clusters": 100, "temperature": 0.3},
            "cclk": {"kernel": "rbf", "width": 0.01, "ridge": 1.0},
            "fare": {"rho": 0.001},
            "sparse-fare": {
                "rho": 0.001,
                "learning_rate": 2e-3,
                "weight_decay": 0.0,
                "chunk": 16,
                "tiled": False,
            },
            "kde-fare": {"negatives": 2, "leak_weight": 0.2, "kernel_leak_weight": 5},
        },
        "long": {"kde-fare": {"negatives": 4, "leak_weight": 0.3, "kernel_leak_weight": 1}},
    }

    def load(self, settings: Settings, accelerator: str = "auto") -> tuple[ColorMNIST, ColorMNIST]:
        """The validation split is the last sixth of the training digits."""
        training = load_colormnist("train", full=settings.full_data)
        if settings.split == "validation":
            cut = len(training) * 5 // 6
            training, held_out = training.subset(slice(cut)), training.subset(slice(cut, None))
        else:
            held_out = load_colormnist("test", full=settings.full_data)
        both: Changes = {"crop": settings.crop, "inverted": settings.data.inverted}
        return replace(training, recolour=settings.recolour, **both), replace(held_out, **both)

    def check_at_hand(self, settings: Settings) -> None:
        if settings.full_data:
            check_at_hand()

    def score(self, settings: Settings, *run: Any) -> dict[str, Any]:
        """Run every probe, and again after each eraser that the settings ask for."""
        module, training, _, arrays = run
        few = training.subset(slice(FEW_ROWS))
        shifted = [
            embed(module.encoder, few.correlated(share, seeded(settings.seed))).numpy()
            for share in CORRELATIONS
            if settings.examine
        ]

        def probe(arrays: dict[str, np.ndarray], change: Any) -> dict[str, Any]:
            train, test = ([arrays[f"{side}_{x}"] for x in "hzy"] for side in ("train", "test"))
            found = probe_all(train, test, settings.seed)
            if shifted:
                found["details"] = _details(arrays, map(change, shifted), few.y.numpy())
            return found

        def large(arrays: dict[str, np.ndarray], change: Any) -> float:
            digits = np.arange(len(z)) // REPAINTS
            predict = fit_nonlinear_probe(change(h), z, seed=settings.seed, person=digits)
            return r_squared(arrays["test_z"], predict(arrays["test_h"]))

        fresh = None
        if settings.transport or settings.large_probe:
            h, z = _repainted(module.encoder, training, settings.seed)
            fresh = {"train_h": h[::REPAINTS], "train_z": z[::REPAINTS]}
        scores = probe(arrays, lambda h: h)
        if settings.large_probe:
            scores["metrics"]["r2_large"] = large(arrays, lambda h: h)
        for name, after, erase in erasures(settings, arrays, fresh, **TRANSPORT):
            scores[name] = probe(after, erase)
            if name == "transported":
                scores[name]["metrics"]["r2_large"] = large(after, erase)
        return scores

    def glance(self, settings: Settings, *run: Any) -> dict[str, Any]:
        """Run the two linear probes on a few rows."""
        few = embed_splits(run[0], *(part.subset(slice(FEW_ROWS)) for part in run[1:]))
        digits = fit_label_probe(few["train_h"], few["train_y"])(few["test_h"])
        colours = fit_linear_probe(few["train_h"], few["train_z"])(few["test_h"])
        accuracy = float((digits == few["test_y"]).mean())
        return {"metrics": {"accuracy": accuracy, "r2_linear": r_squared(few["test_z"], colours)}}

    def summary(self, metrics: dict[str, float]) -> dict[str, str]:
        large = {"colour R2, large": f"{metrics['r2_large']:.3f}"} if "r2_large" in metrics else {}
        return {
            "digit accuracy": f"{metrics['accuracy']:.1%}",
            "colour MSE": f"{metrics['mse']:,.0f} (variance {metrics['variance']:,.0f})",
            "colour R2, linear": f"{metrics['r2_linear']:.3f}",
            "colour R2, nonlinear": f"{metrics['r2_nonlinear']:.3f}",
            **large,
        }


TASKS["colormnist"] = ColorMNISTTask()


def _repainted(encoder: Any, digits: ColorMNIST, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return h and z of each digit in ``REPAINTS`` new colours, which are neighbouring rows."""
    z = [draw_colours(len(digits), seeded(seed, -2 - paint)) for paint in range(REPAINTS)]
    h = [embed(encoder, replace(digits, z=colours)) for colours in z]
    return torch.stack(h, 1).flatten(0, 1).numpy(), torch.stack(z, 1).flatten(0, 1).numpy()


def _details(arrays: dict[str, np.ndarray], shifted: Any, labels: np.ndarray) -> dict[str, Any]:
    h = arrays["test_h"]
    accuracies = [(fit_label_probe(rows, labels)(h) == arrays["test_y"]).mean() for rows in shifted]
    directions = unit_rows(torch.tensor(h - h.mean(0)))[:SEARCHED]
    similarity = (directions[:QUERIES] @ directions.T).fill_diagonal_(-2)
    recovered = fit_linear_probe(arrays["train_h"], arrays["train_z"])(h[:COLOURS])
    return {
        "correlations": list(CORRELATIONS),
        "shifted_accuracy": [round(float(accuracy), 4) for accuracy in accuracies],
        "neighbours": similarity.topk(NEIGHBOURS).indices.tolist(),
        "recovered_colours": recovered.round().astype(int).tolist(),
    }
