"""The last step of ``fit``: auditing an encoder on the held-out rows, and scoring its task."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from torch import Tensor

from fare_lib.auditing import AuditReport, audit
from fare_lib.fitting.drift import outline
from fare_lib.fitting.encoder import FittedEncoder
from fare_lib.fitting.read import Data, with_role
from fare_lib.scoring.copies import SEARCHED, has_near_copies
from fare_lib.scoring.task import MOST_ROWS, solve_task


@dataclass
class Judge:
    """Judges encoders of the same coded rows: those ``seen`` in training, and the ``held_out``."""

    data: Data
    seen: Tensor
    held_out: Tensor
    positive: Any
    seed: int

    def __call__(
        self, encoder: FittedEncoder, leak: float | None = None
    ) -> tuple[AuditReport, float | None]:
        """Return the audit, and the label's AUC or R² under a strong model, if there is a label.

        That model learns from the training rows, and the audit compares the groups under it.
        """
        data, h, score = self.data, encoder.apply(self.held_out), None
        options: dict[str, Any] = {"positive": self.positive, "seed": self.seed, "leak": leak}
        for name in with_role(data.columns, "label"):
            few, truth = slice(MOST_ROWS), data.held_out_labels[name]
            learnt = encoder.apply(self.seen[few]), data.labels[name].take(few)
            score, predictions = solve_task(
                *learnt, h, truth, self.seed, people=data.train.people[few]
            )
            # Declared classes, since the model may predict one that no held-out row has.
            classes = truth.categories
            labels = pd.Categorical.from_codes(truth.values, classes) if classes else truth.values
            options |= {"labels": {name: labels}, "predictions": predictions}
            options["types"] = {name: "categorical" if classes else "continuous"}
        return audit(h, sensitive=data.held_out, unseen=self._are_strangers, **options), score

    @cached_property
    def _are_strangers(self) -> bool:
        """Whether the held-out people differ from those of training. Near-copies say otherwise."""
        train = self.data.train.take(slice(SEARCHED))
        if train.person is not None:
            return True
        return not has_near_copies(outline(self.seen[:SEARCHED]).numpy(), train.columns)
