"""Every method trains on every data set, in both half precisions, and no step waits."""

import gc
import os
import weakref
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fare_lib import Encoder, fit, load_fitted
from fare_lib.baselines import BASELINES
from fare_lib.cli import main
from fare_lib.data import compas
from fare_lib.experiments import load_splits, preset_settings, run
from fare_lib.experiments.settings import RUN_METHODS
from fare_lib.experiments.tasks import TASKS
from fare_lib.numerics import seeded
from fare_lib.pretrained import extract
from fare_lib.studies.reproducing.worker import Follow
from fare_lib.training import Schedule, StepModule, embed
from tests.fitting.people import SMOKE, people
from tests.gpu.simulated import simulated_cuda

pytestmark = pytest.mark.usefixtures(
    "drawn_celeba", "drawn_annotations", "stand_in_backbone", "quick_probes"
)

EXTRAS = {
    "penalties": ("kde-fare", {"leak_weight": 1, "kernel_leak_weight": 1, "adversary_weight": 1}),
    "reweighting": ("infonce", {"top_k": 0.5}),
    "trained adversary": ("infonce", {"adversary_weight": 1, "adversary_steps": 2}),
    "all labelled rows": ("infonce", {"top_k": 0.5, "top_k_all": True}),
}
CASES = {method: (method, {}) for method in RUN_METHODS} | EXTRAS
REFUSED = {("colormnist", method) for method in ("vfae", "hardt", "tac")}
REFUSED |= {(experiment, "faircl") for experiment in TASKS if experiment != "colormnist"}
REFUSED |= {("celeba-wide", case) for case in (*BASELINES, "reweighting", "all labelled rows")}


@pytest.fixture(autouse=True)
def drawn_compas(monkeypatch):
    """COMPAS may not be shipped, so rows of its form stand in for it."""
    rng, words = np.random.default_rng(0), compas._WORDS
    task = TASKS["compas"]
    columns = [*task.numbers, *task.categories, *task.attributes]
    rows = pd.DataFrame({name: rng.choice(words.get(name, (0, 1)), 96) for name in columns})
    rows[compas.LABEL] = np.arange(96) % 2
    rows["race"] = ["Other", "Other", "African-American"] * 32
    monkeypatch.setattr(task, "read", lambda split: rows)


def tiny(experiment, method, **changes):
    """Three steps, of which the last two may not wait."""
    small = {"rows": 96, "batch_size": 32, "epochs": 1, "score_every": None}
    if experiment == "adult":  # with fewer rows, a group lacks a label
        small |= {"rows": 288, "batch_size": 96}
    return preset_settings(experiment, method, "smoke", **small | changes)


def assert_trained_on_the_gpu(result):
    assert result.record["hardware"]["device"] == torch.cuda.get_device_name()
    assert all(np.isfinite(entry["loss"]) for entry in result.record["history"])
    assert all(np.isfinite(array).all() for array in result.embeddings.values())
    for module in filter(None, (result.encoder, result.criterion)):
        assert all(tensor.is_cpu for tensor in module.state_dict().values())


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("experiment", TASKS)
def test_every_method_on_every_data_set(steps, experiment, case):
    method, changes = CASES[case]
    if (experiment, case) in REFUSED:
        with pytest.raises(ValueError, match="top_k needs" if changes else f"{method} needs"):
            run(tiny(experiment, method, **changes), progress=False)
        return
    assert_trained_on_the_gpu(run(tiny(experiment, method, **changes), progress=False))
    if method != "untrained":
        steps()


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("fare", {"optimizer": "lars", "interpolation": "bicubic", "blur": True}),
        ("infonce", {"top_k": 0.5}),
        ("group-dro", {"known": 0.5, "guess_groups": True}),
        ("kde-fare", {"known": 0.5, "missing": True}),
    ],
)
def test_faces_that_do_not_fit_are_streamed_without_a_wait(steps, small_card, method, changes):
    settings = tiny("celeba", method, **changes)
    faces = load_splits(settings)[0].to(torch.device("cuda"))
    assert faces.resident is None and faces.stream
    assert_trained_on_the_gpu(run(settings, progress=False))
    steps()


def test_streamed_and_resident_faces_give_the_same_views(cuda, monkeypatch):
    faces = load_splits(tiny("celeba", "fare"))[0].subset(slice(3, None, 2))
    with monkeypatch.context() as crowded:
        crowded.setattr("fare_lib.data.celeba.RESIDENT_SHARE", 0)
        streamed = faces.to(cuda)
    resident = faces.to(cuda)
    assert resident.resident.is_cuda and streamed.resident is None
    batches = torch.randperm(len(faces), generator=seeded(0)).split(8)
    indices = [rows.to(cuda) for rows in batches]
    for rows, index in zip(batches, indices, strict=True):  # more than it keeps
        streamed.stream.start(rows, index)
    for rows, index in zip(batches, indices, strict=True):
        for data in (resident, streamed):
            found, wanted = data.views(index, seeded(1)).cpu(), faces.views(rows, seeded(1))
            torch.testing.assert_close(found, wanted, atol=1e-4, rtol=0)


def test_faces_stay_on_the_card_between_a_workers_runs_and_no_longer(cuda, tmp_path):
    follow, uploads = Follow(), []
    follow.work = tmp_path
    for method in ("fare", "infonce"):
        run(tiny("celeba", method), progress=False, callbacks=[follow])
        uploads.append(weakref.ref(follow.data_on_device.resident))
    assert uploads[0]() is uploads[1]() is not None
    others = load_splits(tiny("celeba", "fare"))[0].subset(slice(1, None)).to(cuda)
    assert others.resident is not uploads[0]()
    del follow
    gc.collect()
    assert uploads[0]() is None


@pytest.mark.parametrize("fails", [False, True])
def test_a_run_leaves_the_process_as_it_found_it(cuda, fails):
    def state():
        backends = torch.backends.cudnn.conv, torch.backends.cuda.matmul
        precisions = [backend.fp32_precision for backend in backends]
        cudnn = torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32
        return cudnn, precisions, os.environ.get("CUDA_DEVICE_ORDER")

    before, settings = state(), tiny("colormnist", "fare", learning_rate=1e30 if fails else 1e-3)
    with pytest.raises(FloatingPointError) if fails else nullcontext():
        assert run(settings, progress=False).record["precision"].endswith("16-mixed")
    assert state() == before


def test_float32_features_are_computed_without_tf32(cuda, monkeypatch):
    seen, encoder = set(), Encoder("cnn").to(cuda)
    encoder.register_forward_hook(lambda *_: seen.add(torch.backends.cudnn.conv.fp32_precision))
    monkeypatch.setattr("fare_lib.pretrained._model", lambda backbone, size: encoder)
    extract("resnet18", torch.zeros(2, 3, 32, 32, device=cuda))
    embed(encoder, load_splits(tiny("colormnist", "fare"))[1])
    assert seen == {"ieee"} and torch.backends.cudnn.conv.fp32_precision == "tf32"


def test_the_celeba_paper_preset_trains_and_is_scored(steps):
    small = {"size": 8, "rows": 64, "batch_size": 32, "epochs": 1, "score_every": 1}
    result = run(preset_settings("celeba", "sparse-fare", "paper", **small), progress=False)
    assert result.record["history"][-1]["outcomes"] == result.record["outcomes"]
    assert_trained_on_the_gpu(result)
    steps()


def test_the_papers_augmentation_takes_at_most_200_operations():
    faces = load_splits(preset_settings("celeba", "fare", "paper", size=16))[0]
    with simulated_cuda() as card:
        faces, index = faces.to(torch.device("cuda")), torch.arange(512, device="cuda") % 96
        faces.views(index, seeded(0))  # the first call also makes the blur's constants
        card.operations.clear()
        faces.views(index, seeded(1))
    assert 100 < card.operations.total() <= 200


@pytest.mark.parametrize("optimizer", ["adam", "lars"])
def test_an_overflow_skips_a_step_and_scaling_changes_nothing_else(cuda, optimizer):
    def descend(factors, scaler):
        weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]).to(cuda))
        descent = Schedule(optimizer=optimizer, learning_rate=0.1).build_optimizer([weight])
        for factor in factors:
            descent.zero_grad()
            scaler.scale(factor * weight.square().sum()).backward()
            scaler.step(descent)
            scaler.update()
        return weight.detach().cpu()

    scaled = descend([torch.inf, 1, torch.inf, 2], torch.amp.GradScaler("cuda"))
    torch.testing.assert_close(scaled, descend([1, 2], torch.amp.GradScaler(enabled=False)))
    assert (scaled < torch.tensor([3.0, 4.0])).all()


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_run_resumes_on_another_device(steps, tmp_path, monkeypatch, first, second):
    settings = tiny("colormnist", "fare", rows=64, epochs=2)
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr(StepModule, "on_train_epoch_start", only_the_first_epoch)
        run(settings, tmp_path / "run", progress=False, accelerator=first)
    record = run(settings, tmp_path / "run", progress=False, accelerator=second).record
    assert record["time"]["resumed"] and len(record["history"]) == 2
    steps()


def only_the_first_epoch(module, start=StepModule.on_train_epoch_start):
    if module.current_epoch:
        raise ZeroDivisionError
    start(module)


@pytest.mark.parametrize("kind", ["table", "embeddings", "pixels"])
def test_fit_and_embed(steps, tmp_path, kind):
    table, rng = people(72).assign(file=lambda t: t["name"] + ".png"), np.random.default_rng(0)
    given, options = {}, SMOKE
    if kind == "embeddings":
        given = {"embeddings": rng.normal(size=(len(table), 8))}
    elif kind == "pixels":
        for file in table["file"]:
            Image.fromarray(rng.integers(255, size=(9, 9, 3), dtype=np.uint8)).save(tmp_path / file)
        given, options = (
            {"images": tmp_path},
            options | {"image_column": "file", "method": "kde-fare", "batch_size": 16},
        )
    result = fit(table, sensitive="sex", out=tmp_path / "out", **given, **options)
    assert result.record["hardware"]["device"] == torch.cuda.get_device_name()
    h = load_fitted(tmp_path / "out").embed(table, **given)
    assert np.isfinite(h).all() and np.array_equal(h, result.encoder.embed(table, **given))
    if kind == "pixels":  # the others train no network
        steps()


@pytest.mark.parametrize(("accelerator", "wanted"), [("auto", "cuda"), ("cpu", "cpu")])
def test_a_pretrained_backbone_runs_in_float32_where_it_is_told_to(
    cuda, tmp_path, monkeypatch, accelerator, wanted
):
    seen, model = set(), torch.nn.Sequential(torch.nn.Conv2d(3, 384, 28, 99), torch.nn.Flatten())
    model.register_forward_hook(lambda _, __, out: seen.add((out.device.type, out.dtype)))
    model.insert(0, torch.nn.AdaptiveAvgPool2d(28))
    monkeypatch.setattr("fare_lib.pretrained._model", lambda backbone, size: model)
    monkeypatch.setattr("fare_lib.data.features.extract", extract)
    run(tiny("celeba-adapter", "untrained"), progress=False, accelerator=accelerator)

    table = people(64).assign(file="one.png")
    for number in range(len(table)):
        table.loc[number, "file"] = f"{number}.png"
        Image.new("RGB", (9, 9), (4 * number, 99, 0)).save(tmp_path / f"{number}.png")
    table.to_csv(rows := tmp_path / "rows.csv", index=False)
    shared = [str(rows), "--images", str(tmp_path), "--accelerator", accelerator, "--out"]
    own = ["--image-column=file", "--sensitive=sex", "--backbone=dinov2-small", "--preset=smoke"]
    own += ["--set=size=28", "--method=leace"]
    assert main(["fit", *shared, str(tmp_path / "out"), *own]) in (3, 4)  # too few rows to pass
    assert main(["embed", str(tmp_path / "out"), *shared, str(tmp_path / "h.npy")]) == 0
    assert seen == {(wanted, torch.float32)}
