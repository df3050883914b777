"""Small numerical tools that keep every loss finite, precise and fast."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Self

import torch
from torch import Tensor

#: The logit of a pair that must get no weight. Finite, so that a row of them gives no NaN.
HIDDEN = -1e30
#: Terms this far below a row's largest are raised to it. At 2e-22 of the largest they change
#: no float64 sum, while smaller ones would underflow, which processors handle very slowly.
NEGLIGIBLE = -50.0
_SEEDING = threading.RLock()  # all threads share torch's default generator


class WideModule(torch.nn.Module):
    """Follows a model to its device, but not to half precision, where 80,000 is infinite."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        def wide(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            is_half = moved.dtype in (torch.float16, torch.bfloat16)
            return tensor.to(moved.device) if is_half else moved

        return super()._apply(wide, recurse)


def widen(tensor: Tensor) -> Tensor:
    """Return the tensor in float32, or in float64 if it already is."""
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    """Switch autocast off: dividing by a temperature magnifies half-precision rounding."""
    if torch.amp.is_autocast_available(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()


@contextmanager
def without_autocast() -> Iterator[None]:
    """Keep a caller's autocast out of the CPU's work. It can decorate a function."""
    with torch.autocast("cpu", enabled=False):
        yield


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make float32 mean float32. By default, CUDA's convolutions keep only 10 of its 23 bits."""
    backends = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    before = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def has_fast_bfloat16(device: torch.device) -> bool:
    """Say whether the device has bfloat16 instructions. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def unit_rows(rows: Tensor) -> Tensor:
    """Scale each row to length one. A zero row stays zero, with a gradient of ordinary size."""
    length = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
    return rows / length.masked_fill(length == 0, 1.0)


def hide_self(logits: Tensor) -> Tensor:
    """Return ``(b, b)`` logits with the diagonal hidden."""
    return logits.diagonal_scatter(logits.new_full((len(logits),), HIDDEN))


def logsumexp(terms: Tensor) -> Tensor:
    """Row-wise log-sum-exp that, unlike torch's, is no slower on sharply peaked rows."""
    peak = terms.detach().amax(-1, keepdim=True)
    return (terms - peak).clamp(min=NEGLIGIBLE).exp().sum(-1).log() + peak.squeeze(-1)


def seeded(*numbers: int) -> torch.Generator:
    """Return a CPU generator that depends on ``numbers`` alone, such as a seed and a step."""
    mixed = 0
    for number in numbers:
        mixed = (mixed + number + 1) * 0x9E3779B97F4A7C15 % 2**64
        mixed ^= mixed >> 32  # the CPU generator reads only the low 32 bits of its seed
    return torch.Generator().manual_seed(mixed)


@contextmanager
def seeded_weights(seed: int) -> Iterator[None]:
    """Draw the weights of layers built inside from ``seed``, and leave torch's state as it was.

    >>> with seeded_weights(3):
    ...     first = torch.nn.Linear(2, 2).weight
    >>> with seeded_weights(3):
    ...     torch.equal(torch.nn.Linear(2, 2).weight, first)
    True
    """
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reset the GPUs too
        yield
