import numpy as np
import pytest

from fare_lib.scoring.contest import _blend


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
