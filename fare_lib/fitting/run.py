"""``fit``, from start to finish: read, code, erase, judge."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from sklearn import config_context
from torch import Tensor, nn

from fare_lib.auditing.checksums import checksum_of, names_and_checksums
from fare_lib.checks import check_count, check_flag
from fare_lib.devices import training_device
from fare_lib.files import stamp
from fare_lib.fitting.choose import erase
from fare_lib.fitting.drift import Moments
from fare_lib.fitting.encoder import FittedEncoder
from fare_lib.fitting.fingerprint import Fingerprint, row_hashes
from fare_lib.fitting.inputs import ImageReader, Standardiser
from fare_lib.fitting.judge import Judge
from fare_lib.fitting.pixels import LESS_MEMORY, PixelTraining, balanced_matrix
from fare_lib.fitting.plan import input_kind, make_plan
from fare_lib.fitting.read import Data, column_roles, read, with_role
from fare_lib.fitting.report import FILES, FitResult
from fare_lib.folders import check_folder, claimed
from fare_lib.losses.penalised import FEW_COLUMNS
from fare_lib.losses.penalty import kept_variance
from fare_lib.memory import out_of_memory
from fare_lib.numerics import without_autocast
from fare_lib.reading.vectors import check_size, column_names, opened, read_embeddings
from fare_lib.records import environment
from fare_lib.stopping import stoppable
from fare_lib.tables.coding import TableCoding
from fare_lib.tables.columns import find_column
from fare_lib.tables.read import read_table
from fare_lib.tables.typed import check_order
from fare_lib.training.callbacks import check_checkpoint

#: The share of the input's variance that is kept is measured on this many training rows.
MEASURED_ROWS = 16_000


@without_autocast()
@config_context(transform_output="default")
def fit(
    table: Any,
    *,
    sensitive: str | Sequence[str],
    label: str | Literal[False] | None = None,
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
    Unless a method is named, ``fit`` tries LEACE, transport, cells and scores, and takes what
    keeps most within ``leak``. Images with no backbone first train a network with ``kde-fare``,
    or with ``adaptive-fare`` if more than three columns are protected.
    Both audits use only rows that neither training nor that choice saw. Check the result's
    ``outcome``, which is certified, met, missed or inconclusive.

    Args:
        table: A pandas or polars DataFrame, taken as typed, or a CSV, xlsx or Parquet file.
        sensitive: The names of the protected columns. They guide training, and are no input.
        label: The name of a column of classes or numbers. Only the audits read it. A table
            whose columns are the input needs this or ``keep``; False says that it has no label.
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
        preset: How long a network trains on pixels: ``quick``, ``cpu`` or ``paper``. ``smoke``
            only tries the plumbing, and with it fewer erasers are tried.
        out: A folder for ``encoder.safetensors``, ``result.json`` and ``report.html``.
        overwrite: Replace those files. They stay whole until the new ones are ready.
        person: The name of a column that says whose row it is. Training and the audits then keep
            each person's rows together. By default it is any key that repeats.
        positive: The label's good outcome, as in :func:`~fare_lib.audit`.
        leak: The target for the R² of every attribute, group, band and pair. It is 0.1 by default.
        keep: The name of a label to preserve. The output may then be a single score for it. Without
            it, the input's variance is preserved.
        changes: ``method`` names one eraser: ``leace``, ``transport`` (which takes ``dimensions``),
            ``cells`` (which take ``strength``) or ``scores``. A backbone takes the images'
            ``size``. Images with no backbone take the fields of :class:`~fare_lib.fitting.Recipe`.

    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> people = pd.DataFrame(rng.normal(size=(100, 4)), columns=["age", "a", "b", "c"])
    >>> result = fit(people, sensitive="age", label=False, method="leace", progress=False)
    >>> result.outcome, result.encoder.network.width
    ('inconclusive', 3)
    """
    started = time.perf_counter()
    kind = input_kind(images, image_column, backbone, embeddings)
    plan = make_plan(kind, preset, leak, keep, changes)
    if kind == "table" and label is None and keep is None:
        raise ValueError(
            "name the table's label, or it would become an input like any other column: use keep= "
            "(--keep) to preserve it, label= (--label) only to judge by it, or label=False "
            "(--no-label) if there is none"
        )
    check_count("seed", seed, least=0)
    seed = int(seed)
    if seed >= 2**63:
        raise ValueError(f"seed must be below 2**63, got {seed}")
    check_flag("overwrite", overwrite)
    check_order(table=table, embeddings=embeddings, held_out=held_out)
    device = training_device(accelerator)

    checkpoint, history, choice = None, [], None
    with (
        stoppable(lambda: bool(checkpoint and checkpoint.exists())),
        out_of_memory(LESS_MEMORY),
        nullcontext() if out is None else claimed(out, "fit", FILES, overwrite=overwrite) as folder,
    ):
        # Read.
        given = table, embeddings
        embeddings = opened(embeddings)
        vectors = None if embeddings is None else read_embeddings(embeddings)
        literal = [as_written] if isinstance(as_written, str) else list(as_written)
        literal += [n for n in (image_column, person) if n is not None]  # 1.1 and 1.10 are two
        rows = None if vectors is None else len(vectors)
        table = read_table(table, rows=rows, decimal=decimal, encoding=encoding, as_written=literal)
        files, checksums = names_and_checksums(
            table=(given[0], table), embeddings=(given[1], vectors)
        )
        named: dict[str, Any] = {"label": label, "keep": keep, "person": person, "ignore": ignore}
        columns = column_roles(
            table,
            sensitive=sensitive,
            image_column=image_column,
            types=types,
            features=kind == "table",
            **named,
        )
        data = read(table, columns, held_out=held_out, drop_blank=drop_blank, seed=seed)

        # Code.
        if images is None:
            encoder, values = code(data, vectors, column_names(embeddings))
        else:
            (column,) = with_role(columns, "image")
            reader = ImageReader(column, plan.size, backbone)
            encoder, values = code_images(data, images, reader, accelerator, progress)
            files["images"], checksums["images"] = str(images), checksum_of(values.numpy())
        seen, unseen = values[data.train.rows], values[data.held_out.rows]
        if plan.recipe:
            if "method" not in changes and len(data.train.columns) > FEW_COLUMNS:
                plan = replace(plan, recipe=replace(plan.recipe, method="adaptive-fare"))
            assert plan.recipe
            z = balanced_matrix(data.train.columns)
            training = PixelTraining(plan.recipe, seen, z, seed, device)
            encoder = replace(encoder, network=training.network)
            if folder:
                checkpoint = folder / training.checkpoint_name()
                check_checkpoint(checkpoint, overwrite=overwrite)
        # This comes first, so that what cannot be audited is refused before any long work.
        judge = Judge(data, seen, unseen, positive, seed)
        before, task_before = judge(encoder)

        # Train on pixels, erase, and judge.
        if plan.recipe:
            history = training.run(checkpoint, accelerator, progress)
        if plan.methods:
            kept = None if keep is None else data.labels[find_column(table, keep)]
            encoder, choice = erase(encoder, seen, data.train, kept, plan, seed, progress=progress)
        after, task_after = judge(encoder, leak=plan.leak)
        encoder.outcome, encoder.target = after.outcome(), plan.leak
        encoder.fingerprint = _fingerprint(values, data)
        encoder.moments = Moments.of(seen, int(data.train.people.max()) + 1)

        counts = {"train": len(seen), "held_out": len(unseen)}
        about = {
            **stamp("fit-record"),
            "input": kind,
            "preset": preset,
            "seed": seed,
            "recipe": plan.recipe and asdict(plan.recipe),
            "backbone": backbone,
            "changes": {name: str(value) for name, value in changes.items()},
            "files": {kind: Path(file).name for kind, file in files.items()},
            "checksums": checksums,
            "task": None if task_after is None else {"before": task_before, "after": task_after},
            "rows": counts | {"dropped": len(table) - sum(counts.values())},
            "notes": list(map(str, columns.attrs["notes"])),
            "dimensions": encoder.network.width,
            "kept_variance": None if plan.recipe else _kept_variance(encoder, seen, data),
            "history": history,
            **environment(device),
            "time": {"date": str(date.today()), "seconds": round(time.perf_counter() - started, 1)},
        }
        result = FitResult(encoder, before, after, columns, choice, about)
        if folder:
            check_folder(folder, "fit", FILES, overwrite=overwrite)  # the work took a while
            result.write(folder)
        if checkpoint:  # only now, so that a crash in the last audit does not cost the training
            checkpoint.unlink(missing_ok=True)
        return result


def code(
    data: Data, vectors: np.ndarray | None = None, columns: list[str] | None = None
) -> tuple[FittedEncoder, Tensor]:
    """Return an encoder that only codes the ``vectors``, or else the table, and every row coded."""
    if vectors is not None:
        standardiser = Standardiser.fit(vectors[data.train.rows], columns)
        return FittedEncoder(nn.Identity(), standardiser=standardiser), standardiser.encode(vectors)
    rows, features = data.table.iloc[data.train.rows], with_role(data.columns, "feature")
    coding = TableCoding.fit(rows, features, people=data.train.people)
    check_size(len(data.table), len(coding.sources()))
    return FittedEncoder(nn.Identity(), coding), coding.encode(data.table)


def code_images(
    data: Data, folder: str | Path, reader: ImageReader, accelerator: str, progress: bool
) -> tuple[FittedEncoder, Tensor]:
    """Do the same for images, whose rows are a backbone's features, or else pixels."""
    paths = reader.find(data.table, folder)
    reader.check(paths)
    values = reader.read(paths, progress=progress, accelerator=accelerator)
    if reader.backbone is None:
        return FittedEncoder(nn.Identity(), reader=reader), values
    encoder, values = code(data, values.numpy())
    return replace(encoder, reader=reader), values


def _fingerprint(values: Tensor, data: Data) -> Fingerprint:
    """Know rows by their person, or else by their image's name, or else by their values."""
    column = next(chain(with_role(data.columns, "person"), with_role(data.columns, "image")), None)
    hashes = row_hashes(values if column is None else data.table[column])
    return Fingerprint.of(hashes[data.train.rows], hashes[data.held_out.rows], column)


def _kept_variance(encoder: FittedEncoder, seen: Tensor, data: Data) -> float:
    inputs, z = seen[:MEASURED_ROWS], balanced_matrix(data.train.columns)[:MEASURED_ROWS]
    return float(kept_variance(torch.from_numpy(encoder.apply(inputs)), inputs, z))
