"""Random crops of a whole batch in one resampling, on the batch's device."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from fare_lib.checks import check_choice, check_flag, check_positive, check_share
from fare_lib.devices import send
from fare_lib.numerics import full_precision

#: torchvision's RandomResizedCrop: the widest aspect ratio, and how often it tries to fit a box.
ASPECT, ATTEMPTS = 4 / 3, 10


@dataclass(frozen=True)
class Crop:
    """A random resized crop of square images, with optional flip and rotation.

    Args:
        least_area: The crop keeps between this share of the image and all of it.
        flip: Mirror half of the images.
        degrees: Rotate by up to this angle, either way.
        interpolation: ``"bilinear"`` or ``"bicubic"``.

    >>> Crop(least_area=0.5)(torch.rand(5, 1, 28, 28), 32, torch.Generator()).shape
    torch.Size([5, 1, 32, 32])
    """

    least_area: float = 0.08
    flip: bool = False
    degrees: float = 0.0
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        check_share("least_area", self.least_area, "image")
        check_flag("flip", self.flip)
        check_positive("degrees", self.degrees, or_zero=True)
        check_choice("interpolation", self.interpolation, ("bilinear", "bicubic"))

    def __call__(self, images: Tensor, size: int, generator: torch.Generator) -> Tensor:
        """Map ``(b, c, h, h)`` images in [0, 1] to ``(b, c, size, size)`` views."""
        return self.apply(images, self.draw(len(images), generator), size)

    def apply(self, images: Tensor, maps: Tensor, size: int) -> Tensor:
        """The same, through maps from :meth:`draw`."""
        maps = send(maps, images.device)
        if self.degrees or self.interpolation == "bilinear":
            return resample(images, maps, size, self.interpolation)
        return resample_upright(images, maps, size)

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Draw ``(count, 2, 3)`` affine maps from a view's coordinates to its image's."""
        area, aspect = torch.rand(2, count, ATTEMPTS, generator=generator)
        area = self.least_area + (1 - self.least_area) * area
        aspect = ASPECT ** (2 * aspect - 1)
        sides = torch.stack([area * aspect, area / aspect], dim=-1).sqrt()
        sides = torch.cat([sides, torch.ones(count, 1, 2)], dim=1)  # the whole image always fits
        sides = sides[torch.arange(count), (sides <= 1).all(-1).byte().argmax(1)]

        signed = 2 * torch.rand(count, 4, generator=generator) - 1
        centres = signed[:, :2] * (1 - sides)
        if self.flip:
            sides[:, 0] = sides[:, 0].copysign(signed[:, 2])
        angle = math.radians(self.degrees) * signed[:, 3]
        turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1)
        return torch.cat([turn.view(-1, 2, 2) * sides[:, None], centres[..., None]], dim=2)


def resample(images: Tensor, maps: Tensor, size: int, interpolation: str) -> Tensor:
    """Sample ``(b, c, h, w)`` images through ``(b, 2, 3)`` affine maps, clipped to [0, 1]."""
    if images.device.type == "mps":  # Apple's GPUs have lacked bicubic and border sampling
        return resample(images.cpu(), maps.cpu(), size, interpolation).to(images.device)
    axis = torch.arange(1, 2 * size, 2, device=images.device) / size - 1
    # Broadcasting builds the grid several times faster than affine_grid's matrix product.
    across, down, centre = maps[..., None, None].unbind(2)
    grid = (across * axis + (down * axis[:, None] + centre)).permute(0, 2, 3, 1).contiguous()
    views = grid_sample(images, grid, interpolation, padding_mode="border", align_corners=False)
    return views.clamp_(0, 1)


def resample_upright(images: Tensor, maps: Tensor, size: int) -> Tensor:
    """Bicubic :func:`resample` for maps that do not rotate, as two quicker matrix products."""
    axis = torch.arange(1, 2 * size, 2, device=images.device) / size - 1
    count, channels, height, width = images.shape
    positions = maps.diagonal(dim1=1, dim2=2)[..., None] * axis + maps[..., 2, None]
    if height == width:  # both axes at once, in half the operations
        across, down = _cubic_weights(positions, width).unbind(1)
    else:
        across, down = map(_cubic_weights, positions.unbind(1), (width, height))
    with full_precision(images.device):  # with the channels between the axes, no weight is copied
        rows = down @ images.transpose(1, 2).reshape(count, height, channels * width)
        views = rows.view(count, size * channels, width) @ across.mT
    return views.clamp_(0, 1).view(count, size, channels, size).transpose(1, 2)


def _cubic_weights(positions: Tensor, length: int) -> Tensor:
    """Map ``(..., size)`` positions in [-1, 1] to ``(..., size, length)`` weights on the pixels."""
    centre = ((positions + 1) * length - 1) / 2
    below = centre.floor()
    t = centre - below
    rest = 1 - t
    # Keys's cubic with a = -0.75, as in grid_sample, at the four nearest pixels.
    outer, inner = -0.75 * t * rest, [1 + s * s * (1.25 * s - 2.25) for s in (t, rest)]
    weights = torch.stack([outer * rest, *inner, outer * t], dim=-1)
    taps = below.long()[..., None] + torch.arange(-1, 3, device=t.device)
    return t.new_zeros(*t.shape, length).scatter_add_(-1, taps.clamp_(0, length - 1), weights)
