import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import ks_2samp, norm
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score

from fare_lib import ScoreEraser, certify, load_eraser
from fare_lib.erasing.hiding import highest_leak, quantities
from fare_lib.scoring import fit_nonlinear_probe, r_squared
from fare_lib.tables.attributes import read_sensitive
from fare_lib.transport.bins import binned_r2, ranking_merit
from fare_lib.transport.quantiles import (
    apply_matching,
    apply_step,
    fit_matching,
    fit_step,
    normal_scores,
)
from fare_lib.transport.ridge import ridge_path
from fare_lib.transport.tensors import interpolate


@pytest.fixture
def quicker(monkeypatch):
    monkeypatch.setattr("fare_lib.scoring.probe_network.ROUNDS", 6)
    monkeypatch.setattr("fare_lib.transport.bins.STEPS", 200)


def people(rows, seed):
    """Two labels that depend on skills and on the group, which the features reveal."""
    rng = np.random.default_rng(seed)
    z, skills = rng.integers(2, size=rows), rng.normal(size=(rows, 2))
    x = np.column_stack([skills, z + 0.2 * rng.normal(size=rows), rng.normal(size=rows)])
    return x, skills + 2 * z[:, None] - 1 + 0.3 * rng.normal(size=(rows, 2)) > 0, z


def leak(h, z):
    half = len(z) // 2
    probe = fit_nonlinear_probe(h[:half], z[:half], families=["network", "neighbours"])
    return r_squared(z[half:], probe(h[half:]))


@given(seed=st.integers(0, 99), ties=st.booleans())
def test_interpolation_is_numpys(seed, ties):
    rng = np.random.default_rng(seed)
    x, knots, values = 2 * rng.normal(size=(9, 2)), *np.sort(rng.normal(size=(2, 2, 6)))
    knots = knots.round() if ties else knots
    wanted = np.column_stack([np.interp(*parts) for parts in zip(x.T, knots, values, strict=True)])
    np.testing.assert_allclose(interpolate(*map(torch.tensor, (x, knots, values))), wanted)


@given(seed=st.integers(0, 99), columns=st.sampled_from([2, 40]))
def test_the_ridge_path_is_scikit_learns(seed, columns):
    rng, ridges = np.random.default_rng(seed), np.array([0.1, 30.0])
    x, z = 1 + rng.normal(size=(25, columns)), 1 + rng.normal(size=(25, 2))
    theirs, ours = RidgeCV(ridges, store_cv_results=True).fit(x, z), ridge_path(x, z, ridges)
    np.testing.assert_allclose(ours.errors, theirs.cv_results_.mean(0).T, rtol=1e-6)
    np.testing.assert_allclose(
        ours.weights[ours.errors.mean(1).argmin()], theirs.coef_.T, rtol=1e-6
    )


def test_a_step_is_the_slow_loop():
    rng = np.random.default_rng(0)
    u, a = rng.normal(size=(3000, 2)), softmax(rng.normal(size=(3000, 3)), axis=1)
    step = fit_step(u, a)
    moved = apply_step(step, u, a)
    for i, j in np.ndindex(5, 2):
        knots, levels, ranks = (step[name][j] for name in ("knots", "levels", "ranks"))
        rank = sum(a[i, m] * np.interp(u[i, j], knots, ranks[:, m]) for m in range(3))
        assert moved[i, j] == pytest.approx(np.interp(rank, levels, knots))
        counted = (u[:, j, None] < knots).T @ a / a.sum(0)
        np.testing.assert_allclose(ranks, counted, atol=0.02)


def test_one_landmark_moves_nothing_and_two_known_groups_get_one_distribution():
    normal = norm.ppf(np.linspace(0.001, 0.999, 2000))
    u = np.concatenate([normal, 1 + 1.5 * normal])[:, None]
    alike, apart = np.ones((4000, 1)), np.eye(2).repeat(2000, axis=0)
    inner = (u > np.quantile(u, 0.01)) & (u < np.quantile(u, 0.99))  # a tail's ranks are coarse
    same = apply_step(fit_step(u, alike), u, alike)
    np.testing.assert_allclose(same[inner], u[inner], atol=0.05)
    moved = apply_step(fit_step(u, apart), u, apart)[:, 0]
    assert ks_2samp(moved[:2000], moved[2000:]).statistic < 0.02
    assert (np.diff(moved[:2000]) >= 0).all(), "a group keeps its order"


def test_rotations_remove_a_leak_that_no_mean_covariance_or_single_score_shows():
    rng = np.random.default_rng(0)
    z, u = rng.integers(2, size=8000), rng.normal(size=(8000, 2))
    # One group is a cross, and the other a cloud.
    u[:, 1] = np.where(z, 0.95 * u[:, 0] * rng.choice([-1, 1], 8000) + 0.3 * u[:, 1], u[:, 1])
    s = 1.0 * z[:, None]
    matching = fit_matching(u[:4000], s[:4000], 2, seed=0)
    shown = quantities(read_sensitive(z[4000:], 4000).columns)
    after = apply_matching(matching, normal_scores(matching, u[4000:]), s[4000:])
    assert highest_leak(after, shown, 0) < highest_leak(u[4000:], shown, 0) / 3


@given(seed=st.integers(0, 99))
def test_the_bins_merit_is_their_auc_and_their_r2_is_that_of_their_means(seed):
    rng = np.random.default_rng(seed)
    bins, y = np.arange(200) % 4, 1.0 * (rng.random(200) < 0.4)
    shares, means = torch.eye(4).double()[bins], pd.Series(y).groupby(bins).transform("mean")
    merit = ranking_merit(shares, torch.tensor(y)[:, None]).item()
    assert merit / (2 * y.var()) == pytest.approx(2 * roc_auc_score(y, means) - 1)
    standard = torch.tensor((y - y.mean()) / y.std())[:, None]
    assert binned_r2(shares, standard).item() == pytest.approx(r_squared(y, means), abs=1e-5)


@pytest.mark.usefixtures("quicker")
def test_scores_move_only_as_far_as_the_target_requires():
    (x, y, z), (new, new_y, new_z) = people(6000, 0), people(6000, 1)
    erasers = [ScoreEraser(target).fit(x, y, sensitive=z) for target in (1, 0.2, 0.03)]
    outputs = [eraser.transform(new) for eraser in erasers]
    given, loose, tight = (leak(h, new_z) for h in outputs)
    assert given > 0.5 and 0.05 < loose < 0.2 and tight < 0.03
    assert 0 == erasers[0].move_ < erasers[1].move_ < erasers[2].move_
    aucs = [roc_auc_score(new_y, h) for h in outputs]
    assert aucs[0] > aucs[1] > aucs[2] > roc_auc_score(new_y, new[:, :2]) - 0.01, "the skills' own"
    assert erasers[2].certificate_ is None and abs(outputs[0].mean() - new_y.mean()) < 0.05


def table(rows, seed):
    rng = np.random.default_rng(seed)
    z = pd.DataFrame({"sex": rng.choice(["f", "m"], rows), "age": rng.uniform(18, 70, rows)})
    school, is_male = rng.integers(12, size=rows), z["sex"] == "m"
    job = np.where(rng.random(rows) < np.where(is_male, 0.9, 0.1), "pilot", "cook")
    years = ((z["age"] + 5 * rng.normal(size=rows)) // 5).mask(rng.random(rows) < 0.05)
    y = school / 3 + 1.5 * is_male + z["age"] / 20 + rng.normal(size=rows) / 2 > 5
    return pd.DataFrame({"school": school, "job": job, "years": years}), y, z


@pytest.mark.usefixtures("quicker")
def test_a_table_is_binned_and_its_certificate_holds_on_new_rows(tmp_path):
    (x, y, z), (new, new_y, new_z) = table(9000, 0), table(30_000, 1)
    ScoreEraser(0.08).fit(x, y, sensitive=z).save(tmp_path / "eraser")
    eraser = load_eraser(tmp_path / "eraser")
    h = eraser.transform(new[["years", "job", "school"]])
    assert len(np.unique(h)) <= 12 and roc_auc_score(new_y, h) > 0.85
    assert eraser.leak_ <= 0.08 and "certified at 95%" in str(eraser)
    truth = certify(h, sensitive=new_z, unseen=True).to_dict()["attributes"]
    for name, bounds in eraser.certificate_["attributes"].items():
        assert truth[name]["r2"] <= bounds["r2_at_most"]
    assert truth["age"]["part"]["r2"] <= 0.08
    control = certify(new["job"], sensitive=new_z, unseen=True).to_dict()
    assert control["attributes"]["sex"]["r2"] > 0.5


@pytest.mark.usefixtures("brief")
def test_too_few_rows_give_a_warning_and_no_claim():
    x, y, z = table(150, 0)
    with pytest.warns(RuntimeWarning, match="show only that the leak is under"):
        assert ScoreEraser(0.01).fit(x, y, sensitive=z).leak_ > 0.01


@pytest.mark.usefixtures("brief")
@pytest.mark.filterwarnings("ignore:the .* held-out rows")
def test_a_person_counts_once_and_unnamed_copies_get_no_certificate():
    x, y, z = (part.repeat(4, axis=0) for part in people(300, 0))
    x, z = x + 1e-3 * np.random.default_rng(0).normal(size=x.shape), {"age": x[:, 3].round(1)}
    named = ScoreEraser(bins=4).fit(x, y, sensitive=z, person=np.arange(1200) // 4)
    assert named.certificate_["rows"] == 100
    with pytest.warns(RuntimeWarning, match="near-copies"):
        assert ScoreEraser(bins=4).fit(x, y, sensitive=z).certificate_ is None


@pytest.mark.usefixtures("brief")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_number_and_each_of_several_classes_gets_a_score():
    x, y, z = people(400, 0)
    labels = pd.DataFrame({"pay": 5e4 + 1e4 * x[:, 0], "job": np.array(list("abc"))[y.sum(1)]})
    h = ScoreEraser(1).fit(x, labels, sensitive=z).transform(x)
    assert h.shape == (400, 4) and r_squared(labels["pay"], h[:, 0]) > 0.9


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, None, "requires y"),
        ({}, np.r_[np.nan, np.arange(49) % 2], "blank or NaN in 1 rows"),
        ({}, np.arange(49) % 2, "49"),
        ({"leak": 5}, np.arange(50) % 2, "leak"),
        ({"bins": 1}, np.arange(50) % 2, "bins"),
    ],
)
def test_bad_labels_and_options_are_refused(options, y, message):
    x, _, z = people(50, 0)
    with pytest.raises(ValueError, match=message):
        ScoreEraser(**options).fit(x, y, sensitive=z)
