"""Train an encoder, and read its representation."""

import logging
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor, nn

from fare_lib.checks import check_count
from fare_lib.devices import training_device
from fare_lib.numerics import has_fast_bfloat16, without_tf32
from fare_lib.stopping import Stopped
from fare_lib.training import compiling
from fare_lib.training.batch_norm import shared_statistics
from fare_lib.training.callbacks import (
    EveryEpoch,
    RunProgress,
    SafeCheckpointIO,
    StopOnSigterm,
    check_checkpoint,
)
from fare_lib.training.module import ContrastiveModule
from fare_lib.training.schedule import Schedule
from fare_lib.training.steps import StepModule, ViewSource


def train(
    module: StepModule,
    *,
    checkpoint: Path | None = None,
    checkpoint_seconds: float = 0.0,
    accelerator: str = "auto",
    devices: int | None = None,
    progress: str | None = None,
    callbacks: Sequence[Callback] = (),
) -> Trainer:
    """Train ``module`` in place, and return Lightning's trainer.

    Args:
        checkpoint: A file that is replaced after every epoch, and on SIGTERM. If it exists,
            training resumes.
        checkpoint_seconds: On one device, leave at least this long between checkpoints.
        accelerator: ``auto`` takes a GPU where there is one. CUDA trains in mixed precision,
            and compiles the backbone of a long run on images if that is faster.
        devices: Processes on this machine: by default one, or as many as ``torchrun`` started.
        progress: The label of the progress bar, or ``None`` for no bar.
        callbacks: Further Lightning callbacks.
    """
    device = training_device(accelerator)
    # Left to itself, Lightning would look for SLURM and MPI, and fail inside a job of theirs.
    by_torchrun = TorchElasticEnvironment.detect()
    cluster = TorchElasticEnvironment() if by_torchrun else LightningEnvironment()
    if devices is None:
        devices = int(os.environ["LOCAL_WORLD_SIZE"]) if by_torchrun else 1
    check_count("devices", devices)
    nodes = max(1, cluster.world_size() // devices)
    several = devices * nodes > 1

    callbacks = [*callbacks, stop := StopOnSigterm()]
    if progress:
        callbacks.append(RunProgress(progress))
    if checkpoint:
        check_checkpoint(checkpoint, overwrite=False)
        callbacks.append(EveryEpoch(checkpoint, 0.0 if several else checkpoint_seconds, stop))
    with _contained_lightning(), _criterion_ready(module), ExitStack() as stack:
        if several:
            stack.enter_context(shared_statistics(module))
        elif device.type == "cuda":
            stack.enter_context(_faster_backbone(module))
        trainer = Trainer(
            accelerator=accelerator,
            devices=devices,
            num_nodes=nodes,
            strategy=DDPStrategy(broadcast_buffers=False) if several else "auto",
            benchmark=device.type == "cuda" or None,  # shapes repeat, so let cuDNN pick kernels
            precision=training_precision(device, module.schedule),  # type: ignore[arg-type]
            max_epochs=module.schedule.epochs,
            callbacks=callbacks,
            plugins=[SafeCheckpointIO(), cluster],
            # Under SLURM, Lightning resumes from any hpc_ckpt file that it finds in this folder.
            default_root_dir=stack.enter_context(tempfile.TemporaryDirectory()),
            logger=False,
            enable_checkpointing=checkpoint is not None,
            enable_progress_bar=bool(progress),
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
        if module.schedule.epochs:
            resumes = checkpoint is not None and checkpoint.exists()
            try:
                trainer.fit(module.train(), ckpt_path=checkpoint if resumes else None)
            except SIGTERMException:  # it came before the first step
                raise Stopped from None
            except SystemExit as error:
                if isinstance(error.__context__, KeyboardInterrupt):  # Lightning hides Ctrl-C
                    raise KeyboardInterrupt from None
                raise
    return trainer


def is_first_process() -> bool:
    """Say whether this process writes a run's files. Of a run's several, only one does."""
    rank = "RANK" if TorchElasticEnvironment.detect() else "LOCAL_RANK"
    return int(os.environ.get(rank, 0)) == 0


@torch.no_grad()
def embed(encoder: nn.Module, data: ViewSource, batch_size: int = 512) -> Tensor:
    """Return the frozen encoder's output for every unaugmented row: ``(n, width)``, on the CPU."""
    device, was_training = next(encoder.parameters()).device, encoder.training
    encoder.eval()
    data, starts = data.to(device), range(0, len(data.z), batch_size)
    with without_tf32():
        parts = [encoder(data.inputs(slice(start, start + batch_size))) for start in starts]
    encoder.train(was_training)
    return torch.cat(parts).cpu()


def training_precision(device: torch.device, schedule: Schedule) -> str:
    """Return Lightning's name for the precision of a step."""
    if device.type == "cuda":
        return "bf16-mixed" if has_fast_bfloat16(device) else "16-mixed"
    return "bf16-mixed" if schedule.mixed_precision and has_fast_bfloat16(device) else "32-true"


@contextmanager
def _faster_backbone(module: StepModule) -> Iterator[None]:
    """Let a long run on images try the compiled backbone. The encoder is left as it was."""
    encoder, schedule = module.encoder, module.schedule
    steps = schedule.epochs * len(module.data.z) / schedule.batch_size
    on_images = any(weight.ndim == 4 for weight in encoder.parameters())
    if not (module.may_compile and on_images and steps >= compiling.FEWEST_STEPS):
        yield
        return
    faster = compiling.FasterBackbone(encoder.backbone, schedule.batch_size)
    vars(encoder)["forward"] = faster
    try:
        yield
    finally:
        del vars(encoder)["forward"]
        module.was_compiled = faster.is_compiled


@contextmanager
def _criterion_ready(module: StepModule) -> Iterator[None]:
    """Fit the module's criterion, and put off the checks that would make a GPU wait."""
    if not isinstance(module, ContrastiveModule):
        yield
        return
    if not module.criterion.weighting.fitted:
        module.criterion.fit(module.data.z)
    eager, module.criterion.eager_checks = module.criterion.eager_checks, False
    try:
        yield
    finally:
        module.criterion.eager_checks = eager


@contextmanager
def _contained_lightning() -> Iterator[None]:
    """Drop Lightning's banners and idle warnings, and undo what it sets for the whole process."""
    benchmark, variables = torch.backends.cudnn.benchmark, dict(os.environ)
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*LeafSpec.*")
            warnings.filterwarnings("ignore", message=".*dataloader is not resumable")
            warnings.filterwarnings("ignore", message="The `srun` command is available")
            yield
    finally:
        torch.backends.cudnn.benchmark = benchmark
        for name in ("CUDA_DEVICE_ORDER", "WORLD_SIZE"):
            os.environ.pop(name, None)
            os.environ.update({name: variables[name]} if name in variables else {})
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
