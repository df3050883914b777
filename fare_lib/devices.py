"""Choosing a device, and sending data to it without making it wait."""

import torch
from torch import Tensor

from fare_lib.checks import check_choice

ACCELERATORS = ("auto", "cpu", "cuda", "mps")


def training_device(accelerator: str) -> torch.device:
    """Return the kind of device that ``accelerator`` names, or refuse one that is absent."""
    check_choice("accelerator", accelerator, ACCELERATORS)
    found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    present = [*(name for name in found if found[name]), "cpu"]
    if accelerator not in ("auto", *present):
        raise ValueError(f"torch finds no {accelerator} device; choose {' or '.join(present)}")
    return torch.device(present[0] if accelerator == "auto" else accelerator)


def pinned(tensor: Tensor) -> Tensor:
    """Once a GPU is in use, put a CPU tensor in memory that the GPU can read by itself."""
    return tensor.pin_memory() if torch.cuda.is_initialized() else tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Queue a CPU tensor's copy behind the device's work. A plain ``to`` waits for that work.

    >>> send(torch.arange(3), torch.device("cpu"))
    tensor([0, 1, 2])
    """
    if device.type == "cuda":
        return pinned(tensor).to(device, non_blocking=True)
    return tensor.to(device)  # only CUDA keeps a temporary's memory until the copy is made
