"""An optional C kernel that makes the `paper` preset's LeNet several times faster on a processor.

PyTorch's convolutions are slow with 3 and 6 channels. `lenet_kernel.c` computes the same function
and gradients, up to rounding. It needs GCC or Clang, and uses one core.
"""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import torch
from lightning.pytorch import Callback
from torch.nn.functional import pad

from fare_lib.data.colormnist import SIZE, ColorMNIST


@functools.cache
def kernel() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built, source = Path(folder) / "kernel.so", Path(__file__).with_suffix(".c")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-Wno-psabi"]
        subprocess.run(["cc", *flags, source, "-o", built], check=True)
        return ctypes.CDLL(str(built))


def _addresses(*tensors: torch.Tensor) -> list[ctypes.c_void_p]:
    assert all(t.is_cpu and t.dtype == torch.float32 and t.is_contiguous() for t in tensors)
    return [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]


def _whole_groups(rows: torch.Tensor) -> torch.Tensor:
    spare = -len(rows) % kernel().lanes()
    return (pad(rows.flatten(1), (0, 0, 0, spare)) if spare else rows).contiguous()


class Convolutions(torch.autograd.Function):
    """Map `(b, 1, 32, 32)` paper and `(b, 3)` colours, both in [0, 1], to `(b, 400)` features."""

    @staticmethod
    def forward(ctx, paper, colours, *parameters):
        rows, paper, colours = len(paper), _whole_groups(paper), _whole_groups(colours)
        parameters = [parameter.contiguous() for parameter in parameters]
        saved = torch.empty(len(paper) // kernel().lanes(), kernel().group_floats())
        out = torch.empty(len(paper), 400)
        kernel().forward(len(saved), *_addresses(saved, paper, colours, *parameters, out))
        ctx.save_for_backward(saved, *parameters)
        return out[:rows]

    @staticmethod
    def backward(ctx, gradient):
        saved, *parameters = ctx.saved_tensors
        gradient, gradients = _whole_groups(gradient), list(map(torch.empty_like, parameters))
        kernel().backward(len(saved), *_addresses(saved, gradient, parameters[2], *gradients))
        return None, None, *gradients


class Unpainted(ColorMNIST):
    """ColorMNIST whose views stay in two factors: the paper, and its colour."""

    def views(self, index, generator):
        inks, papers = self.digits[index] / 255, torch.empty(2, len(index), SIZE, SIZE)
        for maps, out in zip(
            self.crop.draw(2 * len(index), generator).chunk(2), papers, strict=True
        ):
            kernel().crop(len(index), *_addresses(inks, maps, out))
        return papers.view(-1, 1, SIZE, SIZE), self.z[index].repeat(2, 1) / 255


class LeNetKernel(Callback):
    """Trains through the kernel. Checkpoints, embeddings and probes use the ordinary LeNet."""

    def on_train_start(self, trainer, module):
        crop, model = module.data.crop, (module.encoder.name, module.device.type)
        views = (crop.interpolation, crop.degrees, module.data.recolour)
        if model != ("lenet", "cpu") or views != ("bicubic", 0, False):
            raise ValueError("the kernel is for the paper preset's LeNet and views, on a processor")
        layers = module.encoder.backbone
        parameters, rest = list(layers[:7].parameters()), layers[7:]
        module.encoder.forward = lambda views: rest(Convolutions.apply(*views, *parameters))
        module.data = Unpainted(**vars(module.data))

    def on_train_end(self, trainer, module):
        del module.encoder.forward
        module.data = ColorMNIST(**vars(module.data))
