"""Measure what every loss costs: python -m benchmarks.costs. It needs a quiet machine."""

import argparse
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

from benchmarks import losses
from benchmarks.epochs import epochs
from benchmarks.measure import DEVICE
from fare_lib.files import stamp
from fare_lib.records import environment, write_record

RESULTS = Path(__file__).resolve().parents[1] / "notebooks" / "results"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS / f"costs-{DEVICE.type}.json")
    parser.add_argument("--largest", type=int, default=2**16, help="the largest batch size")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing record")
    parser.add_argument("--losses-only", action="store_true", help="do not time whole epochs")
    options = parser.parse_args()
    if options.largest < 256:
        parser.error("--largest must be at least 256")
    if options.out.exists() and not options.overwrite:
        sys.exit(f"{options.out} exists; choose another --out, or pass --overwrite")

    record = {**stamp("benchmark"), "date": date.today().isoformat(), **environment(DEVICE)}
    record["versions"] |= {name: version(name) for name in ("lightly", "torchvision")}
    parts = {
        "epochs": () if options.losses_only else epochs(min(options.largest, 12_000)),
        "paper_settings": losses.paper_settings(),
        "sharpness": losses.sharpness(min(options.largest, 2**11)),
        "sparse_error": losses.sparse_error(min(options.largest, 2**13)),
        "scaling": losses.scaling(options.largest),
    }
    for name, rows in parts.items():
        record[name] = []
        for row in rows:
            print(name, row, flush=True)
            record[name].append(row)
    write_record(options.out, record)


if __name__ == "__main__":
    main()
