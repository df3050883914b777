"""Parquet, workbooks and arrays: what their headers and their other parts say is heeded."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from fare_lib.reading import read_embeddings, read_table
from fare_lib.tables import files

TABLE = pd.DataFrame({"site": ["a", "b", "b"], "sex": ["f", "m", "f"], "pay": [1.5, 2.5, 4.0]})


@pytest.mark.parametrize("read", [read_table, read_embeddings])
@pytest.mark.parametrize("nested", [False, True])
def test_a_huge_parquet_file_is_refused_by_its_footer(tmp_path, monkeypatch, read, nested):
    column = [np.zeros(2000)] * 3 if nested else np.zeros(2_000_001, np.int8)
    pd.DataFrame({"a": column}).to_parquet(path := tmp_path / "huge.parquet")
    monkeypatch.setattr(files, "MOST_VALUES", 5000)
    monkeypatch.setattr(pd, "read_parquet", None)
    with pytest.raises(ValueError, match="6,000 values" if nested else "2,000,001 rows"):
        read(path)


def test_a_huge_array_is_refused_by_its_header(tmp_path):
    shape, size = (3_000_000, 4), 3_000_000 * 4
    header = json.dumps({"h": {"dtype": "U8", "shape": shape, "data_offsets": [0, size]}}).encode()
    with (tmp_path / "h.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + size)
    with zipfile.ZipFile(tmp_path / "h.npz", "w") as archive, archive.open("h.npy", "w") as file:
        about = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, about)  # and no values to read
    for name in ("h.safetensors", "h.npz"):
        with pytest.raises(ValueError, match="^the input is 3,000,000 rows of 4 numbers"):
            read_embeddings(tmp_path / name)


@pytest.mark.parametrize(
    "options",
    [{"keys": ["site", "sex"]}, {"keys": "site", "append": True}, {"keys": "site", "drop": False}],
)
def test_a_parquet_files_named_index_is_kept_as_columns(tmp_path, options):
    TABLE.set_index(**options).to_parquet(path := tmp_path / "table.parquet")
    assert read_table(path).to_dict("list") == TABLE.to_dict("list")


def workbook(path, **sheets):
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False)
    return path


@pytest.mark.parametrize("cover", [pd.DataFrame(), pd.DataFrame({"Staff survey": ["Exported"]})])
def test_a_cover_page_is_skipped_and_the_unread_sheets_are_named(tmp_path, cover):
    found = read_table(workbook(tmp_path / "a.xlsx", Cover=cover, Data=TABLE, Keys=TABLE[:1]))
    assert found.to_dict("list") == TABLE.to_dict("list")
    assert "the sheet 'Data', and not 'Cover', 'Keys'" in found.attrs["notes"][0]
    with pytest.raises(ValueError, match="the sheet 'Blank form', and not 'Data'"):
        read_table(workbook(tmp_path / "b.xlsx", **{"Blank form": TABLE[:0], "Data": TABLE}))


def test_a_formula_needs_a_result_though_it_may_be_empty_text(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=TABLE.assign(bonus=[1, '=IF(C3>9,1,"")', 3]))
    with pytest.raises(ValueError, match="cell D3 of the sheet 'Data' holds a formula"):
        read_table(path)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():  # as a spreadsheet program marks a result that is text
            new.writestr(name, old.read(name).replace(b'<c r="D3"', b'<c r="D3" t="str"'))
    assert read_table(tmp_path / "b.xlsx")["bonus"].isna().tolist() == [False, True, False]


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_UNPACKED", 1000)
    with pytest.raises(ValueError, match="unpacks to .* the limit is 1,000"):
        read_table(workbook(tmp_path / "a.xlsx", Data=TABLE))
