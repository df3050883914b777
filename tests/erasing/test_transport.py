import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import inv, sqrtm
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fare_lib import LinearEraser, TransportEraser
from fare_lib.scoring import fit_nonlinear_probe, r_squared
from fare_lib.transport import apply_transport, fit_transport, least_movement

RNG = np.random.default_rng(0)
Z, FREE = RNG.integers(2, size=3000), RNG.normal(size=(3000, 6))
X = FREE * np.where(Z[:, None], [1, 3, 3, 1, 1, 1], 1) + np.outer(Z, [6, 0, 0, 0, 0, 0])


def leak(h, z):
    probe = fit_nonlinear_probe(h[1500:2500], z[1500:2500], families=["network", "neighbours"])
    return r_squared(z[2500:], probe(h[2500:]))


def erased(x, z, **options):
    return TransportEraser(**options).fit(x[:1500], sensitive=z[:1500]).transform(x)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 5))
def test_the_map_is_the_closed_form_and_gives_the_target_covariance(seed, width):
    c, p = (m @ m.T for m in np.random.default_rng(seed).normal(size=(2, width, 2 * width + 2)))
    found, root = least_movement(c, p), sqrtm(c)
    np.testing.assert_allclose(found, inv(root) @ sqrtm(root @ p @ root) @ inv(root), atol=1e-7)
    np.testing.assert_allclose(found @ c @ found, p, atol=1e-7)


def test_transport_is_the_slow_loop():
    x, s = X[:200] - X[:200].mean(0), Z[:200, None] + 0.2 * FREE[200:400, :1]
    found = fit_transport(x, s, 3, 0)
    for row, guess, output in zip(x[:5], s, apply_transport(found, x, s), strict=False):
        offsets = (guess - found["landmarks"]).ravel()
        a = np.exp(-(offsets**2) / (2 * found["bandwidth"] ** 2))
        a /= a.sum()
        left = (row - np.r_[a, a * offsets] @ found["means"]) @ found["into"]
        wanted = sum(a[k] * left @ found["maps"][k] for k in range(3)) @ found["back"]
        np.testing.assert_allclose(output, wanted, atol=1e-7)


def test_a_leak_in_the_spread_goes_where_leace_leaves_it_and_the_rest_stays_in_place():
    h = erased(X, Z)
    assert (
        leak(LinearEraser().fit(X[:1500], sensitive=Z[:1500]).transform(X), Z) > 0.25
        and leak(h, Z) < 0.04
    )
    assert r_squared(X[:, 3:], h[:, 3:]) > 0.9 and np.corrcoef(h[:, 1], FREE[:, 1])[0, 1] > 0.95


def test_a_number_and_a_category_go_together():
    z = pd.DataFrame(
        {"group": np.where(Z, "a", "b"), "age": np.random.default_rng(1).uniform(20, 60, 3000)}
    )
    x = np.column_stack([X, z["age"] + FREE[::-1, 0], z["age"] * FREE[::-1, 1]])
    h, age = erased(x, z, dimensions=5), z["age"].to_numpy()
    assert h.shape == (3000, 5) and leak(h, Z) < 0.08 and leak(h, age) < 0.08 < 0.9 < leak(x, age)


def test_units_do_not_matter_and_each_row_is_treated_alone(brief, monkeypatch):
    eraser, units = TransportEraser().fit(X, sensitive=Z), 2.0 ** np.arange(-9, 9, 3)
    wanted = eraser.transform(X)
    scaled = TransportEraser().fit(X * units, sensitive=Z).transform(X * units)
    np.testing.assert_allclose(scaled / units, wanted, atol=1e-6)
    monkeypatch.setattr("fare_lib.transport.tensors.CHUNK", 7)
    np.testing.assert_allclose(eraser.transform(X[50::-1]), wanted[50::-1], atol=1e-9)


def test_constant_and_collinear_columns_stay_so(brief):
    h = erased(np.column_stack([X, np.full(3000, 0.1), X[:, 1] + X[:, 4]]), Z)
    np.testing.assert_allclose(h[:, 6], 0.1)
    np.testing.assert_allclose(h[:, 7], h[:, 1] + h[:, 4], atol=1e-6)


def test_more_dimensions_than_rows(brief):
    x = np.random.default_rng(2).normal(size=(600, 300)) + Z[:600, None]
    h = TransportEraser().fit(x[:100], sensitive=Z[:100]).transform(x[100:])
    gap = h[Z[100:600] == 1].mean() - h[Z[100:600] == 0].mean()
    assert h.shape == (500, 300) and abs(gap) < 0.1


def test_what_cannot_be_guessed_is_left_alone_and_a_tiny_group_is_named(brief):
    with pytest.warns(RuntimeWarning, match="could not be guessed"):
        np.testing.assert_array_equal(erased(FREE, Z), FREE)
    with pytest.warns(RuntimeWarning, match="'2' has only 3 rows"):
        assert np.isfinite(erased(X, np.where(np.arange(3000) < 3, 2, Z))).all()
    with pytest.raises(ValueError, match="dimensions is 7"):
        erased(X, Z, dimensions=7)


def test_a_slight_leak_is_removed_with_little_else_changed():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=6000)
    x = rng.normal(size=(6000, 80)) @ np.diag(np.geomspace(3, 0.1, 80)) @ rng.normal(size=(80, 80))
    x += 0.5 * z[:, None] * x[:, :1].std() * np.corrcoef(x.T)[0]

    def gap(rows):
        return abs(np.corrcoef(rows[3000:, 0], z[3000:])[0, 1])

    erased = TransportEraser().fit(x[:3000], sensitive=z[:3000]).transform(x)
    assert gap(erased) < 0.08 < 0.2 < gap(x)
    assert np.linalg.matrix_rank(erased - erased.mean(0), tol=1e-6) >= 79


def test_the_inputs_own_width_keeps_its_space(brief):
    np.testing.assert_array_equal(erased(X, Z, dimensions=6), erased(X, Z))


def wide(rows, width, rng):
    """Correlated columns, with so many faint directions that few rows cannot treat them all."""
    spreads = np.arange(1, width + 1) ** -0.5
    return rng.normal(size=(rows, width)) * spreads @ np.linalg.qr(rng.normal(size=(width,) * 2)).Q


def test_a_strong_linear_leak_costs_one_direction_and_few_neighbours(brief):
    rng = np.random.default_rng(0)
    clean = wide(3000, 96, rng)
    h = erased(clean + np.outer(Z - 0.5, 0.3 * rng.normal(size=96)), Z)[1500:]
    near = (NearestNeighbors().fit(x).kneighbors(None, 10, False) for x in (clean[1500:], h))
    assert np.mean([np.isin(*pair) for pair in zip(*near, strict=True)]) > 0.9
    assert np.linalg.matrix_rank(h - h.mean(0), tol=1e-6) == 95
    assert np.linalg.norm(h[Z[1500:] == 1].mean(0) - h[Z[1500:] == 0].mean(0)) < 0.3


def test_a_leak_in_the_spread_of_wide_rows_is_not_taken_for_linear(brief):
    x = wide(3000, 64, np.random.default_rng(0)) * np.where(Z[:, None], 1.3, 1) + Z[:, None]
    h = erased(x, Z)[1500:]
    assert h[Z[1500:] == 1].std(0).mean() / h[Z[1500:] == 0].std(0).mean() < 1.1


@pytest.mark.parametrize(("share", "factors"), [(0.5, 4), (0.04, 4), (0.04, 128)])
def test_a_leak_in_one_column_of_many_is_erased_as_well_as_by_leace(brief, share, factors):
    rng = np.random.default_rng(0)
    z = rng.random(9000) < share
    x = rng.normal(size=(9000, factors)) @ rng.normal(size=(factors, 128))
    x += 0.3 * rng.normal(size=x.shape)
    x[:, 0] = rng.normal(size=9000) + 1.9 * z

    def auc(h):
        probe = make_pipeline(StandardScaler(), Ridge(100)).fit(h[1000:5000], z[1000:5000])
        return roc_auc_score(z[5000:], probe.predict(h[5000:]))

    ours, leace = (
        auc(eraser.fit(x[:1000], sensitive=z[:1000]).transform(x))
        for eraser in (TransportEraser(), LinearEraser())
    )
    assert ours < leace + 0.03 and ours < auc(x) - 0.03
