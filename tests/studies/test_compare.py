"""One call compares rows, on our data or a reader's, with our losses or a reader's."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from fare_lib import FairLoss, Weighting, compare, make_loss
from fare_lib.data import adult, load_colormnist
from fare_lib.experiments import record_path
from fare_lib.experiments import settings as settings_module
from fare_lib.experiments.presets import untuned_settings
from fare_lib.experiments.sweeps import Job
from fare_lib.experiments.tasks import TASKS
from fare_lib.records import write_study

pytestmark = pytest.mark.usefixtures("brief")
WIDTH = 1.0
SERIES = pd.Series(np.arange(200) % 3)


class Manhattan(Weighting):
    def logits(self, z):
        return -torch.cdist(z, z, p=1) / WIDTH


@pytest.fixture
def small(tmp_path):
    def call(rows, data="adult", /, **options):
        usual = {"preset": "smoke", "seeds": 1, "out": tmp_path, "rows": 256, "epochs": 1}
        options = usual | {"progress": False, "accelerator": "cpu"} | options
        size = options.pop("rows")
        return compare({name: {"rows": size} | row for name, row in rows.items()}, data, **options)

    return call


@pytest.fixture
def trained(monkeypatch):
    """The row and the seed of every run that is trained."""
    runs, train = [], Job.train

    def counted(job, *arguments, **options):
        record = train(job, *arguments, **options)
        runs.append((job.row, job.settings.seed))
        return record

    monkeypatch.setattr(Job, "train", counted)
    return runs


def arrays(rows=200):
    rng = np.random.default_rng(0)
    y, z = rng.integers(3, size=rows), rng.normal(size=rows)
    return {"x": np.column_stack([y, z]) + 0.01 * rng.normal(size=(rows, 2)), "z": z, "y": y}


def test_the_table_is_tidy_and_its_differences_are_paired_by_seed(small, capsys):
    found = small({"untrained": {}, "<b>": {}}, seeds=2, against="<b>", progress=True)
    assert "Run 2 of 4: <b>, seed 0" in capsys.readouterr().err
    assert [runs[0]["label"] for runs in found.records.values()] == ["untrained", "infonce"]
    table = found.table.set_index(["row", "metric", "seed"]).sort_index()
    new, old = ([r["metrics"]["r2_linear"] for r in runs] for runs in found.records.values())
    assert table.loc["untrained", "r2_linear"].difference.tolist() == list(np.subtract(new, old))
    mean = np.subtract(new, old).mean()
    assert found.summary().loc[("r2_linear", "untrained"), "minus <b>"].startswith(f"{mean:+.3f} ±")
    assert "±" in repr(found) and "<b>" not in found._repr_html_()


def test_a_broken_comparison_resumes_and_an_added_row_is_all_that_trains(
    small, trained, monkeypatch
):
    rows = {"untrained": {}, "infonce": {}}
    with monkeypatch.context() as crash, pytest.raises(ZeroDivisionError):
        crash.setattr("fare_lib.training.StepModule.on_after_backward", lambda _: 1 / 0)
        small(rows)
    first = small(rows)
    assert small(rows | {"fare": {}}).records["infonce"] == first.records["infonce"]
    assert trained == [("untrained", 0), ("infonce", 0), ("fare", 0)]


def test_a_weighting_that_reads_a_changed_global_is_trained_again(small, trained, monkeypatch):
    rows = {"mine": {"weighting": Manhattan(1)}}
    (first,) = small(rows).records["mine"]
    assert "temperature=0.5" in first["custom_criterion"]  # the preset's, as in the other rows
    monkeypatch.setitem(globals(), "WIDTH", 0.01)
    (second,) = small(rows).records["mine"]
    assert second["history"][0]["reach"] < first["history"][0]["reach"]
    assert small(rows, reuse=True).records["mine"] == [second] and len(trained) == 2
    small({"other": rows["mine"]}, reuse=True)
    assert len(trained) == 3


def test_a_row_gets_every_stored_seed_but_no_record_of_an_older_method(
    small, trained, tmp_path, monkeypatch
):
    rows, file = {"untrained": {}}, tmp_path / "ours.jsonl"
    records = small(rows, seeds=2, out=tmp_path / "ours").records
    write_study(file, records["untrained"])
    for stored in (file, tmp_path / "ours" / "rows"):
        with monkeypatch.context() as absent:
            absent.setattr(TASKS["adult"], "load", lambda *_: pytest.fail("it read the data"))
            assert small(rows, stored=[stored], out=tmp_path / "yours").records == records
    assert len(trained) == 2 and not (tmp_path / "yours").exists()
    monkeypatch.setitem(settings_module.METHOD_VERSIONS, "untrained", 2)
    assert len(small(rows, stored=[file], out=tmp_path / "yours").records["untrained"]) == 1


def test_an_added_row_is_never_set_beside_records_from_other_data(small, tmp_path, monkeypatch):
    small({"untrained": {}}, seeds=2, out=tmp_path / "ours")
    rows, where = {"untrained": {}, "infonce": {}}, {"stored": [tmp_path / "ours" / "rows"]}
    monkeypatch.setattr(TASKS["adult"], "read", lambda split: adult.load_adult(split)[::-1])
    with pytest.warns(RuntimeWarning, match="another copy of Adult"):
        (control,), (added,) = small(rows, **where).records.values()
    assert control["data"] == added["data"]

    def absent(*_):
        raise FileNotFoundError("no data")

    run = untuned_settings("adult", "untrained", "smoke").changed(rows=256)
    record_path(run, tmp_path / "rows").unlink()
    monkeypatch.setattr(TASKS["adult"], "load", absent)
    with pytest.warns(RuntimeWarning), pytest.raises(FileNotFoundError, match="no data"):
        small(rows, **where)  # our control, and their added row


def test_own_vectors_are_known_by_every_value(small, trained):
    data, rows, before = arrays(), {"untrained": {"encoder": "identity"}}, set(TASKS)
    (record,) = small(rows, data).records["untrained"]
    assert record["metrics"]["accuracy"] == 1 and record["metrics"]["r2_linear"] > 0.99
    assert record["data"]["test"]["rows"] == 40 and set(TASKS) == before
    small(rows, {name: torch.tensor(values) for name, values in data.items()})
    assert len(trained) == 1
    data["x"][0, 0] += 1e-6
    small(rows, data)
    assert len(trained) == 2


def test_own_groups_are_scored_group_by_group_and_take_the_baselines(small):
    data = arrays()
    data |= {"z": pd.Series(np.where(data["z"] > 0, "f", "m")), "y": data["y"] > 0}
    found = small({"supervised": {}, "mine": {"weighting": Manhattan(1)}}, data)
    assert {"equalized_odds", "r2_nonlinear"} <= set(found.table.metric)
    assert [runs[0]["classifier"] for runs in found.records.values()] == ["own", "plain"]


def test_own_images_train_with_text_attributes(small):
    digits = load_colormnist("test").subset(slice(128))
    z = np.array(["red", "green", "blue"])[digits.z.argmax(1)]
    data = {"x": digits.inputs(slice(None)), "z": z, "y": digits.y}
    (record,) = small({"kde-fare": {"score_every": 1}}, data).records["kde-fare"]
    assert record["settings"]["encoder"] == "cnn" and "metrics" in record["history"][0]


@pytest.mark.parametrize(
    ("row", "data", "message"),
    [
        ({"epoch": 3}, "adult", "Did you mean 'epochs'"),
        ({"size": 64}, "adult", "adult takes no size"),
        ({"seed": 3}, "adult", "seeds=N"),
        ({"weighting": Manhattan}, "adult", r"give an instance, Manhattan\(attribute_dim"),
        ({"weighting": "kde-fare"}, "adult", "must be a Weighting"),
        ({"weighting": Manhattan(1), "method": "fare"}, "adult", "leave out its method"),
        ({"weighting": Manhattan(1), "negatives": 2}, "adult", "unknown .* 'negatives'"),
        ({"weighting": Manhattan(1), "tiled": True}, "adult", "set tiled where you build"),
        ({"weighting": Manhattan(3)}, arrays(), "needs attribute_dim=1"),
        ({"weighting": Manhattan(1), "criterion": make_loss("fare")}, "adult", "not both"),
        ({"criterion": make_loss("fare"), "temperature": 1}, "adult", "set temperature where"),
        ({"criterion": FairLoss()}, "adult", "must be a ContrastiveLoss.*got FairLoss"),
        ({"criterion": "fare"}, "adult", "must be a ContrastiveLoss"),
        ({"criterion": lambda settings: None}, "adult", "must be a ContrastiveLoss"),
        ({}, arrays() | {"z": np.arange(200).astype(str)}, "numbers as text, such as '0'"),
        ({}, arrays() | {"z": SERIES, "y": SERIES[::-1]}, "z and y have the same pandas index"),
        ({}, "adlut", "Did you mean 'adult'"),
        ({}, (1, 2, 3), "dict of the arrays x, z and y"),
        ({}, arrays(50), "100 or more"),
        ({}, arrays() | {"z": np.arange(199)}, "got 200, 199 and 200"),
        ({}, arrays() | {"z": np.full(200, np.nan)}, "z holds values that are blank"),
        ({}, arrays() | {"z": np.ones(200)}, "only one value"),
        ({}, arrays() | {"y": np.arange(200)}, "one column of classes"),
        ({}, arrays() | {"x": np.full((200, 2), "a")}, "only numbers"),
        ({}, arrays() | {"x": np.full((200, 3, 8, 8), 255)}, "from 0 to 1"),
        ({"method": "hardt"}, arrays(), "hardt needs y and each column of z to have two values"),
    ],
)
def test_a_mistake_in_the_last_row_is_refused_before_the_first_trains(
    small, trained, row, data, message
):
    with pytest.raises(ValueError, match=message):
        small({"untrained": {}, "last": row}, data)
    assert not trained


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("FARE", "fare"),
        ("kde_fare", "kde-fare"),
        ("kde-fare + penalty", "kde-fare"),
        ("SparseFARE", "sparse-fare"),
        ("my Fair InfoNCE", "fair-infonce"),
        (("cclk", 0.1), "cclk"),
    ],
)
def test_a_name_that_suggests_a_method_never_trains_infonce(small, name, meant):
    with pytest.raises(ValueError, match=f"Did you mean {{'method': '{meant}'}}"):
        small({name: {}})


def test_each_row_gets_the_loss_that_it_describes(small, monkeypatch):
    jobs = []
    monkeypatch.setattr(Job, "train", lambda job, *_, **__: jobs.append(job) or {"metrics": {}})
    plain = ["InfoNCE", "infonce + penalties", "adversary, trained", "welfare", ("infonce", 1)]
    rows = dict.fromkeys(plain, {}) | {"FARE": {"method": "fare"}}
    rows["fare, mine"] = {"weighting": Manhattan(3), "both_views": False, "temperature": 0.7}
    small(rows, arrays() | {"z": SERIES.astype(str).astype("category")})
    assert [job.settings.method for job in jobs[:-1]] == ["infonce"] * 5 + ["fare"]
    assert jobs[-1].criterion.temperature == 0.7 and not jobs[-1].criterion.counting.both_views


def test_the_example_in_the_book_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "book" / "running.md").read_text(encoding="utf-8")
    example = page.partition("## Comparing methods")[2].split("```")[1].removeprefix("python")
    monkeypatch.chdir(tmp_path)
    exec(example.replace("seeds=3", "seeds=1, epochs=1"), {})
    assert "minus infonce" in capsys.readouterr().out
    assert pd.read_csv("runs/coursework/scores.csv").row.nunique() == 3
