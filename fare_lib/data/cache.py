"""Arrays that are slow to make: made once, and memory-mapped from then on."""

import math
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike
from platformdirs import user_cache_path
from tqdm import tqdm

from fare_lib.files import atomic

#: Rows made at a time.
BLOCK = 256


def cached_array(
    name: str,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    make_rows: Callable[[slice], np.ndarray],
    *,
    progress: str,
) -> Path:
    """Return a ``.npy`` file under ``FARE_CACHE``, or the user's cache, filling it if need be.

    ``name`` must change whenever the content would. A damaged file is made again.
    """
    folder = Path(os.environ.get("FARE_CACHE") or user_cache_path("fare_lib")).expanduser()
    path = folder / f"{name}.npy"
    if _is_whole(path, shape):
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".{name}.lock"):  # runs that start together make it once
        if _is_whole(path, shape):
            return path
        for leftover in folder.glob(f".{name}-*.partial.npy"):  # gigabytes, from a killed run
            if leftover.name.removeprefix(f".{name}-").removesuffix(".partial.npy").isdigit():
                leftover.unlink()
        needed, free = math.prod(shape) * np.dtype(dtype).itemsize, shutil.disk_usage(folder).free
        if needed > free:
            raise OSError(
                f"the cache in {folder} needs {needed / 1e9:,.1f} GB, and that disk has "
                f"{free / 1e9:,.1f} free; set FARE_CACHE to a folder on another"
            )
        with atomic(path) as temporary, temporary.open("wb") as file:
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            with tqdm(desc=progress, total=shape[0], unit="image", mininterval=1.0) as bar:
                for start in range(0, shape[0], BLOCK):
                    rows = make_rows(slice(start, start + BLOCK))
                    file.write(rows.astype(dtype).tobytes())
                    bar.update(len(rows))
    return path


def _is_whole(path: Path, shape: tuple[int, ...]) -> bool:
    try:
        return np.load(path, mmap_mode="r").shape == shape
    except (OSError, ValueError, EOFError):
        return False
