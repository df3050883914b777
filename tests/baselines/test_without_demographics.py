import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from fare_lib import equalized_odds
from fare_lib.baselines import ARL, TAC, Hardt
from fare_lib.baselines.chi_square_dro import chi_square_risk
from fare_lib.baselines.tac import error_gap
from fare_lib.data.tabular import TableRows
from fare_lib.models import Encoder
from fare_lib.numerics import seeded


def biased_rows(n):
    """The first feature is a score that favours one group, and the second names the group."""
    generator = seeded(0)
    y, group = torch.randint(2, (2, n), generator=generator)
    score = 2 * y + 1.5 * group - 1.75 + torch.randn(n, generator=generator)
    z = 2.0 * group[:, None] - 1
    return TableRows(torch.cat([score[:, None], z], dim=1), torch.arange(2), z, y)


@given(st.lists(st.integers(0, 40), min_size=2, max_size=60), st.sampled_from([0.1, 0.2, 0.4, 0.5]))
def test_the_chi_square_risk_is_the_dual_minimum_and_bounds_every_group(values, share):
    losses, c = np.array(values) / 8, np.sqrt(2 * (1 / share - 1) ** 2 + 1)
    searched = minimize_scalar(
        lambda eta: c * np.sqrt(np.mean((losses - eta).clip(0) ** 2)) + eta,
        bounds=(-20, 6),
        options={"xatol": 1e-9},
    )
    risk = chi_square_risk(torch.tensor(losses), share).item()
    assert risk == pytest.approx(searched.fun, abs=1e-4)
    worst_group = np.sort(losses)[-int(np.ceil(share * len(losses))) :].mean()
    assert worst_group - 1e-9 <= risk <= losses.max() + 1e-9
    assert chi_square_risk(torch.tensor(losses + 3), share).item() == pytest.approx(risk + 3)


def test_the_chi_square_gradient_matches_finite_differences():
    losses = torch.rand(40, generator=seeded(0)).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda values: chi_square_risk(values, 0.5), losses)
    assert chi_square_risk(losses, 1.0) == losses.mean()


def test_arls_adversary_climbs_after_the_plain_steps():
    data = biased_rows(64)
    arl, batch = ARL(2, data, plain_steps=1), {"x": data.features, "y": data.y}
    losses = (data.z[:, 0] > 0).float()  # one group is failed
    assert arl.reduce(losses, **batch) == losses.mean()
    before = arl.reduce(losses, **batch)
    before.backward()
    torch.optim.SGD(arl.adversary.parameters(), lr=0.1).step()
    assert arl.reduce(losses, **batch) > before
    weights = arl.weights(**batch)
    assert weights.min() >= 1 and weights.mean().item() == pytest.approx(2)


def test_hardt_closes_a_gap_that_is_there_before():
    # Each cell has 1,000 rows to set its threshold, so a rate's noise is about 0.015.
    data, identity = biased_rows(20_000), Encoder("identity", input_dim=2)
    hardt = Hardt(2, data)
    hardt.classifier.weight.data = torch.tensor([[0.0, 0.0], [1.0, 0.0]])
    hardt.classifier.bias.data.zero_()
    after = hardt.postprocess(identity, data, data.features, data.z)
    gaps = [
        equalized_odds(y_true=data.y, y_pred=predicted, groups=data.z[:, 0])
        for predicted in (hardt.predict(data.features), after)
    ]
    assert gaps[0] > 0.3 and gaps[1] < 0.1 and (after == data.y).float().mean() > 0.75


def test_hardt_does_not_train_on_the_rows_that_set_its_thresholds():
    index, losses = torch.arange(10), torch.tensor([9.0, 1, 1, 1, 1] * 2)
    assert Hardt(2, biased_rows(200)).reduce(losses, index=index) == 1
    with pytest.raises(ValueError, match="both labels in every group"):
        Hardt(2, biased_rows(10))


def test_tacs_gap_is_zero_for_equal_cells_and_ignores_empty_ones():
    y, groups = torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])
    assert error_gap(torch.tensor([0.2, 0.2, 0.7, 0.7]), y, groups, 4) == 0
    assert error_gap(torch.tensor([0.25, 0.5, 1.0, 0.5]), y, groups, 4) == 0.75
    assert error_gap(torch.tensor([0.25, 0.5]), y[:2], groups[:2], 2) == 0.25


def test_tacs_triplet_punishes_features_that_copy_the_group_classifiers():
    data, index = biased_rows(128), torch.arange(128)
    torch.manual_seed(0)
    tac = TAC(8, data, gap_weight=0.0)
    assert torch.equal(tac.groups, (data.z[:, 0] > 0).long())
    batch = {"y": data.y, "index": index, "generator": seeded(0)}
    copied, blind = (
        tac.reduce(torch.zeros(128), h=h, **batch) for h in (tac.frozen, 0 * tac.frozen)
    )
    assert blind.item() == pytest.approx(0.2, abs=1e-4) and copied > 1
