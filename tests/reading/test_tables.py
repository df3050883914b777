import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fare_lib.tables import files, layout
from fare_lib.tables.cells import parse_number
from fare_lib.tables.columns import column_types, find_column
from fare_lib.tables.read import read_table, tidy_table

ROWS = [
    [["Male", "Female"][i % 2], 20 + 3 * i, 1000.25 + 500 * i, ["Köln", "São Paulo"][i % 3 > 0]]
    for i in range(12)
]
WANTED = pd.DataFrame(ROWS, columns=["sex", "age", "pay", "town"]).to_dict("list")
CLEAN = "sex,age,pay,town\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


SAME = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1000,25", "1.000,25"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Staff, by town\n\n" + CLEAN,
    "padded title": "Staff,,,\n,,,\n" + CLEAN,
    "gap below the header": CLEAN.replace("town\n", "town\n\n"),
    "groups of names": "Person,Person,Job,Job\n" + CLEAN,
    "long title": "".join(f"Detail {n}: none\n" for n in range(12)) + "\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\nFemale", "\n\n,,,\nFemale") + ",,,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spelling": CLEAN.replace("Male,26", "male ,26").replace("Female,23", "FEMALE.,23"),
    "everything": ("\ufeffStaff\n\n" + GERMAN.replace("Male;26", "\nmale ;26")).encode(),
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-be", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_gives_the_clean_table(read, name):
    assert read(SAME[name]).to_dict("list") == WANTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "at least one row"),
        ("sex,age\n", "at least one row"),
        (CLEAN.partition("\n")[2], "line 1 .* looks like data"),
        (CLEAN.replace("town\n", "town\n,years,EUR,\n"), "line 2 .* units"),
        (CLEAN.replace("town\n", "town\n,-,-,\n"), "line 2 .* units"),
        (CLEAN + "Total,438,45003,\n", "line 14 .* total"),
        (CLEAN + "Male,4", "line 14 .* has 2 cells"),
        (CLEAN.replace("2000.25", "2,000.25"), "line 4 .* has 5 cells"),
        (CLEAN + CLEAN, "line 14 repeats the header"),
        (CLEAN.replace("Male,26", '"Male,26'), "line 4 has a stray quotation"),
        ("a;b\nx;1,234\ny;2,500\n", "may be 1234 or 1.234"),
        ("a;b\nx;1.234\ny;2.500\n", "may be 1.234 or 1234"),
        ("пол,age\nмужской,3\n".encode("cp1251"), "encoding"),
        (b"PK\x03\x04...", "spreadsheet"),
        ("<!DOCTYPE html>\n<p>Sign in</p>\n", "HTML"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize("title", ["", "Staff, 2024\n\n"])
@pytest.mark.parametrize(("separator", "cell"), [(",", "a;b"), ("|", "Lee, Ann"), (";", "O'Neil")])
def test_a_mark_that_is_in_every_row_but_the_header_is_no_separator(read, title, separator, cell):
    rows = "".join(f"{n + 5}{separator}{cell}{separator}1\n" for n in range(30))
    assert set(read(f"{title}n{separator}text{separator}k\n{rows}")["text"]) == {cell}


def test_the_decimal_mark_comes_from_the_user_or_another_column(read):
    assert read("a;b\nx;1,234\ny;2,500\n", decimal=",")["b"].tolist() == [1.234, 2.5]
    assert read("a;b\n0,5;1.234\n0,7;2.500\n")["b"].tolist() == [1234, 2500]
    assert read("a,b\nx,1.234\ny,2.500\n")["b"].tolist() == [1.234, 2.5]


def test_empty_rows_never_shift_a_table_against_its_embeddings(read):
    gap = CLEAN.replace("Male,26", ",,,\nMale,26")
    assert read(gap, rows=12).to_dict("list") == WANTED
    kept = read(gap, rows=13)
    assert kept.loc[2].isna().all() and kept.loc[3, "age"] == 26
    with pytest.raises(ValueError, match="12 rows and 1 empty ones.*line 4.*14 embeddings"):
        read(gap, rows=14)
    assert read("sex\nF\n\nM\nF\n")["sex"].tolist() == ["F", None, "M", "F"]


def test_repeated_names_are_never_picked_by_accident(read):
    table = read("sex,age,Sex,age\nF,1,M,1\nM,2,M,2\n")
    assert list(table) == ["sex (1)", "age", "Sex (2)"]
    assert find_column(table, " AGE") == "age" and find_column(table, "sex (2)") == "Sex (2)"
    with pytest.raises(ValueError, match="could be any of"):
        find_column(table, "sex")
    with pytest.raises(ValueError, match="did you mean 'age'"):
        find_column(table, "agee")


def test_codes_and_file_names_are_kept_as_written(read):
    table = read(",zip,file,land,degree\n0,01234,a.png,NA,None\n1,98765,A.png,DE,NA\n")
    assert table.to_dict("list") == {
        "column 1": [0, 1],
        "zip": ["01234", "98765"],
        "file": ["a.png", "A.png"],
        "land": ["NA", "DE"],
        "degree": ["None", None],
    }


def test_double_spacing_does_not_make_a_rare_first_row_the_header(read):
    table = read("sex\r\r\nX\r\r\n" + "M\r\r\nF\r\r\n" * 5, rows=11)
    assert table["sex"].tolist() == ["X", *"MF" * 5]


WORDS = "Female,Rome\nMale,Oslo\nMale,Rome\nFemale,Oslo\n" * 2
NAMES = "".join(f"person {i},{town}\n" for i, town in enumerate(["Rome", "Oslo"] * 4))
AGES = "".join(f"{sex},{20 + i}\n" for i, sex in enumerate("FM" * 4))


@pytest.mark.parametrize("gap", ["\n", ",\n"])
@pytest.mark.parametrize(
    ("header", "first", "rest"),
    [
        ("sex,town", "Other,Lima", WORDS),
        ("sex,Sex", "Other,Lima", WORDS),
        ("name,town", "Ann,Lima", NAMES),
        ("sex,age", "X,unknown", AGES),
    ],
    ids=["words", "repeated-name", "identifiers", "numbers"],
)
def test_an_unusual_row_below_an_empty_one_is_never_guessed_at(read, header, first, rest, gap):
    spaced, titled = f"{header}\n{gap}{first}\n{rest}", f"Staff,March\n{gap}{first}\n{rest}"
    for content in (spaced, titled):
        with pytest.raises(ValueError, match="line 1 .* and line 3 .* could both be the header"):
            read(content)
    table = read(spaced, rows=9)
    assert table.iloc[0].tolist() == first.split(",") and table.columns[0].startswith(header[:3])
    assert list(read(titled, rows=8)) == first.split(",")


def test_a_value_that_comes_back_far_below_is_not_a_name(read):
    table = read("sex,town\n\nOther,Lima\n" + WORDS * 30 + "Male,Lima\n")
    assert list(table) == ["sex", "town"] and len(table) == 242


@pytest.mark.parametrize("title", ["Staff", "Staff,", "Staff,2024"])
def test_a_title_that_cannot_be_the_header_needs_no_count(read, title):
    assert list(read(f"{title}\n\nsex,age\n{AGES}")) == ["sex", "age"]


def test_columns_may_be_numbered(read):
    assert list(read("0,1,2\n0.5,0.1,0.2\n0.3,0.7,0.9\n")) == ["0", "1", "2"]


@pytest.mark.parametrize("limit", files.LIMITS)
def test_limits_refuse_before_parsing(read, monkeypatch, limit):
    monkeypatch.setitem(files.LIMITS, limit, 3)
    monkeypatch.setattr(layout, "find_header", None)
    with pytest.raises(ValueError, match="the limit is 3"):
        read(CLEAN)


def test_types_are_inferred_and_can_be_overridden():
    rng = np.random.default_rng(0)
    columns = {
        "row": ("identifier", np.arange(60)),
        "userId": ("identifier", rng.permutation(10**4)[:60]),
        "name": ("identifier", [f"n{i}" for i in range(60)]),
        "paid": ("continuous", rng.permutation(10**4)[:60]),
        "age": ("continuous", [str(20 + i % 30) for i in range(59)] + ["?"]),
        "grade": ("categorical", pd.array([1, 2, 3, None] * 15, dtype="Int64")),
        "sex": ("categorical", pd.Categorical(["Male", "male ", "F"] * 20)),
        "hired": ("categorical", [True, False] * 30),
        "site": ("constant", ["x"] * 60),
    }
    table = tidy_table(pd.DataFrame({name: values for name, (_, values) in columns.items()}))
    found = column_types(table)
    assert found["type"].to_dict() == {name: kind for name, (kind, _) in columns.items()}
    assert found.loc["sex", "distinct"] == 2 and found.loc["age", "blank"] == 1
    assert column_types(table, {"GRADE": "continuous"}).loc["grade", "type"] == "continuous"
    with pytest.raises(ValueError, match="should hold finite numbers, but data row 1 holds 'Male'"):
        column_types(table, {"sex": "continuous"})


@pytest.mark.parametrize(
    ("cell", "message"), [("about 26", "'about 26'"), ("inf", "finite.*row 3")]
)
def test_a_stray_cell_does_not_turn_numbers_into_categories(read, cell, message):
    with pytest.raises(ValueError, match=f"'age'.*{message}"):
        column_types(read(CLEAN.replace(",26,", f",{cell},")))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12))
def test_numbers_read_the_same_in_both_conventions(cents):
    english = f"{cents / 100:,.2f}"
    german = english.translate(str.maketrans(",.", ".,"))
    assert parse_number(english, ".") == parse_number(german, ",") == cents / 100


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.text('ab,;|"\n é', max_size=6), min_size=2, max_size=8),
    st.sampled_from(",;\t|"),
    st.text('a1,;"\n. ', max_size=30),
)
def test_awkward_text_keeps_its_rows_and_noise_gets_a_message(
    tmp_path_factory, texts, separator, noise
):
    path, written = tmp_path_factory.getbasetemp() / "any.csv", io.StringIO()
    rows = [["n", "text", "x"], *([i, text, i + 0.5] for i, text in enumerate(texts))]
    csv.writer(written, delimiter=separator).writerows(rows)
    path.write_bytes(written.getvalue().encode())
    assert read_table(path)["x"].tolist() == [i + 0.5 for i in range(len(texts))]
    path.write_text(noise)
    try:
        assert len(read_table(path))
    except ValueError as error:
        assert "line" in str(error) or "row" in str(error)
