import numpy as np
import pytest

from fare_lib import fit
from fare_lib.cli import main
from tests.fitting.people import SMOKE, people

FIT = "fit people.csv --sensitive Sex --label hired --preset smoke --quiet"
FIT += " --method leace"
pytestmark = pytest.mark.usefixtures("brief")


@pytest.fixture
def fare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    people().to_csv("people.csv", index=False)

    def call(command, status=0):
        assert main(command.split()) in np.ravel(status)
        return "".join(capsys.readouterr())

    return call


def test_a_spreadsheets_file_gives_the_clean_tables_encoder(fare, tmp_path):
    table = people()
    table.loc[::7, "sex"] = table["sex"].str.upper() + " "
    text = "Staff list\n\n" + table.to_csv(index=False, sep=";", decimal=",") + "\n;;;;;;;;\n"
    (tmp_path / "people.csv").write_text(text, encoding="utf-8-sig")
    shown = fare(f"{FIT} --out model", status=(3, 4))  # 120 rows cannot pass
    assert "named like an identifier" in shown and "sex: nonlinear R2" in shown
    assert "Saved 120 rows of 7 dimensions" in fare("embed model people.csv --out h.npy")
    wanted = fit(people(), sensitive="sex", **SMOKE).encoder.embed(people())
    np.testing.assert_array_equal(np.load("h.npy"), wanted)

    assert "--overwrite" in fare(f"{FIT} --out model", status=1)
    assert "--overwrite" in fare("embed model people.csv --out h.npy", status=1)
    for precious in ("people.csv", "model/encoder.safetensors"):
        assert "an input" in fare(f"embed model people.csv --out {precious} --overwrite", status=1)
    people(5).assign(town="Oslo").to_csv("new.csv")
    assert "such as 'Oslo'" in fare("embed model new.csv --out h.npy --overwrite")
    assert np.load("h.npy").shape == (5, 7)


def test_embeddings_go_in_with_or_without_their_table(fare):
    np.save("x.npy", np.random.default_rng(0).normal(size=(120, 8)))
    fare(f"{FIT} --embeddings x.npy --out model", status=(3, 4))
    fare("embed model x.npy --out a.npy")
    fare("embed model people.csv --embeddings x.npy --out b.npy")
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
    assert "--embeddings" in fare("embed model people.csv --out c.npy", status=1)


def test_a_dry_run_shows_the_columns_and_writes_nothing(fare, tmp_path):
    shown = fare(f"{FIT} --dry-run --type years=categorical --ignore test,town")
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in shown.splitlines() if line}
    assert rows["years"].startswith("feature categorical given")
    assert rows["town"].startswith("left out on request")
    assert [path.name for path in tmp_path.iterdir()] == ["people.csv"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (FIT, "--out"),
        ("fit people.csv --sensitive sex --out m", "--no-label"),
        (f"{FIT} --out m --no-label", "--label or --keep names one"),
        (f"{FIT} --out m --set seed=1", "unknown setting"),
        (f"{FIT} --out m --set method=cclk", "--set makes it cclk"),
        (f"{FIT} --out m --set steps=3", "trains one only on images with no backbone"),
        ("embed model people.csv --out h.csv", "must end in .npy"),
        (f"{FIT} --out m --type years", "COL=TYPE"),
        (f"{FIT} --out m --embeddings people.csv", "column 'id' is no dimension"),
        ("fit gone.csv --sensitive sex --out m", "gone.csv"),
        ("embed gone people.csv --out h.npy", "gone does not exist"),
        ("embed people.csv people.csv --out h.npy", "is not a fare_lib"),
        ("embed gone --out h.npy", "name the table"),
    ],
)
def test_mistakes_get_a_message(fare, command, message):
    assert message in fare(command, status=1)
