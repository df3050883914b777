"""CelebA (Liu et al., 2015): aligned faces, with binary labels given by annotators."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fare_lib.checks import check_choice, check_count
from fare_lib.data.cache import BLOCK, cached_array
from fare_lib.data.celeba_files import ADVICE, PARTITIONS, CelebAFiles
from fare_lib.data.distort import Distortion
from fare_lib.data.rows import Rows, short_hash
from fare_lib.views.crop import Crop
from fare_lib.views.stream import Stream

#: The side of the central square that holds the face, as a share of the image's width.
FACE = 148 / 178
#: Images stay on a GPU if they take less than this share of its free memory.
RESIDENT_SHARE = 1 / 3
#: The size of an aligned image, and the JPEG quality at which the book's subset was halved.
ALIGNED_SIZE, HALVED_QUALITY = (178, 218), 85
#: What the book's records call the subset's images, whichever copy of CelebA they are cut from.
BOOK_SIGNATURE = "072d4ce81e072a0c"
#: Images that are on a GPU now. Whoever still holds them saves the next run their upload.
_RESIDENT: WeakValueDictionary[tuple[str, str, int], Tensor] = WeakValueDictionary()


@dataclass(frozen=True)
class Faces(Rows):
    """Images in a memory-mapped cache, with their labels.

    Attributes:
        cache: A ``.npy`` file of ``(images, size, size, 3)`` bytes.
        rows: ``(n,)`` positions in the cache.
        z: ``(n, k)`` protected attributes, as -1 and +1.
        y: ``(n,)`` targets, as 0 and 1.
        crop: The geometric part of a view.
        distortion: The rest of a view.
        resident: The chosen images, when ``to`` found room for them on a GPU.
        stream: What brings them there from the cache, when it did not.
        source: What a record's fingerprint calls the images, if not by the cache's name.
    """

    cache: Path
    rows: Tensor
    z: Tensor
    y: Tensor
    crop: Crop = field(default_factory=lambda: Crop(flip=True))
    distortion: Distortion = field(default_factory=Distortion)
    resident: Tensor | None = None
    stream: Stream | None = None
    source: str | None = None
    per_row = ("rows", "z", "y")

    def subset(self, index: Tensor | slice) -> Self:
        """Return the chosen rows."""
        return replace(super().subset(index), resident=None, stream=None)

    def to(self, device: torch.device) -> Self:
        """Return the same data on a device. Images that would crowd a GPU stay on disk."""
        moved = replace(self, z=self.z.to(device), y=self.y.to(device), resident=None, stream=None)
        if device.type == "cpu":
            return moved
        key = short_hash(self.rows, name=str(self.cache)), device.type, moved.z.device.index
        if (resident := _RESIDENT.get(key)) is not None:
            return replace(moved, resident=resident)
        shape = torch.Size([len(self), *self._read(slice(0)).shape[1:]])
        free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
        if shape.numel() >= RESIDENT_SHARE * free:
            return replace(moved, stream=Stream(self._read, device))
        resident = torch.empty(shape, dtype=torch.uint8, device=device)
        for start in range(0, len(self), BLOCK):  # the host never holds them all
            resident[start : start + BLOCK] = self._read(slice(start, start + BLOCK)).to(device)
        _RESIDENT[key] = resident
        return replace(moved, resident=resident)

    def _read(self, index: Tensor | slice) -> Tensor:
        return torch.from_numpy(np.load(self.cache, mmap_mode="r")[self.rows[index].numpy()])

    def _bytes(self, index: Tensor | slice) -> Tensor:
        if self.resident is not None:
            return self.resident[index]
        if self.stream:
            return self.stream[index]
        return self._read(index.cpu() if isinstance(index, Tensor) else index).to(self.z.device)

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return unaugmented ``(b, 3, size, size)`` images in [0, 1]."""
        return self._bytes(index).permute(0, 3, 1, 2) / 255

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return ``(2b, 3, size, size)``: a first view of each image, then a second of each."""
        # Laid out as the crop's matrix products read it, while a value is still one byte.
        twice = self._bytes(index).transpose(2, 3).repeat(2, 1, 1, 1).transpose(1, 2) / 255
        maps = torch.cat([self.crop.draw(len(index), generator) for _ in range(2)])
        cropped = self.crop.apply(twice, maps, twice.shape[-1])
        return self.distortion(cropped, generator).contiguous(memory_format=torch.channels_last)

    def fingerprint(self) -> str:
        """Return a short hash of the images' names and sizes, and of the labels."""
        return short_hash(self.rows, self.z, self.y, name=self.source or self.cache.name)


def load_celeba(
    *splits: str,
    size: int = 128,
    face_only: bool = False,
    target: str = "Attractive",
    protected: Sequence[str] = ("Young", "Male"),
    root: str | Path | None = None,
) -> Faces:
    """Load one or more of ``train``, ``valid`` and ``test``, whole or a subset.

    The tables say which images there are, and images join them by name. The first call decodes
    them all into a cache, of 10 GB for the whole set at 128 pixels. With the environment variable
    ``FARE_CELEBA=book``, only the faces behind the book's records are loaded, halved as ours were.

    Args:
        size: Images are resized to a square of this side.
        face_only: First cut out the central square that holds the face.
        root: The folder, by default ``celeba`` in ``FARE_DATA``.
    """
    check_count("size", size, least=8)
    for split in splits or ("",):
        check_choice("split", split, PARTITIONS)
    with closing(CelebAFiles(root)) as files, ThreadPoolExecutor() as decoders:
        table = files.table()
        spelling = {name.lower(): name for name in table.columns.drop("partition")}
        for name in (target, *protected):
            check_choice("attribute", name.lower(), spelling)
        names, decode = table.index.tolist(), partial(_decode, files, size, face_only)
        form = f"{size}-face" if face_only else f"{size}"
        signature = files.signature(names) + ("-halved" if files.book_subset else "")
        cache = cached_array(
            f"celeba-{signature}-{form}",
            (len(names), size, size, 3),
            np.uint8,
            lambda rows: np.stack(list(decoders.map(decode, names[rows]))),
            progress="decoding CelebA",
        )
    rows = np.flatnonzero(table["partition"].isin([PARTITIONS.index(split) for split in splits]))
    if not len(rows):
        raise ValueError(f"{files.root} has no image in the {' or '.join(splits)} split")
    labels = torch.tensor(
        table[[spelling[n.lower()] for n in (target, *protected)]].to_numpy()[rows]
    )
    z, y = 2.0 * labels[:, 1:] - 1, labels[:, 0].long()
    source = f"celeba-{BOOK_SIGNATURE}-{form}.npy" if files.book_subset else None
    return Faces(cache, torch.tensor(rows), z, y, source=source)


def halved(image: Image.Image) -> Image.Image:
    """Return an aligned image as the book's subset holds it: 89 x 109 pixels, saved as a JPEG."""
    half = image.resize((image.width // 2, image.height // 2), Image.Resampling.LANCZOS)
    half.save(file := io.BytesIO(), "JPEG", quality=HALVED_QUALITY)
    return Image.open(file)


def _decode(files: CelebAFiles, size: int, face_only: bool, name: str) -> np.ndarray:
    file = files.locate(name)
    try:
        image = Image.open(io.BytesIO(files.read(file))).convert("RGB")
    except OSError:
        raise ValueError(f"{file} is damaged or cut short. {ADVICE}") from None
    if files.book_subset and image.size == ALIGNED_SIZE:
        image = halved(image)
    elif files.book_subset and (2 * image.width, 2 * image.height) != ALIGNED_SIZE:
        raise ValueError(f"FARE_CELEBA=book needs the aligned images, and {file} is not one")
    x, y, half = image.width / 2, image.height / 2, FACE * min(image.size) / 2
    box = (x - half, y - half, x + half, y + half) if face_only else None
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC, box))
