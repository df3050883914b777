"""Time a step of adaptive-fare against one of kde-fare: python -m benchmarks.adaptive."""

import argparse
import sys
from datetime import date
from pathlib import Path
from statistics import median

import torch

from benchmarks.measure import time_in_turns
from benchmarks.reweighting import RESULTS, whole_step
from fare_lib.experiments import load_splits, preset_settings
from fare_lib.files import stamp
from fare_lib.records import environment, write_record
from fare_lib.weightings.adaptive import FIRST_STEPS

COLUMNS, REPEATS = 32, 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS / "adaptive-cpu.json")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing record")
    options = parser.parse_args()
    if options.out.exists() and not options.overwrite:
        sys.exit(f"{options.out} exists; choose another --out, or pass --overwrite")

    steps = {}
    for method in ("kde-fare", "adaptive-fare"):
        settings = preset_settings("colormnist", method, "quick", columns=COLUMNS)
        steps[method] = whole_step(settings, load_splits(settings)[0])
    times = time_in_turns(steps, FIRST_STEPS + REPEATS)
    record = {**stamp("benchmark"), "date": date.today().isoformat()}
    record |= environment(torch.device("cpu"))
    record |= {"encoder": settings.encoder, "batch": settings.schedule.batch_size}
    record["columns"] = COLUMNS
    # The first batches take several steps of ascent each, so they are counted apart.
    record["first_steps"] = {name: round(sum(t[:FIRST_STEPS]), 6) for name, t in times.items()}
    record["step"] = {name: round(median(t[FIRST_STEPS:]), 6) for name, t in times.items()}
    print(record["first_steps"], record["step"])
    write_record(options.out, record)


if __name__ == "__main__":
    main()
