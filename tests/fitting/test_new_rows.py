"""A row must be read as it was in training, whichever other rows come with it."""

import numpy as np
import pandas as pd
import pytest

from fare_lib.fitting import FittedEncoder, load_fitted
from fare_lib.models import Encoder
from fare_lib.tables.coding import TableCoding
from fare_lib.tables.read import read_table

TABLE = pd.DataFrame(
    {
        "region": ["NA", "EU", "AS"],
        "children": ["1", "none", "3+"],
        "size": ["1.0", "1.50", "big"],
        "member": [True, False, True],
        "rate": np.float32([0.1, 0.2, 0.1]),
    }
)


def encoder_of(table):
    coding = TableCoding.fit(read_table(table), dict.fromkeys(table, "categorical"))
    return FittedEncoder(Encoder("linear", input_dim=len(coding.sources()), width=4).eval(), coding)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [[0], [1], [2], [1, 0]])
def test_a_few_rows_give_what_the_whole_table_gives(rows):
    encoder = encoder_of(TABLE)
    few = encoder.embed(TABLE.iloc[rows].astype({"member": int}))
    np.testing.assert_allclose(few, encoder.embed(TABLE)[rows], atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_file_may_spell_numbers_in_another_way(tmp_path):
    encoder = encoder_of(TABLE[["size", "member", "rate"]])
    (tmp_path / "new.csv").write_text("size,member,rate\n1.50,0,0.2\n")
    np.testing.assert_array_equal(encoder.embed(tmp_path / "new.csv"), encoder.embed(TABLE[1:2]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("known", "cells"),
    [
        (["NA", "EU"], ["NA"]),
        (["1", "none", "3+"], ["1", "none"]),
        (["1.1", "1.10", "beta"], ["1.10"]),
        (["AA", "Aa", "aa"], ["aa", "AA", "AA"]),
    ],
)
def test_a_short_file_keeps_the_known_categories(tmp_path, known, cells):
    pd.DataFrame({"kind": cells, "other": 5}).to_csv(tmp_path / "new.csv", index=False)
    encoder = encoder_of(table := pd.DataFrame({"kind": known}))
    wanted = encoder.embed(table)[[known.index(cell) for cell in cells]]
    np.testing.assert_allclose(encoder.embed(tmp_path / "new.csv"), wanted, atol=1e-6)


def test_values_that_match_no_category_or_two_are_named():
    with pytest.warns(UserWarning, match="rare or not seen in training"):
        encoder_of(pd.DataFrame({"a": [f"shop {n}" for n in range(40)]})).embed(
            pd.DataFrame({"a": ["Oslo"]})
        )
    with pytest.raises(ValueError, match=r"'1.1' could be any of \['1.1', '1.10'\]"):
        encoder_of(pd.DataFrame({"a": ["1.1", "1.10", "x"]})).embed(pd.DataFrame({"a": [1.1]}))


@pytest.fixture
def fitted_on(tmp_path):
    """Fit on one file's text, save and load the encoder, and return what embeds another's."""

    def fitted(text, kind="continuous", **options):
        (path := tmp_path / "table.csv").write_text(text, encoding="utf-8")
        coding = TableCoding.fit(read_table(path, **options), {"x": kind})
        network = Encoder("linear", input_dim=len(coding.sources()), width=4).eval()
        FittedEncoder(network, coding).save(tmp_path / "encoder.safetensors", overwrite=True)

        def embed(new, **options):
            path.write_text(new, encoding="utf-8")
            return load_fitted(tmp_path).embed(path, **options).round(5).tolist()

        return embed

    return fitted


@pytest.mark.filterwarnings("ignore:column 'x'")
@pytest.mark.parametrize("kind", ["continuous", "categorical"])
def test_per_cent_is_never_taken_for_a_fraction(fitted_on, kind):
    embed = fitted_on("x\n45%\n20%\n80%\n", kind)
    assert embed("x\n45\n") == embed("x\n45%\n") != embed("x\n20%\n")
    with pytest.raises(ValueError, match="'x': its numbers had % in training, and now have no"):
        embed("x\n0.45\n")
    with pytest.raises(ValueError, match="had no sign in training, and now have %"):
        fitted_on("x\n0.45\n0.2\n0.8\n", kind)("x\n45%\n")


def test_a_currency_may_be_left_off_but_not_changed(fitted_on):
    embed = fitted_on("x\n₹8700\n₹900\n")
    assert embed("x\n8700\n") == embed("x\n₹8700\n")
    with pytest.raises(ValueError, match="had ₹ in training, and now have €"):
        embed("x\n€8700\n")


@pytest.mark.filterwarnings("error")
def test_a_postcode_that_lost_its_zero_is_the_same_postcode(fitted_on):
    embed = fitted_on("x\n02100\n10115\n", "categorical")
    assert embed("x\n2100\n") == embed("x\n02100\n") != embed("x\n10115\n")
    embed = fitted_on("x\n2100\n10115\n", "categorical")
    assert embed("x\n2100\n") == embed("x\n02100\n")


@pytest.mark.filterwarnings("ignore:column 'x'")
@pytest.mark.parametrize("gap", ";\t,")
def test_the_decimal_mark_of_the_fit_is_remembered(fitted_on, gap):
    embed = fitted_on(f"x{gap}y\n20.540{gap}a\n31.200{gap}b\n", decimal=",")
    wanted = embed("x\n20540\n")
    assert embed(f"x{gap}y\n20.540{gap}a\n") == wanted
    assert embed("x|y\n20.540|a\n", decimal=",") == wanted != embed("x|y\n20.540|0.5\n")
    with pytest.raises(ValueError, match="may be 20.54 or 20540"):  # a file from elsewhere
        embed("x|y\n20.540|a\n")
