"""Measure what the erasers cost: python -m benchmarks.erasers. It needs a quiet Linux."""

import argparse
import sys
import time
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.audits import RESULTS
from benchmarks.measure import peak_bytes
from fare_lib import ScoreEraser, TransportEraser
from fare_lib.files import stamp
from fare_lib.records import environment, write_record

ROWS, DIMENSIONS, LABELS = 14_000, 384, 8


def simulate(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated embeddings whose groups differ in mean, in spread and in shape."""
    rng = np.random.default_rng(0)
    z, factors = rng.integers(2, size=rows), rng.standard_normal((rows, DIMENSIONS), np.float32)
    factors[:, 0] += 4 * z
    factors[:, 1:9] *= 1 + z[:, None]
    factors[:, 9:12] = np.where(z[:, None], np.sign(factors[:, 9:12]), factors[:, 9:12])
    mixing = rng.normal(size=(DIMENSIONS, DIMENSIONS)) / np.sqrt(1 + np.arange(DIMENSIONS))[:, None]
    return factors @ mixing.astype(np.float32), z


def time_transform(eraser: Any, x: np.ndarray, rows: int) -> dict[str, float]:
    x, outputs = np.resize(x, (rows, DIMENSIONS)), []
    peak, seconds = peak_bytes(lambda: outputs.append(eraser.transform(x)))
    extra = max((peak or 0) - outputs[0].nbytes, 0)
    return {"rows": rows, "seconds": round(seconds, 2), "extra_bytes": extra}


def measure(eraser: Any, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> dict[str, Any]:
    started = time.perf_counter()
    eraser.fit(x, y, sensitive=z)
    fit = {
        "rows": ROWS,
        "dimensions": DIMENSIONS,
        "seconds": round(time.perf_counter() - started, 2),
    }
    return {"fit": fit, "transform": [time_transform(eraser, x, rows) for rows in (10**5, 10**6)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS / "erasers-cpu.json")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing record")
    options = parser.parse_args()
    if options.out.exists() and not options.overwrite:
        sys.exit(f"{options.out} exists; choose another --out, or pass --overwrite")

    record = {**stamp("benchmark"), "date": date.today().isoformat()}
    record |= environment(torch.device("cpu"))
    x, z = simulate(ROWS)
    y = x[:, :LABELS] > np.median(x[:, :LABELS], axis=0)
    record |= measure(TransportEraser(), x, y, z)
    record["scores"] = measure(ScoreEraser(leak=0.01), x, y, z) | {"labels": LABELS}
    print(record)
    write_record(options.out, record)


if __name__ == "__main__":
    main()
