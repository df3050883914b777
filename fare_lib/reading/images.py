"""A user's folder of images, joined to a table by name."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
MAX_PIXELS = 80_000_000


def find_images(folder: str | Path, names: pd.Series) -> list[Path]:
    """Return the file that each row names, from anywhere under ``folder``.

    A name is the end of a file's path, with either kind of slash. Its case and its extension
    matter only where they tell two files apart. A file in a linked subfolder needs its whole path.
    Nothing outside the folder is chosen, unless a link in it leads there.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder of images")
    blank = names.isna().to_numpy()
    if blank.any():
        raise ValueError(
            f"column {names.name!r} names no image in {blank.sum():,} rows, "
            f"first in data row {blank.argmax() + 1}"
        )
    index, found, missing = _Index(folder), [], []
    for row, name in enumerate(map(str, names), start=1):
        matches = index.matches(name) or _literally(folder, name)
        matches = matches or index.matches(name.removesuffix(".0"))  # a number saved as a float
        if len(matches) > 1:
            raise ValueError(
                f"{name!r} in data row {row} could be {matches[0]} or {matches[1]}; "
                f"give its whole path within {folder}"
            )
        found += [folder / match for match in matches]
        missing += [] if matches else [(row, name)]
    if missing:
        raise FileNotFoundError(
            f"{len(missing):,} of the {len(names):,} images are missing from {folder}, "
            f"first {missing[0][1]!r} in data row {missing[0][0]}"
        )
    return found


def _literally(folder: Path, name: str) -> list[str]:
    """Try the name as a path from the folder, and then from the working directory."""
    root, name = Path(os.path.normpath(folder.absolute())), name.strip().replace("\\", "/")
    for start in (root, Path.cwd()):
        path = Path(os.path.normpath(start / name))  # resolve() would follow the links out
        if path.is_relative_to(root) and os.path.isfile(path):  # noqa: PTH113 (it never raises)
            return [path.relative_to(root).as_posix()]
    return []


class _Index:
    """The files under a folder, by every spelling of their name."""

    def __init__(self, folder: Path) -> None:
        self.root = _key(folder.resolve().as_posix())
        self.paths: set[str] = set()
        self.by_name: dict[str, list[str]] = defaultdict(list)
        suffixes = {s for s, kind in Image.registered_extensions().items() if kind in FORMATS}
        for parent, _, files in os.walk(folder):
            for file in sorted(files):
                path = Path(parent, file).relative_to(folder)
                self.paths.add(path.as_posix())
                stems = [path.stem] if path.suffix.lower() in suffixes else []
                for name in (file, *stems):
                    self.by_name[_key(name)].append(path.as_posix())

    def matches(self, name: str) -> list[str]:
        name = PurePosixPath(name.strip().replace("\\", "/")).as_posix()
        if name in self.paths:
            return [name]
        wanted = PurePosixPath(_key(name))
        candidates = self.by_name.get(wanted.name, [])
        folders = [PurePosixPath(_key(path)).parent for path in candidates]
        pairs = list(zip(candidates, folders, strict=True))
        depth = len(wanted.parent.parts)
        return [path for path, folder in pairs if folder == wanted.parent] or [
            path
            for path, folder in pairs
            if not depth or (self.root / folder).parts[-depth:] == wanted.parent.parts
        ]


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents apart


class _UnusableError(Exception):
    """An image is whole, but of a kind that is not read."""


def read_images(paths: Sequence[Path], size: int) -> Tensor:
    """Return ``(n, 3, size, size)`` bytes: upright, in colour, on white, squeezed to a square."""
    pixels = np.empty((len(paths), size, size, 3), np.uint8)
    for row, path in enumerate(paths):
        try:
            pixels[row] = _decode(path, size)
        except UnidentifiedImageError:
            formats = ", ".join(FORMATS)
            raise ValueError(f"{path} is damaged, or is not one of {formats}") from None
        except (_UnusableError, Image.DecompressionBombError, PermissionError) as error:
            raise ValueError(f"{path} cannot be used: {error}") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(f"{path} is damaged or cut short: {error}") from None
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def _decode(path: Path, size: int) -> np.ndarray:
    with Image.open(path, formats=FORMATS) as stored:
        if stored.width * stored.height > MAX_PIXELS:
            raise _UnusableError(f"it has more than {MAX_PIXELS:,} pixels")
        stored.draft("RGB", (4 * size, 4 * size))  # a large JPEG decodes faster at a fraction
        image = ImageOps.exif_transpose(stored)
    if image.mode == "F":
        raise _UnusableError("its pixels are floats of unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, leaving mostly white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) // 257).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC))
