"""Writing files so that a crash loses nothing, and storing tensors without pickle."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

#: The newest version of each stored format. Every older version must keep opening.
FORMAT_VERSIONS = {
    "record": 2,  # from version 2, it names its classifier; in a study, it may lack its history
    "encoder": 1,
    "checkpoint": 3,  # from version 2, it may fall inside an epoch; from 3, it knows its data
    "benchmark": 1,
    "audit": 3,  # from version 2, with pairs and families; from 3, with readings and a verdict
    "certificate": 2,  # from version 2, of a number's ranks and bands, of groups, and of pairs
    "eraser": 3,  # from version 2, by a schema of its own; from 3, transport may end with LEACE
    "erasure-record": 1,
    "verdict-record": 1,
    "fit-record": 2,  # from version 2, only a network on pixels has a recipe
    "fitted-encoder": 4,  # from version 2, it may hold an eraser, whose format is one lower
}
#: Lies in a folder while its files are replaced one by one, and lists them after one sentence.
REPLACING_FILE = "INCOMPLETE.txt"


class DamagedFileError(ValueError):
    """A stored file cannot be parsed, or does not match its checksum."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}-{os.getpid()}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def free_path(path: str | Path, *, overwrite: bool) -> Path:
    """Return where a user wants a file, and refuse to replace one unasked."""
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists; choose another name, or pass overwrite=True")
    return path


def check_not_mixed(path: Path) -> None:
    """Refuse a file if a run was cut off while it replaced this one and others beside it."""
    marker = path.with_name(REPLACING_FILE)
    if marker.is_file() and path.name.encode() in marker.read_bytes().splitlines():
        raise ValueError(
            f"{path.parent} may mix the files of two runs, as the last was cut off while it saved; "
            f"run that again with --overwrite, or delete {REPLACING_FILE} to open them regardless"
        )


def stamp(kind: str) -> dict[str, Any]:
    """Return the two fields that say what a stored file is."""
    return {"format": f"fare-{kind}", "format_version": FORMAT_VERSIONS[kind]}


def check_stamp(content: Any, kind: str, path: Path) -> None:
    """Refuse a file of another kind, or one written by a newer release."""
    if not isinstance(content, dict) or content.get("format") != f"fare-{kind}":
        raise ValueError(f"{path} is not a fare_lib {kind}")
    version = content.get("format_version")
    if version not in range(1, FORMAT_VERSIONS[kind] + 1):
        raise ValueError(f"{path} has {kind} format {version!r}; upgrade fare_lib to open it")


def save_tree(path: Path, kind: str, tree: Any) -> None:
    """Store nested dicts, lists, tuples, plain values and tensors in one safetensors file."""
    from safetensors.torch import save  # nothing else here needs torch, which is slow to load
    from torch import Tensor

    tensors: dict[str, Tensor] = {}

    def pack(node: Any) -> Any:
        if isinstance(node, Tensor):
            tensors[str(len(tensors))] = node.detach().cpu().contiguous().clone()
            return {"tensor": str(len(tensors) - 1)}
        if isinstance(node, dict):  # as pairs, because an optimiser's keys are numbers
            return {"dict": [[key, pack(value)] for key, value in node.items()]}
        if isinstance(node, list | tuple):
            return {"list" if isinstance(node, list) else "tuple": [pack(item) for item in node]}
        return node

    packed = json.loads(json.dumps(pack(tree)))  # as a reader will see it
    header = json.dumps({**stamp(kind), "sha256": _checksum(packed, tensors), "tree": packed})
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors, metadata={"fare": header}))


def load_tree(path: Path, kind: str) -> Any:
    """Read what :func:`save_tree` stored. No code in the file is ever run."""
    check_not_mixed(Path(path))
    try:
        with safe_open(path, framework="numpy") as stored:  # torch would map a huge file at once
            header = json.loads((stored.metadata() or {}).get("fare", "null"))
        check_stamp(header, kind, path)
        with safe_open(path, framework="pt") as stored:
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not a fare_lib {kind}: {error}") from None
    if "sha256" in header and header["sha256"] != _checksum(header.get("tree"), tensors):
        raise DamagedFileError(f"{path} is damaged: it does not match its checksum")

    def unpack(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag == "tensor":
            return tensors[content]
        if tag == "dict":
            return {key: unpack(value) for key, value in content}
        return (list if tag == "list" else tuple)(map(unpack, content))

    return unpack(header["tree"])


def _checksum(packed: Any, tensors: dict[str, Any]) -> str:
    import torch

    digest = hashlib.sha256(json.dumps(packed).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy())
    return digest.hexdigest()
