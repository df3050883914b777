"""Checksums, by which a report names exactly what it judged."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fare_lib.reading.vectors import ARRAY_FILE


def names_and_checksums(**inputs: tuple[Any, Any]) -> tuple[dict[str, str], dict[str, str]]:
    """Take each input as it was given and as it was read. Return the files' names, and SHA-256s."""
    files = {
        name: str(given) for name, (given, _) in inputs.items() if isinstance(given, str | Path)
    }
    read = {name: values for name, (_, values) in inputs.items() if values is not None}
    return files, {name: checksum_of(files.get(name, values)) for name, values in read.items()}


def checksum_of(source: str | np.ndarray | pd.DataFrame) -> str:
    """Return a file's SHA-256, as ``sha256sum`` prints it, or that of some values in memory."""
    if isinstance(source, str):
        named = ARRAY_FILE.fullmatch(source)
        with Path(named["file"] if named else source).expanduser().open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if isinstance(source, pd.DataFrame):
        source = pd.util.hash_pandas_object(source, index=False).to_numpy()
    return hashlib.sha256(np.ascontiguousarray(source).data).hexdigest()
