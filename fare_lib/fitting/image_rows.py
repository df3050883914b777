"""Any images in memory, with random crops as their views."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from fare_lib.views.crop import Crop
from fare_lib.views.stream import Stream


@dataclass(frozen=True)
class ImageRows:
    """Images in memory. A view is a random crop.

    Attributes:
        pixels: ``(n, 3, size, size)`` bytes.
        z: ``(n, k)`` protected attributes.
        crop: The augmentation that makes a view.
        stream: What brings the pixels to a GPU.
    """

    pixels: Tensor
    z: Tensor
    crop: Crop
    stream: Stream | None = None

    def to(self, device: torch.device) -> Self:
        """Move the attributes to a device. Pixels follow a batch at a time."""
        stream = None if device.type == "cpu" else Stream(self.pixels.__getitem__, device)
        return replace(self, z=self.z.to(device), stream=stream)

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return unaugmented ``(b, 3, size, size)`` images in [0, 1]."""
        return (self.stream or self.pixels)[index] / 255

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return ``(2b, 3, size, size)``: a first view of each image, then a second of each."""
        views = self.crop(torch.cat([self.inputs(index)] * 2), self.pixels.shape[-1], generator)
        return views.contiguous(memory_format=torch.channels_last)
