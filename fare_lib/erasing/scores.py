"""``ScoreEraser``: one score for each label that you need, and little else."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fare_lib.checks import check_count, check_share
from fare_lib.erasing.base import Eraser, read_attributes
from fare_lib.erasing.cells import NEAR_COPIES
from fare_lib.erasing.hiding import Part, bin_within, move_within
from fare_lib.erasing.intake import as_table, holds_numbers, numbers_and_text, read_label
from fare_lib.erasing.layer import EraserModule
from fare_lib.scoring.certificates import promises
from fare_lib.scoring.copies import has_near_copies
from fare_lib.tables.attributes import Column
from fare_lib.tables.coding import TableCoding
from fare_lib.tables.typed import as_frame, plain
from fare_lib.transport.rounds import MOST_VALUES, guess_targets
from fare_lib.transport.scores import apply_scores, fit_scores, scores_and_guesses, standardised

FEWEST_ROWS = 10
#: The share of the people on whom the leak is judged, for exact scores and for binned ones.
HELD, HELD_FOR_BINS = 1 / 4, 1 / 3
#: The bins are learnt from at most this many rows, and the leak is judged on at most so many.
BINNED_ROWS, JUDGED_ROWS = 24_000, 40_000
#: Numbers count as a table if this share of their columns have no more than this many values.
COARSE_SHARE, FEW_VALUES = 1 / 3, 32
#: A table is coded this many rows at a time.
PART = 2**16


class ScoreEraser(Eraser):
    r"""Predict some labels by scores that reveal almost nothing of the attributes.

    A small network scores each label, and another guesses the attributes. The guess attends to
    landmarks with weights :math:`a_m`, and a score u moves towards the pooled quantile of its rank
    among rows with a like guess:

    .. math:: u \mapsto F^{-1}\Big(\sum_m a_m F_m(u)\Big).

    Several scores repeat this under random rotations. They go only as far as ``leak`` requires on a
    quarter of the rows, which the models never see. New rows need neither labels nor attributes.

    A table's rows can be recognised by their exact scores, so there the scores are put in a few
    bins instead. The bins' edges depend on the guess, and are learnt to rank the labels as well as
    a certificate of ``leak`` allows. That takes a third of the rows.

    Args:
        leak: The target for the R² of every attribute, group, band and pair. There is a warning if
            the held-out rows do not show it. With 1, the scores stay as they are.
        bins: The most distinct outputs, or None for exact scores. ``"auto"`` bins a table that has
            text or blanks, or in which a third of the columns have few values.

    Attributes:
        leak_: The highest leak on the held-out rows, with a margin. For exact scores it is one
            probe's estimate, so audit new rows too. For bins it is the certificate's bound.
        move_: How far exact scores were moved, from 0 to 1.
        certificate_: For bins, what :func:`~fare_lib.certify` finds on those rows, as a dict. It is
            None if no ``person`` is given and the rows include near-copies.

    >>> rng = np.random.default_rng(0)
    >>> z, skill = rng.integers(2, size=3000), rng.normal(size=3000)
    >>> X, y = np.column_stack([skill, z + 0.1 * rng.normal(size=3000)]), skill + 2 * z > 1
    >>> scores = ScoreEraser().fit(X[:2000], y[:2000], sensitive=z[:2000]).transform(X[2000:])
    >>> scores.shape, bool(np.corrcoef(scores[:, 0], z[2000:])[0, 1] ** 2 < 0.05)
    ((1000, 1), True)
    """

    method, needs_label = "scores", True
    in_brief = (
        "The scores method outputs only a score for the label, moved or binned until it hides the "
        "attributes. Its aim is the leak that it allows itself."
    )

    def __init__(self, leak: float = 0.05, bins: Any = "auto", random_state: Any = 0) -> None:
        self.leak, self.bins, self.random_state = leak, bins, random_state

    @classmethod
    def candidates(cls, width: int, leak: float, seed: int, *, few: bool) -> list[Self]:
        return [cls(share * leak, random_state=seed) for share in ((1,) if few else (1, 0.5))]

    def fit(self, X: Any, y: Any = None, *, sensitive: Any = None, person: Any = None) -> Self:
        """Learn from embeddings or a mixed table, and ``(n,)`` or ``(n, k)`` labels.

        A number, or a label of two classes, gets one score; that of the class which sorts last is
        about its probability. More classes get one each. Over ten distinct numbers are an amount,
        so give that many classes as text. ``person`` keeps a person's rows together.
        """
        check_share("leak", self.leak, "variance", or_zero=True)
        if self.bins not in ("auto", None):
            check_count("bins", self.bins, least=2)
        table = as_table(self, X, reset=True)
        if len(table) < FEWEST_ROWS:
            raise ValueError(f"fit needs {FEWEST_ROWS} rows, and has {len(table)} sample(s)")
        labels = _labels(y, len(table))
        typed = read_attributes(sensitive, len(table), person=person, X=X, y=y)
        x, coding = _coded(table, typed.people)
        is_coarse = np.mean([len(np.unique(c)) <= FEW_VALUES for c in x[:PART].T]) >= COARSE_SHARE
        is_table = bool(coding or is_coarse)
        is_binned = is_table if self.bins == "auto" else self.bins is not None

        seed = int(check_random_state(self.random_state).randint(2**31))
        seen, held = _split(typed.people, HELD_FOR_BINS if is_binned else HELD, seed)
        seen = seen[: MOST_VALUES // x.shape[1]]
        rows, z = x[seen].astype(float), guess_targets(typed.columns)[seen]
        found, scores, s = fit_scores(rows, labels[seen], z, seed, is_table=is_table)
        both = scores_and_guesses(found, x[held].astype(float))
        held_scores, held_s = np.hsplit(both, [labels.shape[1]])
        judged = Part(held_scores, held_s, typed.take(held).columns)
        self.learnt_: dict[str, Any] = {**found, "coding": coding, "certificate": None}
        if is_binned:
            few = slice(BINNED_ROWS)
            own = Part(scores[few], s[few], typed.take(seen[few]).columns)
            usual = int(np.clip(len(held) // 200, 4, 12 if labels.shape[1] == 1 else 24))
            count = usual if self.bins == "auto" else self.bins
            wanted = standardised(found, labels[seen[few]])
            self.learnt_ |= bin_within(self.leak, own, wanted, judged, count, seed)
        else:
            self.learnt_ |= move_within(self.leak, Part(scores, s, []), judged, seed)
        self.n_features_out_ = labels.shape[1]

        features = (x[:PART] - found["mean"]) / found["spread"]
        if typed.person is None and has_near_copies(features, typed.take(slice(PART)).columns):
            self.learnt_ |= {"certificate": None, "leak": 1.0}
            warnings.warn(NEAR_COPIES if is_binned else _UNJUDGED, RuntimeWarning, stacklevel=2)
        elif self.leak_ > self.leak:
            message = (
                f"the {len(held):,} held-out rows show only that the leak is under "
                f"{self.leak_:.3f}, and the target is {self.leak:g}; more rows may settle it"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``(n, k)`` scores, in the labels' units. Rows go through a part at a time."""
        check_is_fitted(self)
        if not self.learnt_["coding"]:
            return apply_scores(self.learnt_, validate_data(self, plain(X), reset=False))
        table, coding = (
            as_table(self, X, reset=False),
            TableCoding.from_dict(self.learnt_["coding"]),
        )
        is_number = [column.type == "continuous" for column in coding.columns]
        parts = (table[start : start + PART] for start in range(0, len(table), PART))
        coded = (coding.encode(numbers_and_text(part, is_number)).double() for part in parts)
        return np.vstack([apply_scores(self.learnt_, rows.numpy()) for rows in coded])

    def to_module(self) -> EraserModule:
        """Return the same map as a PyTorch layer. Binned scores are steps, with no gradient."""
        check_is_fitted(self)
        if self.learnt_["coding"]:
            raise TypeError("a module takes numbers, and this eraser was fitted on text or blanks")
        return EraserModule(apply_scores, self.learnt_, self.n_features_in_)

    leak_ = property(lambda self: self.learnt_["leak"])
    move_ = property(lambda self: self.learnt_["move"])
    certificate_ = property(lambda self: self.learnt_["certificate"])

    def __str__(self) -> str:
        is_certified = hasattr(self, "learnt_") and self.certificate_
        return "\n".join([repr(self), *(promises(self.certificate_) if is_certified else ())])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags


_UNJUDGED = (
    "The leak could not be judged: many rows are near-copies of each other, as one person's rows "
    "are. Say whose each row is with person=."
)


def _labels(y: Any, rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("ScoreEraser requires y to be passed, but the target y is None")
    table = (
        None
        if isinstance(y, Column)
        else as_frame("y", y if hasattr(y, "__len__") else np.array(y))
    )
    given = [y] if table is None else [column for _, column in table.items()]
    return np.hstack([read_label(column, rows).matrix() for column in given], dtype=float)


def _coded(table: pd.DataFrame, people: np.ndarray) -> tuple[np.ndarray, dict[str, Any] | None]:
    """Return the table as numbers, and the coding that does that, if it needs one."""
    is_number = [holds_numbers(column) for _, column in table.items()]
    table = numbers_and_text(table, is_number)
    if all(is_number) and not table.isna().any(axis=None):
        return table.to_numpy(), None
    kinds = ["continuous" if number else "categorical" for number in is_number]
    coding = TableCoding.fit(table, dict(zip(table, kinds, strict=True)), people=people)
    return coding.encode(table).numpy(), coding.to_dict()


def _split(people: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to fit, and one row of each other person, both in random order."""
    rng, count = np.random.default_rng(seed), people.max() + 1
    if count < FEWEST_ROWS:
        raise ValueError(f"fit needs {FEWEST_ROWS} people, and has {count}")
    rows = rng.permutation(len(people))
    is_held = rng.permutation(count)[people[rows]] < min(share * count, JUDGED_ROWS)
    return rows[~is_held], rows[is_held & ~pd.Series(people[rows]).duplicated()]
