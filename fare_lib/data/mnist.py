"""MNIST: the bundled sample, a copy in ``FARE_DATA``, or a checked download."""

import gzip
import lzma
import math
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import torch
from platformdirs import user_cache_path
from torch import Tensor

from fare_lib.checks import check_choice
from fare_lib.data.places import SAMPLE, data_folders, not_found

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
CHECKSUMS = {
    "train-images-idx3-ubyte": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}
FULL_SIZES = {"train": 60_000, "test": 10_000}


def load_mnist(split: str, *, full: bool = False) -> tuple[Tensor, Tensor]:
    """Return ``(n, 28, 28)`` bytes and ``(n,)`` labels for the ``train`` or ``test`` split.

    The bundled sample needs no download. With ``full``, the files come from the ``mnist`` folder
    of ``FARE_DATA``; those that are not there are downloaded to the user's cache.

    >>> images, labels = load_mnist("test")
    >>> images.shape
    torch.Size([2000, 28, 28])
    """
    check_choice("split", split, FULL_SIZES)
    prefix = "train" if split == "train" else "t10k"
    names = f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"
    paths, (images, labels) = zip(*map(_read_full if full else _read_sample, names), strict=True)
    count = FULL_SIZES[split] if full else len(labels)
    for path, array, shape in zip(
        paths, (images, labels), ((count, 28, 28), (count,)), strict=True
    ):
        if array.shape != shape:
            raise ValueError(f"{path} holds an array of shape {array.shape}; MNIST's is {shape}")
    if labels.max() > 9:
        raise ValueError(f"{paths[1]} holds the label {labels.max()}, which is not a digit")
    return torch.tensor(images), torch.tensor(labels, dtype=torch.long)


def read_idx(path: Path) -> np.ndarray:
    """Read an IDX file of bytes. Compression is told by content, as browsers unzip downloads."""
    content = path.read_bytes()
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        elif content.startswith(b"\xfd7zXZ"):
            content = lzma.decompress(content)
        if not content.startswith(b"\x00\x00\x08"):
            raise ValueError(f"{path} is not an IDX file of bytes; it starts with {content[:16]!r}")
        shape = struct.unpack_from(f">{content[3]}I", content, offset=4)
    except (OSError, EOFError, IndexError, zlib.error, lzma.LZMAError, struct.error) as error:
        raise ValueError(f"{path} is damaged or cut short ({error}); get a fresh copy") from None
    body = content[4 + 4 * len(shape) :]
    if len(body) != math.prod(shape):
        sizes = f"{len(body):,} bytes of data where its header promises {math.prod(shape):,}"
        raise ValueError(f"{path} is damaged or cut short ({sizes}); get a fresh copy")
    return np.frombuffer(body, dtype=np.uint8).reshape(shape)


@cache
def _read_sample(name: str) -> tuple[Path, np.ndarray]:
    path = SAMPLE / f"{name}.xz"
    return path, read_idx(path)  # unpacking takes longer than a small run; callers get copies


def download(name: str, checksum: str, mirrors: Sequence[str], folder: str) -> Path:
    """Fetch a file from the first mirror whose copy has the checksum. No other copy is kept."""
    import pooch  # importing it warns in a notebook without widgets, so only when it is needed

    store, failures = pooch.os_cache("fare_lib") / folder, []
    for mirror in mirrors:
        try:
            fetch = pooch.HTTPDownloader(timeout=30)
            return Path(pooch.retrieve(mirror + name, checksum, name, store, downloader=fetch))
        except OSError as error:
            failures.append(f"  {mirror}: {error}")
        except ValueError:
            failures.append(f"  {mirror}: the file that it sent has the wrong checksum")
    advice = f"Get it by hand, put it in a folder DIR/{folder}, and set FARE_DATA to DIR."
    absence = not_found(name, folder, advice)
    raise FileNotFoundError("\n".join([f"could not download {name}:", *failures, str(absence)]))


def _read_full(name: str) -> tuple[Path, np.ndarray]:
    """Read the first whole copy of a file: a broken archive may lie beside an unpacked one."""
    *earlier, last = local_copies(name) or [
        download(f"{name}.gz", CHECKSUMS[name], MIRRORS, "mnist")
    ]
    for path in earlier:
        with suppress(ValueError):
            return path, read_idx(path)
    return last, read_idx(last)


def check_at_hand() -> None:
    """Say where to get full MNIST, if loading it would take a download."""
    store = user_cache_path("fare_lib") / "mnist"
    if not all(local_copies(name) or (store / f"{name}.gz").is_file() for name in CHECKSUMS):
        advice = (
            f"With a network, a real start downloads it from {' or '.join(MIRRORS)}. "
            "Without one, put its four files in a folder DIR/mnist, and set FARE_DATA to DIR."
        )
        raise not_found("MNIST", "mnist", advice)


def local_copies(name: str) -> list[Path]:
    """Return the copies of one of MNIST's four files that ``FARE_DATA`` holds."""
    places = [folder / inner for folder in data_folders("mnist") for inner in (".", "raw")]
    spellings = (f"{name}.gz", name, name.replace("-idx", ".idx"))
    return [path for place in places for s in spellings if (path := place / s).is_file()]
