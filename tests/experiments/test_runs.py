import json
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from fare_lib import METHODS, make_loss
from fare_lib.cli import main
from fare_lib.experiments import (
    PRESETS,
    Settings,
    after_transport,
    load_record,
    load_splits,
    preset_settings,
    record_path,
    run,
    sweep,
    to_frame,
)
from fare_lib.experiments import settings as settings_module
from fare_lib.experiments.keys import UNSTATED
from fare_lib.models import load_encoder
from fare_lib.records import write_record
from fare_lib.scoring.probes import probe_all
from fare_lib.training import embed

FIRST_RELEASE = Path(__file__).parents[1] / "stored" / "v1"
QUIET = {"progress": False, "accelerator": "cpu"}
pytestmark = pytest.mark.usefixtures("brief")


def tiny(method="kde-fare", **changes):
    return preset_settings("colormnist", method, "smoke", rows=128, batch_size=32, **changes)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains(method):
    def last_loss(**changes):
        return run(tiny(method, epochs=3, **changes), **QUIET).record["history"][-1]["loss"]

    assert last_loss() < last_loss(learning_rate=1e-9)  # on the very same batches and views


def test_a_run_leaves_all_that_is_needed_to_check_it(tmp_path):
    settings = tiny(leak_weight=0.5)
    run(settings, tmp_path, **QUIET)
    names = ["embeddings.npz", "encoder.safetensors", "result.json"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    record, arrays = load_record(tmp_path), np.load(tmp_path / "embeddings.npz")
    assert record["label"] == to_frame([record]).label[0] == "kde-fare + leak penalty"
    assert Settings.from_dict(record["settings"]) == settings
    sides = ([arrays[f"{side}_{x}"] for x in "hzy"] for side in ("train", "test"))
    assert probe_all(*sides)["metrics"] == record["metrics"]
    again = embed(load_encoder(tmp_path), load_splits(settings)[1])
    torch.testing.assert_close(again.numpy(), arrays["test_h"])
    assert str(tmp_path) not in json.dumps(record)


def test_a_finished_run_is_replaced_only_on_request(tmp_path):
    run(tiny("untrained"), tmp_path, **QUIET)
    with pytest.raises(FileExistsError, match="finished run of untrained"):
        run(tiny(), tmp_path, **QUIET)
    assert load_record(tmp_path)["history"] == []
    run(tiny(), tmp_path, overwrite=True, **QUIET)
    assert load_record(tmp_path)["label"] == "kde-fare"


def test_a_custom_criterion_is_named_and_has_no_key():
    record = run(tiny(), criterion=make_loss("cclk", 3), **QUIET).record
    assert (record["label"], record["key"]) == ("KernelRidge", None)


def test_validation_rows_are_neither_trained_on_nor_test_rows():
    training, validation = load_splits(Settings(split="validation"))
    whole, _ = load_splits(Settings())
    assert torch.equal(torch.cat([training.digits, validation.digits]), whole.digits)


def test_a_sweep_skips_finished_runs_until_the_method_changes(tmp_path, monkeypatch):
    runs, folders = [tiny("untrained", seed=seed) for seed in (0, 1)], {"work": tmp_path / "work"}
    first = sweep(runs, tmp_path, **folders, **QUIET)
    assert first[0]["metrics"] != first[1]["metrics"]
    monkeypatch.setattr("fare_lib.experiments.sweeps.run", lambda *_, **__: 1 / 0)
    assert sweep(runs, tmp_path, **folders) == first
    monkeypatch.setitem(settings_module.METHOD_VERSIONS, "untrained", 2)
    with pytest.raises(ZeroDivisionError):
        sweep(runs, tmp_path, **folders)


def test_keys_follow_values_not_spelling():
    assert tiny(temperature=1).key == tiny(temperature=1.0).key != tiny(temperature=2).key
    assert len({preset_settings("colormnist", "fare", name).key for name in PRESETS}) == 5


def test_every_setting_has_a_value_for_the_records_that_do_not_name_it():
    def names(settings):
        return set(pd.json_normalize(settings).columns)

    assert names(asdict(Settings())) == names(UNSTATED) - {"schedule.neighbourhood"}


def test_a_better_default_changes_no_key_and_no_stored_run(monkeypatch):
    record = load_record(FIRST_RELEASE)
    assert "adversary_steps" not in record["settings"]
    defaults, names = list(Settings.__init__.__defaults__), [f.name for f in fields(Settings)]
    before = Settings(adversary_weight=1).key
    defaults[names.index("adversary_steps")] = 5
    monkeypatch.setattr(Settings.__init__, "__defaults__", tuple(defaults))
    assert Settings.from_dict(record["settings"]).key == record["key"]
    assert Settings(adversary_weight=1, adversary_steps=0).key == before
    assert Settings(adversary_weight=1).key != before


def test_the_first_releases_records_count_as_finished_unless_they_used_neighbourhoods(
    tmp_path, monkeypatch
):
    record = load_record(FIRST_RELEASE)
    settings = Settings.from_dict(record["settings"])
    write_record(tmp_path / f"{settings.method}-seed{settings.seed}-{record['key']}.json", record)
    monkeypatch.setattr("fare_lib.experiments.sweeps.run", lambda *_, **__: 1 / 0)
    assert sweep([settings], tmp_path) == [record]

    record["settings"]["schedule"]["neighbourhood"] = 4
    write_record(record_path(settings, tmp_path), record)
    assert load_record(record_path(settings, tmp_path)) == record
    with pytest.raises(ValueError, match="neighbourhood batches"):
        Settings.from_dict(record["settings"])
    with pytest.raises(ZeroDivisionError):
        sweep([settings], tmp_path)


def test_a_record_is_run_again_from_itself(tmp_path, capsys):
    first = run(tiny(leak_weight=0.5, seed=2), tmp_path / "a", **QUIET).record
    again = ["run", str(tmp_path / "a" / "result.json"), "--quiet", "--accelerator=cpu"]
    assert main([*again, f"--out={tmp_path / 'b'}"]) == 0
    assert load_record(tmp_path / "b")["metrics"] == first["metrics"]
    assert main([*again, "--seed=1"]) == 1 and "with --set" in capsys.readouterr().err


def test_transport_is_scored_beside_the_run_and_changes_nothing_in_it():
    plain = preset_settings("colormnist", "untrained", "smoke", rows=2000, encoder="lenet")
    record = run(plain.changed(transport=True), **QUIET).record
    assert record["metrics"] == run(plain, **QUIET).metrics
    assert after_transport(record)["metrics"]["r2_linear"] < 0.1 < record["metrics"]["r2_linear"]
    assert after_transport(record)["metrics"]["r2_large"] > 0.3  # transport fails on this encoder
    with pytest.raises(ValueError, match="transport needs every attribute"):
        preset_settings("adult", "infonce", "smoke", transport=True, known=0.5)


def test_the_large_probe_finds_an_untrained_encoders_colour_and_changes_no_other_score():
    plain = preset_settings("colormnist", "untrained", "smoke", rows=2000, encoder="lenet")
    metrics = dict(run(plain.changed(large_probe=True), **QUIET).metrics)
    assert metrics.pop("r2_large") > 0.8
    assert metrics == run(plain, **QUIET).metrics
    with pytest.raises(ValueError, match="large_probe"):
        preset_settings("adult", "infonce", "smoke", large_probe=True)
