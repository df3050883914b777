"""What a table's coding makes of counts, and what it keeps of rare values."""

import json

import numpy as np
import pandas as pd
import pytest

from fare_lib.reading.matching import match_columns
from fare_lib.tables.coding import TableCoding
from fare_lib.tables.read import read_cells


def test_a_count_carries_its_amount_and_its_codes():
    counts = pd.DataFrame({"children": np.arange(120) % 6})
    stored = json.dumps(TableCoding.fit(counts, {"children": "categorical"}).to_dict())
    coding = TableCoding.from_dict(json.loads(stored))
    new = read_cells(pd.DataFrame({"children": [0, 1, 2, 3, 4, 5, 6, None]}))
    rows, (note,) = match_columns(coding.columns, new, None)
    features = coding.encode(rows)
    np.testing.assert_array_equal(features[:7, :6], np.eye(6)[[0, 1, 2, 3, 4, 5, 5]])
    np.testing.assert_allclose(features[:7, 6], (np.arange(7) - 2.5) / np.arange(6).std(), 1e-6)
    assert not features[7].any() and note.endswith("'6'; it counts as an amount")
    assert coding.decode(features)["children"].fillna("-").tolist() == [*"0123455-"]


def test_only_values_that_many_people_share_are_kept():
    job = ["cook", "pilot"] * 20 + ["astronaut"] * 12 + ["bishop"]
    table = pd.DataFrame({"job": job, "name": [f"Ann {n}" for n in range(53)]})
    table["bonus"] = np.where(table["job"] == "bishop", 4321.0, np.nan)
    types = {"job": "categorical", "name": "categorical", "bonus": "continuous"}
    people = np.where(table["job"] == "astronaut", 99, np.arange(53))
    coding = TableCoding.fit(table, types, people=people)
    assert not any(word in str(coding.to_dict()) for word in ("astronaut", "bishop", "Ann", "4321"))
    assert coding.decode(coding.encode(table))["job"].dropna().tolist() == job[:40]
    assert not match_columns(coding.columns, read_cells(table), None)[1]
    (note,) = match_columns(coding.columns, read_cells(table.assign(job="nurse")), None)[1]
    assert "rare or not seen" in note
    with pytest.raises(ValueError, match="no column has a value that 10 share"):
        TableCoding.fit(table, {"name": "categorical"}, people=people)
