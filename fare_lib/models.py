"""Encoders: a backbone, whose output is the representation, and a head for the loss."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from fare_lib.checks import check_choice, check_count
from fare_lib.files import free_path, load_tree, save_tree
from fare_lib.numerics import seeded_weights

PROJECTION_DIM = 128


class _Flatten(nn.Module):
    """Flatten in channels-last order, so that gradients come back in that layout too."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


def _lenet() -> tuple[nn.Module, int]:
    """LeNet-5 as CCLK's code has it. Its third convolution sees 5 x 5, so it is a linear layer."""
    layers = [nn.Conv2d(3, 6, 5), nn.Tanh(), nn.AvgPool2d(2)]
    layers += [nn.Conv2d(6, 16, 5), nn.Tanh(), nn.AvgPool2d(2), _Flatten()]
    return nn.Sequential(*layers, nn.Linear(400, 120), nn.Tanh(), nn.Linear(120, 84)), 84


def _cnn() -> tuple[nn.Module, int]:
    """Three stride-2 convolutions and a linear layer, each with batch norm and ReLU."""
    layers: list[nn.Module] = []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        convolution = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    layers += [_Flatten(), nn.Linear(1024, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU()]
    return nn.Sequential(*layers), 128


def _gn_cnn() -> tuple[nn.Module, int]:
    """The same CNN, with a one-group GroupNorm after its second and third convolutions."""
    layers, width = _cnn()
    changed = list(layers.children())
    changed[4], changed[7] = nn.GroupNorm(1, 32), nn.GroupNorm(1, 64)
    return nn.Sequential(*changed), width


def _wide_cnn() -> tuple[nn.Module, int]:
    """``gn-cnn`` with twice the channels, and one more convolution, of stride 1."""
    layers: list[nn.Module] = []
    for before, after, stride in ((3, 32, 2), (32, 64, 2), (64, 64, 1), (64, 128, 2)):
        norm = nn.GroupNorm(1, after) if layers else nn.BatchNorm2d(after)
        layers += [nn.Conv2d(before, after, 3, stride, 1, bias=False), norm, nn.ReLU(inplace=True)]
    layers += [_Flatten(), nn.Linear(2048, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU()]
    return nn.Sequential(*layers), 128


def _resnet18() -> tuple[nn.Module, int]:
    """ResNet-18 without its classifier, untrained."""
    import timm  # takes seconds to import

    return timm.create_model("resnet18", num_classes=0, zero_init_last=False), 512


def _mlp(input_dim: int, width: int = 128) -> tuple[nn.Module, int]:
    """One hidden layer, twice as wide as the output and at least 64, for vectors."""
    hidden = max(2 * width, 64)
    layers = [nn.Linear(input_dim, hidden, bias=False), nn.BatchNorm1d(hidden), nn.ReLU()]
    layers += [nn.Linear(hidden, width, bias=False), nn.BatchNorm1d(width)]
    return nn.Sequential(*layers), width


def _linear(input_dim: int, width: int = 32) -> tuple[nn.Module, int]:
    """A projection of vectors, standardised."""
    return nn.Sequential(nn.Linear(input_dim, width, bias=False), nn.BatchNorm1d(width)), width


class _Residual(nn.Module):
    """Standardised vectors, plus a learned correction that starts at zero."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, last = nn.BatchNorm1d(width, affine=False), nn.Linear(128, width, bias=False)
        nn.init.zeros_(last.weight)
        self.correction = nn.Sequential(nn.Linear(width, 128), nn.ReLU(), last)

    def forward(self, vectors: Tensor) -> Tensor:
        vectors = self.norm(vectors)
        return vectors + self.correction(vectors)


#: Backbones for images, and backbones for vectors, which are told their input's width.
BACKBONES: dict[str, Callable[[], tuple[nn.Module, int]]] = {
    "lenet": _lenet,
    "cnn": _cnn,
    "gn-cnn": _gn_cnn,
    "wide-cnn": _wide_cnn,
    "resnet18": _resnet18,
}
VECTOR_BACKBONES: dict[str, Callable[..., tuple[nn.Module, int]]] = {
    "linear": _linear,
    "mlp": _mlp,
    "small-mlp": lambda input_dim: _mlp(input_dim, 32),
    "residual": lambda input_dim: (_Residual(input_dim), input_dim),
    "identity": lambda input_dim: (nn.Identity(), input_dim),
}
ENCODERS = (*BACKBONES, *VECTOR_BACKBONES)


class Encoder(nn.Module):
    """A named backbone, with the two-layer projection head of SimCLR and of CCLK's code.

    Calling it gives the representation h, ``(b, width)``. The loss sees ``head(h)``.

    Args:
        name: ``lenet``, ``cnn``, ``gn-cnn`` and ``wide-cnn`` take ``(b, 3, 32, 32)`` images in
            [0, 1], and ``resnet18`` any size. ``linear``, ``mlp``, ``small-mlp`` and ``residual``
            take ``(b, input_dim)`` vectors, and ``identity`` returns them.
        width: Another width for the output of ``linear`` or ``mlp``.

    >>> Encoder("lenet")(torch.rand(2, 3, 32, 32)).shape
    torch.Size([2, 84])
    """

    def __init__(
        self, name: str, *, seed: int = 0, input_dim: int | None = None, width: int | None = None
    ) -> None:
        super().__init__()
        check_choice("encoder", name, ENCODERS)
        if (name in BACKBONES) != (input_dim is None):
            fitting = BACKBONES if input_dim is None else VECTOR_BACKBONES
            kind = "images" if input_dim is None else "vectors"
            raise ValueError(f"{name} cannot encode {kind}; choose one of: {', '.join(fitting)}")
        if width is not None:
            check_choice("encoder with a width of your own:", name, ("linear", "mlp"))
            check_count("width", width)
        self.name, self.input_dim, self.chosen_width = name, input_dim, width
        sizes = [size for size in (input_dim, width) if size is not None]
        with seeded_weights(seed):
            self.backbone, self.width = (
                VECTOR_BACKBONES[name](*sizes) if sizes else BACKBONES[name]()
            )
            hidden = self.width if width is None else max(width, 32)
            self.head = nn.Sequential(
                nn.Linear(self.width, hidden, bias=False),
                nn.BatchNorm1d(hidden),
                nn.ReLU(),
                nn.Linear(hidden, PROJECTION_DIM, bias=False),
                nn.BatchNorm1d(PROJECTION_DIM, affine=False),
            )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    def to_tree(self) -> dict[str, Any]:
        """Return all that a file must hold to rebuild this encoder."""
        if type(self) is not Encoder:
            plain = Encoder(self.name, input_dim=self.input_dim, width=self.chosen_width)
            if type(self).forward is not Encoder.forward or _layers(self) != _layers(plain):
                raise ValueError(
                    f"{type(self).__name__} cannot be saved: a file holds no code, so it would "
                    "not open with these layers and this forward. Save its state_dict instead"
                )
        shape = {"name": self.name, "input_dim": self.input_dim, "width": self.chosen_width}
        return shape | {"state": self.state_dict()}

    @classmethod
    def from_tree(cls, stored: dict[str, Any]) -> Self:
        """Undo :meth:`to_tree`, ready for inference."""
        encoder = cls(stored["name"], input_dim=stored.get("input_dim"), width=stored.get("width"))
        encoder.load_state_dict(stored["state"])
        return encoder.eval()


def _layers(encoder: Encoder) -> list[str]:
    return [*map(repr, encoder.children()), *encoder.state_dict()]


def save_encoder(encoder: Encoder, path: str | Path, *, overwrite: bool = False) -> None:
    """Write an encoder as a versioned safetensors file."""
    save_tree(free_path(path, overwrite=overwrite), "encoder", encoder.to_tree())


def load_encoder(path: str | Path) -> Encoder:
    """Open an encoder file, or the one in a run's folder, ready for inference on the CPU."""
    path = Path(path).expanduser()
    stored = load_tree(path / "encoder.safetensors" if path.is_dir() else path, "encoder")
    return Encoder.from_tree(stored)
