"""A study is one sorted JSON Lines file."""

import pandas as pd
import pytest

from fare_lib.files import stamp
from fare_lib.records import load_study, write_study


def record(row, seed):
    return stamp("record") | {"row": row, "settings": {"seed": seed}, "metrics": {"a": 0.1 + 0.2}}


def test_a_study_is_sorted_and_keeps_every_digit(tmp_path):
    path = tmp_path / "study.jsonl"
    write_study(path, [record("b", 10), record("b", 2), record("a\nz", 0)])
    assert load_study(path) == [record("a\nz", 0), record("b", 2), record("b", 10)]
    assert pd.read_json(path, lines=True)["row"].tolist() == ["a\nz", "b", "b"]


def test_a_damaged_or_newer_line_is_refused(tmp_path):
    path = tmp_path / "study.jsonl"
    write_study(path, [record("a", 0), record("b", 0)])
    path.write_text(path.read_text()[:-20])
    with pytest.raises(ValueError, match=r"line 2 of .* is damaged"):
        load_study(path)
    write_study(path, [record("a", 0) | {"format_version": 99}])
    with pytest.raises(ValueError, match="upgrade fare_lib"):
        load_study(path)
