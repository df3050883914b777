"""CelebA, from pixels or from frozen features: accuracy and equalized odds under several probes."""

from contextlib import closing
from dataclasses import replace
from typing import Any

from fare_lib.data.celeba import load_celeba
from fare_lib.data.celeba_files import CelebAFiles
from fare_lib.data.features import frozen_features
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks.base import TASKS, Changes
from fare_lib.experiments.tasks.groups import GroupTask

_SMALL: Changes = {"temperature": 0.2, "learning_rate": 3e-3, "weight_decay": 0.1}
_SMALL |= {"least_area": 0.5, "flip": True, "colour_strength": 0.5, "blur": False}
_SMALL |= {"face_only": True, "pooled": True}
_CPU = _SMALL | {"epochs": 8, "mixed_precision": True, "score_every": 2}
_LONG = _CPU | {"epochs": 60, "score_every": 15, "temperature": 0.1}
_LONG |= {"learning_rate": 1e-2, "weight_decay": 1.0}
_ADAPTER = _SMALL | {"encoder": "mlp", "epochs": 4, "size": 84, "pretrained": "dinov2-small"}
# The paper gives the size, encoder, head, augmentation, optimiser, batch, epochs and probe.
_PAPER: Changes = {"size": 128, "encoder": "resnet18", "optimizer": "lars", "batch_size": 512}
_PAPER |= {"least_area": 0.08, "flip": True, "interpolation": "bicubic"}
_PAPER |= {"epochs": 100, "score_every": 25, "adam_probe": True}
# The rate (0.3 for each 256 rows), decay, warm-up and temperature are SimCLR's.
_PAPER |= {"learning_rate": 0.6, "weight_decay": 1e-6, "warmup": 0.1, "temperature": 0.1}


class CelebATask(GroupTask):
    """Encoders that are trained from scratch."""

    title = "CelebA"
    takes = (*GroupTask.takes, "crop", "distortion")
    takes += ("target", "size", "face_only", "pooled", "pretrained")
    presets = {
        "smoke": _CPU | {"rows": 512, "epochs": 2, "batch_size": 128, "score_every": 1},
        "quick": _CPU | {"rows": 8000, "epochs": 4, "score_every": 1},
        "cpu": _CPU,
        "long": _LONG,
        "paper": _PAPER,
    }
    tuned = {  # under cpu, the winners of the study celeba-tune
        "cpu": {
            "infonce": {"temperature": 0.5},
            "cclk": {"ridge": 1.0, "temperature": 0.5},
            "fare": {"rho": 1.0, "temperature": 0.5},
            "sparse-fare": {"rho": 0.01, "temperature": 0.1, "tiled": False},
            "kde-fare": {"bandwidth": 2.0, "temperature": 0.5},
        },
        "paper": {"sparse-fare": {"chunk": 128}},
    }

    def load(self, settings: Settings, accelerator: str = "auto") -> tuple[Any, Any]:
        """The validation split is the last quarter of the training images."""
        data = settings.data
        options: Changes = {"target": data.target or "Attractive", "face_only": data.face_only}

        def faces(*splits: str, pairs: int) -> Any:
            found = load_celeba(
                *splits, size=data.size, protected=self.upper_sides(settings), **options
            )
            found = replace(found, crop=settings.crop, distortion=settings.distortion)
            found = found.subset(slice(settings.rows))  # before any features are worked out
            if data.pretrained:
                return frozen_features(found, data.pretrained, pairs=pairs, accelerator=accelerator)
            if settings.encoder != "resnet18" and data.size != 32:
                raise ValueError(f"{settings.encoder} needs size=32, got {data.size}")
            return found

        training = faces("train", pairs=1)
        if settings.split == "validation":
            cut = len(training) * 3 // 4
            return training.subset(slice(cut)), training.subset(slice(cut, None))
        return training, faces(*(("valid", "test") if data.pooled else ("test",)), pairs=0)

    def survey(self, settings: Settings, *, download: bool) -> tuple[int, int]:
        with closing(CelebAFiles()) as files:
            table = files.table()
            for image in table.index:
                files.locate(image)
        rows = int(table["partition"].eq(0).sum())
        return rows * 3 // 4 if settings.split == "validation" else rows, len(table)

    def upper_sides(self, settings: Settings) -> list[str]:
        return [name.strip() for name in (settings.data.protected or "Young,Male").split(",")]


class AdapterTask(CelebATask):
    """A small adapter on a frozen backbone's view of the faces. The paper has none."""

    tuned = {}
    presets = {
        "smoke": _ADAPTER | {"rows": 256, "epochs": 2, "batch_size": 64, "size": 28},
        "quick": _ADAPTER | {"rows": 2000, "epochs": 16},
        "cpu": _ADAPTER,
        "long": _ADAPTER | {"epochs": 20},
        "paper": _ADAPTER | {"size": 154, "pooled": False},
    }


TASKS["celeba"] = CelebATask()
TASKS["celeba-adapter"] = AdapterTask()
