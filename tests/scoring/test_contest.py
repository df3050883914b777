import numpy as np
import pytest

from fare_lib.scoring import fit_nonlinear_probe, r_squared
from fare_lib.scoring.contest import _blend
from fare_lib.scoring.families import FAMILIES, Family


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
        error, chosen, weights = _blend(left, members)
        blended = (
            np.concatenate([members[i] for i in chosen], -1) @ weights if chosen else shared * 0
        )
        assert error == pytest.approx(np.square(left - blended.ravel()).sum(), abs=1e-3)
        alone = max(left @ shared.ravel(), 0) ** 2 / np.square(shared).sum()
        assert error <= 1.003 * (left @ left - alone) + 1e-3
