"""A long run tries the compiled backbone. Without a card, stand-ins take the compiler's place."""

import copy

import pytest
import torch

from fare_lib.experiments import preset_settings, run
from fare_lib.models import Encoder
from fare_lib.numerics import seeded
from fare_lib.training.compiling import FasterBackbone

pytestmark = pytest.mark.usefixtures("quick_probes")
SETTINGS = preset_settings("colormnist", "fare", "smoke", rows=80, batch_size=32, epochs=1)


@pytest.fixture
def every_run_is_long(monkeypatch):
    monkeypatch.setattr("fare_lib.training.compiling.FEWEST_STEPS", 1)


def compiler(monkeypatch, seconds):
    """Give torch a compiler whose passes take so long, by a clock on which plain ones take 1."""
    passes, clock = [], [0.0]

    def compile(backbone, **options):
        def compiled(images):
            passes.append(len(images))
            clock[0] += seconds
            return backbone(images)

        return compiled

    def now():
        clock[0] += 0 if passes else 5
        return clock[0]

    monkeypatch.setattr(torch, "compile", compile)
    monkeypatch.setattr(
        "fare_lib.training.compiling.time", type("Clock", (), {"perf_counter": now})
    )
    return passes


@pytest.mark.parametrize(("seconds", "wins"), [(0.5, True), (2.0, False)])
def test_the_faster_form_trains_the_full_batches(
    steps, every_run_is_long, monkeypatch, seconds, wins
):
    passes = compiler(monkeypatch, seconds)
    result = run(SETTINGS, progress=False)
    assert result.record["compiled"] is wins and "forward" not in vars(result.encoder)
    assert passes == [64] * (10 + 2 * wins)  # the trial, then two steps, and never the last one
    steps()


def test_the_trial_leaves_no_trace_in_the_backbone(cuda, monkeypatch):
    compiler(monkeypatch, 0.5)
    tried = Encoder("cnn").backbone.to(cuda)
    plain, images = copy.deepcopy(tried), torch.rand(8, 3, 32, 32, generator=seeded(0)).to(cuda)
    torch.testing.assert_close(FasterBackbone(tried, 4)(images).cpu(), plain(images).cpu())
    torch.testing.assert_close(tried.cpu().state_dict(), plain.cpu().state_dict())
    assert all(weight.grad is None for weight in tried.parameters())


@pytest.mark.parametrize("fails_in", ["forward", "backward"])
def test_a_machine_with_no_compiler_still_trains(steps, every_run_is_long, monkeypatch, fails_in):
    def fail(*_):
        raise RuntimeError("Failed to find C compiler.\nSet TORCHDYNAMO_VERBOSE=1")

    def compile(backbone, **options):
        def compiled(images):
            output = backbone(images)
            output.register_hook(fail)
            return output

        return fail if fails_in == "forward" else compiled

    monkeypatch.setattr(torch, "compile", compile)
    with pytest.warns(RuntimeWarning, match="without compiling: Failed to find C compiler.$"):
        record = run(SETTINGS, progress=False).record
    assert not record["compiled"] and len(record["history"]) == 1
    steps()


def test_short_runs_and_reweighting_never_compile(cuda, monkeypatch):
    passes = compiler(monkeypatch, 0.5)
    run(SETTINGS, progress=False)
    monkeypatch.setattr("fare_lib.training.compiling.FEWEST_STEPS", 1)
    run(SETTINGS.changed(top_k=0.5), progress=False)
    assert not passes


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the real compiler needs a real card")
def test_the_real_compiler_gives_the_plain_loss(steps, monkeypatch):
    plain = run(SETTINGS, progress=False).record
    monkeypatch.setattr("fare_lib.training.compiling.FEWEST_STEPS", 1)
    seconds = FasterBackbone._seconds
    monkeypatch.setattr(  # the compiled form wins, however fast it is
        FasterBackbone,
        "_seconds",
        lambda self, form, images: seconds(self, form, images) + 1e6 * (form is self.backbone),
    )
    compiled = run(SETTINGS, progress=False).record
    assert compiled["compiled"]
    assert compiled["history"][0]["loss"] == pytest.approx(plain["history"][0]["loss"], rel=0.05)
    steps()
