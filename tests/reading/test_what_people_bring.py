"""Typed data are taken as typed, any usual file is read, and what is in doubt is named."""

import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from fare_lib import audit, fit
from fare_lib.cli import main
from fare_lib.fitting import column_roles
from fare_lib.reading import column_types, read_embeddings, read_table
from tests.fitting.people import SMOKE, people

H = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
REGIONS = ["NA", "EU", "APAC"] * 40


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, brief):
    monkeypatch.chdir(tmp_path)
    np.save("h.npy", H)


def categories(values, **options):
    return audit(H, sensitive={"z": values}, **options).to_dict()["attributes"]["z"]["categories"]


def write(text, encoding="utf-8"):
    with open("t.csv", "wb") as file:  # noqa: PTH123
        file.write(text.encode(encoding))
    return "t.csv"


@pytest.mark.parametrize("kind", [pd.Series, pd.Categorical, pl.Series, np.array, list])
@pytest.mark.parametrize("words", [["APAC", "EU", "NA"], ["AA", "Aa", "aa"]])
def test_typed_words_are_neither_blanked_nor_merged(kind, words):
    assert categories(kind(words * 40)) == words


def test_typed_words_that_a_file_would_lose_are_named():
    notes = audit(H, sensitive={"sex": ["Male", "male", "?"] * 40}).to_dict()["notes"]
    assert "'Male' and 'male' apart" in notes[0] and "kept '?' as a value" in notes[1]


def test_an_ambiguous_word_in_a_file_is_named_with_the_flag_that_keeps_it(capsys):
    command = ["audit", "h.npy", write("\n".join(["region", *REGIONS])), "--sensitive", "region"]
    assert main(command) == 1
    message = capsys.readouterr().err
    assert "read 'NA' as blank" in message and "--as-written region" in message
    assert main([*command, "--as-written", "region", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["attributes"]["region"]["categories"] == ["APAC", "EU", "NA"]


def test_notes_know_their_column_and_only_the_used_columns_are_shown():
    table = read_table(write("sex,job\n" + "M,?\nF,a\nf,b\n" * 40))
    assert [(n.column, n.kind) for n in table.attrs["notes"]] == [
        ("sex", "spelling"),
        ("job", "blank"),
    ]
    (note,) = audit(H, sensitive=table["sex"]).to_dict()["notes"]
    assert note.startswith("column 'sex'")


@pytest.mark.parametrize("kind", ["category", str])
def test_codes_that_are_typed_as_categories_or_text_are_groups(kind):
    state, y = pd.Series(np.arange(120) % 20 + 1).astype(kind), np.arange(120) // 20 % 2
    found = audit(H, sensitive={"state": state}, labels=y, predictions=np.arange(120) % 20 == 3)
    grouping = found.to_dict()["outcomes"]["groupings"]["state"]
    assert len(grouping["groups"]) == 20 and grouping["gaps"]["demographic_parity"]["value"] == 1


def test_measurements_typed_as_text_are_still_numbers():
    ages = [str(20 + row % 30) for row in range(120)]
    assert categories(ages, types={"z": "continuous"}) is None
    assert categories(["?", *ages[1:]], drop_blank=True) is None
    assert categories([f"{age}.5" for age in ages]) is None


def test_a_declared_category_without_rows_is_listed():
    sex = pd.Categorical(["f", "m"] * 60, categories=["f", "m", "x"])
    report = audit(H, sensitive={"sex": sex}, labels=H[:, 0] > 0)
    found = report.to_dict()
    assert found["attributes"]["sex"]["categories"] == ["f", "m", "x"]
    last = found["outcomes"]["groupings"]["sex"]["groups"][-1]
    assert (last["name"], last["rows"]) == ("x", 0) and "0 rows are in" in str(report)


def test_shuffled_embeddings_beside_an_unshuffled_series_are_refused():
    with pytest.raises(ValueError, match="embeddings and sensitive have the same pandas index"):
        audit(pd.DataFrame(H).sample(frac=1, random_state=0), sensitive=pd.Series(H[:, 0] > 0))


def saved(name, save):
    return lambda: save(name) and None or name


VECTORS = {
    "tensors": lambda: list(torch.tensor(H, requires_grad=True)),
    "batches": lambda: torch.tensor(H).split(50),
    "column": lambda: pd.Series(list(H)),
    "table with a column": lambda: pd.DataFrame({"name": "a", "vector": H.tolist()}),
    "polars": lambda: pl.DataFrame(H),
    "polars column": lambda: pl.Series(H),
    "npz": saved("h.npz", lambda name: np.savez(name, H)),
    "one of several": saved("h.npz:b", lambda _: np.savez("h.npz", a=H[:2], b=H)),
    "safetensors": saved("h.safetensors", lambda name: save_file({"h": torch.tensor(H)}, name)),
    "savetxt": saved("h.txt", lambda name: np.savetxt(name, H)),
    "bare csv": saved("h.csv", lambda name: np.savetxt(name, H, delimiter=",")),
    "pandas csv": saved("h.csv", pd.DataFrame(H).to_csv),
    "numbered csv": saved("h.csv", lambda name: pd.DataFrame(H).to_csv(name, index=False)),
    "German csv": saved("h.csv", lambda n: pd.DataFrame(H).to_csv(n, sep=";", decimal=",")),
    "lists in a csv": saved("h.csv", pd.DataFrame({"vector": H.tolist()}).to_csv),
    "parquet": saved("h.parquet", pd.DataFrame({"vector": list(H)}).to_parquet),
}


@pytest.mark.parametrize("form", VECTORS)
def test_embeddings_in_any_usual_form_are_the_same_matrix(form):
    np.testing.assert_allclose(read_embeddings(VECTORS[form]()), H, rtol=1e-6)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (saved("h.npz", lambda name: np.savez(name, a=H, b=H)), "a, b; choose one as h.npz:NAME"),
        (saved("h.npz", lambda name: np.savez(name, H.astype(object))), "not an array of numbers"),
        (saved("h.pt", lambda name: torch.save(torch.tensor(H), name)), "No pickle is read"),
        (lambda: [H[0], H[1, :2]], "not all equally long"),
    ],
)
def test_embeddings_that_cannot_be_read_safely_are_refused(source, message):
    with pytest.raises(ValueError, match=message):
        read_embeddings(source())


def test_every_kind_of_table_gives_one_encoder():
    table = people()
    table.to_excel("t.xlsx", index=False, startrow=2)
    table.to_parquet("t.parquet")
    options = {"sensitive": "sex", **SMOKE}
    wanted = fit(table, **options).encoder.embed(table)
    for source in ("t.xlsx", "t.parquet", pl.from_pandas(table)):
        np.testing.assert_array_equal(fit(source, **options).encoder.embed(source), wanted)


def test_parquet_is_typed_and_a_missing_extra_is_named(monkeypatch):
    table = pd.DataFrame({"region": REGIONS, "code": ["1.0", "1.00"] * 60})
    table.to_parquet("t.parquet")
    table.to_excel("t.xlsx")
    assert read_table("t.parquet").to_dict("list") == table.to_dict("list")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ValueError, match=r"t.xlsx: .*fare-lib\[tables\]"):
        read_table("t.xlsx")


def test_celebas_attribute_file_is_read_and_names_with_spaces_stay_whole():
    rows = "".join(f"{n:06}.jpg {n % 2 * 2 - 1:2}  1 -1\r\n" for n in range(9))
    table = read_table(write(f"9\r\nMale Young Smiling \r\n{rows}"), rows=9)
    assert table.iloc[1].to_dict() == {
        "column 1": "000001.jpg",
        "Male": 1,
        "Young": 1,
        "Smiling": -1,
    }
    assert list(read_table(write("full name\nAnn B Lee\nBo C Ray\nCy D Fox\n"))) == ["full name"]


@pytest.mark.parametrize(
    ("encoding", "words"), [("gbk", ["男性", "女性"]), ("cp1251", ["муж", "жен"])]
)
def test_another_encoding_is_asked_for_and_then_read(encoding, words):
    write("sex,age\n" + "".join(f"{words[n % 2]},{n}\n" for n in range(50)), encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read_table("t.csv")
    assert read_table("t.csv", encoding=encoding)["sex"][:2].tolist() == words
    with pytest.raises(ValueError, match="cannot be read as utf-9"):
        read_table("t.csv", encoding="utf-9")


@pytest.mark.parametrize("word", ["€5 a day", "≥50", "Ж", "✓", "São Paulo"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_read_as_unicode_whatever_its_signs(word, encoding):
    for count in (1, 400):
        table = read_table(
            write("n,word\n" + "".join(f"{n},{word}\n" for n in range(count)), encoding)
        )
        assert set(table["word"]) == {word}


def test_a_guess_at_windows_1252_shows_a_word_to_check():
    (note,) = read_table(write("town,age\nKöln,3\nRome,4\n", "cp1252")).attrs["notes"]
    assert "'Köln'" in note and "--encoding" in note


@pytest.mark.parametrize(
    ("cell", "rows"),
    [
        (lambda n: f"USD {8700 + n % 70}", 400),
        (lambda n: f"{50 + n % 70} kg", 400),
        (lambda n: f"{1 + n % 28}-Mar-20", 400),
        (lambda n: "x" * (n % 3 == 0), 400),
        (lambda n: str(100_000 + 7 * (n % 8000)), 10_000),
    ],
)
def test_a_column_that_may_be_misjudged_is_named(cell, rows):
    write("sex,pay,odd\n" + "".join(f"{'FM'[n % 2]},{n % 50}.5,{cell(n)}\n" for n in range(rows)))
    (note,) = column_roles("t.csv", sensitive="sex").attrs["notes"]
    assert (note.column, note.kind) == ("odd", "type")
    assert not column_roles("t.csv", sensitive="sex", ignore="odd").attrs["notes"]


def test_any_currency_sign_is_dropped():
    table = read_table(write("pay\n" + "".join(f"₹{8700 + n}\n" for n in range(70))))
    assert table["pay"][0] == 8700 and column_types(table)["type"]["pay"] == "continuous"


def test_a_header_in_angle_brackets_and_a_last_grade_of_average_are_read():
    assert list(read_table(write("<ID>,sex\n1,F\n2,M\n3,F\n"))) == ["<ID>", "sex"]
    table = read_table(write("grade,pay\nGood,1\nPoor,2\nGood,3\nAverage,4\n"))
    assert table["grade"][3] == "Average" and "line 5" in table.attrs["notes"][0]


@pytest.mark.filterwarnings("ignore:a batch of")
def test_image_names_that_look_like_one_number_are_two_files(tmp_path):
    for name, colour in (("1.1", "red"), ("1.10", "green"), ("2", "blue")):
        Image.new("RGB", (8, 8), colour).save(f"{name}.png")
    write("file,sex\n" + "1.1,F\n1.10,M\n2.0,F\n" * 30)
    fit_images = "fit t.csv --sensitive sex --images . --image-column file --method untrained"
    assert main(f"{fit_images} --preset smoke --quiet --out m".split()) in (3, 4)  # few rows
    before = json.loads((tmp_path / "m" / "result.json").read_text())["before"]
    assert before["collapse"]["distinct_rows"] == 3
    assert main(["embed", "m", "t.csv", "--images", ".", "--out", "e.npy"]) == 0
    assert len(np.unique(np.load("e.npy").round(4), axis=0)) == 3
