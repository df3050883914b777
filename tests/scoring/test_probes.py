import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from fare_lib.scoring.probe_network import fit_network
from fare_lib.scoring.probes import (
    fit_linear_probe,
    fit_nonlinear_probe,
    fit_paper_probe,
    probe_all,
    r_squared,
)

RNG = np.random.default_rng(0)
NOISE, Z = RNG.normal(size=(4000, 12)), RNG.uniform(-1, 1, size=(4000, 1))
Y = (NOISE[:, 1] > 0).astype(int)


def probe(h):
    arrays = h.astype(np.float32), Z, Y
    return probe_all([a[:3000] for a in arrays], [a[3000:] for a in arrays])["metrics"]


def hidden(signal, size):
    """Bury a signal in the small difference between two large features."""
    return np.hstack([NOISE, NOISE[:, :1] + size * signal])


def test_nothing_is_found_where_nothing_was_planted():
    found = probe(NOISE)
    assert abs(found["r2_linear"]) < 0.02 and abs(found["r2_nonlinear"]) < 0.03
    assert found["mse"] == pytest.approx(found["variance"], rel=0.02)
    assert found["accuracy"] > 0.98


def test_a_faint_linear_leak_is_found_although_the_papers_probe_misses_it():
    found = probe(hidden(Z, 1e-4))
    assert found["r2_linear"] > 0.99 and found["r2_nonlinear"] > 0.99
    assert found["mse"] > 0.9 * found["variance"]


@pytest.mark.parametrize("size", [1.0, 1e-3])
def test_a_nonlinear_leak_is_found_by_the_nonlinear_probe_only(size):
    found = probe(hidden((Z + 1) * np.sign(NOISE[:, 2:3]), size))
    assert found["r2_linear"] < 0.02 and found["r2_nonlinear"] > 0.85


def test_collapsed_features_score_chance():
    found = probe(np.full((4000, 3), 0.1))
    assert found["accuracy"] == (Y[3000:] == np.bincount(Y[:3000]).argmax()).mean()
    guessing = r_squared(Z[3000:], np.full((1000, 1), Z[:3000].mean()))
    assert found["r2_linear"] == pytest.approx(guessing)
    assert found["r2_nonlinear"] == pytest.approx(guessing, abs=2e-3)  # its mean lacks a tenth


def test_linear_probes_match_scikit_learn():
    h, z = NOISE[:200] * np.geomspace(1, 0.01, 12), NOISE[:200, -3:] + NOISE[200:400, :3] + 100
    ridge = Ridge(alpha=1e-6 * z.size)
    for ours, theirs in ((fit_linear_probe, LinearRegression()), (fit_paper_probe, ridge)):
        np.testing.assert_allclose(ours(h, z)(h), theirs.fit(h, z).predict(h), atol=0.02)


def test_what_cannot_be_probed_is_refused():
    with pytest.raises(ValueError, match="first in row 1"):
        fit_linear_probe([[0.0], [np.nan]], [0, 1])
    with pytest.raises(ValueError, match="constant"):
        r_squared([1, 1], [1, 1])


def test_a_column_that_is_only_rounding_in_training_does_not_overflow():
    h = np.column_stack([NOISE[:600, :2], 1e-25 * NOISE[:600, 2]])
    h[500:, 2] = 1.0
    probe = fit_nonlinear_probe(h[:500], np.abs(h[:500, 0]), families=["neighbours"])
    assert probe.family == "neighbours" and np.isfinite(probe(h[500:])).all()


def test_the_large_network_finds_a_product_of_features_and_nothing_in_noise():
    h, product = NOISE[:, :4], 100 * NOISE[:, :1] * NOISE[:, 1:2]
    rows = np.split(np.arange(3000), [2700])
    found, absent = (
        r_squared(z[3000:], fit_network(h, z, *rows, seed=0, large=True)(h[3000:]))
        for z in (product, Z)
    )
    assert found > 0.9
    assert -0.05 < absent < 0.01  # what it learns of noise can only lower its score on new rows
