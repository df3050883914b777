"""Run records: small JSON files that say what was run, on what, and what came out."""

import json
import os
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from fare_lib import __version__
from fare_lib.files import atomic, check_not_mixed, check_stamp

Record = dict[str, Any]


def environment(device: torch.device, devices: int = 1) -> dict[str, Any]:
    """Describe the software and hardware. No host name or path goes in."""
    packages = ("torch", "lightning", "numpy", "scikit-learn")
    versions = {"fare_lib": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: version(name) for name in packages},
        "hardware": {
            "system": f"{platform.system()} {platform.machine()}",
            "processor": _processor(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "devices": devices,
        },
    }


def write_record(path: Path, record: Record) -> None:
    """Write a record atomically, a line for each top-level field and each entry of a list."""

    def lines(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n  " + ",\n  ".join(json.dumps(item) for item in value) + "\n ]"
        return json.dumps(value)

    body = ",\n".join(f" {json.dumps(name)}: {lines(value)}" for name, value in record.items())
    with atomic(path) as temporary:
        temporary.write_text("{\n" + body + "\n}\n", encoding="utf-8")


def load_record(path: str | Path, kind: str = "record") -> Record:
    """Open a record, or the ``result.json`` in a run's folder."""
    path = Path(path).expanduser()
    path = path / "result.json" if path.is_dir() else path
    check_not_mixed(path)
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged, or is not JSON: {error}") from None
    check_stamp(record, kind, path)
    return record


def write_study(path: str | Path, records: Iterable[Record]) -> None:
    """Write a study as JSON Lines: a record on each line, sorted by ``row`` and then by seed."""

    def place(record: Record) -> tuple[str, int]:
        return record["row"], record["seed"] if "seed" in record else record["settings"]["seed"]

    lines = [json.dumps(record) + "\n" for record in sorted(records, key=place)]
    with atomic(Path(path)) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8")


def load_study(path: str | Path, kind: str = "record") -> list[Record]:
    """Open a study's JSON Lines file. Every line is a record, with its own format and version."""
    records = []
    for number, line in enumerate(Path(path).read_bytes().splitlines(), start=1):
        if not line.strip():
            continue
        try:
            records.append(json.loads(line))
        except ValueError as error:
            raise ValueError(f"line {number} of {path} is damaged: {error}") from None
        check_stamp(records[-1], kind, Path(path))
    return records


def load_records(path: Path) -> list[Record]:
    """Open a study's file, or a folder with a record for each run, as a sweep leaves."""
    if path.is_dir():
        return [load_record(file) for file in sorted(path.glob("*-seed*.json"))]
    return load_study(path)


def fingerprints(record: Record) -> tuple[str, ...]:
    """Return the hashes of the rows that a run was trained on and scored on."""
    return tuple(part["fingerprint"] for part in record["data"].values())


def after_erasure(record: Record) -> Record:
    """Return a run with ``erase`` as if it had ended with LEACE: its label and scores say so."""
    return record | record["erased"] | {"label": f"{record['label']} + LEACE"}


def after_transport(record: Record) -> Record:
    """The same, for a run with ``transport``."""
    return record | record["transported"] | {"label": f"{record['label']} + transport"}


def to_frame(records: Iterable[Record] | Mapping[Any, list[Record]]) -> pd.DataFrame:
    """Return a row for each record: its label, method, seed and metrics.

    Given lists of records by name, the names become the index.
    """
    if isinstance(records, Mapping):
        frames = {name: to_frame(row) for name, row in records.items()}
        return pd.concat(frames).droplevel(-1)
    return pd.DataFrame(
        {"label": r["label"], "method": r["settings"]["method"], "seed": r["settings"]["seed"]}
        | r["metrics"]
        for r in records
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")  # on Linux, platform.processor() is often blank
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor()
