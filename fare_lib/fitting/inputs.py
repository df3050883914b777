"""From a user's vectors or images to what an encoder takes. A table has a ``TableCoding``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from tqdm import tqdm

from fare_lib.devices import training_device
from fare_lib.pretrained import PRETRAINED, extract
from fare_lib.reading.images import find_images, read_images
from fare_lib.reading.vectors import check_size
from fare_lib.tables.columns import find_column

#: Images are decoded this many at a time.
BLOCK = 256
MAX_IMAGE_BYTES = 4_000_000_000
#: The brightest byte that a 12-bit scan gives, if it is stored in 16 bits.
DARK = 15


@dataclass(frozen=True)
class Standardiser:
    """The ``(d,)`` means and scales of vectors from another model, and any ``columns``' names."""

    mean: Tensor
    scale: Tensor
    columns: list[str] | None = None

    @classmethod
    def fit(cls, vectors: np.ndarray, columns: list[str] | None = None) -> Self:
        """Fit on ``(n, d)`` training rows."""
        varies = vectors.max(0) > vectors.min(0)
        if not varies.any():
            raise ValueError("the inputs are the same in every row, so there is nothing to learn")
        mean = vectors.mean(0, dtype=np.float64)
        blocks = np.array_split(vectors, len(vectors) // BLOCK + 1)
        scale = np.sqrt(sum(np.square(block - mean).sum(0) for block in blocks) / len(vectors))
        scale = np.where(varies, scale, np.inf)
        return cls(torch.from_numpy(mean), torch.from_numpy(scale), columns)

    def encode(self, vectors: np.ndarray) -> Tensor:
        """Return ``(n, d)`` float32 values."""
        if vectors.shape[1] != len(self.mean):
            raise ValueError(
                f"the embeddings have {vectors.shape[1]:,} dimensions, "
                f"but the encoder was fitted on {len(self.mean):,}"
            )
        standard = np.empty(vectors.shape, np.float32)
        for start in range(0, len(vectors), BLOCK):
            rows = slice(start, start + BLOCK)
            standard[rows] = (vectors[rows] - self.mean.numpy()) / self.scale.numpy()
        return torch.from_numpy(standard)


@dataclass(frozen=True)
class ImageReader:
    """Images named by a column. With a ``backbone``, its frozen features stand in for them."""

    column: str
    size: int
    backbone: str | None = None

    def find(self, table: pd.DataFrame, folder: str | Path) -> list[Path]:
        """Return each row's file."""
        return find_images(folder, table[find_column(table, self.column)])

    def check(self, paths: list[Path]) -> None:
        """Refuse more images than ``fit`` can hold, and images that are all black."""
        most = MAX_IMAGE_BYTES // (3 * self.size**2)
        if self.backbone:
            check_size(len(paths), PRETRAINED[self.backbone])
        elif len(paths) > most:
            raise ValueError(
                f"there are {len(paths):,} images, and the limit at {self.size} pixels is {most:,}"
            )
        if all(read_images([path], self.size).max() <= DARK for path in paths):
            raise ValueError(
                f"every image is black or nearly so at {self.size} pixels; 16-bit files are read "
                "on a scale of 0 to 65,535, so stretch any that use less of it"
            )

    def read(
        self, paths: list[Path], *, progress: bool = False, accelerator: str = "auto"
    ) -> Tensor:
        """Return ``(n, 3, size, size)`` bytes, or the backbone's ``(n, d)`` features."""
        parts, device = [], training_device(accelerator)
        with tqdm(desc="reading", total=len(paths), unit="image", disable=not progress) as bar:
            for start in range(0, len(paths), BLOCK):
                pixels = read_images(paths[start : start + BLOCK], self.size)
                if self.backbone:
                    pixels = extract(self.backbone, pixels.to(device) / 255).cpu()
                parts.append(pixels)
                bar.update(len(pixels))
        return torch.cat(parts)
