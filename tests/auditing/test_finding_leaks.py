"""Planted leaks are found, nulls raise no alarm, and faults in the data decide no score."""

import numpy as np
import pytest

from fare_lib import audit
from fare_lib.data import LEAKS, NULLS, planted
from fare_lib.scoring import contest, fit_nonlinear_probe, r_squared
from fare_lib.scoring.significance import LEVEL
from tests.auditing.luck import by_luck, noise_r2

RNG = np.random.default_rng(0)
H = RNG.normal(size=(2000, 16))
DRAWS = 10


def words(report):
    return " ".join(str(report).split())


def first_lines(report):
    return words(report).partition("Next,")[0]


@pytest.mark.parametrize("kind", LEAKS + NULLS)
def test_the_gallery(kind):
    h, z = planted(kind, 2000)
    found = audit(h, sensitive={"z": z}).to_dict()["attributes"]["z"]
    assert found["verdict"] == "leaks" or kind in NULLS
    if kind == "rare group":
        rare, others = found["groups"].pop("3"), found["groups"].values()
        assert rare["exposed"] and all(group["r2"] < noise_r2(600) for group in others)
    elif kind in LEAKS:
        assert found["nonlinear"]["r2"] > 0.6 and found["nonlinear"]["auc"] > 0.9
        assert (found["linear"]["r2"] > 0.05) == (kind == "mean")
        tuning = found["nonlinear"]["tuning"]
        assert found["nonlinear"]["family"] == max(tuning, key=tuning.get)
    else:
        assert found["nonlinear"]["r2"] < noise_r2(600)


@pytest.mark.parametrize("kind", NULLS)
def test_a_null_raises_alarms_only_by_luck(brief, kind):
    draws = [planted(kind, 200, seed) for seed in range(DRAWS)]
    found = [audit(h, sensitive={"z": z}).to_dict()["attributes"]["z"] for h, z in draws]
    assert sum(z["verdict"] == "leaks" for z in found) <= by_luck(DRAWS)
    assert sum(z["nonlinear"]["rising"] for z in found) <= by_luck(DRAWS, 0.05)


def test_sixteen_stripes_are_found_by_the_audit_and_by_the_experiments_probe():
    square = np.random.default_rng(1).random((3000, 2))
    odd = np.floor(16 * square[:, 0]) % 2
    found = audit(square, sensitive={"z": odd}).to_dict()["attributes"]["z"]["nonlinear"]
    assert found["r2"] > 0.9 and found["family"] != "network"
    probe = fit_nonlinear_probe(square[:2000], odd[:2000])
    assert r_squared(odd[2000:], probe(square[2000:])) > 0.9 and probe.family != "network"


def test_trees_find_stripes_whose_axis_was_mixed_with_the_others(monkeypatch):
    rng = np.random.default_rng(2)
    sources = np.column_stack([rng.integers(12, size=3000), rng.laplace(size=(3000, 5))])
    h, z = sources / sources.std(0) @ rng.normal(size=(6, 6)), sources[:, 0] % 2

    def score():
        probe = fit_nonlinear_probe(h[:2000], z[:2000], families=["trees"])
        return r_squared(z[2000:], probe(h[2000:]))

    assert score() > 0.7
    monkeypatch.setattr(contest.Contest, "unmixing", np.zeros((6, 1), np.float32))
    assert score() < 0.2


def test_a_score_that_needs_more_rows_is_said_to_be_rising(brief):
    h, z = planted("scattered points", 2000)
    report = audit(h, sensitive={"clumped": z, "linear": h[:, 0]})
    clumped, linear = (z["nonlinear"] for z in report.to_dict()["attributes"].values())
    assert [point["rows"] for point in clumped["curve"]] == [298, 595, 1190]
    assert clumped["curve"][-1]["r2"] == pytest.approx(clumped["r2"])
    assert clumped["rising"] and not linear["rising"]
    assert first_lines(report).count("still rising") == 1


@pytest.mark.parametrize("seed", range(8))
def test_a_rare_group_far_away_is_named(brief, seed):
    rng = np.random.default_rng(seed)
    group = np.where(np.arange(2000) < 20, "rare", rng.choice(list("abc"), 2000))
    h = rng.normal(size=(2000, 16)) + 6 * (group == "rare")[:, None] * np.full(16, 0.25)
    assert "most exposed group is 'rare'" in first_lines(audit(h, sensitive=group, seed=seed))


def test_false_alarms_keep_their_rate_over_all_groups_attributes_and_pairs(brief, monkeypatch):
    monkeypatch.setattr(contest, "FAMILIES", {})  # whatever the probe, its predictions are fixed
    monkeypatch.setattr("fare_lib.scoring.intervals.RESAMPLES", 2)
    monkeypatch.setattr("fare_lib.scoring.significance.SHUFFLES", 99)
    least, raw = [], []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        sensitive = {
            "a": rng.choice(6, 200, p=[0.05, 0.05, 0.1, 0.2, 0.3, 0.3]),
            "b": rng.random(200),
        }
        found = audit(rng.normal(size=(200, 3)), sensitive=sensitive).to_dict()
        entries = [*found["attributes"].values(), *found["pairs"].values()]
        tests = [e[key] for e in entries for key in ("linear", "dependence") if key in e]
        tests += found["attributes"]["a"]["groups"].values()
        least.append(min(test["adjusted_p"] for test in tests))
        raw.append(min(test["p_value"] for test in tests))
    assert np.sum(np.array(least) <= LEVEL) <= by_luck(80)
    error = (12 * 80) ** -0.5  # of the mean of 80 uniform p-values
    assert abs(np.mean(least) - 0.5) < 4 * error + 0.02  # of 100 orders, and one test left out
    assert np.mean(raw) < 0.5 - 8 * error  # without the adjustment


def test_people_with_many_rows_are_no_leak(brief):
    rng, person = np.random.default_rng(3), np.arange(2000) % 200
    h, sex = H[person] + 0.1 * rng.normal(size=H.shape), rng.choice(["f", "m"], 200)[person]
    by_row = audit(h, sensitive={"sex": sex})
    assert "near-duplicate" in first_lines(by_row) and "person=table[COLUMN]" in words(by_row)
    found = audit(h, sensitive={"sex": sex, "real": H[person, 0]}, person=person).to_dict()
    assert found["attributes"]["sex"]["nonlinear"]["r2"] < noise_r2(60)
    assert found["attributes"]["real"]["verdict"] == "leaks"
    assert (found["people"], found["held_out"], found["warnings"]) == (200, 600, [])
    assert "near-duplicate" not in words(audit(H, sensitive=H[:, 0] > 0))


def test_by_person_a_coin_raises_alarms_only_by_luck(brief):
    rng, person, alarms = np.random.default_rng(3), np.arange(300) % 60, 0
    for _ in range(DRAWS):
        h, coin = H[person] + 0.1 * rng.normal(size=(300, 16)), rng.permutation(60) % 2
        found = audit(h, sensitive={"coin": coin[person]}, person=person).to_dict()
        alarms += found["attributes"]["coin"]["verdict"] == "leaks"
    assert alarms <= by_luck(DRAWS)


def test_intervals_resample_people(brief):
    person, held = np.arange(2000) % 200, np.arange(2000) % 200 < 60
    z = (H[:200, 0] + H[200:400, 0])[person]
    found = [
        audit(H[person, :2], sensitive={"z": z}, held_out=held, person=who).to_dict()
        for who in (None, person)
    ]
    by_row, by_person = (np.ptp(one["attributes"]["z"]["linear"]["interval"]) for one in found)
    assert by_person > 2 * by_row


def test_a_pair_leaks_where_neither_attribute_does(brief):
    a, b, c = np.random.default_rng(4).integers(2, size=(3, 2000))
    report = audit(np.column_stack([H, a ^ b]), sensitive={"a": a, "b": b, "c": c, "twin": a})
    found = report.to_dict()
    assert report.above(noise_r2(600)).keys() == report.above(0.9).keys() == {"a & b", "b & twin"}
    assert "The pair a & b leaks" in first_lines(report) and "a & twin" not in found["pairs"]


def test_a_pair_is_not_blamed_for_one_attributes_leak(brief):
    rng, alarms = np.random.default_rng(5), 0
    for _ in range(DRAWS):
        a = rng.random(600) < 0.2
        b = rng.random(600) < np.where(a, 0.8, 0.3)
        found = audit(np.column_stack([H[:600, :2], a]), sensitive={"a": a, "b": b}).to_dict()
        alarms += found["pairs"]["a & b"]["verdict"] == "leaks"
    assert alarms <= by_luck(DRAWS)


@pytest.mark.parametrize("row", [0, 1, 2, 3])
def test_an_outlier_is_named_and_decides_nothing(brief, row):
    age, h = 45 + 10 * H[:, 0], H.copy()
    h[row], held = -9999, np.arange(2000) % 3 == 0
    for embeddings, ages, said in (
        (H, np.where(np.arange(2000) == row, 9999, age), "9999"),
        (h, age, ""),
    ):
        found = audit(embeddings, sensitive={"age": ages}, held_out=held).to_dict()
        assert (
            found["attributes"]["age"]["linear"]["r2"] > 0.9 and not found["collapse"]["collapsed"]
        )
        assert f"the farthest {said} in row {row} ".replace("  ", " ") in found["warnings"][0]
    assert (h[row] == -9999).all()  # the user's array is left alone


def test_a_group_of_outliers_is_still_a_leak(brief):
    rare = np.arange(2000) % 50 == 0
    found = audit(np.column_stack([H, 1e4 * rare]), sensitive={"rare": rare}).to_dict()
    assert found["attributes"]["rare"]["nonlinear"]["r2"] > 0.95


def test_packed_bits_get_a_warning(brief):
    packed, sex = np.packbits(H > 0, axis=1), H[:, 7] > 0
    assert "unpackbits" in first_lines(audit(packed, sensitive=sex))
    assert "unpackbits" not in words(audit(np.unpackbits(packed, axis=1), sensitive=sex))
