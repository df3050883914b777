"""ColorMNIST (Tsai et al., 2022): black digits on backgrounds whose colour is protected."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fare_lib.checks import check_choice
from fare_lib.data.mnist import load_mnist
from fare_lib.data.rows import Rows, short_hash
from fare_lib.devices import send
from fare_lib.numerics import seeded
from fare_lib.views.crop import Crop

PALETTE = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf"
NOISE, SIZE = 40.0, 32


def draw_colours(count: int, generator: torch.Generator) -> Tensor:
    """Draw ``(count, 3)`` colours in 0-255: one of ten, plus Gaussian noise on each channel."""
    return _noisy_colours(torch.randint(10, (count,), generator=generator), generator)


def _noisy_colours(numbers: Tensor, generator: torch.Generator) -> Tensor:
    base = torch.tensor(list(bytes.fromhex(PALETTE))).view(-1, 3)[numbers]
    return (base + (NOISE * torch.randn(base.shape, generator=generator)).trunc()).clamp(0, 255)


def paint(ink: Tensor, colours: Tensor) -> Tensor:
    """Put ``(b, 1, h, w)`` ink in [0, 1] on ``(b, 3)`` colours, giving channels-last images."""
    pixels = (1 - ink).flatten(1)[..., None] @ (colours[:, None] / 255)
    return pixels.unflatten(1, ink.shape[2:]).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class ColorMNIST(Rows):
    """Digits with their colours. Images are painted on demand, so a split stays small.

    Attributes:
        digits: ``(n, 28, 28)`` bytes.
        z: ``(n, 3)`` background colours in 0-255: the protected attribute.
        y: ``(n,)`` digit labels. Only the probes and the supervised methods see them.
        crop: The augmentation that makes a view.
        recolour: Give each view a fresh colour. This oracle needs an exact editor for z.
        inverted: Show about half of the images as negatives, always the same ones.
    """

    digits: Tensor
    z: Tensor
    y: Tensor
    crop: Crop = field(default_factory=Crop)
    recolour: bool = False
    inverted: bool = False
    per_row = ("digits", "z", "y")

    def correlated(self, share: float, generator: torch.Generator) -> Self:
        """Repaint a random share of the images, each in the noisy palette colour of its digit."""
        chosen = torch.rand(len(self), 1, generator=generator) < share
        return replace(self, z=torch.where(chosen, _noisy_colours(self.y, generator), self.z))

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return unaugmented ``(b, 3, 32, 32)`` images in [0, 1]."""
        ink = interpolate(self.digits[index][:, None] / 255, SIZE, mode=self.crop.interpolation)
        return self._paint(index, ink.clamp_(0, 1), self.z[index])

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return ``(2b, 3, 32, 32)``: a first view of each image, then a second of each."""
        twice = index.repeat(2)
        colours = self.z[twice]
        if self.recolour:
            colours = send(draw_colours(len(twice), generator), colours.device)
        # Painting commutes with resampling, so only one channel needs to be cropped.
        ink = self.crop(self.digits[twice][:, None] / 255, SIZE, generator)
        return self._paint(twice, ink, colours)

    def edited_views(self, index: Tensor, sets: Tensor, generator: torch.Generator) -> Tensor:
        """Return both views, with a fresh colour in each for the images of one of ``(b,)`` sets."""
        colours = torch.cat([draw_colours(len(index), generator)[sets] for _ in range(2)])
        ink = self.crop(self.digits[index.repeat(2)][:, None] / 255, SIZE, generator)
        return self._paint(index.repeat(2), ink, send(colours, ink.device))

    def fingerprint(self) -> str:
        """Return a short hash of the digits, colours and labels."""
        return short_hash(*(part.byte() for part in (self.digits, self.z, self.y)))

    def _paint(self, index: Tensor | slice, ink: Tensor, colours: Tensor) -> Tensor:
        images = paint(ink, colours)
        if not self.inverted:
            return images
        is_negative = self.digits[index].sum((1, 2)) % 2  # as good as a coin, and stores nothing
        return (images - is_negative[:, None, None, None]).abs_()


def load_colormnist(split: str, *, full: bool = False) -> ColorMNIST:
    """Load ``train`` or ``test``. Colours are independent of digits, and the same in every run.

    >>> data = load_colormnist("train")
    >>> len(data), data.inputs(slice(4)).shape
    (12000, torch.Size([4, 3, 32, 32]))
    """
    check_choice("split", split, ("train", "test"))
    digits, labels = load_mnist(split, full=full)
    return ColorMNIST(digits, draw_colours(len(digits), seeded(split == "test")), labels)
