"""Measure what transport costs: python -m benchmarks.erasers. It needs a quiet Linux."""

import argparse
import sys
import time
import tracemalloc
from datetime import date
from pathlib import Path

import numpy as np
import torch

from benchmarks.audits import RESULTS
from fare_lib import TransportEraser
from fare_lib.files import stamp
from fare_lib.records import environment, write_record

ROWS, DIMENSIONS = 14_000, 384


def simulate(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated embeddings whose groups differ in mean, in spread and in shape."""
    rng = np.random.default_rng(0)
    z, factors = rng.integers(2, size=rows), rng.standard_normal((rows, DIMENSIONS), np.float32)
    factors[:, 0] += 4 * z
    factors[:, 1:9] *= 1 + z[:, None]
    factors[:, 9:12] = np.where(z[:, None], np.sign(factors[:, 9:12]), factors[:, 9:12])
    mixing = rng.normal(size=(DIMENSIONS, DIMENSIONS)) / np.sqrt(1 + np.arange(DIMENSIONS))[:, None]
    return factors @ mixing.astype(np.float32), z


def time_transform(eraser: TransportEraser, x: np.ndarray, rows: int) -> dict[str, float]:
    x = np.resize(x, (rows, DIMENSIONS))
    tracemalloc.start()
    started = time.perf_counter()
    output = eraser.transform(x)
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"rows": rows, "seconds": round(seconds, 2), "extra_bytes": peak - output.nbytes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS / "erasers-cpu.json")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing record")
    options = parser.parse_args()
    if options.out.exists() and not options.overwrite:
        sys.exit(f"{options.out} exists; choose another --out, or pass --overwrite")

    record = {**stamp("benchmark"), "date": date.today().isoformat()}
    record |= environment(torch.device("cpu"))
    (x, z), started = simulate(ROWS), time.perf_counter()
    eraser = TransportEraser().fit(x, sensitive=z)
    record["fit"] = {
        "rows": ROWS,
        "dimensions": DIMENSIONS,
        "rounds": len(eraser.learnt_["rounds"]),
    }
    record["fit"]["seconds"] = round(time.perf_counter() - started, 2)
    record["transform"] = [time_transform(eraser, x, rows) for rows in (100_000, 1_000_000)]
    print(record["fit"], record["transform"])
    write_record(options.out, record)


if __name__ == "__main__":
    main()
