"""The erasers of numbers, and the table of all erasers. A new one goes here."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from fare_lib.checks import check_choice, check_count
from fare_lib.erasing.base import Eraser, read_attributes
from fare_lib.erasing.cells import CellEraser
from fare_lib.erasing.layer import EraserModule
from fare_lib.erasing.scores import ScoreEraser
from fare_lib.files import load_tree
from fare_lib.tables.typed import plain
from fare_lib.transport import apply_leace, apply_rounds, fit_leace, fit_rounds
from fare_lib.transport.codes import code_contrasts


class LinearEraser(Eraser):
    r"""LEACE (Belrose et al., 2023): the least change that hides attributes from linear probes.

    .. math:: r(h) = h - A^+ U U^\top A\, (h - \mu)

    A whitens h, and U is an orthonormal basis of :math:`A\,\mathrm{Cov}(h, z)`. The map needs
    no z once it is fitted. It promises nothing against a nonlinear probe. Text, and up to ten
    whole numbers, count as groups, and every group is erased. Other numbers are amounts. Whole ones
    may also be codes, so their groups' differences are erased too, unless there are over 30
    values and X follows them smoothly, as it does an age in years.
    With fewer than 20 rows for each dimension, A comes from a shrunk covariance.

    >>> h = np.array([[0.0, 1.0], [0.0, -1.0], [4.0, 1.0], [4.0, -1.0]])
    >>> LinearEraser().fit_transform(h, sensitive=[0, 0, 1, 1]).round(6)[:, 0]
    array([2., 2., 2., 2.])
    """

    method = "leace"
    in_brief = "LEACE (least-squares concept erasure) removes what a linear probe can detect."

    def fit(self, X: Any, y: Any = None, *, sensitive: Any = None) -> Self:
        """Learn from ``(n, d)`` numbers, and categories, numbers or both. ``y`` is not used."""
        x = validate_data(self, plain(X), dtype=np.float64, ensure_min_samples=2)
        attributes = read_attributes(sensitive, len(x), X=X).columns
        codes = [code_contrasts(x, z) for z in attributes]
        self.learnt_ = fit_leace(x, np.hstack([z.standardised() for z in attributes] + codes))
        self.n_features_out_ = x.shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(n, d)`` numbers in the input's space."""
        check_is_fitted(self)
        return apply_leace(self.learnt_, validate_data(self, plain(X), reset=False))

    def to_module(self) -> EraserModule:
        """Return the same map as a PyTorch layer."""
        check_is_fitted(self)
        return EraserModule(apply_leace, self.learnt_, self.n_features_in_)


class TransportEraser(Eraser):
    r"""Remove attributes from embeddings or measurements, by matching two moments with attention.

    A small model guesses the attributes from a row x. The guess s attends to m landmarks with
    weights :math:`a_k`, which give the features' mean :math:`\mu(s)` and their covariance at each
    landmark. The output is

    .. math:: \sum_k a_k(s) \, A_k \, (x - \mu(s)),

    where :math:`A_k` is the least movement onto the common covariance. New rows need no
    attribute, and each is treated alone. Only two moments are matched, so audit the result on
    rows that ``fit`` never saw. For columns with a few distinct values, use
    :class:`~fare_lib.CellEraser`.

    Args:
        dimensions: The output's width; a narrower one leaks less. By default, or at the input's
            own width, the output stays in the input's space and units. If there are too few rows
            to treat the faintest directions, LEACE is used where it leaves nothing to guess.
            Otherwise those directions are flattened, up to 8% of the standardised variance.
        rounds: The most times to guess and transport, each on what the last one left. By default
            2, or 4 for up to 4,000 rows. It stops when nothing more can be guessed.
        landmarks: By default 6 for one guessed column, 12 for two, and 24 or more beyond.
            If neither this nor ``rounds`` is given, and the guess explains under 15% of each
            attribute, the eraser only subtracts a linear regression on the guess.

    >>> rng = np.random.default_rng(0)
    >>> z = rng.choice(["a", "b"], 600)
    >>> x = rng.normal(size=(600, 4)) + np.where(z == "a", 3, -3)[:, None]
    >>> erased = TransportEraser().fit(x[:400], sensitive=z[:400]).transform(x[400:])
    >>> bool(abs(erased[z[400:] == "a"].mean() - erased[z[400:] == "b"].mean()) < 0.3)
    True
    """

    method = "transport"
    in_brief = (
        "Transport moves every group's features towards one mean and covariance. Its width is the "
        "number of output dimensions."
    )

    def __init__(
        self,
        dimensions: int | None = None,
        random_state: Any = 0,
        *,
        rounds: int | None = None,
        landmarks: int | None = None,
    ) -> None:
        self.dimensions, self.random_state = dimensions, random_state
        self.rounds, self.landmarks = rounds, landmarks

    @classmethod
    def candidates(cls, width: int, leak: float, seed: int, *, few: bool) -> list[Self]:
        narrower = [] if few else [one for one in (128, 32, 8) if one <= 0.75 * width]
        return [cls(dimensions, seed) for dimensions in (None, *narrower)]

    def fit(self, X: Any, y: Any = None, *, sensitive: Any = None) -> Self:
        """Learn from ``(n, d)`` numbers, and categories, numbers or both. ``y`` is not used."""
        for name in ("rounds", "dimensions", "landmarks"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        x = validate_data(self, plain(X), dtype=[np.float64, np.float32], ensure_min_samples=10)
        if (self.dimensions or 0) > x.shape[1]:
            raise ValueError(f"dimensions is {self.dimensions}, but X has {x.shape[1]} feature(s)")
        self.learnt_ = fit_rounds(
            x,
            read_attributes(sensitive, len(x), X=X).columns,
            dimensions=self.dimensions,
            random_state=self.random_state,
            rounds=self.rounds,
            landmarks=self.landmarks,
        )
        self.n_features_out_ = self.dimensions or x.shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(n, dimensions)`` numbers, float32 if X is. Rows go through a part at a time."""
        check_is_fitted(self)
        return apply_rounds(self.learnt_, validate_data(self, plain(X), reset=False))

    def to_module(self) -> EraserModule:
        """Return the same map as a PyTorch layer."""
        check_is_fitted(self)
        return EraserModule(apply_rounds, self.learnt_, self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


#: Every eraser that a file can hold, in the order in which :func:`~fare_lib.fit` tries them.
ERASERS = {kind.method: kind for kind in (LinearEraser, TransportEraser, CellEraser, ScoreEraser)}


def load_eraser(path: str | Path) -> Any:
    """Open what an eraser's ``save`` wrote. No pickle is read."""
    path = Path(path).expanduser()
    tree = load_tree(path, "eraser")
    try:
        return eraser_from_tree(tree)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def eraser_from_tree(tree: dict[str, Any]) -> Eraser:
    """Rebuild an eraser from what any version of its file holds."""
    if "kind" in tree:
        tree = _from_version_1(tree)
    check_choice("eraser", tree["method"], ERASERS)
    return ERASERS[tree["method"]].from_tree(tree)


def _from_version_1(tree: dict[str, Any]) -> dict[str, Any]:
    """Version 1 named an eraser by its class, and what it had learnt by its attributes."""
    methods = {"LinearEraser": "leace", "TransportEraser": "transport", "CellEraser": "cells"}
    learnt = {name.removesuffix("_"): value for name, value in tree["learnt"].items()}
    if tree["kind"] == "TransportEraser":
        learnt["narrowed"] = bool(tree["settings"]["dimensions"])
    return {
        "method": methods[tree["kind"]],
        "settings": tree["settings"],
        "inputs": learnt.pop("n_features_in"),
        "columns": learnt.pop("feature_names_in", None),
        "outputs": learnt.pop("n_features_out"),
        "learnt": learnt,
    }
