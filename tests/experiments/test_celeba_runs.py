import numpy as np
import pytest
import torch
from lightning.pytorch import Callback

from fare_lib.cli import main
from fare_lib.experiments import Settings, after_erasure, load_splits, preset_settings, run
from fare_lib.experiments.assembly import disclosed
from fare_lib.models import load_encoder

QUIET = {"progress": False, "accelerator": "cpu"}
pytestmark = pytest.mark.usefixtures("drawn_celeba", "stand_in_backbone")


class PowerCut(Callback):
    def on_train_batch_end(self, trainer, *arguments):
        if trainer.current_epoch == 1:
            raise RuntimeError("power cut")


def adapter(method, **changes):
    return preset_settings("celeba-adapter", method, "smoke", batch_size=32, **changes)


def test_the_paper_preset_is_the_papers():
    settings = preset_settings("celeba", "sparse-fare", "paper")
    schedule, sparsity = settings.schedule, settings.criterion(2).weighting.sparsity
    assert (settings.encoder, settings.data.size, settings.score_every) == ("resnet18", 128, 25)
    assert (schedule.optimizer, schedule.batch_size, schedule.epochs) == ("lars", 512, 100)
    assert (sparsity.chunk, sparsity.rounds, sparsity.adjacent) == (128, 8, True)


def test_the_paper_path_resumes_exactly_with_its_scores(tmp_path):
    small = {"size": 16, "rows": 64, "batch_size": 64, "epochs": 2, "score_every": 1}
    settings = preset_settings("celeba", "sparse-fare", "paper", **small)
    whole = run(settings, **QUIET)
    with pytest.raises(RuntimeError, match="power cut"):
        run(settings, tmp_path / "run", callbacks=[PowerCut()], **QUIET)
    resumed = run(settings, tmp_path / "run", **QUIET)
    assert (
        resumed.record["time"]["resumed"] and resumed.record["history"] == whole.record["history"]
    )
    assert all("outcomes" in entry for entry in resumed.record["history"])
    torch.testing.assert_close(
        load_encoder(tmp_path / "run").state_dict(), whole.encoder.state_dict(), rtol=0, atol=0
    )


def test_the_command_line_reports_accuracy_and_the_gap(tmp_path, capsys):
    assert main(["run", "celeba", "--preset", "smoke", "--out", str(tmp_path / "run")]) == 0
    assert "equalized odds" in capsys.readouterr().out
    assert np.load(tmp_path / "run" / "embeddings.npz")["test_z"].shape == (48, 2)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("group-dro", {"guess_groups": True}),
        ("fscl", {"guess_groups": True}),
        ("vfae", {"guess_groups": True}),
        ("infonce", {"guess_groups": True, "adversary_weight": 0.1}),
        ("kde-fare", {"missing": True}),
    ],
)
def test_partial_labels_train_and_fit_no_probe_that_needs_groups(tmp_path, method, changes):
    settings = adapter(method, known=0.5, epochs=6, **changes)
    record = run(settings, tmp_path / "run", **QUIET).record
    idle = run(settings.changed(learning_rate=1e-9), **QUIET).record  # the very same batches
    assert record["history"][-1]["loss"] < idle["history"][-1]["loss"]
    assert set(record["outcomes"]) == {"plain"} | ({"own"} if method == "group-dro" else set())
    assert Settings.from_dict(record["settings"]) == settings
    assert load_encoder(tmp_path / "run")(torch.zeros(2, 384)).shape == (2, 128)


def test_hidden_attributes_reach_no_method():
    settings = adapter("fare", known=0.5, guess_groups=True)
    training = load_splits(settings)[0]
    hidden = disclosed(adapter("kde-fare", known=0.5, missing=True), training).z.isnan()
    seen = disclosed(settings, training).z
    training.z[hidden] *= -1
    assert torch.equal(disclosed(settings, training).z, seen)


def test_erasure_is_scored_beside_the_run():
    record = run(adapter("untrained", encoder="mlp", erase=True, examine=True), **QUIET).record
    assert record["groups"][1] == "Young, not Male" and "equalised-30" in record["outcomes"]
    assert (
        record["metrics"]["r2_linear"] > 0.8 > 0.1 > after_erasure(record)["metrics"]["r2_linear"]
    )


@pytest.mark.parametrize(
    ("method", "changes", "message"),
    [
        ("fare", {"known": 0.5}, "needs every attribute"),
        ("fscl", {"rho": 1}, "unknown option of fscl"),
        ("fscl", {"leak_weight": 1}, "takes no penalty"),
        ("faircl", {}, "image editor"),
        ("fare", {"encoder": "cnn"}, "cannot encode vectors"),
    ],
)
def test_settings_that_cannot_work_are_refused(method, changes, message):
    with pytest.raises(ValueError, match=message):
        run(adapter(method, **changes), **QUIET)


@pytest.mark.usefixtures("brief", "drawn_annotations")
def test_a_wide_attribute_is_scored_column_by_column():
    settings = preset_settings("celeba-wide", "adaptive-fare", "smoke", batch_size=32, regress=True)
    record = run(settings, progress=False).record
    assert list(record["leaks"]) == ["Male", "Young"] and 0 <= record["metrics"]["auc"] <= 1
    assert record["metrics"]["r2_worst"] == pytest.approx(max(record["leaks"].values()), abs=1e-4)
