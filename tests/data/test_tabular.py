import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from fare_lib.data import compas
from fare_lib.data.adult import load_adult
from fare_lib.data.tabular import TableRows
from fare_lib.numerics import seeded
from fare_lib.tables.coding import MOST_CATEGORIES, TableCoding

TABLE = pd.DataFrame({"pay": [1.0, 3.0, None], "job": ["b", "a", None], "floor": [2, 1, 2]})
TYPES = {"pay": "continuous", "job": "categorical", "floor": "categorical"}


def test_a_coding_survives_json_and_handles_blank_wild_and_unseen_cells():
    stored = json.dumps(TableCoding.fit(TABLE, TYPES).to_dict(), allow_nan=False)
    coding = TableCoding.from_dict(json.loads(stored))
    new = pd.DataFrame({"floor": [2.0, None], "job": ["z", "a"], "pay": [None, 1e9], "more": 0})
    assert coding.encode(new).tolist() == [[0, 1, 0, 0, 0, 1], [5, 0, 1, 0, 0, 0]]
    assert coding.sources().tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="version 1"):
        TableCoding.from_dict({"version": 2})


def test_constant_columns_and_many_categories_stay_small():
    table = pd.DataFrame({"same": 0.1, "town": [*range(100), 99]})
    features = TableCoding.fit(table, {"same": "continuous", "town": "categorical"}).encode(table)
    assert features.shape == (101, 1 + MOST_CATEGORIES)
    assert features[:, 0].abs().max() < 1e-9 and features[-1, 1:].sum() == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="job"), "one column named 'job'"),
        (TABLE.assign(pay=[1, "lots", 2]), "row 2 holds 'lots'"),
        (TABLE.assign(pay=[1, 2, np.inf]), "row 3 holds 'inf'"),
        (TABLE.assign(job=None), "blank in every"),
        (TABLE[:0], "0 rows"),
    ],
)
def test_a_bad_table_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        TableCoding.fit(table, TYPES)


@pytest.mark.parametrize("corruption", [0.0, 0.3, 1.0])
def test_views_swap_whole_cells_at_the_asked_rate(corruption):
    index = torch.arange(2000)
    features = index[:, None].float().repeat(1, 3)  # each value names its row
    rows = TableRows(features, torch.tensor([0, 0, 1]), features[:, :1], index % 2, corruption)
    views = pickle.loads(pickle.dumps(rows)).views(index, seeded(0))
    swapped = views != index.repeat(2)[:, None]
    assert torch.equal(views[:, 0], views[:, 1])
    assert swapped.float().mean().item() == pytest.approx(corruption, abs=0.02)
    assert swapped.all(1).float().mean().item() == pytest.approx(corruption**2, abs=0.02)


def test_both_adult_files_read_alike():
    training, test = load_adult("train"), load_adult("test")
    assert (len(training), len(test)) == (32_561, 16_281)
    assert set(training.income) == set(test.income) == {"<=50K", ">50K"}
    assert test.workclass[0] == "Private" and test.workclass.isna().sum() == 963


def made_up_compas(folder, **columns):
    table = pd.DataFrame(dict.fromkeys(compas.COUNTS, 1) | {"age": range(20, 34)})
    table = table.assign(c_charge_degree="F", c_charge_desc="Theft", race="Other", sex="Male")
    table = table.assign(two_year_recid=0, days_b_screening_arrest=30.0, is_recid=0)
    table = table.assign(score_text="Low", **columns)
    table.loc[0, "days_b_screening_arrest"], table.loc[1, "is_recid"] = -31, -1
    table.loc[2, "c_charge_degree"], table.loc[3, "score_text"] = "O", "N/A"
    table.to_csv(folder / compas.FILE, index=False)


def test_compas_is_filtered_and_split(tmp_path):
    made_up_compas(tmp_path)
    training, test = (compas.load_compas(split, root=tmp_path) for split in ("train", "test"))
    assert sorted([*training.age, *test.age]) == list(range(24, 34)) and len(test) == 2


def test_fare_data_may_be_the_compas_folder_itself(tmp_path, monkeypatch):
    made_up_compas(tmp_path)
    monkeypatch.setenv("FARE_DATA", str(tmp_path))
    assert compas.load_compas("test").equals(compas.load_compas("test", root=tmp_path))


def test_a_missing_compas_file_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.delenv("FARE_DATA", raising=False)
    for root in (None, tmp_path):
        with pytest.raises(FileNotFoundError, match="propublica/compas-analysis"):
            compas.load_compas("train", root=root)


@pytest.mark.parametrize(
    ("name", "usual", "odd", "message"),
    [
        ("two_year_recid", 0, 2, "from 0 to 1, but data row 14 holds '2'"),
        ("race", "Other", "Black", "one of African-American.*row 14 holds 'Black'"),
        ("sex", "Male", "M", "row 14 holds 'M'"),
        ("age", 30, None, "row 14 is blank"),
        ("age", 30, "about 69", "row 14 holds 'about 69'"),
        ("days_b_screening_arrest", 0, 1.057, "whole numbers.*row 14"),  # a thousands point
    ],
)
def test_a_cell_that_cannot_be_propublicas_is_named(tmp_path, name, usual, odd, message):
    made_up_compas(tmp_path, **{name: [usual] * 13 + [odd]})
    with pytest.raises(ValueError, match=message):
        compas.load_compas("train", root=tmp_path)


def test_compas_survives_a_spreadsheet(tmp_path):
    made_up_compas(tmp_path, sex="MALE", end="1,174")
    assert compas.load_compas("train", root=tmp_path).sex.tolist() == ["Male"] * 8


def test_the_real_compas_table_has_propublicas_count():
    try:
        assert sum(len(compas.load_compas(split)) for split in ("train", "test")) == 6172
    except FileNotFoundError:
        pytest.skip("needs COMPAS in FARE_DATA")
