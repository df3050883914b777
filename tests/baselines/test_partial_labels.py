import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fare_lib.baselines.cgl import guess_attributes
from fare_lib.baselines.faircl import FairCL, faircl_loss
from fare_lib.baselines.fscl import fscl_loss
from fare_lib.baselines.group_dro import GroupDRO
from fare_lib.baselines.vfae import VFAE, group_mmd
from fare_lib.data import load_colormnist
from fare_lib.data.features import Features
from fare_lib.data.partial import group_attributes, group_numbers, hide_attributes
from fare_lib.numerics import seeded, unit_rows

Y, GROUPS = torch.arange(12) % 2, torch.arange(12) // 6


def views(seed, rows=12):
    return torch.randn(rows, 5, generator=seeded(seed), dtype=torch.float64)


@given(st.integers(0, 999))
def test_fscl_matches_a_loop_and_ignores_length(seed):
    scores, losses = unit_rows(views(seed)) @ unit_rows(views(seed)).T / 0.1, []
    for i in range(12):
        push = scores[i, (Y[i] != Y) & (GROUPS[i] == GROUPS)].exp().sum().log()
        losses += [push - scores[i, p] for p in range(12) if p != i and Y[p] == Y[i]]
    found = fscl_loss(7 * views(seed), Y, GROUPS, temperature=0.1)
    torch.testing.assert_close(found, torch.stack(losses).mean())


def test_fscl_plus_on_equal_cells_is_a_known_multiple():
    plain, plus = (fscl_loss(views(0), Y, GROUPS, temperature=0.1, plus=p) for p in (False, True))
    assert float(plus / plain) == pytest.approx((2 * 3 - 1) / (2 * 3 - 2))


def test_fscl_without_negatives_is_a_zero_that_supports_backward():
    x = views(0).requires_grad_()
    with pytest.warns(RuntimeWarning, match="no anchor has a negative"):
        loss = fscl_loss(x, Y, Y, temperature=0.1)
    loss.backward()
    assert loss == 0 and not x.grad.any()


def test_group_dro_weights_are_a_softmax_of_summed_losses():
    method = GroupDRO(4, SimpleNamespace(z=GROUPS[:, None], y=Y), step_size=0.1)
    means, cells = torch.tensor([1.0, 2.0, 0.0, 4.0]), torch.tensor([0, 1, 1, 3, 3, 3])
    for _ in range(5):
        loss = method.worst_case(means[cells], cells)
    torch.testing.assert_close(loss, (0.1 * 5 * means).softmax(0) @ means)


def test_group_dro_draws_a_rare_cell_as_often_as_a_common_one():
    method = GroupDRO(4, SimpleNamespace(z=torch.ones(100, 1), y=(torch.arange(100) < 3).long()))
    assert method.chances[:3].sum() == pytest.approx(method.chances[3:].sum().item())


def test_fourier_mmd_approaches_the_exact_one():
    codes, generator = views(0).float() + 2 * GROUPS[:, None], seeded(1)
    kernel = (-torch.cdist(codes, codes).square() / 2).exp()
    contrasts = [(g == GROUPS) / 6 - 1 / 12 for g in range(2)]
    frequencies = torch.randn(5, 40_000, generator=generator)
    found = group_mmd(
        codes, GROUPS, frequencies, 2 * math.pi * torch.rand(40_000, generator=generator)
    )
    assert found.item() == pytest.approx(sum(c @ kernel @ c for c in contrasts).item(), rel=0.03)


def test_a_vfae_at_the_prior_pays_only_for_the_variance():
    data = Features(views(0).float()[:, None], GROUPS[:, None].float(), Y)
    method = VFAE(3, data, mmd_weight=0)
    for parameter in method.parameters():
        parameter.data.zero_()
    loss = method(lambda x: torch.zeros(len(x), 3), data, torch.arange(12), seeded(0))
    assert loss.item() == pytest.approx(5 * (11 / 12) / 2)


@given(st.integers(0, 999))
def test_faircl_matches_a_loop_and_is_symmetric(seed):
    x, y, losses = unit_rows(views(seed)), unit_rows(views(seed + 1)), []
    for own, other in ((x, y), (y, x)):
        for i in range(12):
            mates = [j for j in range(12) if j != i and GROUPS[j] == GROUPS[i]]
            losses.append(((own[mates] @ own[i] - own[i] @ other[i]) / 0.5).exp().sum().log1p())
    for pair in ((x, y), (3 * y, x)):
        torch.testing.assert_close(
            faircl_loss(*pair, GROUPS, temperature=0.5), torch.stack(losses).mean()
        )


def test_faircl_paints_each_set_in_one_colour_and_the_twins_in_another():
    data = load_colormnist("test")
    images = FairCL(8, data, set_size=4).views(data, torch.arange(8), seeded(0))
    colours = images.amax((2, 3)).view(4, 4, 3)
    torch.testing.assert_close(colours, colours[:, :1].expand_as(colours))
    assert len(colours[:, 0].unique(dim=0)) == 4


@pytest.fixture
def partly_known():
    generator = seeded(0)
    y = torch.randint(2, (4000,), generator=generator)
    z = 2.0 * (torch.rand(4000, 2, generator=generator) < 0.1 + 0.7 * y[:, None]) - 1
    return (
        z + 0.4 * torch.randn(4000, 2, generator=generator),
        z,
        hide_attributes(z, 0.25, generator),
        y,
    )


def test_cgl_recovers_readable_groups_and_keeps_the_known_ones(partly_known):
    inputs, z, hidden, y = partly_known
    known = ~hidden.isnan().any(1)
    assert known.sum() == 1000
    for threshold in (None, 0.0):
        guessed = guess_attributes(inputs, hidden, y, threshold=threshold)
        assert torch.equal(guessed[known], z[known]) and (guessed == z).float().mean() > 0.9


def test_unconfident_cgl_draws_from_the_groups_of_each_label(partly_known):
    inputs, z, hidden, y = partly_known
    with_labels, without = (
        guess_attributes(inputs, hidden, labels, threshold=2) for labels in (y, None)
    )
    known = ~hidden.isnan().any(1)
    drawn = ~known & (y == 1)
    noise = drawn.sum().item() ** -0.5  # signs have a standard deviation of at most 1
    for found, pool in ((with_labels, known & (y == 1)), (without, known)):
        np.testing.assert_allclose(found[drawn].mean(0), z[pool].mean(0), atol=4 * noise)


def test_group_numbers_round_trip():
    assert group_numbers(group_attributes(torch.arange(8), 3)).tolist() == list(range(8))


def test_cgl_guesses_groups_from_pixels():
    z = group_attributes(torch.arange(256) % 4, 2)
    images = 0.3 * torch.rand(256, 3, 32, 32, generator=seeded(0))
    tinted = images + 0.3 * torch.cat([z, z[:, :1]], 1)[..., None, None].clamp(min=0)
    hidden = hide_attributes(z, 0.5, seeded(1))
    unknown = hidden.isnan().any(1)
    # A threshold from so few rows would send a varying share of right guesses to the draw.
    guesses = (guess_attributes(x, hidden, threshold=0.0) for x in (tinted, images))
    right = [(guess == z).all(1)[unknown].float().mean() for guess in guesses]
    assert right[0] > 0.95 and right[1] < 0.45  # without the tint, only luck is left


def test_group_dro_has_a_cell_for_every_class_of_every_group():
    data = SimpleNamespace(z=group_attributes(torch.arange(12) // 6, 1), y=torch.arange(12) % 3)
    method = GroupDRO(4, data)
    assert method.classifier.out_features == 3 and len(method.log_q) == 6
