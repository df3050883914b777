import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fare_lib import fit, load_fitted
from fare_lib.data.adult import load_adult
from fare_lib.files import load_tree, save_tree, stamp
from fare_lib.fitting import FitResult, Recipe, column_roles
from fare_lib.fitting.pixels import ImageRows, PixelTraining, balanced_matrix
from fare_lib.fitting.read import read
from fare_lib.numerics import seeded
from tests.fitting.people import SMOKE, people

PIXELS = {"images": ".", "image_column": "name", "method": "kde-fare"}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    return fit(people(), sensitive="sex", out=folder, **SMOKE), folder


def leak(report, name):
    found = report.to_dict()["attributes"][name]
    return max(found["linear"]["r2"], found["nonlinear"]["r2"])


def test_the_defaults_hide_a_proxy_and_keep_the_rest():
    result = fit(people(1500), sensitive="sex", keep="hired", progress=False)
    assert leak(result.before, "sex") > 0.7  # a positive control
    assert leak(result.after, "sex") < 0.1 and result.outcome in ("certified", "met")
    assert result.record["after"]["outcomes"]["accuracy"]["value"] > 0.95


def test_embeddings_lose_a_planted_direction(tmp_path):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(600, 6))
    vectors = factors @ rng.normal(size=(6, 20)) * np.logspace(-3, 3, 20) + 1e4
    table = pd.DataFrame({"age": 40 + 9 * factors[:, 0], "good": factors[:, 1] > 0})
    options = {"embeddings": vectors, "method": "leace", "progress": False, "out": tmp_path}
    result = fit(table, sensitive="age", label="good", **options)
    assert leak(result.before, "age") > 0.95 and leak(result.after, "age") < 0.1
    assert result.record["after"]["outcomes"]["accuracy"]["value"] > 0.9

    encoder = load_fitted(tmp_path)
    np.testing.assert_array_equal(encoder.embed(vectors), result.encoder.embed(embeddings=vectors))
    np.testing.assert_array_equal(encoder.embed(vectors[0]), encoder.embed(vectors[:1]))
    with pytest.warns(UserWarning, match="far outside their training range"):
        encoder.embed(2 * vectors)
    with pytest.raises(ValueError, match="19 dimensions, but the encoder was fitted on 20"):
        encoder.embed(vectors[:, 1:])
    with pytest.raises(ValueError, match="600 embeddings, but the table has 599"):
        encoder.embed(table[1:], embeddings=vectors)
    with pytest.raises(ValueError, match="fitted on embeddings"):
        encoder.embed(table)


def test_training_reads_neither_labels_nor_held_out_rows(saved):
    result, table = saved[0], people()
    held = read(table, result.columns).held_out.rows
    changed = table.assign(hired=table["hired"].to_numpy()[::-1])
    changed.loc[held, ["skill", "height"]] *= 3
    changed.loc[held, "sex"] = table["sex"][held].to_numpy()[::-1]
    again = fit(changed, sensitive="sex", **SMOKE)
    np.testing.assert_array_equal(again.encoder.embed(table), result.encoder.embed(table))
    assert again.record["before"] != result.record["before"]


def test_a_saved_encoder_needs_only_the_features_in_any_order_and_spelling(saved):
    (result, folder), table = saved, people()
    wanted, encoder = result.encoder.embed(table), load_fitted(folder)
    other = table[["town", "test", "years", "height", "skill"]].rename(columns=str.upper)
    other["TOWN"] = " " + other["TOWN"].str.upper()
    np.testing.assert_array_equal(encoder.embed(other), wanted)
    np.testing.assert_allclose(encoder.embed(table[7:8]), wanted[7:8], atol=1e-5)
    np.testing.assert_allclose(encoder.embed(table[::-1]), wanted[::-1], atol=1e-5)
    assert json.loads((folder / "result.json").read_text())["after"] == result.after.to_dict()
    assert pickle.loads(pickle.dumps(encoder)).kind == "table"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"town": "Atlantis"}, "not seen in training, such as 'Atlantis'"),
        ({"town": None}, "'town' is blank in every row"),
        ({"skill": None}, "'skill': 120 blanks count as the mean"),
        ({"height": 1.7}, "'height' is far outside its training range"),
    ],
)
def test_surprises_in_new_rows_are_reported(saved, change, message):
    with pytest.warns(UserWarning, match=message):
        assert np.isfinite(saved[0].encoder.embed(people().assign(**change))).all()


def test_new_rows_that_cannot_be_read_are_refused(saved):
    encoder = saved[0].encoder
    with pytest.raises(ValueError, match="no column is named 'skill'"):
        encoder.embed(people().drop(columns="skill"))
    with pytest.raises(ValueError, match="'skill' should hold finite numbers.*'high'"):
        encoder.embed(people().assign(skill="high"))
    with pytest.raises(ValueError, match="fitted on a table's columns"):
        encoder.embed(embeddings=np.ones((3, 4)))


def test_foreign_newer_and_damaged_files_are_refused(saved, tmp_path, monkeypatch):
    path = tmp_path / "encoder.safetensors"
    with pytest.raises(FileNotFoundError, match="give the folder that fit wrote"):
        load_fitted(tmp_path)
    torch.save({"a": 1}, path)
    with pytest.raises(ValueError, match="damaged, or is not"):
        load_fitted(tmp_path)
    save_tree(path, "fitted-encoder", {"network": {}})
    with pytest.raises(ValueError, match="is damaged"):
        load_fitted(tmp_path)
    tree = load_tree(saved[1] / path.name, "fitted-encoder")
    with monkeypatch.context() as future:
        future.setattr("fare_lib.files.FORMAT_VERSIONS", {"fitted-encoder": 99})
        save_tree(path, "fitted-encoder", tree)
    with pytest.raises(ValueError, match="upgrade fare_lib"):
        load_fitted(tmp_path)


def test_a_finished_fit_is_replaced_only_on_request_and_only_whole(saved, tmp_path, monkeypatch):
    result = saved[0]
    result.save(tmp_path)
    with pytest.raises(FileExistsError, match="--overwrite"):
        fit(people(), sensitive="sex", out=tmp_path, **SMOKE)
    with pytest.raises(NotADirectoryError, match="is a file"):
        result.save(tmp_path / "result.json" / "inside")
    (tmp_path / "result.json").write_text("old")
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(type(result), "to_html", lambda self: 1 / 0)
        result.save(tmp_path, overwrite=True)
    assert (tmp_path / "result.json").read_text() == "old" and len(list(tmp_path.iterdir())) == 3
    result.save(tmp_path, overwrite=True)
    assert (tmp_path / "result.json").read_text() != "old"


def test_roles_are_inferred_and_can_be_changed():
    table = people().assign(country="FR", postcode=lambda t: 1000 + t.index % 20)
    roles = column_roles(table, sensitive="SEX", label="hired")
    assert roles.index[roles["role"] == "left out"].tolist() == ["id", "name", "country"]
    assert roles["type"]["postcode"] == "continuous"
    types = {"postcode": "categorical", "id": "continuous"}
    roles = column_roles(table, sensitive="sex", types=types, ignore="skill")
    assert roles.loc["postcode", ["type", "reason"]].tolist() == ["categorical", "given"]
    assert roles["role"][["id", "skill", "hired"]].tolist() == ["feature", "left out", "feature"]
    adult = column_roles(load_adult("test"), sensitive=["sex", "age"], label="income")
    assert (adult["role"] == "feature").sum() == 12


def test_each_attribute_weighs_about_the_same():
    table = people()
    columns = column_roles(table, sensitive=["sex", "town"])
    z = balanced_matrix(read(table, columns).train.columns)
    assert z.shape[1] == 6 and (z[:, 0] == z[:, 2]).all() and (z[:, 3:].sum(1) == 1).all()


def test_blank_attributes_are_dropped_on_request_and_users_text_stays_text():
    table = people().rename(columns={"sex": "<b>sex"})
    table.loc[:4, "<b>sex"] = None
    with pytest.raises(ValueError, match="'<b>sex' is blank in 5 of 120"):
        fit(table, sensitive="<b>sex", **SMOKE)
    options = {"held_out": table.index >= 80, "drop_blank": True}
    result = fit(table, sensitive="<b>sex", **options, **SMOKE)
    assert result.record["rows"] == {"train": 75, "held_out": 40, "dropped": 5}
    assert "5 rows with a blank were left out" in str(result)
    for page in (result.to_html(), result._repr_html_()):
        assert "<b>sex" not in page and "&lt;b&gt;sex" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitive": "gender"}, "no column is named 'gender'"),
        ({"sensitive": []}, "between 1 and 40 sensitive columns"),
        ({"sensitive": "name"}, "looks like an identifier"),
        ({"sensitive": people()["sex"]}, "name the table's columns"),
        ({"label": "sex"}, "two roles"),
        ({"label": "skill", "positive": 1}, "no positive class"),
        ({"ignore": ["skill", "height", "years", "test", "town"]}, "no column is left"),
        ({"table": people(50)}, "32 rows to train on"),
        (
            {"table": pd.DataFrame(index=range(2_000_001))},
            "2,000,001 rows, and the limit is 2,000,000",
        ),
        ({"table": np.ones((100, 3))}, "must be a DataFrame"),
        ({"embeddings": np.ones((119, 3))}, "119 embeddings, but the table has 120"),
        ({"embeddings": np.ones((120, 3))}, "the same in every row"),
        ({"embeddings": np.full((120, 3), np.nan)}, "first in row 0"),
        ({"images": "."}, "together with the column"),
        ({"backbone": "resnet18"}, "a backbone reads images"),
        ({"preset": "qiuck"}, "choose one of: smoke, quick, cpu, paper"),
        ({"method": "fair"}, "unknown method"),
        ({"corruption": 0.5}, "unknown setting for table input: 'corruption'"),
        ({"method": "cells", "strength": -1}, "strength must be zero or a positive"),
        (PIXELS | {"encoder": "mlp"}, "choose one of: lenet, cnn"),
        (PIXELS | {"size": 64}, "gn-cnn takes 32 pixels"),
        (PIXELS | {"dimensions": 8}, "unknown setting for pixels input: 'dimensions'"),
        (
            PIXELS | {"method": "fare", "negatives": 5},
            "a setting of kde-fare and adaptive-fare, not of fare",
        ),
        ({"label": ["hired", "town"]}, "name one label column, not 2"),
        ({"types": ["years"]}, "types must be a dict"),
        ({"decimal": ","}, "is for CSV files"),
        ({"seed": 2**70}, "seed must be below"),
        ({"overwrite": "no"}, "overwrite must be true or false"),
        ({"embeddings": people()[["skill", "test"]][::-1]}, "table and embeddings have the same"),
        ({"held_out": (people()["id"] < 540)[::-1]}, "table and held_out have the same"),
        ({"table": people().assign(sex=["f"] + 119 * ["m"])}, "'m' in all .* only 1 others"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"table": people(), "sensitive": "sex", **SMOKE, **options})


def test_a_missing_device_is_named(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(ValueError, match="torch finds no cuda device"):
        fit(people(), sensitive="sex", accelerator="cuda", **SMOKE)


def test_numpy_scalars_serve_as_names_and_settings(brief, tmp_path):
    table = people()[["sex", "height", "skill"]].set_axis(range(3), axis=1)
    options = SMOKE | {"seed": np.int64(1), "dimensions": np.int64(2), "method": "transport"}
    options["label"] = False
    fit(table, sensitive=np.int64(0), out=tmp_path, **options)
    assert load_fitted(tmp_path).embed(table).shape == (120, 2)


def test_a_record_gives_its_outcome_again_and_one_with_no_verdict_is_judged(saved):
    record = saved[0].record
    assert FitResult.from_record(saved[0].encoder, record).verdict == saved[0].verdict
    unchanged = FitResult.from_record(saved[0].encoder, record | {"after": record["before"]})
    assert unchanged.outcome in ("missed", "inconclusive") and unchanged.verdict.target == 0.1
    assert f"Outcome: {unchanged.outcome.upper()}" in str(unchanged)


def test_a_run_is_never_replaced_by_a_fit(saved, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps(stamp("record")))
    with pytest.raises(FileExistsError, match="the result of fare run"):
        saved[0].save(tmp_path, overwrite=True)


def test_black_images_are_refused(tmp_path):
    Image.fromarray(np.full((8, 8), 4095, np.uint16)).save(tmp_path / "scan.png")
    options = {"images": tmp_path, "image_column": "file", "progress": False}
    with pytest.raises(ValueError, match="every image is black or nearly so"):
        fit(people().assign(file="scan.png"), sensitive="sex", **options)


def test_too_wide_a_table_is_refused_before_it_is_coded(monkeypatch):
    monkeypatch.setattr("fare_lib.reading.vectors.MAX_DIMENSIONS", 5)
    with pytest.raises(ValueError, match="120 rows of 7 numbers"):
        fit(people(), sensitive="sex", **SMOKE)


@pytest.mark.parametrize("rows", [32, 255, 257, 513, 22_793])
def test_no_batch_is_short(rows):
    schedule = Recipe().schedule(rows)
    last = rows - (schedule.steps_per_epoch(rows) - 1) * schedule.batch_size
    assert last >= schedule.batch_size / 2


def test_a_broken_fit_on_pixels_resumes_exactly(tmp_path, monkeypatch):
    pixels = torch.randint(256, (40, 3, 32, 32), generator=seeded(0), dtype=torch.uint8)
    calls, views = [], ImageRows.views

    def trained(checkpoint=None):
        z = torch.arange(40.0)[:, None]
        training = PixelTraining(Recipe(epochs=3), pixels, z, 0, torch.device("cpu"))
        training.run(checkpoint, "cpu", progress=False)
        return training.network(pixels / 255).detach()

    def fail_once(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise MemoryError
        return views(*arguments)

    whole = trained()
    monkeypatch.setattr(ImageRows, "views", fail_once)
    with pytest.raises(MemoryError):
        trained(tmp_path / "saved")
    resumed = trained(tmp_path / "saved")
    assert len(calls) == 4
    np.testing.assert_array_equal(resumed, whole)


@pytest.mark.parametrize("backbone", [None, "resnet18"])
def test_images_join_by_name_and_survive_saving(tmp_path, monkeypatch, backbone, brief):
    monkeypatch.setattr(
        "fare_lib.fitting.inputs.extract", lambda name, images: images[..., ::28, ::28].flatten(1)
    )
    rng, table = np.random.default_rng(0), people(80).assign(file=lambda t: t["name"] + ".png")
    for file, sex in zip(table["file"], table["sex"], strict=True):
        pixels = rng.integers(100, size=(9, 12, 3)) + 150 * (sex == "male")
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / file)
    options = {"images": tmp_path, "image_column": "file", "backbone": backbone, "progress": False}
    result = fit(table, sensitive="sex", out=tmp_path / "out", preset="smoke", **options)
    assert leak(result.before, "sex") > 0.5  # in file order, the images would say nothing
    assert len(list((tmp_path / "out").iterdir())) == 3

    encoder, wanted = load_fitted(tmp_path / "out"), result.encoder.embed(table, images=tmp_path)
    backwards = encoder.embed(table[["file"]][::-1], images=tmp_path)
    np.testing.assert_allclose(backwards[::-1], wanted, atol=1e-4)
    with pytest.raises(ValueError, match="give a table and their folder"):
        encoder.embed(table)


def test_a_persons_rows_stay_on_one_side_and_the_label_may_be_a_number(brief):
    rng, person = np.random.default_rng(0), np.arange(1200) % 300
    table = pd.DataFrame(rng.normal(size=(300, 4))[person], columns=["a", "b", "c", "pay"])
    table = table.assign(who=[f"p{number}" for number in person], sex=person % 2)
    roles = {"sensitive": "sex", "label": "pay", "person": "who"}
    data = read(table, column_roles(table, **roles))
    train, held = data.train.rows, data.held_out.rows
    assert not set(person[train]) & set(person[held]) and len(held) == 360
    result = fit(table, **roles, preset="smoke", progress=False)
    assert result.columns["role"]["who"] == "person" and result.record["after"]["people"] == 90
    assert "pay: R2" in str(result) and "gap in mean error" in result.to_html()
    with pytest.raises(ValueError, match="splits the rows of 300 people"):
        fit(table, **roles, held_out=np.arange(1200) < 300, preset="smoke")
