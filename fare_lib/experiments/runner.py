"""One run, from settings to a record."""

import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from fare_lib.devices import training_device
from fare_lib.experiments.assembly import build_module, run_bytes
from fare_lib.experiments.settings import METHOD_VERSIONS, Settings
from fare_lib.experiments.tasks import task_of
from fare_lib.experiments.tasks.base import embed_splits
from fare_lib.files import stamp
from fare_lib.folders import all_or_none, claimed
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.memory import check_memory, out_of_memory
from fare_lib.models import Encoder, save_encoder
from fare_lib.records import Record, environment, write_record
from fare_lib.stopping import stoppable
from fare_lib.training import train
from fare_lib.training.callbacks import check_checkpoint
from fare_lib.training.fit import is_first_process

FILES = ("result.json", "encoder.safetensors", "embeddings.npz")
LESS_MEMORY = "lower batch_size, or the images' size"


@dataclass
class Run:
    """A finished run.

    Attributes:
        record: What ``result.json`` holds.
        encoder: The trained encoder, on the CPU and in evaluation mode.
        criterion: The fitted criterion, on the CPU, with whatever it learned. A baseline has none.
        embeddings: What ``embeddings.npz`` holds: ``train_h``, ``train_z``, ``train_y`` and the
            same for ``test``, where h is the frozen backbone's output.
    """

    record: Record
    encoder: Encoder
    criterion: ContrastiveLoss | None
    embeddings: dict[str, np.ndarray]

    @property
    def metrics(self) -> dict[str, float]:
        """The probes' scores."""
        return self.record["metrics"]


def load_splits(settings: Settings, accelerator: str = "auto") -> tuple[Any, Any]:
    """Return the rows to train on and the rows to score on, both on the CPU.

    A pretrained backbone's features are worked out on ``accelerator``.
    """
    training, held_out = task_of(settings).load(settings, accelerator)
    return training.subset(slice(settings.rows)), held_out.subset(slice(settings.rows))


def run(
    settings: Settings,
    out: str | Path | None = None,
    *,
    criterion: ContrastiveLoss | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Train, embed and probe.

    Args:
        out: A folder for ``result.json``, ``encoder.safetensors`` and ``embeddings.npz``. A run
            that was broken off there resumes, and one that is still going keeps others out. With
            ``None`` nothing is written.
        criterion: Your own criterion, in place of the method's. The record then names it, and
            it is never resumed, since the settings cannot vouch for it.
        overwrite: Replace those three files, which stay whole until the new ones are ready, and
            discard a damaged checkpoint.
        progress: Show a progress bar.
        options: ``accelerator``, ``devices`` and ``callbacks`` of :func:`fare_lib.training.train`.
            With several devices, every process but the first exits when training ends.

    >>> from fare_lib.experiments import preset_settings
    >>> result = run(preset_settings("colormnist", "untrained", "smoke"), progress=False)
    >>> result.embeddings["test_h"].shape
    (512, 128)
    """
    folder, checkpoint = None if out is None else Path(out).expanduser(), None
    if folder and criterion is None:  # the key in its name keeps other settings from resuming it
        checkpoint = folder / f"checkpoint-{settings.key}.safetensors"
    with ExitStack() as stack:
        stack.enter_context(stoppable(lambda: bool(checkpoint and checkpoint.exists())))
        stack.enter_context(out_of_memory(LESS_MEMORY))
        if folder and is_first_process():
            stack.enter_context(claimed(folder, "run", FILES, overwrite=overwrite))
            if checkpoint:
                check_checkpoint(checkpoint, overwrite=overwrite)
        result = _train_and_score(settings, criterion, checkpoint, progress, options)
        if folder:
            with all_or_none(folder, FILES) as (record, encoder, embeddings):
                write_record(record, result.record)
                save_encoder(result.encoder, encoder, overwrite=True)
                np.savez(embeddings, **result.embeddings)  # type: ignore[arg-type]
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
    return result


def _train_and_score(
    settings: Settings,
    criterion: ContrastiveLoss | None,
    checkpoint: Path | None,
    progress: bool,
    options: dict[str, Any],
) -> Run:
    started = time.perf_counter(), time.process_time()
    accelerator = options.get("accelerator", "auto")
    custom = None if criterion is None else type(criterion.weighting).__name__
    resumed = checkpoint is not None and checkpoint.exists()
    label = settings.label.replace(settings.method, custom or settings.method, 1)

    training, held_out = load_splits(settings, accelerator)
    shown = training, held_out
    if settings.data.assumed:  # the method takes other attributes to be the protected ones
        others = load_splits(settings.changed(protected=settings.data.assumed), accelerator)
        shown = replace(training, z=others[0].z), replace(held_out, z=others[1].z)
    device = training_device(accelerator)
    shape = (len(training), *training.inputs(slice(1)).shape[1:])
    needed = run_bytes(settings, shape, device, criterion) // (options.get("devices") or 1)
    check_memory(needed, device, f"a batch of {settings.schedule.batch_size:,}", LESS_MEMORY)
    module = build_module(settings, shown[0], criterion)
    module.fingerprint = training.fingerprint()

    task, every, last = task_of(settings), settings.score_every, settings.schedule.epochs
    watched = range(every, last + 1, every) if every else range(0)
    # Where the final scores hold the last glance, it is taken from them.
    recap = getattr(task, "recap", None) if last in watched else None

    def watch(epoch: int) -> dict[str, Any]:
        if epoch not in watched or (recap and epoch == last):
            return {}
        return task.glance(settings, module, training, held_out)

    module.watch = watch
    trainer = train(module, checkpoint=checkpoint, progress=label if progress else None, **options)
    if not trainer.is_global_zero:
        raise SystemExit(0)

    device = trainer.strategy.root_device
    embeddings = embed_splits(module.to(device), training, held_out)
    scores = task.score(settings, module, *shown, embeddings)
    if recap and len(module.history) == last:
        module.history[-1] |= recap(scores)
    record = {
        **stamp("record"),
        "key": None if custom else settings.key,
        "label": label,
        "method_version": METHOD_VERSIONS[settings.method],
        "custom_criterion": custom and repr(criterion),
        "callbacks": [type(callback).__name__ for callback in options.get("callbacks", ())],
        "settings": asdict(settings),
        "data": {
            name: {"rows": len(part), "fingerprint": part.fingerprint()}
            for name, part in (("train", training), (settings.split, held_out))
        },
        **scores,
        **environment(device, trainer.world_size),
        "precision": trainer.precision,
        "compiled": module.was_compiled,
        "time": {
            "date": date.today().isoformat(),
            "seconds": round(time.perf_counter() - started[0], 1),
            "cpu_seconds": round(time.process_time() - started[1], 1),
            "resumed": resumed,
        },
        "history": module.history,
    }
    module.cpu()
    return Run(record, module.encoder.eval(), getattr(module, "criterion", None), embeddings)
