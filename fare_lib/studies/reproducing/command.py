"""``reproduce``, from start to finish, and what it prints."""

import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from fare_lib.checks import check_choice, check_count, check_positive
from fare_lib.devices import training_device
from fare_lib.folders import check_folder, locked
from fare_lib.memory import memory_limit
from fare_lib.records import Record
from fare_lib.scoring import plus_minus, slide_measures
from fare_lib.stopping import stoppable
from fare_lib.studies.paper import RERUN, TABLES, table_records
from fare_lib.studies.reproducing.plan import Job, plan
from fare_lib.studies.reproducing.queue import Device, Queue, find_devices
from fare_lib.studies.scale import duration

#: Seconds for the runs to save themselves, beyond finishing their step; and for this to end.
SAVING, CLOSING = 10.0, 4.0


def reproduce(
    studies: str | Sequence[str] = (),
    out: str | Path = RERUN,
    *,
    minutes: float | None = None,
    jobs: int | None = None,
    dry_run: bool = False,
    accelerator: str = "auto",
    progress: bool = True,
    only: Sequence[str] = (),
    seeds: int | None = None,
    changes: dict[str, Any] | None = None,
) -> list[str]:
    """Train the runs that have no record under ``out``, and name those that could not be trained.

    A run that fails, or whose data are missing or damaged, does not stop the others.

    Args:
        studies: Their names; by default the papers' tables, at the ``paper`` preset.
        minutes: Stop within this time. The same call resumes.
        jobs: How many small runs share a device. By default a GPU takes as many as its memory and
            the machine's cores allow, and the CPU takes 1.
        dry_run: Only list the runs, with the data and the memory that they need.
        only: Run only the rows with these names.
        seeds: Run only the first so many seeds.
        changes: Settings to change in every run, such as ``{"epochs": 1}`` for a rehearsal. The
            records say so, and never stand in for those of the study itself.
    """
    if minutes is not None:
        check_positive("minutes", minutes)
    for name, count in (("jobs", jobs), ("seeds", seeds)):
        if count is not None:
            check_count(name, count)
    deadline = time.monotonic() + 60 * (minutes or math.inf) - CLOSING
    device, out = training_device(accelerator), Path(out).expanduser()
    if not dry_run:
        check_folder(out, "reproduce", (), overwrite=False)
    studies = [studies] if isinstance(studies, str) else studies
    runs = plan(studies, out, device, download=not dry_run, changes=changes)
    for name in only:
        check_choice("row", name, dict.fromkeys(job.name for job in runs))
    runs = [job for job in runs if job.name in only or not only]
    runs = [job for job in runs if job.settings.seed < (seeds or math.inf)]
    unfinished = [job for job in runs if not job.record.exists()]
    devices = find_devices(device.type, jobs)

    if dry_run:
        _say(_listing(runs))
    _say(f"{len(runs) - len(unfinished)} of {len(runs)} runs have a record in {out}.")
    if unfinished:
        _say_needs(unfinished, devices, memory_limit(device))
    if dry_run:
        return []

    queue = Queue([job for job in unfinished if not job.data.problem], devices, _say)
    seconds_left = None
    if queue.waiting:
        with stoppable(lambda: True), locked(out):
            seconds_left = _work_through(queue, deadline, progress)
    for study in dict.fromkeys(job.study for job in runs if job.study in TABLES):
        _say_table(study, out)
    without_data = [job for job in unfinished if job.data.problem]
    done = sum(job.record.exists() for job in runs)
    left = len(runs) - done - len(without_data) - len(queue.failed)
    counts = {"without their data": len(without_data), "failed": len(queue.failed), "left": left}
    others = "".join(f", {count} {state}" for state, count in counts.items() if count)
    _say(f"\n{done} of {len(runs)} runs done{others}.")
    if left:
        rest = (
            f" At this pace the rest needs about {duration(seconds_left)}." if seconds_left else ""
        )
        _say(f"The time is up.{rest} Repeat the command to resume.")
    return [str(job) for job in queue.failed + without_data]


def _work_through(queue: Queue, deadline: float, progress: bool) -> float | None:
    """Run the queue under a progress bar, and estimate the seconds that are left when it stops."""
    jobs, started = list(queue.waiting), time.monotonic()
    steps_before, work_before = sum(job.steps_done for job in jobs), _work(jobs)[0]
    seconds_left, to_stop = None, SAVING
    bar = tqdm(
        total=1.0,
        bar_format="{percentage:3.0f}%|{bar:15}| {desc}",
        disable=not progress,
        mininterval=0.5 if sys.stderr.isatty() else 30.0,
        miniters=0,
    )
    try:
        while time.monotonic() < deadline - to_stop and queue.advance():
            time.sleep(0.05)
            elapsed = time.monotonic() - started
            done, left = _work([job for job in jobs if job not in queue.failed])
            if done > work_before:
                seconds_left = elapsed * left / (done - work_before)
                steps = sum(job.steps_done for job in jobs) - steps_before
                to_stop = SAVING + min(1.5 * elapsed / max(steps, 1), 60)
            finished, job = sum(job.record.exists() for job in jobs), queue.busy[-1].job
            parts = [f"{finished} of {len(jobs)} runs"]
            if seconds_left:
                parts.append(f"about {duration(seconds_left)} left")
            step = f"step {job.steps_done:,} of {job.steps:,}"
            parts.append(f"{job.name}, {'scoring' if job.steps_done == job.steps else step}")
            bar.set_description_str("; ".join(parts), refresh=False)
            bar.update(done / (done + left or 1) - bar.n)
    finally:  # whatever ends this, the runs first save their work
        bar.close()
        queue.stop(min(SAVING + 60, deadline - time.monotonic()))
    return seconds_left


def _work(jobs: list[Job]) -> tuple[int, int]:
    """Return the work that is done and the work that is left, in bytes of memory times steps."""
    done = sum(job.memory * job.steps_done for job in jobs)
    return done, sum(job.memory * job.steps for job in jobs) - done


def _listing(jobs: list[Job]) -> str:
    rows = [
        {
            "study": job.study,
            "row": job.name,
            "seed": job.settings.seed,
            "data": job.data.name,
            "steps": "?" if job.data.problem else f"{job.steps:,}",
            "GiB": f"{job.memory / 2**30:.1f}",
            "state": job.state,
        }
        for job in jobs
    ]
    return pd.DataFrame(rows, index=range(1, len(rows) + 1)).to_string() + "\n"


def _say_needs(jobs: list[Job], devices: list[Device], memory: int) -> None:
    for data in dict.fromkeys(job.data for job in jobs):
        own = [job for job in jobs if job.data is data]
        if data.problem:
            fault = "missing" if isinstance(data.problem, FileNotFoundError) else "damaged"
            _say(f"{data.name} is {fault}, so {len(own)} runs cannot start: {data.problem}")
            continue
        _say(f"{data.name}: {data.rows:,} training rows.")
        if data.images:
            each = sum(3 * size**2 for size in {job.settings.data.size for job in own})
            _say(f"The decoded images take {each * data.images / 1e9:.1f} GB of disk.")
    largest, first = max(job.memory for job in jobs), devices[0]
    where = f"Each of the {len(devices)} GPUs" if devices[1:] else f"The {first.kind} device"
    _say(
        f"The largest step needs about {largest / 2**30:.1f} GiB. {where} has "
        f"{memory / 2**30:.0f} GiB, and takes small runs {first.places} at a time."
    )


def _say_table(study: str, out: Path) -> None:
    """Show the rows of a paper's table that have records, as means over their seeds."""
    found, rows = table_records(study, out), {}
    for name, records in found.items():
        rows[name] = {"seeds": str(len(records))}
        for heading, values in pd.DataFrame(map(_measures, records)).items():
            mean = plus_minus(values, ".3f" if heading == "linear R2" else ".1f")
            rows[name][str(heading)] = mean.removesuffix(" (one run)")
    if rows:
        _say(f"\n{TABLES[study].title} ({study}): means of our runs, with 95% intervals over seeds")
        if changes := records[0].get("changes"):
            _say(f"These runs depart from the paper's settings: {changes}")
        _say(pd.DataFrame(rows).T.to_string())


def _measures(record: Record) -> dict[str, float]:
    metrics = record["metrics"]
    found = {"accuracy (%)": 100 * metrics["accuracy"]}
    if "mse" in metrics:
        return found | {"colour MSE": metrics["mse"], "linear R2": metrics["r2_linear"]}
    if len(record["groups"]) > 2:
        return found | {"equalized odds": 100 * metrics["equalized_odds"]}
    theirs = slide_measures(record["outcomes"].get("own", record["outcomes"]["plain"]))
    return found | {
        "parity gap": 100 * theirs["parity_gap"],
        "sum of both gaps": 100 * theirs["odds_sum"],
    }


def _say(line: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    tqdm.write(line.encode(encoding, "replace").decode(encoding))  # above the bar
    sys.stdout.flush()
