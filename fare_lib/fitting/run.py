"""``fit``, from start to finish."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import date
from numbers import Real
from pathlib import Path
from typing import Any, cast

import pandas as pd
import torch

from fare_lib.auditing import audit
from fare_lib.checks import check_choice, check_count, check_flag
from fare_lib.devices import training_device
from fare_lib.files import stamp
from fare_lib.fitting import prepare
from fare_lib.fitting.choose import LEAK, candidates, choose
from fare_lib.fitting.encoder import FittedEncoder
from fare_lib.fitting.inputs import ImageReader
from fare_lib.fitting.learn import (
    LESS_MEMORY,
    check_room,
    checkpoint_name,
    share_kept,
    widest_that_hides,
)
from fare_lib.fitting.prepare import Prepared, Rows
from fare_lib.fitting.recipes import ERASERS, preset_recipe
from fare_lib.fitting.report import FILES, FitResult
from fare_lib.fitting.roles import column_roles, with_role
from fare_lib.folders import check_folder, claimed
from fare_lib.memory import out_of_memory
from fare_lib.models import Encoder
from fare_lib.pretrained import PRETRAINED
from fare_lib.reading.labels import as_judged, is_measurement
from fare_lib.reading.vectors import read_embeddings
from fare_lib.records import environment
from fare_lib.stopping import stoppable
from fare_lib.tables.attributes import Column, with_numbers
from fare_lib.tables.columns import find_column
from fare_lib.tables.read import read_table
from fare_lib.tables.typed import check_order
from fare_lib.training.callbacks import check_checkpoint

_BEFORE = {
    "table": "the coded columns",
    "embeddings": "the given embeddings",
    "pretrained": "the frozen backbone's features",
    "pixels": "the untrained encoder",
}


def fit(
    table: Any,
    *,
    sensitive: str | Sequence[str],
    label: str | None = None,
    images: str | Path | None = None,
    image_column: str | None = None,
    backbone: str | None = None,
    embeddings: Any = None,
    types: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    held_out: Any = None,
    drop_blank: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
    as_written: str | Sequence[str] = (),
    preset: str = "quick",
    seed: int = 0,
    out: str | Path | None = None,
    overwrite: bool = False,
    accelerator: str = "auto",
    progress: bool = True,
    person: str | None = None,
    positive: Any = None,
    leak: float | None = None,
    keep: str | None = None,
    **changes: Any,
) -> FitResult:
    """Make an encoder that hides the sensitive columns, and audit it before and after.

    The encoder reads the table's other columns, or else ``images``, or else ``embeddings``.
    Unless a method or a setting is named, ``fit`` tries LEACE, transport and cells, and takes the
    one that keeps most within ``leak``. Images with no backbone train a network with ``kde-fare``.
    Both audits use only rows that neither training nor that choice saw.

    Args:
        table: A pandas or polars DataFrame, taken as typed, or a CSV, xlsx or Parquet file.
        sensitive: The names of the protected columns. They guide training, and are no input.
        label: The name of a column of classes or numbers. Only the audits read it.
        images: A folder, whose files ``image_column`` names.
        backbone: ``"dinov2-small"`` or ``"resnet18"``: start from this pretrained model's frozen
            features, which is best for photographs. It is fetched from the Hugging Face hub.
        embeddings: ``(n, d)`` vectors from any model, or their file, in the order of the rows.
        types: ``"continuous"``, ``"categorical"`` or ``"identifier"`` by column name, where
            :func:`~fare_lib.fitting.column_roles` guesses wrongly.
        ignore: The names of columns to leave out.
        held_out: ``(n,)`` booleans that mark the rows to audit; by default a random 30%, up to
            20,000.
        drop_blank: Leave out rows with a blank attribute or label, instead of refusing them.
        decimal: With ``encoding`` and ``as_written``, see :func:`~fare_lib.reading.read_table`.
        preset: ``smoke`` (a trial of the plumbing), ``quick``, ``cpu`` or ``paper`` (the longest).
        out: A folder for ``encoder.safetensors``, ``result.json`` and ``report.html``.
        overwrite: Replace those files. They stay whole until the new ones are ready.
        person: The name of a column that says whose row it is. Training and the audits then keep
            each person's rows together.
        positive: The label's good outcome, as in :func:`~fare_lib.audit`.
        leak: The largest R² to aim for, 0.1 by default. For images with no backbone, giving it
            adds an eraser after the network.
        keep: The name of a label to preserve. Without it, the input's variance is preserved.
        changes: Fields of :class:`~fare_lib.fitting.Recipe`, such as ``strength=2``,
            ``dimensions=8`` or ``method="infonce"``.

    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> people = pd.DataFrame(rng.normal(size=(100, 4)), columns=["age", "a", "b", "c"])
    >>> result = fit(people, sensitive="age", dimensions=2, preset="smoke", progress=False)
    >>> result.encoder.embed(people[:5]).shape
    (5, 2)
    """
    started = time.perf_counter()
    kind = input_kind(images, image_column, backbone, embeddings)
    recipe = preset_recipe(kind, preset, changes)
    erases = check_choice_options(kind, changes, leak, keep)
    check_count("seed", seed, least=0)
    if (seed := int(seed)) >= 2**63:
        raise ValueError(f"seed must be below 2**63, got {seed}")
    check_flag("drop_blank", drop_blank)
    check_flag("overwrite", overwrite)
    device = training_device(accelerator)

    checkpoint = None
    with (
        stoppable(lambda: bool(checkpoint and checkpoint.exists())),
        out_of_memory(LESS_MEMORY),
        nullcontext() if out is None else claimed(out, "fit", FILES, overwrite=overwrite) as folder,
    ):
        check_order(table=table, embeddings=embeddings, held_out=held_out)
        vectors = None if embeddings is None else read_embeddings(embeddings)
        literal = [as_written] if isinstance(as_written, str) else list(as_written)
        literal += [n for n in (image_column, person) if n is not None]  # 1.1 and 1.10 are two
        count = None if vectors is None else len(vectors)
        tidy = read_table(table, rows=count, decimal=decimal, encoding=encoding, as_written=literal)
        named: dict[str, Any] = {"label": label, "image_column": image_column, "ignore": ignore}
        named |= {"person": person, "keep": keep}
        columns = column_roles(
            tidy, sensitive=sensitive, types=types, features=kind == "table", **named
        )
        tidy = with_numbers(tidy, columns["type"].replace("", "identifier").to_dict())
        rows = prepare.split_rows(tidy, columns, held_out, drop_blank=drop_blank, seed=seed)
        options: dict[str, Any] = {"accelerator": accelerator, "progress": progress}
        if vectors is not None:
            prepared = prepare.prepare_vectors(vectors, rows.train)
        elif images is not None:
            reader = ImageReader(next(iter(with_role(columns, "image"))), recipe.size, backbone)
            prepared = prepare.prepare_images(tidy, images, reader, rows.train, **options)
        else:
            prepared = prepare.prepare_table(tidy, columns, rows.train)

        def judge(h: Any) -> dict[str, Any]:
            held, protected = tidy.iloc[rows.held_out], with_role(columns, "protected")
            roles = {"labels": with_role(columns, "label"), "person": with_role(columns, "person")}
            given = {key: held[name] for key, names in roles.items() for name in names}
            kinds = protected | {
                n: k for n, k in roles["labels"].items() if _is_typed(tidy[n], columns)
            }
            sensitive = held[list(protected)]
            found = audit(
                h, sensitive=sensitive, **given, types=kinds, positive=positive, seed=seed
            )
            return found.to_dict() | {"notes": []}  # they are shown once, not in each audit

        trains = kind == "pixels" or not erases
        if trains:
            check_room(recipe, prepared, rows, device)
        if folder and kind == "pixels":  # only these are slow enough to need resuming
            checkpoint = folder / checkpoint_name(recipe, prepared, rows, seed)
            options["checkpoint"] = checkpoint
            check_checkpoint(checkpoint, overwrite=overwrite)
        unseen = inputs = prepared.values[rows.held_out]
        if kind == "pixels":
            control = FittedEncoder(Encoder(recipe.encoder, seed=seed).eval(), **prepared.parts)
            inputs = torch.from_numpy(control.apply(unseen))
        before = judge(inputs)  # first, so that what cannot be audited is refused before training
        history, trials, choice = list[Any](), list[Any](), None
        if trains:
            encoder, history, trials = widest_that_hides(
                recipe, prepared, rows, seed=seed, **options
            )
        if erases:
            source = (
                Prepared(torch.from_numpy(encoder.apply(prepared.values)), None, {})
                if trains
                else prepared
            )
            width, is_table = source.values.shape[1], kind == "table"
            tried = list(
                candidates(width, {} if trains else changes, table=is_table, few=preset == "smoke")
            )
            aim: dict[str, Any] = {
                "keep": _kept_label(tidy, columns, keep, rows),
                "leak": LEAK if leak is None else float(leak),
            }
            network, choice = choose(tried, source, rows, **aim, seed=seed, progress=progress)
            if trains:
                network.first = cast(Encoder, encoder.network)
            else:
                recipe = replace(recipe, **tried[choice["chosen"]]._asdict())
            encoder = FittedEncoder(network, **prepared.parts)
        h = encoder.apply(unseen)

        counts = {"train": len(rows.train), "held_out": len(rows.held_out)}
        record = {
            **stamp("fit-record"),
            "input": kind,
            "preset": preset,
            "seed": seed,
            "recipe": asdict(recipe),
            "backbone": backbone,
            "rows": counts | {"dropped": len(tidy) - sum(counts.values())},
            "columns": columns.reset_index().to_dict("records"),
            "notes": list(map(str, columns.attrs["notes"])),
            "dimensions": h.shape[1],
            "widths_tried": trials,
            "choice": choice,
            "kept_variance": share_kept(encoder, prepared, rows),
            "before_is": _BEFORE[kind],
            "before": before,
            "after": judge(h),
            "history": history,
            **environment(device),
            "time": {"date": str(date.today()), "seconds": round(time.perf_counter() - started, 1)},
        }
        result = FitResult(encoder, record)
        if folder:
            check_folder(folder, "fit", FILES, overwrite=overwrite)  # training took a while
            result._write(folder)
        if checkpoint:  # only now, so that a crash in the last audit does not cost the training
            checkpoint.unlink(missing_ok=True)
        return result


def check_choice_options(kind: str, changes: Mapping[str, Any], leak: Any, keep: Any) -> bool:
    """Return whether an eraser is to be chosen. Refuse ``leak`` and ``keep`` where none is."""
    if leak is not None and (
        isinstance(leak, bool) or not isinstance(leak, Real) or not 0 <= float(leak) <= 1
    ):
        raise ValueError(f"leak is an R² from 0 to 1, such as 0.05; got {leak!r}")
    if kind == "pixels":
        if keep is not None and leak is None:
            raise ValueError(
                "for pixels, keep guides the eraser that leak= (--leak) adds; give both"
            )
        return leak is not None
    erases = not changes or changes.get("method") in ERASERS
    if not erases and (leak is not None or keep is not None):
        raise ValueError(
            f"leak and keep guide the choice of an eraser, but {', '.join(changes)} asks for a "
            "trained network; leave one of them out, or name method=transport or cells"
        )
    return erases


def _kept_label(
    table: pd.DataFrame, columns: pd.DataFrame, keep: str | None, rows: Rows
) -> Column | None:
    if keep is None:
        return None
    label = table[find_column(table, keep)]
    kind = columns["type"][label.name] if _is_typed(label, columns) else None
    return as_judged(label.iloc[rows.train], kind=kind).label


def _is_typed(label: pd.Series, columns: pd.DataFrame) -> bool:
    """Whether the label's type is settled on all rows. Otherwise its few numbers are classes."""
    return is_measurement(label) or columns["reason"][label.name] == "given"


def input_kind(images: Any, image_column: str | None, backbone: str | None, embeddings: Any) -> str:
    """Return ``table``, ``embeddings``, ``pixels`` or ``pretrained``, or refuse a mixture."""
    if (images is None) != (image_column is None):
        raise ValueError(
            "give the folder of images (images=, --images) together with the column that names "
            "them (image_column=, --image-column)"
        )
    if images is None:
        if backbone is not None:
            raise ValueError("a backbone reads images; give those too")
        return "table" if embeddings is None else "embeddings"
    if embeddings is not None:
        raise ValueError("give images or embeddings, not both")
    if backbone is None:
        return "pixels"
    check_choice("pretrained backbone", backbone, PRETRAINED)
    return "pretrained"
