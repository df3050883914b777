"""The audit from start to finish."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context

from fare_lib import __version__
from fare_lib.auditing import screening
from fare_lib.auditing.checksums import names_and_checksums
from fare_lib.auditing.decisions import Decisions, predict_label
from fare_lib.auditing.findings import Audit, Certified, Withheld, from_dict
from fare_lib.auditing.report import AuditReport
from fare_lib.auditing.verdict import check_target, judge
from fare_lib.checks import check_count
from fare_lib.files import stamp
from fare_lib.reading.labels import Judged, as_judged
from fare_lib.reading.vectors import read_embeddings
from fare_lib.scoring.certificates import certificate
from fare_lib.scoring.contest import Contest
from fare_lib.scoring.control import Control, plant_and_find
from fare_lib.scoring.copies import has_near_copies
from fare_lib.scoring.families import PROBE_SET
from fare_lib.scoring.findings import AttributeLeak, Reading
from fare_lib.scoring.leakage import Examination, quick_readings
from fare_lib.scoring.questions import MOST_PAIRED
from fare_lib.scoring.significance import LEVEL
from fare_lib.scoring.whitening import Features
from fare_lib.tables.attributes import (
    MAX_ATTRIBUTES,
    Sensitive,
    as_columns,
    is_typed,
    read_sensitive,
)
from fare_lib.tables.columns import find_column
from fare_lib.tables.people import Split, as_mask, split_by_person
from fare_lib.tables.typed import check_order

HELD_OUT, TUNING = 0.3, 0.15
LEAST_FITTING, LEAST_HELD_OUT = 20, 10
#: Embeddings get a certificate if they have at least this many rows for each distinct value.
ROWS_A_VALUE = 20


@config_context(transform_output="default")
def audit(
    embeddings: Any,
    *,
    sensitive: Any,
    labels: Any = None,
    predictions: Any = None,
    types: Mapping[str, str] | None = None,
    held_out: Any = None,
    drop_blank: bool = False,
    seed: int = 0,
    person: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    predicts: Any = None,
    leak: float | None = None,
    unseen: Any = None,
) -> AuditReport:
    r"""Measure what embeddings reveal of sensitive attributes, and how groups then fare.

    Each attribute is predicted by a linear probe, and by the best of several nonlinear families:
    networks, kernel ridge, trees, boosting and neighbours. Both are scored on held-out rows by

    .. math:: R^2 = 1 - \sum_i \lVert z_i - \hat z_i \rVert^2 / \sum_i \lVert z_i - \bar z \rVert^2,

    with categories coded one-hot, and scores below 0 shown as 0. So is each category, each
    number's rank and bands, and each pair of attributes. A low score alone shows little, so ask for
    the report's :meth:`~fare_lib.auditing.AuditReport.outcome` against a target.
    The limits are 2 million rows, 4,096 dimensions, 300 million values, 40 attributes, and 100
    categories in a column.

    Args:
        embeddings: ``(n, d)`` numbers, in any form that :func:`~fare_lib.reading.read_embeddings`
            takes. Rows are matched by position.
        sensitive: ``(n,)`` or ``(n, k)`` values: a DataFrame, Series, dict of columns or array.
            They are taken as typed; :func:`~fare_lib.reading.tidy_table` cleans text first.
        labels: ``(n,)`` classes or numbers. A logistic or ridge regression is fitted to them, and
            its held-out predictions are compared between groups. Continuous attributes are cut at
            their quartiles.
        predictions: ``(n,)`` classes, scores or numbers from your own model, to judge instead.
            All rows are used, unless ``held_out`` is given.
        types: ``"continuous"`` or ``"categorical"`` by the name of an attribute or of the label,
            where the guess is wrong.
        held_out: ``(n,)`` booleans that mark the rows to score; by default a random 30%.
        drop_blank: Leave out rows with a blank attribute or label, instead of refusing them.
        seed: Decides the split, the networks, the shuffles and the resampling.
        person: ``(n,)`` identifiers, if a person has several rows. The split, the shuffles and the
            resampling then go by person.
        positive: The label's good outcome, such as ``"approved"``. Rates are about this class; of
            two classes, they are otherwise about the one that sorts last.
        threshold: Scores from here upward predict a class. For probabilities it is 0.5.
        predicts: That class. By default it is the one whose rows clearly have the higher scores.
        leak: A target for every R². The report then opens with its outcome.
        unseen: True declares that the encoder never saw these rows, and that each is a different
            person's unless ``person`` says otherwise. Only then do embeddings with few distinct
            values get a :func:`~fare_lib.certify` bound. Or give ``(n,)`` booleans, such as those
            of :meth:`~fare_lib.fitting.FittedEncoder.unseen`, and only the true rows are audited.

    >>> h = np.random.default_rng(0).normal(size=(300, 4))
    >>> report = audit(h, sensitive={"age": 40 + 10 * h[:, 0]})
    >>> round(report.found.attributes["age"].linear.r2, 2), report.outcome(leak=0.1)
    (1.0, 'missed')
    """
    check_count("seed", seed, least=0)
    meaning = {"positive": positive, "threshold": threshold, "predicts": predicts}
    _check_what_is_judged(labels, predictions, meaning)
    target = None if leak is None else check_target(leak)
    named = {"labels": labels, "predictions": predictions}
    marks = {"person": person, "held_out": held_out, "unseen": unseen}
    check_order(embeddings=embeddings, sensitive=sensitive, **named, **marks)
    h = read_embeddings(embeddings)
    given = {name: as_columns(name, v, len(h)) for name, v in named.items() if v is not None}
    beside = list(given.values())
    types, label_type = _own_types(sensitive, given.get("labels"), types, len(h))
    typed = read_sensitive(
        sensitive, len(h), types=types, person=person, drop_blank=drop_blank, beside=beside
    )
    warnings = []
    if len(typed.rows) < len(h):
        warnings.append(
            f"{len(h) - len(typed.rows):,} rows with a blank were left out. They may differ from "
            "the others."
        )
    if unseen is not None:
        typed, unseen = _unseen_rows(typed, unseen, len(h), warnings)
    mask = None if held_out is None else as_mask("held_out", held_out, len(h))[typed.rows]
    judged = None
    if given:
        columns = [table.iloc[typed.rows, 0] for table in beside]
        judged = as_judged(*columns, kind=label_type, **meaning)
    found, plant = _examine(h, typed, judged, mask, int(seed), unseen, warnings)
    found.files, found.checksums = names_and_checksums(embeddings=(embeddings, h))
    if target is not None:
        found.verdict = judge(found, target, plant)
    return AuditReport(found, plant)


def _unseen_rows(
    typed: Sensitive, unseen: Any, rows: int, warnings: list[str]
) -> tuple[Sensitive, bool]:
    """Keep the rows that are new to the encoder. If those are too few, keep all, and say so."""
    is_new = np.full(rows, unseen) if np.isscalar(unseen) else unseen
    is_new = as_mask("unseen", is_new, rows)[typed.rows]
    if is_new.all():
        return typed, True
    if len(np.unique(typed.people[is_new])) < 2 * LEAST_FITTING:
        return typed, False
    warnings.append(f"{(~is_new).sum():,} rows that the encoder may have seen were left out.")
    return typed.take(is_new), True


def _examine(
    h: np.ndarray,
    typed: Sensitive,
    judged: Judged | None,
    held_out: np.ndarray | None,
    seed: int,
    unseen: bool | None,
    warnings: list[str],
) -> tuple[Audit, Callable[[float], Control]]:
    """Screen and probe the embeddings, and compare the groups. Return a way to plant a leak too."""
    h, attributes = h[typed.rows] if len(typed.rows) < len(h) else h, typed.columns
    people, cells = typed.people, screening.row_keys(h)
    split = split_people(people, held_out, seed)
    screening.check_bytes(h, warnings)
    for z in attributes:
        screening.check_values(z, typed.rows, warnings)
    features = Features(screening.tame_rows(h, typed.rows, warnings), split.fit)
    collapse = screening.collapse_check(cells, features)
    if len(split.fit) < max(300, 2 * h.shape[1]):
        warnings.append(
            f"The probes learnt from only {len(split.fit):,} rows of {h.shape[1]:,} dimensions. "
            "With more rows they may find more."
        )
    if len(attributes) > MOST_PAIRED:
        warnings.append(
            f"Pairs of attributes were not probed: there are more than {MOST_PAIRED} attributes."
        )

    # What needs no probe can use every row, unless the user held some out.
    scored = np.arange(len(h)) if held_out is None else split.test
    certified, near_copies = None, False
    has_few_values = ROWS_A_VALUE * collapse.distinct_rows <= len(np.unique(people[scored]))
    notes = list(map(str, typed.notes))
    if typed.person is None and not collapse.collapsed and collapse.distinct_rows >= LEAST_FITTING:
        near_copies = has_near_copies(features.standard, attributes)
        if near_copies:
            warnings.append(
                "Many rows have a near-duplicate with the same attributes. If those are one "
                "person's rows, the probes recognise people, and overstate the leak. Name each "
                "row's person with person= (--person)."
            )
        elif collapse.distinct_rows < 0.9 * len(h) and not has_few_values:
            warnings.append(
                f"Only {collapse.distinct_rows:,} of {len(h):,} embeddings are distinct. If copies "
                "are the same person, the probes can memorise them and overstate the leak."
            )
    if has_few_values and not collapse.collapsed and not near_copies:
        if unseen:
            certified = from_dict(Certified, certificate(cells, attributes, scored, people))
            warnings += certified.warnings
        else:
            notes.append(
                "the embeddings take few values, so rows that their encoder never saw could be "
                "certified; say which those are with unseen= (--unseen or --encoder)"
            )

    leaks, pairs = Examination(features, split, people, seed).run(attributes)
    shown: dict[str, AttributeLeak | Withheld] = dict(leaks)
    if collapse.collapsed:
        pairs = {name: pair for name, pair in pairs.items() if pair.verdict == "leaks"}
        for name, leak in leaks.items():
            if leak.verdict != "leaks":
                shown[name] = Withheld(leak.type, leak.categories, None, None, None)

    outcomes = None
    if judged is not None:
        if judged.predictions is None:
            rows, predicted = split.test, predict_label(features, judged.label, split)
        else:
            rows, predicted = scored, judged.predictions[scored]
        whose = None if typed.person is None else people[rows]
        decisions = Decisions(judged, predicted, rows, whose, seed, warnings)
        outcomes = decisions.compare(attributes, collapsed=collapse.collapsed)
    found = Audit(
        **stamp("audit"),
        rows=len(h),
        dimensions=h.shape[1],
        seed=seed,
        held_out=len(split.test),
        level=LEVEL,
        collapse=collapse,
        people=None if typed.person is None else int(people.max() + 1),
        certificate=certified,
        outcomes=outcomes,
        near_copies=near_copies,
        attributes=shown,
        pairs=pairs,
        warnings=warnings,
        notes=notes,
        library=__version__,
        probe_set=PROBE_SET,
        unseen=unseen,
    )
    return found, partial(plant_and_find, features, attributes, split, people, seed)


def quick_audit(h: np.ndarray, typed: Sensitive, seed: int) -> Iterator[Reading]:
    """Yield the R² of each attribute, group, band and pair, without the rest of an audit's work."""
    split = split_people(typed.people, None, seed)
    features = Features(screening.tame_rows(h, typed.rows, []), split.fit)
    contest = Contest(features, split.fit, split.tune, seed)
    return quick_readings(contest, typed.columns, split, typed.people)


def split_people(people: np.ndarray, held_out: np.ndarray | None, seed: int) -> Split:
    """Split rows by their people, who are numbered from 0. A person's rows stay together."""
    # A stream of its own: data simulated from the same seed must not decide the split.
    rng = np.random.default_rng([seed, 4])
    split = split_by_person(people, rng, held_out=held_out, share=HELD_OUT, tuning=TUNING)
    count, tested = len(np.unique(people)), len(np.unique(people[split.test]))
    if count - tested < LEAST_FITTING or tested < LEAST_HELD_OUT:
        unit = "rows" if count == len(people) else "people"
        raise ValueError(
            f"an audit needs {LEAST_FITTING} {unit} to fit its probes and {LEAST_HELD_OUT} to "
            f"score them, and has {count - tested} and {tested}"
        )
    return split


def _own_types(
    sensitive: Any, labels: pd.DataFrame | None, types: Mapping[str, str] | None, rows: int
) -> tuple[Mapping[str, str] | None, str | None]:
    """Part the attributes' types from the label's."""
    if labels is None or not types:
        return types, None
    (label,) = labels
    attributes = []
    if not is_typed(sensitive):
        attributes = list(as_columns("sensitive", sensitive, rows, most=MAX_ATTRIBUTES))
    names = pd.DataFrame(columns=list(dict.fromkeys([*attributes, label])))
    given = {find_column(names, name): kind for name, kind in types.items()}
    return {name: kind for name, kind in given.items() if name in attributes}, given.get(label)


def _check_what_is_judged(labels: Any, predictions: Any, meaning: dict[str, Any]) -> None:
    for name, value in {"predictions": predictions, **meaning}.items():
        if value is not None and labels is None:
            raise ValueError(f"{name} can only be judged against labels; give those too")
    if meaning["threshold"] is not None and predictions is None:
        raise ValueError("a threshold cuts your own scores; give those as predictions")
