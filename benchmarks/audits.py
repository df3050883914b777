"""Measure what an audit costs: python -m benchmarks.audits. It needs a quiet Linux or macOS."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from fare_lib.files import stamp
from fare_lib.records import environment, write_record

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "notebooks" / "results"
DIMENSIONS = 512


def write_inputs(folder: Path, rows: int) -> None:
    """Simulate correlated embeddings that hold age linearly, sex nonlinearly, and a label."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((rows, DIMENSIONS), dtype=np.float32)
    table = {
        "sex": np.where(factors[:, 0] * factors[:, 1] > 0, "female", "male"),
        "age": 45 + 8 * (factors[:, 2] + rng.normal(size=rows)),
        "hired": factors[:, 2:6].sum(1) + rng.normal(size=rows) > 0,
    }
    mixing = rng.normal(size=(DIMENSIONS, DIMENSIONS)) / np.sqrt(1 + np.arange(DIMENSIONS))[:, None]
    np.save(folder / "h.npy", factors @ mixing.astype(np.float32))
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)


def measure(rows: int) -> dict[str, Any]:
    """Run the whole command in a new process, so that imports and reading count too."""
    command = [sys.executable, "-m", "fare_lib", "audit", "h.npy", "table.csv", "--json"]
    command += ["--sensitive", "sex,age", "--label", "hired", "--html", "report.html"]
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder), rows)
        result, started = Path(folder, "report.json"), time.perf_counter()
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
        with result.open("w") as out, subprocess.Popen(command, stdout=out, **options) as child:
            _, status, usage = os.wait4(child.pid, 0)
        elapsed = time.perf_counter() - started
        if status:
            sys.exit(f"the audit of {rows:,} rows failed")
        attributes = json.loads(result.read_text())["attributes"]
    return {
        "rows": rows,
        "dimensions": DIMENSIONS,
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "wall_seconds": round(elapsed, 2),
        "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        "r2": {
            name: {probe: round(found[probe]["r2"], 3) for probe in ("linear", "nonlinear")}
            for name, found in attributes.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS / "audit-cpu.json")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--overwrite", action="store_true", help="replace an existing record")
    options = parser.parse_args()
    if options.out.exists() and not options.overwrite:
        sys.exit(f"{options.out} exists; choose another --out, or pass --overwrite")

    record = {**stamp("benchmark"), "date": date.today().isoformat()}
    record |= {**environment(torch.device("cpu")), "audits": []}
    for rows in options.rows:
        record["audits"].append(measure(rows))
        print(record["audits"][-1], flush=True)
    write_record(options.out, record)


if __name__ == "__main__":
    main()
