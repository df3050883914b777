import math
from itertools import permutations

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import scale

from fare_lib import FairLoss, kept_variance, kernel_leak_penalty, leak_penalty, make_loss
from tests.oracles import batch


def test_it_is_the_covariance_of_z_with_its_ridge_fit():
    h, _, z, _ = (t.detach() for t in batch(50))
    fitted = Ridge(alpha=0.1 * 50).fit(scale(h), scale(z)).predict(scale(h))
    assert leak_penalty(h, z).item() == pytest.approx((fitted * scale(z)).mean())


def test_it_finds_a_planted_leak_whatever_the_units():
    h, _, z, _ = batch(2000)
    assert leak_penalty(h, z) < 0.01
    assert leak_penalty(torch.cat([h, 1e-3 * z], dim=1), 255 * z + 7) > 0.9


def test_dead_features_and_constant_attributes_are_harmless():
    h = torch.zeros(8, 4, requires_grad=True)
    loss = leak_penalty(h, torch.ones(8))
    loss.backward()
    assert loss == 0 and h.grad.isfinite().all()


def test_the_kernel_penalty_matches_a_loop_and_ignores_units():
    h, _, z, _ = (t.detach() for t in batch(12))
    rows, attributes, top, bottom = scale(h), scale(z), 0.0, 0.0
    for i, j in permutations(range(12), 2):
        kernel = math.exp(-((rows[i] - rows[j]) ** 2).sum() / (0.5 * h.shape[1]))
        top, bottom = top + kernel * (attributes[i] * attributes[j]).mean(), bottom + kernel
    assert kernel_leak_penalty(h, z).item() == pytest.approx(top / bottom)
    assert kernel_leak_penalty(9 * h + 1, 255 * z - 3).item() == pytest.approx(top / bottom)


def test_the_kernel_penalty_of_collapsed_features_is_its_null_value():
    h = torch.zeros(9, 4, requires_grad=True)
    loss = kernel_leak_penalty(h, torch.arange(9.0))
    loss.backward()
    assert loss.item() == pytest.approx(-1 / 8) and h.grad.isfinite().all()


def test_only_the_kernel_penalty_finds_a_leak_in_the_spread():
    h, z = batch(1000)[0].detach(), torch.arange(1000) % 2
    spread = h * (0.3 + z[:, None])
    assert leak_penalty(spread, z) < 0.03
    assert abs(kernel_leak_penalty(h, z)) < 0.01 and kernel_leak_penalty(spread, z) > 0.3


def test_kept_variance_matches_a_loop_over_columns_and_ignores_units():
    h, inputs, z, _ = (t.detach() for t in batch(50))
    explained = total = 0.0
    for column in inputs.T.numpy():
        rest = column - LinearRegression().fit(z, column).predict(z)
        explained += (Ridge(alpha=0.05 * 50).fit(scale(h), rest).predict(scale(h)) * rest).mean()
        total += rest.var()
    assert kept_variance(h, inputs, z).item() == pytest.approx(explained / total, rel=1e-2)
    moved = kept_variance(9 * h + 1, 5 * inputs - 2, 255 * z)
    assert moved.item() == pytest.approx(kept_variance(h, inputs, z).item())


def test_keeping_the_attribute_earns_nothing():
    h, _, z, _ = (t.detach() for t in batch(2000))
    inputs = torch.cat([h, 3 * z], dim=1)
    assert kept_variance(z, inputs, z) < 0.01 and kept_variance(h, inputs, z) > 0.9


TERMS = [leak_penalty, kernel_leak_penalty, lambda h, z: kept_variance(h, h.flip(1), z)]


@pytest.mark.parametrize("term", TERMS)
def test_attributes_are_taken_as_a_criterion_takes_them(term):
    h, _, z, _ = (t.detach() for t in batch(50))
    assert term(h, z.numpy()) == term(h, z.tolist()) == term(h, z)
    z[7, 0] = math.nan
    with pytest.raises(ValueError, match="NaN or infinite in 1 of 50 rows, first in row 7"):
        term(h, z)
    with pytest.warns(RuntimeWarning, match="a batch of 1 is too small"):
        term(h[:1], z[:1])


def test_a_batch_too_small_for_the_width_gets_a_warning():
    h, z = torch.randn(32, 384, generator=torch.Generator().manual_seed(0)), torch.arange(32) % 2
    with pytest.warns(RuntimeWarning, match="32 is too small .* 384 dimensions.* at least 768"):
        assert leak_penalty(h, z) > 0.9  # although nothing leaks


def test_the_one_criterion_is_the_sum_of_its_parts_on_what_is_shipped():
    x, y, first, second = torch.randn(4, 64, 8, generator=torch.Generator().manual_seed(0))
    z = first[:, :2].numpy()
    base = make_loss("kde-fare", 2, temperature=0.3)(x, y, z)
    assert FairLoss(2, strength=0)(x, y, z) == base
    given = (first, second), torch.cat([first, second])
    for features, (a, b) in ((None, (x, y)), *((f, (first, second)) for f in given)):
        both = leak_penalty(torch.cat([a, b]), np.tile(z, (2, 1)))
        wanted = base + 2 * (both + 10 * kernel_leak_penalty(a, z, width=0.25))
        torch.testing.assert_close(FairLoss(2, strength=2)(x, y, z, features), wanted)
