"""These tests run on a CUDA GPU where there is one, and otherwise on a simulated one."""

from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch
from lightning.pytorch import Callback, Trainer
from torch.utils._python_dispatch import _disable_current_modes

from fare_lib.experiments.tasks import annotations, colormnist, groups
from fare_lib.fitting import judge
from fare_lib.fitting import run as fitting
from tests.gpu.simulated import simulated_cuda


class ForbidWaiting(Callback):
    """Fails a step that makes the host wait, and notes each step's precision."""

    def __init__(self):
        self.precisions = set()

    def on_train_batch_start(self, trainer, module, *arguments):
        self.precisions.add(trainer.precision)
        if trainer.global_step:  # the first step sets libraries up
            torch.cuda.set_sync_debug_mode("error")

    def on_train_batch_end(self, *arguments):
        torch.cuda.set_sync_debug_mode("default")

    on_exception = on_train_batch_end


@pytest.fixture
def cuda():
    with nullcontext() if torch.cuda.is_available() else simulated_cuda():
        yield torch.device("cuda")


@pytest.fixture(params=["bf16-mixed", "16-mixed"])
def steps(request, cuda):
    """Train in each precision, and fail any step on the GPU that waits.

    Calling the result asserts that such steps were taken.
    """
    wanted, watch, start = request.param, ForbidWaiting(), Trainer.__init__
    if wanted == "bf16-mixed" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bfloat16")

    def watched(self, *, callbacks, accelerator, **options):
        callbacks = callbacks if accelerator == "cpu" else [watch, *callbacks]
        start(self, callbacks=callbacks, accelerator=accelerator, **options)

    def check():
        assert watch.precisions == {wanted}

    with patch.object(Trainer, "__init__", watched), patch("torch.cuda.is_bf16_supported") as asked:
        asked.return_value = wanted == "bf16-mixed"
        yield check


@pytest.fixture
def small_card(cuda):
    """Leave no room for images on the device."""
    with patch("torch.cuda.mem_get_info", return_value=(1000, 2**34)):
        yield


@pytest.fixture
def quick_probes(monkeypatch, brief):
    """Shorten the probes, and take the simulation off them. They are given NumPy arrays alone."""
    probes = [(colormnist, "probe_all"), (groups, "_probe"), (annotations, "fit_nonlinear_probe")]
    for module, name in [*probes, (judge, "audit"), (fitting, "erase")]:
        monkeypatch.setattr(module, name, unsimulated(getattr(module, name)))


def unsimulated(function):
    def plain(*arguments, **options):
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            return function(*arguments, **options)

    return plain
