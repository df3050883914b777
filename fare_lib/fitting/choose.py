"""Trying the erasers that suit an input, and taking the one that keeps most within a leak."""

from dataclasses import dataclass, replace
from warnings import catch_warnings

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from torch import Tensor
from tqdm import tqdm

from fare_lib.auditing.run import quick_audit, split_people
from fare_lib.erasing.base import Eraser
from fare_lib.erasing.erasers import ERASERS
from fare_lib.fitting.encoder import ErasingNetwork, FittedEncoder, eraser_input
from fare_lib.fitting.plan import Plan
from fare_lib.scoring import r_squared
from fare_lib.tables.attributes import Column, Sensitive

#: A trial's eraser sees this share of the training people, and its probes see the others.
SEEN, MOST_ROWS = 0.6, 40_000
#: With fewer people than this, the probes must share rows with the eraser.
FEWEST_APART = 100


@dataclass(frozen=True)
class Trial:
    """An eraser that was tried: its output's ``width``, what it ``kept``, and its leaks.

    ``aim`` is the leak that a score was allowed. A trial is ``on_target`` if the upper end of every
    leak's interval is.
    """

    method: str
    dimensions: int | None
    strength: float | None
    width: int
    kept: float
    leaks: dict[str, float]
    on_target: bool
    collapsed: bool
    aim: float | None = None

    @property
    def leak(self) -> float:
        """The R² of the most exposed attribute, group, band or pair."""
        return max(self.leaks.values())

    @property
    def name(self) -> str:
        """The method and its setting, in words."""
        if self.strength is not None:
            return f"{self.method} at strength {self.strength:g}"
        if self.aim is not None:
            return f"{self.method} aiming at {self.aim:g}"
        if self.dimensions:
            return f"{self.method} to width {self.dimensions}"
        titles = {"leace": "LEACE", "transport": "transport at full width"}
        return titles.get(self.method, self.method)

    @property
    def in_brief(self) -> str:
        """What the method does, in a sentence or two."""
        return ERASERS[self.method].in_brief

    def merit(self, target: float) -> tuple[bool, bool, bool, float]:
        """Clearly within the target beats just within. There keeping counts, and beyond, hiding."""
        is_within = self.leak <= target
        return not self.collapsed, self.on_target, is_within, self.kept if is_within else -self.leak


@dataclass(frozen=True)
class Choice:
    """The ``trials``, each judged on this many ``rows``, and the place of the ``chosen`` one.

    ``leak`` was the target, and ``keep`` names the label to preserve. ``warnings`` came from the
    chosen eraser, and ``rules`` describe its cells if it has any. ``measure`` is that of what a
    trial kept: the AUC for a label of classes, and otherwise R².
    """

    leak: float
    keep: str | None
    trials: list[Trial]
    chosen: int
    rows: int
    warnings: list[str]
    rules: list[str] | None
    measure: str = "R2"


def erase(
    encoder: FittedEncoder,
    seen: Tensor,
    sensitive: Sensitive,
    keep: Column | None,
    plan: Plan,
    seed: int,
    *,
    progress: bool = False,
) -> tuple[FittedEncoder, Choice]:
    """Return the encoder with the best eraser after it, and how that was chosen.

    Each candidate is judged within the training rows, which are ``seen``, coded. The best is then
    fitted again on all of them.
    """
    first, coding = encoder.network if plan.recipe else None, encoder.coding
    values = torch.from_numpy(encoder.apply(seen)) if first else seen
    people = sensitive.people[:MOST_ROWS]
    is_learnt = people < SEEN * (people.max() + 1)
    learnt = np.flatnonzero(is_learnt)
    probed = np.flatnonzero(~is_learnt | (people.max() < FEWEST_APART))
    wanted = values[probed].numpy() if keep is None else keep.take(probed).standardised()
    measure = "AUC" if keep and keep.categories else "R2"

    def fitted(eraser: Eraser, rows: np.ndarray | slice) -> Eraser:
        x, y = eraser_input(eraser, values[rows], coding), keep and keep.take(rows)
        return eraser.fit(x, y, sensitive=sensitive.take(rows))

    candidates, trials = _candidates(plan, values.shape[1], seed), []
    for eraser in tqdm(candidates, "trying erasers", disable=not progress):
        with catch_warnings(action="ignore", category=RuntimeWarning):
            h = ErasingNetwork(fitted(eraser, learnt), coding)(values[probed]).numpy()
        judged = sensitive.take(probed)
        kept = _kept(h, wanted, measure, judged.people, seed)
        trials.append(_trial(eraser, h, judged, kept, plan.leak, seed))
    best = max(range(len(trials)), key=lambda place: trials[place].merit(plan.leak))
    with catch_warnings(record=True, action="always", category=RuntimeWarning) as said:
        eraser = fitted(candidates[best], slice(None))

    network, standardiser = ErasingNetwork(eraser, coding, first), encoder.standardiser
    if standardiser and network.width == values.shape[1]:
        network.units = torch.stack([standardiser.scale.nan_to_num(posinf=0), standardiser.mean])
    warnings, rules = [str(one.message) for one in said or ()], getattr(eraser, "outline_", None)
    label = keep.name if keep else None
    choice = Choice(plan.leak, label, trials, best, len(probed), warnings, rules, measure)
    return replace(encoder, network=network), choice


def _candidates(plan: Plan, width: int, seed: int) -> list[Eraser]:
    found: list[Eraser] = []
    few = plan.preset == "smoke"
    for method in plan.methods:
        found += ERASERS[method].candidates(width, plan.leak, seed % 2**32, few=few)
    return [found[0].set_params(**plan.settings)] if plan.settings else found


def _trial(
    eraser: Eraser, h: np.ndarray, probed: Sensitive, kept: float, aim: float, seed: int
) -> Trial:
    """Judge an eraser by its output h, on rows that it has not seen."""
    leaks, on_target = dict[str, float](), True
    for reading in quick_audit(h, probed, seed):
        leaks[reading.name] = reading.r2
        on_target &= reading.interval[1] <= aim
        has_every_value = all(z.name in leaks for z in probed.columns)
        if has_every_value and max(leaks.values()) > 2 * aim:
            break  # it is far off, and bands and pairs take as long again
    return Trial(
        method=eraser.method,
        dimensions=getattr(eraser, "dimensions", None),
        strength=getattr(eraser, "strength", None),
        width=h.shape[1],
        kept=kept,
        leaks=leaks,
        on_target=on_target,
        collapsed=not np.ptp(h, axis=0).any(),
        aim=getattr(eraser, "leak", None),
    )


def _kept(h: np.ndarray, wanted: np.ndarray, measure: str, people: np.ndarray, seed: int) -> float:
    """The held-out AUC or R² of a linear map from the output to what is wanted."""
    fit, tune, test = split_people(people, None, seed)
    learnt = np.r_[fit, tune]
    if not (np.ptp(h[learnt], axis=0).any() and np.ptp(wanted[test], axis=0).any()):
        return 0.5 if measure == "AUC" else 0.0
    h = (h - h.mean(0, dtype=np.float64)) / np.sqrt(h.var(0).mean())  # one scale: some are rounding
    guesses = RidgeCV(np.logspace(-1, 4, 6)).fit(h[learnt], wanted[learnt]).predict(h[test])
    if measure == "R2":
        return max(r_squared(wanted[test], guesses), 0.0)
    classes = zip(wanted[test].T, guesses.reshape(len(test), -1).T, strict=True)
    return float(np.mean([roc_auc_score(y > 0, score) for y, score in classes if np.ptp(y)]))
