"""Apple's GPUs, spawned workers, and the tools that run the book."""

import pickle
from contextlib import chdir

import matplotlib.pyplot as plt
import nbformat
import pytest
import torch
from nbformat.v4 import new_code_cell, new_notebook, new_output
from torch.overrides import TorchFunctionMode

from fare_lib import make_loss
from fare_lib.data import Crop
from fare_lib.data.distort import Distortion
from fare_lib.devices import send
from fare_lib.experiments import load_splits, preset_settings
from fare_lib.experiments.assembly import build_module
from fare_lib.numerics import seeded
from tests.oracles import batch
from tools import book

EXPERIMENTS = ["colormnist", "celeba", "celeba-adapter", "adult"]
MPS = torch.device("mps")


class StandInMPS(TorchFunctionMode):
    """Meta tensors pose as Apple's: they give their device as MPS, and refuse to be float64.

    A copy that does not wait fails too.
    """

    def __torch_function__(self, function, types, arguments=(), options=None):
        def real(value):
            is_mps = isinstance(value, torch.device) and value.type == "mps"
            return torch.device("meta") if is_mps else value

        if (options or {}).get("non_blocking"):
            raise RuntimeError("the copy could read freed memory")
        if function is torch.Tensor.cpu and arguments[0].is_meta:
            return torch.zeros_like(arguments[0], device="cpu")
        options = {name: real(value) for name, value in (options or {}).items()}
        result = function(*map(real, arguments), **options)
        if isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64:
            raise TypeError(f"{function} put float64 on the device")
        return MPS if isinstance(result, torch.device) and result.type == "meta" else result


def test_nothing_is_copied_to_mps_without_waiting(form):
    name, options = form
    x, y = (torch.empty(32, 8, device="meta") for _ in range(2))
    with StandInMPS():
        assert send(torch.ones(2), MPS).device == MPS
        criterion = make_loss(name, 3, **options).fit(batch(32)[2]).to("meta")
        criterion.eager_checks = False
        assert criterion(x, y, batch(32)[2].float()).device == MPS


def test_float64_attributes_never_reach_mps(form):
    name, options = form
    z = batch(32)[2].detach().numpy()
    x, y = (torch.empty(32, 8, device="meta", requires_grad=True) for _ in range(2))
    with StandInMPS():
        criterion = make_loss(name, 3, **options).fit(z).to("meta")
        criterion.eager_checks = False
        criterion(x, y, z).backward()
    assert z.dtype == "float64" and x.grad.dtype == torch.float32


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_a_training_step_puts_no_float64_on_mps(experiment, drawn_celeba, stand_in_backbone):
    penalties = {"leak_weight": 1.0, "kernel_leak_weight": 1.0, "adversary_weight": 1.0}
    settings = preset_settings(experiment, "kde-fare", "smoke", rows=64, **penalties)
    data = load_splits(settings)[0]
    module = build_module(settings, data)
    module.criterion.fit(data.z).eager_checks, module.steps_per_epoch = False, lambda: 1
    with StandInMPS():
        moved, index = data.to(MPS), torch.arange(8)
        module.to("meta").loss(moved.views(index, seeded(0)), moved.z[index], [8]).backward()
    assert {part.grad.dtype for part in module.parameters()} == {torch.float32}


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_data_sets_pickle_for_spawned_workers(experiment, drawn_celeba, stand_in_backbone):
    data = load_splits(preset_settings(experiment, "infonce", "smoke", rows=64))[0]
    copy, index = pickle.loads(pickle.dumps(data)), torch.arange(8)
    assert copy.fingerprint() == data.fingerprint()
    assert torch.equal(copy.views(index, seeded(0)), data.views(index, seeded(0)))


def test_transforms_pickle_for_spawned_workers():
    transforms = Crop(0.5, degrees=15, flip=True), Distortion(colour_strength=0.5)
    images = torch.rand(4, 3, 32, 32, generator=seeded(0))
    views = [
        distort(crop(images, 32, seeded(1)), seeded(2))
        for crop, distort in (transforms, pickle.loads(pickle.dumps(transforms)))
    ]
    assert torch.equal(*views) and not torch.equal(views[0], images)


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


WITH_PRESETS = [path for path in book.chapters() if '"parameters"' in path.read_text("utf-8")]


@pytest.mark.parametrize("path", WITH_PRESETS, ids=lambda path: path.stem)
def test_a_chapter_refuses_a_misspelt_preset_in_its_first_cells(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)  # as a kernel does
    parameters, *cells = code_cells(path)
    assert "parameters" in parameters.metadata.tags
    names = {}
    exec(parameters.source, names)
    names["preset"] = "qiuck"  # where papermill puts it, without the seconds that a kernel takes
    refused = pytest.raises(ValueError, match="'qiuck'. Did you mean 'quick'.* smoke, quick")
    with chdir(path.parent), plt.rc_context(), refused:
        for cell in cells[:2]:
            exec(cell.source, names)


@pytest.mark.parametrize("path", book.chapters(), ids=lambda path: path.stem)
def test_a_chapter_asserts_its_numbers_and_nbval_meets_no_timing(path):
    cells = code_cells(path)
    assert any("assert" in cell.source for cell in cells)
    printed = [output.get("text", "") for cell in cells for output in cell.outputs]
    assert not any(mark in text for text in printed for mark in ("%|", "Wall time", "step/s"))


def test_progress_bars_and_timings_are_not_stored_but_warnings_are():
    bar, warning = "\rinfonce:  50%|#####     | 1/2 [00:01<00:01, 1.0step/s]", "UserWarning: no"
    outputs = [new_output("stream", name="stderr", text=text) for text in (bar, warning)]
    cell = new_code_cell("train()", outputs=outputs, metadata={"papermill": {"duration": 1.5}})
    book.tidy(notebook := new_notebook(cells=[cell]))
    assert [output.text for output in notebook.cells[0].outputs] == [warning]
    assert not notebook.cells[0].metadata


def test_a_failed_chapter_ends_the_command_with_its_name(tmp_path, monkeypatch):
    nbformat.write(new_notebook(cells=[new_code_cell("1")]), tmp_path / "unrun.ipynb")
    monkeypatch.setattr("sys.argv", ["book.py", "check", str(tmp_path / "unrun.ipynb")])
    monkeypatch.setenv("PATH", "")  # the command adds to it
    with pytest.raises(SystemExit, match="error: .*unrun.ipynb"):  # a message means status 1
        book.main()
