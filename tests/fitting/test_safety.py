"""What ``fit`` and ``embed`` must never call safe, and what they must."""

import hashlib

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import clone, config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from fare_lib import audit, fit, load_fitted
from fare_lib.cli import main
from fare_lib.fitting import column_roles
from fare_lib.fitting.drift import Moments
from fare_lib.fitting.encoder import InputWarning
from fare_lib.fitting.fingerprint import Fingerprint
from tests.auditing.luck import by_luck
from tests.fitting.people import people

TABLE = people(3000)
CELLS = {"sensitive": "sex", "keep": "hired", "method": "cells", "strength": 2, "progress": False}


def words(result):
    return " ".join(str(result).split())


def erased(vectors, **sensitive):
    table = pd.DataFrame(sensitive)
    return fit(table, embeddings=vectors, sensitive=list(table), method="leace", progress=False)


def test_a_plain_shift_is_met_once_it_is_erased():
    rng = np.random.default_rng(0)
    sex = rng.random(12_000) < 0.5
    result = erased(rng.normal(size=(12_000, 16)) + 0.5 * sex[:, None], sex=sex)
    assert result.before.outcome(0.1) == "missed" and result.outcome == "met"


def test_a_spread_that_the_probes_have_too_few_rows_to_see_is_not_met():
    rng = np.random.default_rng(0)
    sex, rotation = rng.random(3000) < 0.5, np.linalg.qr(rng.normal(size=(64, 64)))[0]
    vectors = rng.normal(size=(3000, 64))
    vectors[:, :8] *= 1 + sex[:, None]
    assert erased(vectors @ rotation, sex=sex).outcome in ("missed", "inconclusive")


def test_a_pair_that_leaks_is_missed_and_embed_says_so_again(brief, tmp_path, capsys):
    rng = np.random.default_rng(0)
    (sex, race), noise = rng.integers(2, size=(2, 1000)), rng.normal(size=(1000, 15))
    pd.DataFrame({"sex": sex, "race": race}).to_csv(table := tmp_path / "t.csv", index=False)
    np.save(vectors := tmp_path / "h.npy", np.column_stack([sex ^ race, noise]) * 1.0)
    flags = ["--sensitive", "sex,race", "--embeddings", str(vectors), "--method", "leace"]
    assert main(["fit", str(table), *flags, "--quiet", "--out", str(tmp_path / "fair")]) == 3
    printed = " ".join(capsys.readouterr().out.split())
    assert "Outcome: MISSED" in printed and "Combine sex & race into one column" in printed
    for file in (table, vectors):
        assert hashlib.sha256(file.read_bytes()).hexdigest() in printed
    assert (
        main(["embed", str(tmp_path / "fair"), str(vectors), "--out", str(tmp_path / "o.npy")]) == 0
    )
    assert "outcome was missed" in capsys.readouterr().err


def test_a_table_needs_its_label_named_or_denied(brief):
    with pytest.raises(ValueError, match="name the table's label"):
        fit(TABLE, sensitive="sex")
    result = fit(TABLE[:200], sensitive="sex", label=False, method="leace", progress=False)
    assert result.columns["role"]["hired"] == "feature"


def test_copies_of_a_protected_column_are_named_and_left_out():
    rng = np.random.default_rng(0)
    age, is_male = rng.integers(18, 70, 3000), TABLE["sex"] == "male"
    table = TABLE.assign(
        age=age,
        is_male=(1 * is_male).mask(rng.random(3000) < 0.1),
        mistyped=np.where(is_male ^ (rng.random(3000) < 0.005), "M", "F"),
        born=2020 - age - rng.integers(2, size=3000),
        band=pd.cut(age, [0, 25, 45, 99]).astype(str),
    ).sort_values("hired")
    columns = column_roles(table, sensitive=["sex", "age"])
    left_out = columns["reason"][columns["reason"].str.startswith("a copy of")].str[-3:].to_dict()
    assert left_out == {"is_male": "sex", "mistyped": "sex", "born": "age", "band": "age"}
    assert (columns["role"][list(left_out)] == "left out").all()
    assert sum("is a copy of" in note for note in columns.attrs["notes"]) == 4
    kept = column_roles(table, sensitive=["sex", "age"], types={"born": "continuous"})
    assert kept["role"]["born"] == "feature"


def visits(count=200, each=10):
    rng, person = np.random.default_rng(1), np.arange(count * each) % count
    table = people(count).drop(columns=["id", "name"]).iloc[person].reset_index(drop=True)
    table[["height", "skill", "test"]] += 0.02 * rng.normal(size=(len(table), 3))
    return table, person


@pytest.mark.parametrize(
    ("name", "form", "count"),
    [("patient_id", int, 200), ("Subject", int, 50), ("email", "{}@example.org".format, 200)],
)
def test_a_key_that_repeats_is_the_person(name, form, count):
    table, person = visits(count)
    table[name], table["store_id"] = list(map(form, person)), np.arange(len(table)) // 10
    roles = column_roles(table, sensitive="sex")["role"]
    assert list(roles.index[roles == "person"]) == [name]


def test_people_are_counted_once_and_near_copies_withhold_the_certificate(brief):
    table, person = visits(1000, 3)
    named = fit(table.assign(patient_id=person), **CELLS)
    assert named.after.found.certificate.rows == named.after.found.people == 300
    later = table.assign(patient_id=person + 500, skill=0.0)  # half are new people
    is_new = named.encoder.unseen(later)
    assert is_new[person >= 500].mean() > 0.98 and is_new[person < 500].mean() < 0.4
    unnamed = fit(table, **CELLS)
    assert unnamed.after.found.certificate is None and unnamed.outcome == "inconclusive"
    assert "--person" in words(unnamed)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    TABLE.to_csv(folder / "people.csv", index=False)
    return fit(folder / "people.csv", **CELLS, out=folder / "fair"), folder


def test_the_report_opens_with_the_outcome_the_cost_and_the_gaps(fitted):
    result, _ = fitted
    opening = words(result).partition("The method is")[0]
    assert result.outcome == "certified" and "Outcome: CERTIFIED" in opening
    for text in ("an AUC of", "selection ratio", "largest gap", '"Certified" does not mean'):
        assert text in opening


def test_the_audit_command_certifies_no_training_row(brief, fitted, capsys):
    result, folder = fitted
    table, h = str(folder / "people.csv"), str(folder / "h.npy")
    assert main(["embed", str(folder / "fair"), table, "--out", h]) == 0
    assert "was: certified" in capsys.readouterr().out
    main(["audit", h, table, "--sensitive", "sex"])
    assert "certified at" not in capsys.readouterr().out
    flags = ["--sensitive", "sex", "--encoder", str(folder / "fair"), "--fail-above", "0.1"]
    assert main(["audit", h, table, *flags]) == 0
    assert "CERTIFIED" in capsys.readouterr().out

    encoder = load_fitted(folder / "fair")
    is_new = encoder.unseen(TABLE[::-1])[::-1]
    assert 0.98 * 900 < is_new.sum() <= result.about["rows"]["held_out"] == 900
    seen = TABLE[~is_new]
    report = audit(encoder.embed(seen), sensitive=seen["sex"], unseen=encoder.unseen(seen))
    assert report.outcome(0.1) == "inconclusive"


def test_where_strangers_have_equal_rows_all_pass_as_new_or_none():
    seen, held, new = np.random.default_rng(0).integers(30_000, size=(3, 10_000))
    fingerprint = Fingerprint.of(seen, held, None)
    assert fingerprint.unseen(new).all()
    assert not fingerprint.unseen(np.r_[new[:8000], seen[:2000]]).any()
    every = Fingerprint.of(seen % 10, held % 10, None)
    assert not every.unseen(new % 10).any()


def test_embed_says_when_the_rows_have_drifted(fitted):
    encoder, new = fitted[0].encoder, people(1000)
    encoder.embed(new)
    with pytest.warns(InputWarning, match="drifted.*no longer holds"):
        encoder.embed(new.assign(skill=new["skill"] + 0.5))


def test_drift_is_found_in_any_direction_and_rarely_by_chance():
    generator = torch.Generator().manual_seed(0)
    mixing = torch.eye(16) + 0.2 * torch.randn(16, 16, generator=generator)

    def rows(count):
        return torch.randn(count, 16, generator=generator) @ mixing / mixing.norm(dim=0)

    moments = Moments.of(rows(5000), 5000)
    alarms = sum(moments.drift(rows(count)) > 0 for count in [1, 10, 100, 1000] * 50)
    assert alarms <= by_luck(200, 0.001)
    assert moments.drift(rows(2000) + 0.5 / 4) > 0.3 and moments.drift(1.5 * rows(500)) > 0.3


def test_a_result_stands_in_a_pipeline(brief, fitted):
    result, new = fitted[0], people(1000)
    for step in (result, result.encoder):
        pipeline = clone(make_pipeline(step, LogisticRegression()))
        assert pipeline.fit(new, new["hired"]).score(new, new["hired"]) > 0.9
    with config_context(transform_output="pandas"):
        frame = result.transform(new[5:])
        again = fit(TABLE[:200], sensitive="sex", keep="hired", preset="smoke", progress=False)
        assert isinstance(again.encoder.embed(TABLE[:200]), np.ndarray)
    assert frame.index.equals(new.index[5:]) and frame.columns[0] == "h0"
    np.testing.assert_array_equal(frame, result.encoder.embed(new[5:]))
