import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import ledoit_wolf

from fare_lib import LinearEraser
from fare_lib.scoring.probes import fit_linear_probe, r_squared
from fare_lib.transport import apply_leace, fit_leace


def erasure(h, z):
    return LinearEraser().fit(h, sensitive=z).transform


def leaky(seed, rows=300):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 2))
    return np.hstack([z, rng.normal(size=(rows, 4))]) @ rng.normal(size=(6, 6)), z


@given(st.integers(0, 999))
def test_no_linear_trace_is_left_and_erasing_again_changes_nothing(seed):
    h, z = leaky(seed)
    assert r_squared(z, fit_linear_probe(h, z)(h)) > 0.99
    erase = erasure(h, 255 * z + 9)
    np.testing.assert_allclose(erase(h).T @ (z - z.mean(0)), 0, atol=1e-6)
    np.testing.assert_allclose(erase(erase(h)), erase(h), atol=1e-6)


def test_it_is_the_papers_formula():
    h, z = leaky(0)
    covariance = np.cov(h.T, z.T)
    values, vectors = np.linalg.eigh(covariance[:6, :6])
    whiten = vectors / np.sqrt(values) @ vectors.T
    basis = np.linalg.qr(whiten @ covariance[:6, 6:]).Q
    expected = h - (h - h.mean(0)) @ (np.linalg.inv(whiten) @ basis @ basis.T @ whiten).T
    np.testing.assert_allclose(erasure(h, z)(h), expected, atol=1e-8)


def test_constant_columns_are_harmless():
    h = np.hstack([leaky(0)[0], np.ones((300, 1))])
    np.testing.assert_allclose(apply_leace(fit_leace(h, np.ones(300)), h), h)
    np.testing.assert_allclose(erasure(h, leaky(0)[1])(h)[:, -1], 1)


@pytest.mark.parametrize("coding", [np.asarray, pd.Categorical, np.array([*"abcd"]).take])
def test_every_group_is_erased_however_it_is_written(coding):
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=800)
    groups = np.eye(4)[codes]
    h = np.hstack([3 * groups, np.zeros((800, 3))]) + rng.normal(size=(800, 7))
    erased = erasure(h, coding(codes))(h)
    assert r_squared(groups, fit_linear_probe(h, groups)(h)) > 0.5
    assert r_squared(groups, fit_linear_probe(erased, groups)(erased)) < 1e-9


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e8])
def test_a_proxy_is_erased_beside_a_column_in_any_units(unit):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=500)
    h = np.column_stack([unit * rng.uniform(10, 17, 500), z ^ (rng.random(500) < 0.05)])
    assert r_squared(z, fit_linear_probe(h, z)(h)) > 0.7
    erased = erasure(h, z)(h)
    assert r_squared(z, fit_linear_probe(erased, z)(erased)) < 1e-9


@pytest.mark.parametrize("rows", [60, 130, 200])
def test_few_rows_for_the_width_move_new_rows_no_further_than_a_shrunk_covariance_does(rows):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=2000)
    h = rng.normal(size=(2000, 128)) * np.geomspace(2, 0.5, 128) + 0.2 * z[:, None]
    h = h @ np.linalg.qr(rng.normal(size=(128, 128))).Q
    cross = np.cov(h[:rows].T, z[:rows])[:-1, -1]
    weights = np.linalg.solve(ledoit_wolf(h[:rows])[0], cross)
    shrunk = np.outer((h[rows:] - h[:rows].mean(0)) @ weights / (weights @ cross), cross)
    erased = erasure(h[:rows], z[:rows])(h)
    assert np.linalg.norm(erased[rows:] - h[rows:]) < 1.05 * np.linalg.norm(shrunk)
    np.testing.assert_allclose(np.cov(erased[:rows].T, z[:rows])[:-1, -1], 0, atol=1e-9)
