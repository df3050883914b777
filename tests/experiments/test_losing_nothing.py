"""Runs and fits replace nothing unasked, stop with a way to go on, and refuse what cannot fit."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from PIL import Image

from fare_lib import ContrastiveLoss, Weighting, fit
from fare_lib.cli import main
from fare_lib.data import load_adult
from fare_lib.experiments import load_record, preset_settings, record_path, run, sweep
from fare_lib.experiments.tasks import TASKS
from fare_lib.fitting import judge
from fare_lib.fitting import run as fitting
from fare_lib.folders import locked
from fare_lib.records import write_record
from fare_lib.stopping import Stopped
from fare_lib.training import StepModule
from tests.fitting.people import SMOKE, people

QUIET = {"progress": False, "accelerator": "cpu"}
RUN = ["run", "adult", "--preset=smoke", "--set=rows=256", "--quiet", "--out"]
needs_sigterm = pytest.mark.skipif(os.name == "nt", reason="Windows ends a process at once")


def tiny(method="fare", **changes):
    return preset_settings("adult", method, "smoke", **{"rows": 256, "batch_size": 64} | changes)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class At(Callback):
    """Calls a function during one step."""

    def __init__(self, step, action):
        self.step, self.action, self.steps = step, action, 0

    def on_train_batch_start(self, trainer, *arguments):
        self.steps += 1
        if trainer.global_step + 1 == self.step:
            self.action()


def terminate(*arguments):
    signal.raise_signal(signal.SIGTERM)


@pytest.fixture
def pixel_fit(tmp_path):
    rng, table = np.random.default_rng(0), people(72).assign(file=lambda t: t["name"] + ".png")
    for file in table["file"]:
        Image.fromarray(rng.integers(255, size=(9, 9, 3), dtype=np.uint8)).save(tmp_path / file)
    options = {"images": tmp_path, "image_column": "file", "preset": "smoke", **QUIET}
    return lambda out, **more: fit(table, sensitive="sex", out=tmp_path / out, **options, **more)


@pytest.mark.parametrize("name", ["embeddings.npz", "encoder.safetensors", "result.json"])
def test_somebodys_file_is_not_replaced(tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert main([*RUN, str(tmp_path)]) == 1
    assert f"already holds {name}" in capsys.readouterr().err
    assert contents(tmp_path) == {name: b"mine"}


def test_a_second_run_or_fit_is_refused_while_the_first_goes_on(tmp_path):
    def intrude():
        with pytest.raises(FileExistsError, match="in use by another run"):
            run(tiny("infonce"), tmp_path, overwrite=True, **QUIET)
        with pytest.raises(FileExistsError, match="in use by another run"):
            fit(people(), sensitive="sex", out=tmp_path, **SMOKE)

    run(tiny(), tmp_path, callbacks=[At(2, intrude)], **QUIET)
    assert load_record(tmp_path)["label"] == "fare" and len(contents(tmp_path)) == 3


def test_a_lock_file_that_a_killed_run_left_stops_nobody(tmp_path):
    for name in (".fare.lock", ".checkpoint-0123456789-77.partial.safetensors"):
        (tmp_path / name).touch()
    with locked(tmp_path):
        pass
    assert not contents(tmp_path)


def test_a_run_never_mixes_with_a_fit(tmp_path, capsys):
    fit(people(), sensitive="sex", out=tmp_path, **SMOKE)
    before = contents(tmp_path)
    assert main([*RUN, str(tmp_path), "--overwrite"]) == 1
    assert "result of fare fit" in capsys.readouterr().err and contents(tmp_path) == before


@needs_sigterm
@pytest.mark.parametrize("step", [1, 3, 4, 6, 8])  # four steps an epoch
@pytest.mark.parametrize("changes", [{}, {"top_k": 0.5, "optimizer": "lars"}])
def test_sigterm_loses_no_step_and_the_run_ends_as_an_unbroken_one(tmp_path, step, changes):
    settings = tiny("fair-infonce", clusters=None, protected="age", **changes)
    whole = run(settings, **QUIET)
    assert whole.record["history"][0]["left_out"] > 0  # so the counts must survive too
    with pytest.raises(Stopped, match="SIGTERM.*to resume"):
        run(settings, tmp_path, callbacks=[At(step, terminate)], **QUIET)
    resumed = run(settings, tmp_path, callbacks=[counter := At(0, None)], **QUIET)
    assert counter.steps == 8 - step and resumed.record["history"] == whole.record["history"]
    states = resumed.encoder.state_dict(), whole.encoder.state_dict()
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@needs_sigterm
@pytest.mark.parametrize(
    ("target", "advice"),
    [
        ("fare_lib.experiments.runner.build_module", "to start again"),
        ("fare_lib.training.StepModule.on_train_epoch_start", "to resume"),
        ("fare_lib.experiments.runner.embed_splits", "to resume"),
    ],
)
def test_sigterm_at_any_stage_gives_a_status_and_advice(
    tmp_path, monkeypatch, capsys, target, advice
):
    start = StepModule.on_train_epoch_start
    monkeypatch.setattr(target, lambda module, *_: (terminate(), start(module)))
    assert main([*RUN, str(tmp_path)]) == 128 + signal.SIGTERM
    assert advice in capsys.readouterr().err and not (tmp_path / "result.json").exists()


@needs_sigterm
def test_sigterm_during_a_fit(tmp_path, monkeypatch, pixel_fit):
    monkeypatch.setattr(StepModule, "on_after_backward", terminate)
    monkeypatch.setattr(fitting, "erase", lambda *_, **__: terminate())
    with pytest.raises(Stopped, match="to start again") as stop:
        fit(people(), sensitive="sex", out=tmp_path / "table", **SMOKE)
    assert stop.value.code and not (tmp_path / "table").exists()
    with pytest.raises(Stopped, match="to resume"):
        pixel_fit("pixels")


def test_ctrl_c_is_not_swallowed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        StepModule, "on_after_backward", lambda _: signal.raise_signal(signal.SIGINT)
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        assert main([*RUN, str(tmp_path)]) == 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGINT, before)
    assert "interrupted" in capsys.readouterr().err


def test_a_checkpoint_cut_short_is_named_with_the_way_out(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run(tiny(), tmp_path, callbacks=[At(6, lambda: 1 / 0)], **QUIET)
    (checkpoint,) = tmp_path.iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"{checkpoint.name} is damaged.*delete it.*--overwrite"):
        run(tiny(), tmp_path, **QUIET)
    with pytest.warns(RuntimeWarning, match="starts again"):
        assert not run(tiny(), tmp_path, overwrite=True, **QUIET).record["time"]["resumed"]


def test_a_checkpoint_of_other_data_is_refused(tmp_path, drawn_celeba):
    settings = preset_settings("celeba", "infonce", "smoke", batch_size=48, score_every=None)
    with pytest.raises(ZeroDivisionError):
        run(settings, tmp_path / "run", callbacks=[At(3, lambda: 1 / 0)], **QUIET)
    partitions = Path(os.environ["FARE_DATA"], "celeba", "list_eval_partition.txt")
    table = partitions.with_name("list_attr_celeba.txt")
    table.write_text(table.read_text().replace("-1", " 1", 1))  # as many rows, and one other label
    with pytest.raises(ValueError, match="is from other data"):
        run(settings, tmp_path / "run", **QUIET)
    partitions.write_text(partitions.read_text().replace(" 0", " 2", 8))
    with pytest.raises(ValueError, match="trained on 96 rows, and the data now have 88"):
        run(settings, tmp_path / "run", **QUIET)


def test_a_crash_in_a_pixel_fits_last_audit_costs_no_training(
    tmp_path, monkeypatch, pixel_fit, brief
):
    whole, audits = pixel_fit("whole"), iter([judge.audit, lambda *_, **__: 1 / 0])
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(judge, "audit", lambda *a, **k: next(audits)(*a, **k))
        pixel_fit("broken")
    shutil.copytree(tmp_path / "broken", tmp_path / "cut")
    monkeypatch.setattr(StepModule, "training_step", lambda *_: pytest.fail("it trained again"))
    resumed = pixel_fit("broken").record
    assert (resumed["after"], resumed["history"]) == (
        whole.record["after"],
        whole.record["history"],
    )
    assert len(contents(tmp_path / "broken")) == 3

    next((tmp_path / "cut").iterdir()).write_bytes(b"short")
    with pytest.raises(ValueError, match="is damaged.*--overwrite"):
        pixel_fit("cut")


def manhattan(power=1.0):
    class Manhattan(Weighting):
        def __init__(self):
            super().__init__(1)
            self.scale = torch.nn.Parameter(torch.ones(()))

        def logits(self, z):
            return -self.scale * (z - z.T).abs() ** power

    return ContrastiveLoss(Manhattan())


def test_a_students_criterion_has_its_own_records_and_starts_afresh_for_each_seed(tmp_path):
    runs, mine = [tiny("infonce", seed=seed) for seed in (0, 1)], manhattan()
    options = {"work": tmp_path / "work", **QUIET}
    both = sweep(runs, tmp_path / "a", criterion=mine, **options)
    assert [record["label"] for record in both] == ["Manhattan"] * 2
    assert sweep(runs[:1], tmp_path / "a", **options)[0]["label"] == "infonce"
    assert mine.weighting.scale == 1 and both[0]["history"][-1]["scale"] != 1
    (alone,) = sweep(runs[1:], tmp_path / "b", criterion=lambda _: manhattan(), **options)
    assert alone["history"] == both[1]["history"]
    assert sweep(runs, tmp_path / "a", criterion=manhattan(), reuse=True, **options) == both


def test_a_students_code_is_trained_again_and_its_earlier_record_stays(tmp_path):
    runs, options = [tiny("infonce", protected="age")], {"work": tmp_path / "work", **QUIET}
    first, second = (sweep(runs, tmp_path, criterion=manhattan(p), **options) for p in (1, 2))
    assert first[0]["history"] != second[0]["history"]
    assert [*first, *second] == [load_record(p) for p in sorted(tmp_path.glob("*.json"))[::-1]]
    assert sweep(runs, tmp_path, criterion=manhattan(), reuse=True, **options) == second
    for reuse, steps in ((False, 8), (False, 8), (True, 0)):
        sweep(runs, tmp_path, callbacks=[counter := At(0, None)], reuse=reuse, **options)
        assert counter.steps == steps


def test_a_custom_record_under_a_methods_name_is_not_taken_for_that_method(tmp_path):
    record = run(tiny("infonce"), criterion=manhattan(), **QUIET).record
    write_record(path := record_path(tiny("infonce"), tmp_path), record)
    (found,) = sweep([tiny("infonce")], tmp_path, work=tmp_path / "work", **QUIET)
    assert found["label"] == "infonce" and load_record(path) == record


def test_a_sweep_takes_no_record_from_other_data_and_replaces_none(tmp_path, monkeypatch):
    runs, options = [tiny("untrained")], {"work": tmp_path / "work", **QUIET}
    ours = sweep(runs, tmp_path, **options)
    with monkeypatch.context() as other, pytest.warns(RuntimeWarning, match="another copy"):
        other.setattr(TASKS["adult"], "read", lambda split: load_adult(split)[::-1])
        theirs = sweep(runs, tmp_path, **options)
        assert theirs[0]["data"] != ours[0]["data"] and sweep(runs, tmp_path) == theirs
    with pytest.warns(RuntimeWarning, match="another copy"):
        assert sweep(runs, tmp_path) == ours


def test_finished_runs_need_no_data(tmp_path, drawn_celeba):
    runs = [preset_settings("celeba", "untrained", "smoke")]
    records = sweep(runs, tmp_path / "records", work=tmp_path / "work", **QUIET)
    shutil.rmtree(tmp_path / "data" / "celeba")
    assert sweep(runs, tmp_path / "records") == records


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("epoch=3", "epochs"), ("temprature=1", "temperature"), ("negative=3", "negatives")],
)
def test_a_misspelt_setting_gets_the_nearest_name(tmp_path, capsys, typed, meant):
    for command in (
        RUN,
        ["fit", "absent.csv", "--images=.", "--image-column=file", "--sensitive=sex", "--out"],
    ):
        assert main([*command, str(tmp_path), "--set", typed]) == 1
        assert f"Did you mean {meant!r}?" in capsys.readouterr().err


def test_what_cannot_fit_is_refused_before_any_work(monkeypatch, pixel_fit):
    monkeypatch.setattr("fare_lib.memory.memory_limit", lambda device: 2**30)
    monkeypatch.setattr(judge, "audit", lambda *_, **__: pytest.fail("it began"))
    for changes in ({"method": "fair-infonce"}, {"kernel_leak_weight": 1}):
        with pytest.raises(MemoryError, match="batch of 20,000 needs about .* lower batch_size"):
            run(tiny(rows=None, batch_size=20_000, **changes), **QUIET)
    with pytest.raises(MemoryError, match="lower batch_size"):
        pixel_fit("large", encoder="resnet18", size=512)
    assert run(tiny(batch_size=20_000), **QUIET).record["history"]  # 256 rows make a small batch


def test_an_allocation_that_fails_all_the_same_gets_advice():
    with pytest.raises(MemoryError, match="ran out; lower batch_size"):
        run(tiny(), callbacks=[At(1, lambda: torch.empty(2**58))], **QUIET)
