"""An output folder belongs to one process at a time, and its files are not replaced unasked."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fare_lib.files import REPLACING_FILE, atomic

RECORD_FILE, LOCK_FILE = "result.json", ".fare.lock"
_COMMANDS = {"fare-record": "run", "fare-fit-record": "fit"}
_MIXED = "A run was cut off while it replaced these files, so some may be old and others new:"


def check_folder(folder: Path, command: str, names: Collection[str], *, overwrite: bool) -> None:
    """Refuse a folder where ``fare COMMAND`` could not write ``names``, or would replace them."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file; a {command} needs a folder")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"{nearest} cannot be written to; choose another folder")
    owner = label = None
    with suppress(OSError, ValueError, KeyError, TypeError):  # absent, or somebody else's
        record = json.loads((folder / RECORD_FILE).read_bytes())
        owner, label = _COMMANDS[record["format"]], record.get("label")
    if owner not in (None, command):  # the two share some names, and would leave a mixture
        raise FileExistsError(f"{folder} holds the result of fare {owner}; choose another folder")
    for name in names:
        if (folder / name).is_dir():
            raise IsADirectoryError(f"{folder / name} is a folder; choose another than {folder}")
        if (folder / name).exists() and not overwrite:
            held = f"holds a finished run of {label}" if label else f"already holds {name}"
            raise FileExistsError(
                f"{folder} {held}; choose another folder, or replace it with --overwrite "
                "(overwrite=True in Python)"
            )


@contextmanager
def claimed(
    folder: str | Path, command: str, names: Collection[str], *, overwrite: bool
) -> Iterator[Path]:
    """Yield a folder that passes :func:`check_folder`, and keep other processes out of it."""
    check_folder(folder := Path(folder).expanduser(), command, (), overwrite=overwrite)
    with locked(folder):
        check_folder(folder, command, names, overwrite=overwrite)
        yield folder


@contextmanager
def all_or_none(folder: Path, names: Collection[str]) -> Iterator[list[Path]]:
    """Yield temporary files. None is put in place until all are written. The first goes last.

    Several renames cannot be one step. If they are cut off, a marker stays, which readers heed.
    """
    marker, paths = folder / REPLACING_FILE, [folder / name for name in names]
    was_mixed, before = marker.exists(), _identities(paths)
    try:
        with ExitStack() as stack:
            yield [stack.enter_context(atomic(path)) for path in paths]
            if before:
                with atomic(marker) as temporary:
                    temporary.write_text("\n".join([_MIXED, *names, ""]), encoding="utf-8")
    except BaseException:
        if not was_mixed and _identities(paths) == before:
            marker.unlink(missing_ok=True)
        raise
    marker.unlink(missing_ok=True)


def _identities(paths: list[Path]) -> list[tuple[int, int]]:
    """Return what changes when one of these files is replaced."""
    return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in paths if path.exists()]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out of a folder. The system frees the lock of a killed process."""
    made = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise FileExistsError(
            f"{folder} is in use by another run; wait for it to end, or choose another folder"
        ) from None
    try:
        with lock:
            for leftover in folder.glob(".checkpoint-*.partial.safetensors"):  # from a killed run
                leftover.unlink()
            try:
                yield
            finally:
                with suppress(OSError):  # Windows removes it on release
                    (folder / LOCK_FILE).unlink()
    finally:
        with suppress(OSError):  # only folders that are still empty go
            for path in made:
                path.rmdir()
