"""``fit`` with no method named: it tries the erasers, and takes the best."""

import numpy as np
import pytest
import torch
from PIL import Image

from fare_lib import fit, load_fitted
from fare_lib.auditing.verdict import STATUSES
from fare_lib.cli import main
from tests.fitting.people import people

TABLE = people(1500)
pytestmark = pytest.mark.usefixtures("brief")


def chosen(table=TABLE, **options):
    usual = {"sensitive": "sex", "label": False, "preset": "smoke", "progress": False}
    return fit(table, **usual | options)


def test_the_choice_keeps_most_within_the_aim_and_survives_saving(tmp_path):
    result = chosen(keep="hired", leak=0.05, out=tmp_path)
    choice = result.record["choice"]
    tried = [trial["method"] for trial in choice["trials"]]
    assert tried == ["leace", "transport", "cells", "scores"]
    best = max((t for t in choice["trials"] if t["on_target"]), key=lambda trial: trial["kept"])
    assert best == choice["trials"][choice["chosen"]] and best["method"] == "cells"
    assert result.before.above(0.5) and not result.after.above(0.05)
    assert result.outcome == "certified"
    assert result.record["after"]["outcomes"]["accuracy"]["value"] > 0.95
    assert "skill &lt;" in result.to_html() and "kept: AUC for hired</text>" in result.to_html()
    np.testing.assert_array_equal(load_fitted(tmp_path).embed(TABLE), result.encoder.embed(TABLE))


def test_a_score_is_chosen_where_no_wide_output_hides_the_attribute(tmp_path):
    rng = np.random.default_rng(0)
    male, vectors = (TABLE["sex"] == "male").to_numpy(), rng.normal(size=(1500, 3))
    vectors[:, 1:] = np.where(male[:, None], np.sign(vectors[:, 1:]), vectors[:, 1:])  # in shape
    table = TABLE.assign(hired=vectors[:, 0] > 0)
    result = chosen(table, embeddings=vectors, keep="hired", leak=0.2, out=tmp_path)
    assert result.choice.trials[result.choice.chosen].name == "scores aiming at 0.2"
    assert result.before.above(0.5) and not result.after.above(0.2)
    assert result.record["task"]["after"] > 0.95
    scores = load_fitted(tmp_path).embed(vectors)
    assert scores.shape == (1500, 1) and (scores == result.encoder.embed(vectors)).all()


def test_many_protected_columns_train_pixels_with_a_learnt_metric(tmp_path, monkeypatch):
    def stop(recipe, *_):
        raise LookupError(recipe.method)

    monkeypatch.setattr("fare_lib.fitting.run.PixelTraining", stop)
    rng, table = np.random.default_rng(0), people(100)
    table[list("abc")] = rng.normal(size=(100, 3))
    for name in table["id"]:
        Image.fromarray(rng.integers(255, size=(8, 8, 3), dtype=np.uint8)).save(
            tmp_path / f"{name}.png"
        )
    for sensitive, named, method in [
        (["sex", "a", "b"], {}, "kde-fare"),
        (["sex", "a", "b", "c"], {}, "adaptive-fare"),
        (["sex", "a", "b", "c"], {"method": "kde-fare"}, "kde-fare"),
    ]:
        with pytest.raises(LookupError, match=f"^{method}$"):
            chosen(table, images=tmp_path, image_column="id", sensitive=sensitive, **named)


def test_neither_the_label_nor_the_audits_rows_guide_the_choice():
    held = np.arange(1500) < 400
    changed = TABLE.assign(
        hired=TABLE["hired"][::-1].to_numpy(), skill=TABLE["skill"].mask(held, 0)
    )
    first, second = (chosen(table, label="hired", held_out=held) for table in (TABLE, changed))
    assert first.record["choice"] == second.record["choice"]


def test_embeddings_stay_in_their_space_and_a_missed_aim_is_said():
    rng, male = np.random.default_rng(0), (TABLE["sex"] == "male").to_numpy()
    vectors = 100 + 5 * rng.normal(size=(1500, 4)) * np.where(male[:, None], [8, 8, 1, 1], 1)
    vectors[:, 3] += 10 * male
    result = chosen(embeddings=vectors, method="leace", leak=0.01)
    assert result.outcome == "missed" and "recovers sex, with" in " ".join(str(result).split())
    np.testing.assert_allclose(result.encoder.embed(vectors)[:, 2], vectors[:, 2], atol=1.5)
    assert result.encoder.network(torch.zeros(2, 4)).shape == (2, result.encoder.network.width)


def test_pixels_train_first_and_are_then_erased(tmp_path):
    rng, table = np.random.default_rng(0), people(200)
    for name, sex in zip(table["id"], table["sex"], strict=True):
        pixels = rng.integers(128, size=(8, 8, 3)) + 100 * (sex == "male")
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{name}.png")
    images = {"images": tmp_path, "image_column": "id", "steps": 1}
    result = chosen(table, **images, out=tmp_path / "fair")
    assert result.record["history"] and "kde-fare with leak penalties, then" in str(result)
    again = load_fitted(tmp_path / "fair").embed(table[:4], images=tmp_path)
    np.testing.assert_allclose(again, result.encoder.embed(table[:4], images=tmp_path), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leak": 5}, "from 0 to 1"),
        ({"method": "kde-fare"}, "method=kde-fare asks for a trained network.*leave it out"),
        ({"dimensions": 2}, "give it with method=transport"),
        ({"method": "transport", "strength": 2}, "give it with method=cells"),
        ({"method": "transport", "dimensions": 0}, "dimensions must be a whole number"),
        ({"images": ".", "image_column": "id", "method": "leace"}, "chooses an eraser to follow"),
        ({"images": ".", "image_column": "id", "keep": "hired", "method": "infonce"}, "a control"),
        ({"keep": "sex"}, "two roles"),
        ({"method": "scores"}, "needs the label to preserve"),
        ({"method": "transport", "steps": 5}, "steps asks for a trained network"),
        ({"method": "cells", "embeddings": np.ones((1500, 2))}, "does not take embeddings"),
    ],
)
def test_what_would_have_no_effect_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        chosen(**options)


def test_the_command_keeps_one_label_and_judges_another(tmp_path, capsys):
    people(400).to_csv(path := tmp_path / "people.csv", index=False)
    flags = "--sensitive sex --keep test --label hired --leak 0.2 --method cells --set strength=1"
    status = main(["fit", str(path), *flags.split(), "--quiet", "--out", str(tmp_path / "fair")])
    assert status == STATUSES[load_fitted(tmp_path / "fair").outcome]
    printed = " ".join(capsys.readouterr().out.split())
    assert "test kept label" in printed and "1. cells at strength 1 (chosen)" in printed


def test_cells_that_keep_the_attribute_itself_miss_the_target():
    table = TABLE.assign(hired=TABLE["sex"] == "male")
    result = chosen(table, keep="hired", method="cells", strength=0.0)
    assert result.record["choice"]["trials"][0]["leaks"]["sex"] > 0.5
    assert "MISSED" in str(result)
