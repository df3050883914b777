import numpy as np
import pytest
from sklearn import kernel_ridge

from fare_lib.scoring import fit_nonlinear_probe, r_squared
from fare_lib.scoring.blending import blend
from fare_lib.scoring.families import FAMILIES, Family
from fare_lib.scoring.kernel_ridge import KernelRidge
from fare_lib.scoring.probe_network import fit_network
from notebooks.eraser_studies.leaks import draw


@pytest.mark.parametrize(("columns", "winner"), [(1, "squares"), (2, "squares"), (3, "linear")])
def test_a_new_family_is_one_row_and_sits_out_beyond_its_columns(monkeypatch, columns, winner):
    def learn(x, z, seed):
        weights = np.linalg.lstsq(np.c_[x**2, x, np.ones(len(x))], z)[0]
        return lambda new: np.c_[new**2, new, np.ones(len(new))] @ weights

    monkeypatch.setitem(FAMILIES, "squares", Family("squared features", learn, most_columns=2))
    h = np.random.default_rng(0).uniform(-1, 1, size=(1000, 3))
    z = h[:, :columns] ** 2
    probe = fit_nonlinear_probe(h[:800], z[:800], families=["squares"])
    assert probe.family == winner
    assert (r_squared(z[800:], probe(h[800:])) > 0.99) == (winner == "squares")


@pytest.mark.parametrize("rows", [2, 20, 2000])
def test_guesses_that_are_nearly_the_same_can_be_blended(rows):
    """Trees and neighbours agree like this on a plain leak. SciPy before 1.16 cannot solve it."""
    rng = np.random.default_rng(0)
    for _ in range(100):
        shared = 255 * rng.normal(size=(rows, 1, 1))
        members = [shared + 1e-6 * rng.normal(size=(rows, 1, 4)) for _ in range(2)]
        left = shared.ravel() + 50 * rng.normal(size=rows)
        corrections = {("trees", place): member for place, member in enumerate(members)}
        found = blend(left[:, None], corrections, left @ left)
        error = (1 - found.r2["trees"]) * (left @ left)
        blended = sum((corrections[key] * w).sum(-1) for key, w in found.weights.items())
        assert error == pytest.approx(np.square(left[:, None] - blended).sum(), abs=1e-3)
        alone = max(left @ shared.ravel(), 0) ** 2 / np.square(shared).sum()
        assert error <= 1.003 * (left @ left - alone) + 1e-3


def test_a_column_that_stands_out_is_not_shrunk_to_suit_the_others():
    left, guesses = np.random.default_rng(0).normal(size=(2, 1000, 10))
    left[:, 3] = guesses[:, 3] + 0.5 * left[:, 3]
    weights = blend(left, {("trees", 0): guesses[..., None]}, 1.0).weights["trees", 0].ravel()
    assert weights[3] == pytest.approx(1, abs=0.07) and (np.delete(weights, 3) < 0.2).all()


def test_kernel_ridge_is_scikit_learns():
    x = np.random.default_rng(0).normal(size=(300, 4))
    z = np.sin(x[:200, :2]) - np.sin(x[:200, :2]).mean(0)
    theirs = kernel_ridge.KernelRidge(alpha=0.3, kernel="rbf", gamma=0.2).fit(x[:200], z)
    ours = KernelRidge(x[:200], gamma=0.2, ridge=0.3).fit(z)
    np.testing.assert_allclose(ours(x[200:]), theirs.predict(x[200:]), atol=1e-6)


@pytest.mark.parametrize("kind", ["ring", "ripple"])
def test_a_kernel_that_learns_its_metric_finds_a_leak_in_few_directions(kind):
    h, arguments, truth = draw(kind, 3000, 8, 0.6)
    z = arguments["sensitive"]["group"]
    probe = fit_nonlinear_probe(h[:1000], z[:1000], families=["kernel"])
    assert r_squared(z[1000:], probe(h[1000:])) > truth / 2


def test_the_large_network_joins_one_that_wins_on_many_rows(monkeypatch):
    monkeypatch.setattr("fare_lib.scoring.contest.MANY_ROWS", 2000)
    h = np.random.default_rng(0).normal(size=(4000, 3))
    z, sizes = h[:, 0] * h[:, 1] + 1.5 * h[:, 2], []

    def spy(*given, large, **options):
        sizes.append(large)
        return fit_network(*given, large=large, **options)

    monkeypatch.setattr("fare_lib.scoring.contest.fit_network", spy)
    for rows, wanted in ((1000, 0), (3000, 1)):
        fit_nonlinear_probe(h[:rows, :2], z[:rows], families=["network"])
        assert sum(sizes) == wanted
