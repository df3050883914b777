"""Everything that decides a run's result."""

import inspect
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from fare_lib.baselines import BASELINES
from fare_lib.checks import (
    UnknownNameError,
    check_choice,
    check_count,
    check_flag,
    check_positive,
    check_share,
)
from fare_lib.data.distort import Distortion
from fare_lib.data.options import DataOptions
from fare_lib.experiments.keys import UNSTATED, settings_key
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.losses.methods import METHODS, UNTRAINED, make_loss
from fare_lib.losses.penalty import PENALTIES, penalty_weights
from fare_lib.models import ENCODERS
from fare_lib.training.schedule import Schedule
from fare_lib.views.crop import Crop

RUN_METHODS = (*METHODS, *BASELINES, UNTRAINED)
#: Raise a method's number when a change alters its results, and every number when a probe
#: changes. Sweeps then run it again.
METHOD_VERSIONS = dict.fromkeys(RUN_METHODS, 1)
#: The parts of the settings whose fields go by their bare names.
PARTS = {"schedule": Schedule, "crop": Crop, "distortion": Distortion, "data": DataOptions}


@dataclass(frozen=True)
class Settings:
    """One run. Start from :func:`preset_settings`, and adjust with :meth:`changed`.

    Args:
        experiment: The data set.
        method: A name that :func:`~fare_lib.make_loss` knows, a baseline's, or ``"untrained"``.
        preset: The preset that these settings started from.
        seed: Decides the initial weights, batches, views and hashes. The data never change.
        full_data: Use all of MNIST, not the bundled sample.
        rows: Keep only this many training rows, and at most as many test rows.
        split: Score on ``"test"``, or on ``"validation"``: the last of the training rows,
            which are then not trained on. Tune on the latter.
        encoder: A name that :class:`~fare_lib.Encoder` knows.
        loss: Keyword arguments of :func:`~fare_lib.make_loss`, or of the baseline.
        leak_weight: Add this multiple of :func:`~fare_lib.leak_penalty` on the backbone's output.
        kernel_leak_weight: The same, for :func:`~fare_lib.kernel_leak_penalty`.
        adversary_weight: The final strength of an adversary on that output.
        recolour: Give each view a fresh colour: an oracle, not a method.
        erase: Also score the representation after LEACE.
        examine: Also record what the chapters' figures need. For ColorMNIST, that is accuracy
            under a spurious correlation, neighbours and recovered colours; otherwise, the
            equalised probes.
        score_every: Add scores to the history after every so many epochs. They pick nothing.
        equalise: Take the metrics from the equalised probe of this strength, and no other.
        adam_probe: On CelebA, fit the plain and balanced probes as the paper does, not by L-BFGS.
        top_k: Weight the anchors as Chai and Wang do, by the loss of this share of the labelled
            rows, the worst ones. See :class:`~fare_lib.training.ReweightedModule`.
        top_k_classifier: That method's classifier descends the top-k loss too, or else the mean.
        top_k_all: That method reads all the labelled rows in every step, not a batch of them.
        adversary_steps: The adversary takes this many steps to the encoder's one, with an
            optimiser of its own; 5 works well. With 0, it is plain gradient reversal.
        transport: Also score the representation after :class:`~fare_lib.TransportEraser`. Its
            probes learn from rows that it has not seen: on ColorMNIST the training digits in new
            colours, and elsewhere half of the training rows.
        large_probe: On ColorMNIST, also score ``r2_large``: a larger network looks for the colour,
            and learns from every training digit in several new colours.
        regress: Show the method only the directions of z that a linear regression on the inputs
            predicts: the simple rival of ``adaptive-fare``.
    """

    experiment: str = "colormnist"
    method: str = "kde-fare"
    preset: str = "custom"
    seed: int = 0
    full_data: bool = False
    rows: int | None = None
    split: str = "test"
    encoder: str = "cnn"
    loss: dict[str, Any] = field(default_factory=dict)
    leak_weight: float = 0.0
    kernel_leak_weight: float = 0.0
    adversary_weight: float = 0.0
    recolour: bool = False
    schedule: Schedule = field(default_factory=Schedule)
    crop: Crop = field(default_factory=Crop)
    distortion: Distortion = field(default_factory=Distortion)
    data: DataOptions = field(default_factory=DataOptions)
    erase: bool = False
    examine: bool = False
    score_every: int | None = None
    adam_probe: bool = False
    equalise: float = 0.0
    top_k: float | None = None
    top_k_classifier: bool = True
    top_k_all: bool = False
    adversary_steps: int = 0
    transport: bool = False
    large_probe: bool = False
    regress: bool = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, RUN_METHODS)
        check_choice("split", self.split, ("test", "validation"))
        check_choice("encoder", self.encoder, ENCODERS)
        check_count("seed", self.seed, least=0)
        for name in (*PENALTIES, "adversary_weight", "equalise"):
            check_positive(name, getattr(self, name), or_zero=True)
        check_count("adversary_steps", self.adversary_steps, least=0)
        for flag in (flag for flag in fields(self) if flag.type is bool):
            check_flag(flag.name, getattr(self, flag.name))
        if self.score_every is not None:
            check_count("score_every", self.score_every)
        if self.rows is not None:
            check_count("rows", self.rows, least=64)
        if self.method == UNTRAINED:
            object.__setattr__(self, "schedule", replace(self.schedule, epochs=0))
        self._check_combination()
        self._check_reweighting()

    def _check_combination(self) -> None:
        penalised = penalty_weights(self) or self.adversary_weight
        if self.method in BASELINES:
            options = list(inspect.signature(BASELINES[self.method]).parameters)[2:]
            for option in self.loss:
                check_choice(f"option of {self.method}", option, options)
            if penalised:
                raise ValueError(f"{self.method} takes no penalty and no adversary")
            if self.regress or self.data.columns:
                raise ValueError(f"{self.method} takes neither regress nor columns")
        else:
            self.criterion()
        if self.equalise and self.data.known < 1:
            raise ValueError("the equalised probe needs every row's group")
        if self.regress and self.data.known < 1:
            raise ValueError("regress needs every attribute, so known must be 1")
        if self.adversary_steps and not self.adversary_weight:
            raise ValueError("adversary_steps needs adversary_weight")
        for name in (name for name in ("erase", "transport") if getattr(self, name)):
            if self.data.assumed:
                raise ValueError(f"{name} reads the protected attributes, so leave out assumed")
            if self.data.known < 1:
                raise ValueError(f"{name} needs every attribute, so known must be 1")
        if self.data.known < 1:
            copes = self.method in ("infonce", UNTRAINED) or self.loss.get("missing")
            copes = copes or (
                self.method in BASELINES and not BASELINES[self.method].uses_attributes
            )
            if not self.data.guess_groups and (penalised or not copes):
                raise ValueError(
                    f"{self.label} needs every attribute: set guess_groups=true, or use kde-fare "
                    "with missing=true"
                )

    def _check_reweighting(self) -> None:
        if self.top_k is None:
            if not self.top_k_classifier:
                raise ValueError("top_k_classifier needs top_k")
            if self.top_k_all:
                raise ValueError("top_k_all needs top_k")
            return
        check_share("top_k", self.top_k, "labelled rows")
        if self.method in BASELINES:
            raise ValueError(f"top_k weights a contrastive loss's anchors; {self.method} has none")

    def criterion(self, attribute_dim: int = 3) -> ContrastiveLoss:
        """Build this run's criterion, unfitted."""
        name = "infonce" if self.method == UNTRAINED else self.method
        return make_loss(name, attribute_dim, **{"seed": self.seed, **self.loss})

    def changed(self, **changes: Any) -> Self:
        """Return a copy. Fields of its parts, and options of the loss, go by their bare names.

        >>> settings = Settings().changed(epochs=3, temperature=0.5)
        >>> settings.schedule.epochs, settings.loss
        (3, {'temperature': 0.5})
        """

        def take(owner: Any) -> dict[str, Any]:
            return {f.name: changes.pop(f.name) for f in fields(owner) if f.name in changes}

        own = take(self)
        for part, kind in PARTS.items():
            current = own.get(part, getattr(self, part))
            if not isinstance(current, kind):
                raise ValueError(f"{part} must be a {kind.__name__}; set its fields by their names")
            own[part] = replace(current, **take(current))  # type: ignore[type-var]
        own["loss"] = own.get("loss", self.loss) | changes
        try:
            return replace(self, **own)
        except UnknownNameError as error:
            if not (error.kind.startswith("option") and error.value in changes):
                raise
            # Whatever is not a setting was taken for an option of the loss, but may be either.
            owners: list[Any] = [self, *PARTS.values()]
            names = [f.name for owner in owners for f in fields(owner)]
            names = [name for name in names if name not in (*PARTS, "loss")]
            valid = dict.fromkeys([*error.choices, *names])
            either = UnknownNameError(f"{error.kind}, or setting,", error.value, valid)
            if either.nearest in names:
                either = UnknownNameError("setting", error.value, names)
            raise either from None

    @property
    def label(self) -> str:
        """The method's name in a table. It always says when more than the loss is at work."""
        extras = {
            **{PENALTIES[name].label: True for name in penalty_weights(self)},
            "adversary": self.adversary_weight,
            "recolouring": self.recolour,
            "regression": self.regress,
            "CGL": self.data.guess_groups,
            "reweighting": self.top_k,
        }
        used = [name for name, value in extras.items() if value and self.schedule.epochs]
        shown = f" (shown {self.data.assumed})" if self.data.assumed else ""
        if self.equalise:
            used.append("equalised probe")
        return " + ".join([self.method, *used]) + shown

    @property
    def key(self) -> str:
        """A hash of the settings and the method's version, which names the run's record."""
        return settings_key(asdict(self), METHOD_VERSIONS[self.method])

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Rebuild the settings that a record stores, so that it can be run again."""
        parts = {part: UNSTATED[part] | stored.get(part, {}) for part in PARTS}
        if parts["schedule"].pop("neighbourhood") is not None:
            raise ValueError("this run used neighbourhood batches, which can no longer be trained")
        built = {part: PARTS[part](**values) for part, values in parts.items()}
        return cls(**UNSTATED | stored | built)
