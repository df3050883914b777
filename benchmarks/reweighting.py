"""Time a reweighted step against a plain one, in CPU time: python -m benchmarks.reweighting."""

import argparse
import sys
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path
from statistics import median
from typing import Any

import torch

from fare_lib.experiments import Settings, load_splits, preset_settings
from fare_lib.experiments.assembly import build_module
from fare_lib.files import stamp
from fare_lib.numerics import seeded
from fare_lib.records import environment, write_record

RESULTS = Path(__file__).resolve().parents[1] / "notebooks" / "results"
#: The experiment, method, encoder and batch size of each case.
CASES = [
    ("adult", "infonce", "small-mlp", 128),
    ("adult", "infonce", "mlp", 512),
    ("adult", "kde-fare", "mlp", 256),
    ("colormnist", "infonce", "cnn", 128),
]


def whole_step(settings: Settings, data: Any) -> Callable[[], None]:
    """Return one step of training: views, loss, gradient and update."""
    module: Any = build_module(settings, data)
    data = module.data  # as the method is shown them
    module.criterion.fit(data.z)
    optimizer = settings.schedule.build_optimizer(module.parameters())
    b, generator = settings.schedule.batch_size, seeded(0)

    def step() -> None:
        order = torch.randperm(len(data), generator=generator)
        views, z = data.views(order[:b], generator), data.z[order[:b]]
        if settings.top_k is None:
            loss = module.loss(views, z, [b])
        else:
            loss = module.reweighted_loss(views, z, order[-2 * b :])[0]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def measure(experiment: str, method: str, encoder: str, b: int, repeats: int) -> dict[str, Any]:
    """Time both steps in turns, after two rounds of warming up, and keep the medians."""
    plain = preset_settings(experiment, method, "quick", encoder=encoder, batch_size=b, rows=2048)
    data = load_splits(plain)[0]
    steps = {"plain": plain, "reweighted": plain.changed(top_k=0.5)}
    calls = {name: whole_step(settings, data) for name, settings in steps.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(2 + repeats):
        for name, call in calls.items():
            started = time.process_time()
            call()
            times[name].append(time.process_time() - started)
    seconds = {name: round(median(found[2:]), 6) for name, found in times.items()}
    return {"experiment": experiment, "method": method, "encoder": encoder, "batch": b} | seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS / "reweighting-cpu.json")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing record")
    options = parser.parse_args()
    if options.out.exists() and not options.overwrite:
        sys.exit(f"{options.out} exists; choose another --out, or pass --overwrite")

    torch.set_num_threads(1)  # idle threads spin, and that would count as CPU time
    record = {**stamp("benchmark"), "date": date.today().isoformat()}
    record |= environment(torch.device("cpu")) | {"steps": []}
    for case in CASES:
        record["steps"].append(row := measure(*case, repeats=15))
        print(row, f"ratio {row['reweighted'] / row['plain']:.2f}", flush=True)
    write_record(options.out, record)


if __name__ == "__main__":
    main()
