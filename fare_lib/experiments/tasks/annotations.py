"""CelebA with a wide attribute: 24 annotations are protected, and 8 others are the tasks."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fare_lib.baselines import BASELINES
from fare_lib.experiments.settings import Settings
from fare_lib.experiments.tasks.base import TASKS, Changes, Task
from fare_lib.experiments.tasks.celeba import CelebATask
from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.probes import fit_nonlinear_probe, r_squared

LABELS = """
    Smiling Eyeglasses Black_Hair Bangs Wearing_Hat Mouth_Slightly_Open Brown_Hair Pale_Skin
"""
#: Left out are other words for the labels, such as the other hair colours.
PROTECTED = """
    5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Big_Lips Big_Nose Bushy_Eyebrows
    Chubby Double_Chin Goatee Heavy_Makeup Male Mustache Narrow_Eyes No_Beard Oval_Face Pointy_Nose
    Rosy_Cheeks Sideburns Wearing_Earrings Wearing_Lipstick Wearing_Necklace Wearing_Necktie Young
"""
_QUICK: Changes = CelebATask.presets["quick"] | {"score_every": None}
_QUICK |= {"rows": 10_000, "epochs": 8, "batch_size": 512, "mixed_precision": False}


class AnnotationsTask(Task):
    """So many columns make too many groups for a gap, so each column's leak is scored."""

    title, takes = "CelebA", ("crop", "distortion", "size", "face_only", "pooled")
    presets = {"smoke": _QUICK | {"rows": 512, "epochs": 2, "batch_size": 128}, "quick": _QUICK}

    def check(self, settings: Settings) -> None:
        super().check(settings)
        if settings.method in BASELINES or settings.top_k:
            name = "top_k" if settings.top_k else settings.method
            raise ValueError(f"{name} needs a data set with one label, such as celeba")

    def load(self, settings: Settings, accelerator: str = "auto") -> tuple[Any, Any]:
        """A row's ``y`` holds all the labels."""
        parts = (settings.changed(protected=",".join(n.split())) for n in (PROTECTED, LABELS))
        faces, labels = (TASKS["celeba"].load(part, accelerator) for part in parts)
        training, held_out = (replace(a, y=b.z.gt(0)) for a, b in zip(faces, labels, strict=True))
        return training, held_out

    def survey(self, settings: Settings, *, download: bool) -> tuple[int, int]:
        return TASKS["celeba"].survey(settings, download=download)

    def score(self, settings: Settings, *run: Any) -> dict[str, Any]:
        """One contest of probes is for all the columns, and another for the worst one alone."""
        (h, z, y), (test_h, test_z, test_y) = (
            [run[-1][f"{side}_{letter}"] for letter in "hzy"] for side in ("train", "test")
        )
        model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 4, 11)))
        auc = roc_auc_score(test_y, model.fit(h.astype(float), 1.0 * y).predict(test_h))
        guesses = fit_nonlinear_probe(h, z, seed=settings.seed)(test_h)
        leaks = [r_squared(*pair) for pair in zip(test_z.T, guesses.T, strict=True)]
        worst = int(np.argmax(leaks))
        alone = fit_nonlinear_probe(h, z[:, worst], seed=settings.seed)(test_h)
        leaks[worst] = max(leaks[worst], r_squared(test_z[:, worst], alone))
        metrics = {"auc": auc, "r2_nonlinear": np.mean(leaks), "r2_worst": leaks[worst]}
        return {
            "metrics": {name: float(value) for name, value in metrics.items()},
            "leaks": dict(zip(PROTECTED.split(), np.round(leaks, 4).tolist(), strict=True)),
            "probe_set": PROBE_SET,
        }


TASKS["celeba-wide"] = AnnotationsTask()
