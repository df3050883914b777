import json
import sys
import time
from pathlib import Path

import pytest
import torch

from fare_lib.experiments import preset_settings
from fare_lib.studies.reproducing.plan import Data, Job
from fare_lib.studies.reproducing.queue import SMALL, STEP, Device, Queue, find_devices

GIB = 2**30


@pytest.fixture
def queued(tmp_path, monkeypatch):
    """Queue runs, each given as a method, its memory and perhaps its study, on stand-in workers."""
    stand_in = str(Path(__file__).with_name("stand_in.py"))
    monkeypatch.setattr("fare_lib.studies.reproducing.queue.COMMAND", (sys.executable, stand_in))
    queues = []

    def job(seed, method, memory, study="s"):
        settings = preset_settings("adult", method, "smoke", seed=seed)
        return Job(study, method, settings, tmp_path, Data("adult", 1024), memory)

    def make(devices, *kinds):
        jobs, said = [job(seed, *kind) for seed, kind in enumerate(kinds)], []
        queues.append(Queue(jobs, devices, said.append))
        queues[-1].advance()
        return queues[-1], jobs, said

    yield make
    for queue in queues:
        queue.stop(0)


def running(queue):
    return [worker.job for worker in queue.busy]


def finish(queue, job):
    """End a run, and return where it ran."""
    (job.work / "finish").touch()
    advance_until(queue, lambda: job not in running(queue))
    return json.loads(job.record.read_text())


def advance_until(queue, happened):
    give_up = time.monotonic() + 300  # only so that a fault cannot hang the tests
    while not happened():
        assert time.monotonic() < give_up
        time.sleep(0.01)
        queue.advance()


def reach_the_last_step(queue, job):
    (job.work / STEP).write_text(str(job.steps))
    queue.advance()


def test_each_gpu_takes_one_large_run_or_several_small_ones_in_their_order(queued):
    large, small = ("fare", SMALL), ("fare", 1)
    gpus = [Device("cuda", 2, 1, gpu) for gpu in "57"]
    queue, jobs, _ = queued(gpus, large, large, small, small, large, small)
    assert running(queue) == jobs[:2]
    assert finish(queue, jobs[1])["gpu"] == "7" and running(queue) == [jobs[0], *jobs[2:4]]
    assert finish(queue, jobs[2])["gpu"] == "7" and running(queue) == [jobs[0], jobs[3]]
    assert finish(queue, jobs[0])["gpu"] == "5" and running(queue) == jobs[3:]


def test_a_gpu_trains_while_a_run_is_scored_and_its_processes_are_used_again(queued):
    queue, jobs, _ = queued([Device("cuda", 4, 1, "0")], *[("fare", SMALL)] * 4)
    assert running(queue) == jobs[:1]
    reach_the_last_step(queue, jobs[0])
    assert running(queue) == jobs[:2]
    reach_the_last_step(queue, jobs[1])
    assert running(queue) == jobs[:2], "scoring cannot pile up"
    processes = [finish(queue, job)["process"] for job in jobs]
    assert processes[2] == processes[0] and len(set(processes)) == 2


def test_the_cpu_scores_a_run_before_it_starts_the_next(queued):
    queue, jobs, _ = queued([Device("cpu", 1, 1)], ("fare", 1), ("fare", 1))
    reach_the_last_step(queue, jobs[0])
    assert running(queue) == jobs[:1]


def test_a_process_gives_back_its_memory_when_its_study_is_over(queued):
    queue, jobs, _ = queued([Device("cpu", 1, 1)], ("fare", 1), ("fare", 1, "other"))
    finish(queue, jobs[0])
    advance_until(queue, lambda: queue.workers[0].process.poll() == 0)
    assert running(queue) == jobs[1:] and not queue.failed


@pytest.mark.parametrize(
    ("cores", "card", "host", "places"),
    [(32, 80, 256, 16), (64, 16, 256, 4), (4, 80, 256, 2), (64, 80, 24, 3), (1, 2, 8, 1)],
)
def test_small_runs_share_a_card_as_memory_and_cores_allow(monkeypatch, cores, card, host, places):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    memory = {"cuda": card * GIB, "cpu": host * GIB}
    monkeypatch.setattr(
        "fare_lib.studies.reproducing.queue.memory_limit", lambda device: memory[device.type]
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 6")
    found = [(one.gpu, one.places) for one in find_devices("cuda", None)]
    assert found == [("3", places), ("6", places)]
    assert [one.places for one in find_devices("cuda", 7)] == [7, 7]
    assert [(one.gpu, one.places) for one in find_devices("cpu", None)] == [(None, 1)]


def test_failed_runs_are_reported_and_the_rest_go_on(queued):
    kinds = ("cclk", 1), ("cclk", 1), ("fair-infonce", 1), ("fare", 1)
    queue, jobs, said = queued([Device("cpu", 1, 1)], *kinds)
    advance_until(queue, lambda: running(queue) == jobs[3:])
    assert queue.failed == jobs[:3] and "no MPI library" in said[0]
    assert "status 3. ImportError: no torch" in said[2] and "log.txt" in said[2]


def test_a_fault_that_two_methods_share_holds_back_their_study_alone(queued):
    kinds = ("cclk", 1), ("infonce", 1), ("fare", 1), ("fare", 1), ("fare", 1, "other")
    queue, jobs, said = queued([Device("cpu", 1, 1)], *kinds)
    advance_until(queue, lambda: len(queue.failed) > 1)
    assert queue.failed == jobs[:4] and running(queue) == jobs[4:]
    assert "the rest of s is not started" in said[-1] and not jobs[2].work.exists()


def test_a_run_that_does_not_stop_in_time_is_killed_and_has_not_failed(queued):
    queue, jobs, _ = queued([Device("cpu", 1, 1)], ("fare", 1), ("fare", 1))
    queue.stop(0.1)
    assert queue.workers[0].process.poll() is not None
    assert not queue.failed and queue.waiting == jobs[1:]
