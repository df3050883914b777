"""The choices that a data set leaves open."""

from dataclasses import dataclass

from fare_lib.checks import check_choice, check_count, check_flag, check_share
from fare_lib.data.wide import AMONG
from fare_lib.pretrained import PRETRAINED


@dataclass(frozen=True)
class DataOptions:
    """How a run reads its data. ColorMNIST takes only the last three.

    Args:
        target: The label's column, if not the data set's usual one.
        protected: The protected columns, joined by commas, if not the usual ones.
        known: The share of training rows whose attributes the method is shown.
        guess_groups: Fill in the others by CGL. Otherwise they are NaN.
        size: Faces are resized to a square of this side.
        face_only: First cut out the central square that holds the face.
        pooled: Score on CelebA's validation and test images together, as a subset needs.
        pretrained: Train on the cached features of ``"dinov2-small"`` or ``"resnet18"``.
        labelled: The share of training rows whose labels the method and its probes are shown.
        assumed: Show the method these columns in place of the protected ones, which are still
            the ones scored: the "wrong demographics".
        corruption: The chance that a view swaps a table's cell for another row's.
        columns: Show the method the colour among others, in this many columns. The colour alone
            is still what is scored.
        among: What the others are: see :func:`~fare_lib.data.widen_colours`.
        inverted: Half of the images are negatives, so no linear map of the pixels gives the colour.
    """

    target: str | None = None
    protected: str | None = None
    known: float = 1.0
    guess_groups: bool = False
    size: int = 32
    face_only: bool = False
    pooled: bool = False
    pretrained: str | None = None
    labelled: float = 1.0
    assumed: str | None = None
    corruption: float = 0.3
    columns: int | None = None
    among: str = "gaussian"
    inverted: bool = False

    def __post_init__(self) -> None:
        for name in ("target", "protected", "assumed"):
            if not isinstance(getattr(self, name), str | None):
                raise ValueError(f"{name} must be text, got {getattr(self, name)!r}")
        check_share("known", self.known, "rows")
        check_share("labelled", self.labelled, "rows")
        check_share("corruption", self.corruption, "cells", or_zero=True)
        for name in ("guess_groups", "face_only", "pooled", "inverted"):
            check_flag(name, getattr(self, name))
        check_count("size", self.size, least=8)
        check_choice("kind of other columns:", self.among, AMONG)
        if self.columns is not None:
            check_count("columns", self.columns, least=3)
        elif self.among != "gaussian":
            raise ValueError("among needs columns")
        if self.pretrained is not None:
            check_choice("pretrained backbone", self.pretrained, PRETRAINED)
