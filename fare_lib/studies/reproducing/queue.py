"""A queue of runs, and the processes that take them from it."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass

import torch

from fare_lib.memory import memory_limit
from fare_lib.studies.reproducing.plan import Job

COMMAND = (sys.executable, "-P", "-m", "fare_lib.studies.reproducing.worker")
#: In a run's folder: all that it printed, the step that it has reached, and why it failed.
LOG, STEP, FAILURE = "log.txt", "step.txt", "failure.txt"
#: A run whose step needs fewer bytes than this may share a device.
SMALL = 2**30
#: The memory for a small run that trains and one that is scored, with their data and libraries.
PLACE = 4 * 2**30


@dataclass(frozen=True)
class Device:
    """A GPU or the CPU, with ``places`` for small runs. A large run takes them all."""

    kind: str
    places: int
    threads: int
    gpu: str | None = None

    def places_for(self, job: Job) -> int:
        """Count the places that a run takes."""
        return 1 if job.memory < SMALL else self.places


def find_devices(kind: str, places: int | None) -> list[Device]:
    """Return every GPU that this process may use, or else the one device.

    Unless ``places`` is given, a GPU has as many as its memory, and its share of the machine's
    cores and memory, have room for.
    """
    threads = torch.get_num_threads()
    if kind != "cuda":
        return [Device(kind, places or 1, threads)]
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else map(str, range(count))
    threads, host = max(1, threads // count), memory_limit(torch.device("cpu")) // count
    devices = []
    for index, name in enumerate(names):
        room = min(memory_limit(torch.device(kind, index)), host) // PLACE
        devices.append(Device(kind, places or max(1, min(threads, room)), threads, name.strip()))
    return devices


class Worker:
    """A process that takes one run after another, so that its data stay on the device."""

    def __init__(self, device: Device, job: Job) -> None:
        self.device, self.job, self.places = device, job, device.places_for(job)
        environment = os.environ | {
            "OMP_NUM_THREADS": str(max(1, device.threads * self.places // device.places)),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),  # the same library
            "LOCAL_RANK": "0",  # whatever started the command, this is its run's only process
            "RANK": "0",
        }
        if device.gpu:
            environment["CUDA_VISIBLE_DEVICES"] = device.gpu
        with (job.work / LOG).open("ab") as log:
            self.process = subprocess.Popen(
                COMMAND, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0
            )
        assert self.process.stdin
        self.orders = self.process.stdin

    def take(self, job: Job) -> None:
        """Start a run."""
        self.job = job
        order = {"settings": asdict(job.settings), "accelerator": self.device.kind}
        order |= {"work": str(job.work), "record": str(job.record)}
        order["notes"] = {"row": job.name, "changes": job.changes}
        with suppress(OSError):  # a process that has died is reported as a failed run
            self.orders.write(f"{json.dumps(order)}\n".encode())

    @property
    def is_scoring(self) -> bool:
        """Whether its run has left the GPU to the next one, and is being scored on the CPU."""
        return self.device.kind != "cpu" and self.job.steps_done == self.job.steps

    def failure(self) -> str:
        """Say why its process ended without a result."""
        if (self.job.work / FAILURE).exists():
            return (self.job.work / FAILURE).read_text(encoding="utf-8")
        status = self.process.returncode
        if status == -9:
            return "its process was killed, perhaps for lack of memory"
        lines = (self.job.work / LOG).read_text(errors="replace").strip().splitlines()
        return " ".join([f"its process ended with status {status}.", *lines[-1:]])


class Queue:
    """Runs jobs in their order, and tells ``say`` of each one that ends.

    Attributes:
        failed: The jobs that ended without a record, or that a fault of their study held back.
    """

    def __init__(self, jobs: list[Job], devices: list[Device], say: Callable[[str], None]) -> None:
        self.waiting, self.devices, self.say = list(jobs), devices, say
        self.workers: list[Worker] = []
        self.busy: list[Worker] = []
        self.failed: list[Job] = []
        self._methods_by_fault: dict[str, set[str]] = {}

    def advance(self) -> bool:
        """Take note of what has ended, start what fits, and say whether anything is running."""
        self._collect()
        for worker in self.workers:  # an idle one is worth its memory only for its own study
            wanted = self.waiting and self._suits(worker, self.waiting[0])
            if worker not in self.busy and not wanted:
                worker.orders.close()
        while self.waiting and (device := self._device_for(self.waiting[0])):
            self._start(self.waiting.pop(0), device)
        return bool(self.busy)

    def stop(self, seconds: float) -> None:
        """Ask the runs to save their work, and kill those that have not in time."""
        deadline = time.monotonic() + seconds
        try:
            for worker in self.workers:
                worker.orders.close()
            for worker in self.workers:
                with suppress(subprocess.TimeoutExpired):
                    worker.process.wait(max(0, deadline - time.monotonic()))
        finally:
            for worker in self.workers:
                worker.process.kill()  # files are written atomically, so they stay whole
                worker.process.wait()
        self._collect()

    def _suits(self, worker: Worker, job: Job) -> bool:
        alike = worker.job.study == job.study and worker.places == worker.device.places_for(job)
        return alike and not worker.orders.closed and worker.process.poll() is None

    def _device_for(self, job: Job) -> Device | None:
        """Return the emptiest device with room. It has as many places again for scoring."""
        taken = {}
        for device in self.devices:
            own = [worker for worker in self.busy if worker.device == device]
            places = device.places_for(job) + sum(worker.places for worker in own)
            scoring = sum(worker.places for worker in own if worker.is_scoring)
            if places - scoring <= device.places and places <= 2 * device.places:
                taken[device] = places
        return min(taken, key=taken.__getitem__, default=None)

    def _start(self, job: Job, device: Device) -> None:
        job.work.mkdir(parents=True, exist_ok=True)
        for name in (STEP, FAILURE):
            (job.work / name).unlink(missing_ok=True)
        for worker in self.workers:
            if worker.device == device and worker not in self.busy and self._suits(worker, job):
                break
        else:
            worker = Worker(device, job)
            self.workers.append(worker)
        worker.take(job)
        self.busy.append(worker)

    def _collect(self) -> None:
        for worker in list(self.busy):
            job, has_ended = worker.job, worker.process.poll() is not None
            with suppress(OSError, ValueError):  # not yet written, or being written
                job.steps_done = int((job.work / STEP).read_text())
            if job.record.exists():
                self.busy.remove(worker)
                (job.work / "embeddings.npz").unlink(missing_ok=True)  # up to 400 MB
                self.say(f"Finished {job}")
            elif has_ended:
                self.busy.remove(worker)
                if (job.work / FAILURE).exists() or not worker.orders.closed:
                    self._fail(job, worker.failure())

    def _fail(self, job: Job, reason: str) -> None:
        self.failed.append(job)
        self.say(f"FAILED {job}: {reason}\n  See {job.work / LOG}")
        if (job.work / STEP).exists():
            return
        # What stops two methods alike before their first step lies in the machine or the data.
        methods = self._methods_by_fault.setdefault(reason, set())
        methods.add(job.settings.method)
        others = [other for other in self.waiting if other.study == job.study]
        if len(methods) > 1 and others:
            self.say(f"This fault is not one method's, so the rest of {job.study} is not started.")
            self.failed += others
            self.waiting = [other for other in self.waiting if other.study != job.study]
