"""Files written in each released format must keep opening. Never regenerate them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fare_lib import fit, load_eraser
from fare_lib.auditing import AuditReport, Certificate
from fare_lib.data import TableCoding
from fare_lib.experiments import Settings, load_record, load_splits, run, sweep
from fare_lib.fitting import FitResult, Recipe, load_fitted, pixels
from fare_lib.models import load_encoder
from fare_lib.scoring.probes import fit_linear_probe, r_squared
from fare_lib.training import embed

V1 = Path(__file__).parent / "stored" / "v1"
#: One small file of every format, with its inputs, and in ``outputs.npz`` the numbers that it gave.
RELEASE = V1.with_name("release-2")
#: Another processor sums in another order. A wrong weight or a missed step is off by far more.
ROUNDING = {"rtol": 1e-4, "atol": 1e-4}


def test_a_version_1_encoder_gives_the_score_in_its_record():
    record, encoder = load_record(V1), load_encoder(V1)
    train, test = load_splits(Settings.from_dict(record["settings"]))
    predicted = fit_linear_probe(embed(encoder, train), train.z)(embed(encoder, test))
    assert abs(r_squared(test.z, predicted) - record["metrics"]["r2_linear"]) < 1e-4


def test_a_version_1_checkpoint_resumes_to_the_stored_encoder(tmp_path):
    shutil.copy(next(V1.glob("checkpoint-*")), tmp_path)
    settings = Settings.from_dict(load_record(V1)["settings"])
    result = run(settings, tmp_path, progress=False, accelerator="cpu")
    assert result.record["time"]["resumed"]
    wanted = load_encoder(V1).state_dict()
    torch.testing.assert_close(result.encoder.state_dict(), wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", ["table", "embeddings"])
def test_a_version_1_fit_embeds_as_it_did(kind):
    folder = V1 / f"fit-{kind}"
    encoder, wanted = load_fitted(folder), np.load(folder / "output.npy")
    rows = V1 / "rows.csv" if kind == "table" else np.load(V1 / "vectors.npy")
    np.testing.assert_allclose(encoder.embed(rows), wanted, atol=1e-5)
    page = FitResult.from_record(encoder, load_record(folder, "fit-record")).to_html()
    assert "sex: nonlinear R2" in page


def test_a_version_2_checkpoint_resumes_from_inside_its_epoch(tmp_path):
    folder = V1.with_name("v2")
    shutil.copy(next(folder.glob("checkpoint-*")), tmp_path)
    whole = load_record(folder)
    found = run(Settings.from_dict(whole["settings"]), tmp_path, progress=False, accelerator="cpu")
    losses = [[entry["loss"] for entry in record["history"]] for record in (found.record, whole)]
    assert found.record["time"]["resumed"]
    np.testing.assert_allclose(*losses, rtol=1e-4)


def stored_output(name):
    with np.load(RELEASE / "outputs.npz") as outputs:
        return outputs[name]


def stored_json(name):
    return json.loads((RELEASE / name).read_bytes())


@pytest.mark.parametrize("kind", ["linear", "transport", "transport-narrow", "cells"])
def test_a_stored_eraser_gives_its_numbers_and_again_once_saved_anew(kind, tmp_path):
    eraser = load_eraser(RELEASE / f"eraser-{kind}.safetensors")
    rows = (
        pd.read_csv(RELEASE / "rows.csv") if kind == "cells" else np.load(RELEASE / "vectors.npy")
    )
    wanted = stored_output(f"eraser-{kind}")
    np.testing.assert_allclose(eraser.transform(rows), wanted, **ROUNDING)
    eraser.save(tmp_path / "again.safetensors")
    again = load_eraser(tmp_path / "again.safetensors")
    np.testing.assert_allclose(again.transform(rows), wanted, **ROUNDING)
    assert again.get_params() == eraser.get_params()
    assert len(again.get_feature_names_out()) == wanted.shape[1]


def test_stored_erasers_keep_their_settings_rules_and_certificate():
    narrow = load_eraser(RELEASE / "eraser-transport-narrow.safetensors")
    assert (narrow.dimensions, narrow.random_state, narrow.rounds) == (3, 1, 1)
    cells = load_eraser(RELEASE / "eraser-cells.safetensors")
    assert f"{cells}\n" == (RELEASE / "eraser-cells.txt").read_text(encoding="utf-8")
    assert len(cells.rules_) == cells.certificate_["cells"]


@pytest.mark.parametrize("name", sorted(folder.name for folder in RELEASE.glob("fit-*")))
def test_a_stored_fit_embeds_as_it_did_and_again_once_saved_anew(name, tmp_path, monkeypatch):
    def stand_in_backbone(backbone, images):
        return images[..., ::56, ::56].flatten(1)

    def embedded(encoder):
        if encoder.kind == "embeddings":
            return encoder.embed(np.load(RELEASE / "vectors.npy"))
        if encoder.kind == "table":
            return encoder.embed(RELEASE / "rows.csv")
        return encoder.embed(pd.read_csv(RELEASE / "rows.csv")[:3], images=RELEASE / "images")

    monkeypatch.setattr("fare_lib.fitting.inputs.extract", stand_in_backbone)
    encoder = load_fitted(RELEASE / name)
    np.testing.assert_allclose(embedded(encoder), stored_output(name), **ROUNDING)
    encoder.save(tmp_path / "again.safetensors")
    again = load_fitted(tmp_path / "again.safetensors")
    np.testing.assert_allclose(embedded(again), stored_output(name), **ROUNDING)


@pytest.mark.parametrize("name", sorted(folder.name for folder in RELEASE.glob("fit-*")))
def test_a_stored_fit_record_is_reported_with_its_numbers(name):
    record = load_record(RELEASE / name, "fit-record")
    result = FitResult.from_record(load_fitted(RELEASE / name), record)
    assert result.record == record and result.columns["role"]["sex"] == "protected"
    for side, report in (("before", result.before), ("after", result.after)):
        stored = record[side]["attributes"]["sex"]["nonlinear"]["r2"]
        assert report.to_dict()["attributes"]["sex"]["nonlinear"]["r2"] == stored
        assert f"{stored:.3f}" in str(result) and f"{stored:.3f}" in result.to_html()


def test_a_stored_audit_opens_whole():
    stored = stored_json("audit.json")
    report = AuditReport(stored)
    assert report.to_dict() == stored
    leak = f"{stored['attributes']['age']['nonlinear']['r2']:.3f}"
    assert leak in str(report) and leak in report.to_html()


def test_a_stored_certificate_opens_whole():
    stored = stored_json("certificate.json")
    certificate = Certificate(stored)
    assert certificate.to_dict() == stored
    assert f"{stored['attributes']['sex']['parity']:.3f}" in str(certificate)


def test_a_stored_table_coding_gives_its_numbers():
    coding = TableCoding.from_dict(stored_json("coding.json"))
    found = coding.encode(pd.read_csv(RELEASE / "rows.csv"))
    np.testing.assert_allclose(found, stored_output("coding"), **ROUNDING)


def test_a_stored_erasure_record_opens():
    record = load_record(RELEASE / "erasure-record.json", "erasure-record")
    assert (record["method"], record["leak"]) == ("LEACE", record["leaks"]["colour"]["r2"])


def test_a_stored_run_embeds_as_it_did():
    settings = Settings.from_dict(load_record(RELEASE / "run")["settings"])
    found = embed(load_encoder(RELEASE / "run"), load_splits(settings)[1])
    np.testing.assert_allclose(found[:12], stored_output("run"), **ROUNDING)


def test_a_stored_checkpoint_resumes_to_its_run(tmp_path):
    shutil.copy(next((RELEASE / "run").glob("checkpoint-*")), tmp_path)
    whole = load_record(RELEASE / "run")
    found = run(Settings.from_dict(whole["settings"]), tmp_path, progress=False, accelerator="cpu")
    assert found.record["time"]["resumed"]
    wanted = load_encoder(RELEASE / "run").state_dict()
    torch.testing.assert_close(found.encoder.state_dict(), wanted, rtol=1e-3, atol=1e-4)


def test_a_stored_sweep_trains_nothing_again(tmp_path):
    folder = shutil.copytree(RELEASE / "sweep", tmp_path / "sweep")
    stored = [load_record(path) for path in sorted(folder.iterdir())]
    runs = [Settings.from_dict(record["settings"]) for record in stored]
    found = sweep(runs, folder, work=tmp_path / "work", progress=False)
    assert [(r["metrics"], r["time"]) for r in found] == [(r["metrics"], r["time"]) for r in stored]
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize("kind", ["linear", "transport", "cells"])
def test_an_eraser_that_is_stored_by_its_schema_gives_its_numbers(kind):
    """These are the erasers above, opened and saved again in version 2 of their format."""
    eraser = load_eraser(V1.with_name("eraser-2") / f"{kind}.safetensors")
    rows = (
        pd.read_csv(RELEASE / "rows.csv") if kind == "cells" else np.load(RELEASE / "vectors.npy")
    )
    np.testing.assert_allclose(eraser.transform(rows), stored_output(f"eraser-{kind}"), **ROUNDING)


def test_a_fit_on_pixels_looks_for_its_checkpoint_under_the_released_name(tmp_path):
    table = pd.DataFrame({"file": [f"{n}.png" for n in range(72)], "sex": ["F", "M"] * 36})
    for number, file in enumerate(table["file"]):
        Image.new("RGB", (32, 32), (3 * number, 99, 0)).save(tmp_path / file)
    (tmp_path / "checkpoint-fef537bbfc.safetensors").write_text("found, and so read")
    options = {"image_column": "file", "preset": "smoke", "held_out": np.arange(72) >= 40}
    with pytest.raises(ValueError, match="checkpoint-fef537bbfc.safetensors is damaged"):
        fit(table, sensitive="sex", images=tmp_path, out=tmp_path, progress=False, **options)
    assert all(f"{{{name}" in pixels._NAMED_BY for name in vars(Recipe())), "every field counts"
