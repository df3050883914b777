import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fare_lib import FairLoss, make_loss
from fare_lib.baselines.directions import predictable_directions
from fare_lib.data import load_colormnist, widen_colours
from fare_lib.numerics import seeded
from fare_lib.weightings import AdaptiveDistance, Distance, ascent_direction, describe_weights


def rows(seed, b=512, k=16, leaking=(0, 1), strength=3.0):
    """Attributes, and embeddings that show some of their columns beside noise."""
    generator = seeded(seed)
    z, noise = (torch.randn(b, width, generator=generator) for width in (k, 16))
    return z, torch.cat([strength * z[:, list(leaking)], noise], dim=1)


def share(criterion, columns):
    return criterion.weighting.importance()[list(columns)].sum()


@given(b=st.integers(3, 7), k=st.integers(1, 4), seed=st.integers(0, 99))
def test_the_direction_is_the_gradient_of_a_slow_loop_times_the_neighbours_precision(b, k, seed):
    generator = seeded(seed)
    z, f, metric = (torch.randn(s, generator=generator).double() for s in [(b, k), (b, b), (k, k)])
    metric, precision = (metric / 2).requires_grad_(), torch.diag(torch.arange(1.0, k + 1)).double()
    likelihood = 0
    for i in range(b):
        others = [j for j in range(b) if j != i]
        kernel = [(-(metric @ (z[i] - z[j])).square().sum() / 2).exp() for j in others]
        density = sum(w * f[i, j].exp() for w, j in zip(kernel, others, strict=True)) / sum(kernel)
        likelihood = likelihood + density.log() / b
    (gradient,), metric = torch.autograd.grad(likelihood, metric), metric.detach()
    wanted = gradient @ (metric.T @ metric + precision / 2)
    torch.testing.assert_close(ascent_direction(metric, z, f, precision), wanted)


def test_the_direction_has_a_closed_form_for_two_groups():
    # Each anchor has one mate at distance 0, and two others at distance 2a.
    z, a, gain = torch.tensor([[1.0], [1.0], [-1.0], [-1.0]]), 0.6, 1.3
    far = 2 * math.exp(-2 * a**2)
    gradient = 4 * a * (far / (1 + far) - far / (math.exp(gain) + far))
    found = ascent_direction(torch.tensor([[a]]), z, gain * (z == z.T), torch.eye(1))
    assert found.item() == pytest.approx(gradient * (a**2 + 0.5), rel=1e-5)


def test_embeddings_that_are_all_alike_give_no_direction():
    z, _ = rows(0, b=32, k=3)
    found = ascent_direction(torch.eye(3), z, torch.full((32, 32), 2.0), torch.eye(3))
    torch.testing.assert_close(found, torch.zeros(3, 3))


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_neighbours_among_many_columns_where_a_fixed_kernel_does_not(seed):
    turn = torch.linalg.qr(torch.randn(64, 64, generator=seeded(seed))).Q
    adaptive, fixed = (make_loss(name, 64) for name in ("adaptive-fare", "kde-fare"))
    for step in range(3):
        z, x = rows(10 * seed + step, k=64)
        adaptive(x, x, z @ turn)
    z, _ = rows(99, k=64)
    found = [describe_weights(one.weights(z @ turn), z[:, :2]) for one in (adaptive, fixed)]
    assert found[0]["reach"] < 0.3 and found[1]["reach"] > 0.7
    assert found[0]["negatives"] == pytest.approx(3, rel=0.4)


def test_units_and_kinds_of_columns_do_not_mislead_it():
    colours = load_colormnist("train").z[:2048]
    z = widen_colours(colours, 24, "mixed")
    x = torch.cat([(colours - 128) / 25, rows(0, b=2048, leaking=())[1]], dim=1)
    plain, scaled = (make_loss("adaptive-fare", 24) for _ in range(2))
    for part in torch.arange(2048).split(512):
        plain(x[part], x[part], z[part])
        scaled(x[part], x[part], z[part].double() * torch.logspace(-3, 5, 24) + 7)
    assert share(plain, range(3)) > 0.9
    torch.testing.assert_close(plain.weighting.metric, scaled.weighting.metric, atol=0.02, rtol=0)


@pytest.mark.filterwarnings("ignore:no anchor has a negative")
@pytest.mark.parametrize("first", [lambda z: z[:2], lambda z: z * 0, lambda z: z * (z > 2)])
def test_it_recovers_from_an_unlucky_first_batch(first):
    criterion = make_loss("adaptive-fare", 16)
    z, x = rows(0, leaking=(5, 6))
    criterion(x[: len(first(z))], x[: len(first(z))], first(z) * (torch.arange(16) != 5))
    for step in range(1, 6):
        z, x = rows(step, leaking=(5, 6))
        criterion(x, x, z)
    assert share(criterion, (5, 6)) > 0.8


def test_a_leak_that_appears_late_is_found(monkeypatch):
    monkeypatch.setattr("fare_lib.weightings.adaptive.ROWS", 128)
    criterion = make_loss("adaptive-fare", 4).fit(rows(0, k=4)[0])
    for step in range(400):
        if step == 40:
            assert share(criterion, [3]) < 0.01
        z, x = rows(step, b=128, k=4, leaking=(0, 1) if step < 40 else (3,))
        criterion.weighting.adapt(z, x)
        criterion.weighting.steps += 1
    assert share(criterion, [3]) > 0.5


def test_it_learns_only_in_training_and_gives_an_optimiser_nothing():
    z, x = rows(0, b=64)
    criterion = make_loss("adaptive-fare", 16).fit(z)
    start = criterion.weighting.metric.clone()
    criterion.eval()(x, x, z)
    with torch.no_grad():
        criterion.train()(x, x, z)
    assert torch.equal(criterion.weighting.metric, start) and not list(criterion.parameters())
    criterion(x, x, z)
    assert not torch.equal(criterion.weighting.metric, start)


def test_a_batch_that_overflowed_does_not_spoil_the_metric():
    z, x = rows(0)
    criterion = make_loss("adaptive-fare", 16)
    criterion(x, x, z)
    before = criterion.weighting.metric.clone()
    assert criterion(x.index_fill(0, torch.tensor([3]), math.inf), x, z).isnan()
    torch.testing.assert_close(criterion.weighting.metric, before)


def test_mixed_precision_teaches_the_same_metric():
    z, x = rows(0, b=128)
    x, (plain, mixed) = x.bfloat16(), (make_loss("adaptive-fare", 16) for _ in range(2))
    plain(x.float(), x.float(), z)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        mixed(x, x, z)
        attended = mixed.weighting.attended(z)
    torch.testing.assert_close(mixed.weighting.metric, plain.weighting.metric)
    torch.testing.assert_close(attended, plain.weighting.attended(z))


def test_the_penalties_are_shown_only_the_directions_that_it_kept():
    criterion = make_loss("adaptive-fare", 16)
    for step in range(4):
        z, x = rows(step)
        criterion(x, x, z)
    shown = criterion.weighting.attended(z)
    rest = shown - z[:, :2] @ torch.linalg.lstsq(z[:, :2], shown).solution
    assert (rest.var(0) / shown.var(0)).mean() < 0.2  # for z itself this is 14 in 16


def test_importance_is_by_name():
    z, x = rows(0, k=3, leaking=(2,))
    criterion = make_loss("adaptive-fare", 3)
    criterion(x, x, z)
    found = criterion.weighting.importance(["age", "site", "dose"])
    assert found.index[0] == "dose" and found.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="3 columns, but got 2 names"):
        criterion.weighting.importance(["age", "site"])


def test_the_rival_finds_what_is_linear_in_the_inputs_and_nothing_else():
    z, x = rows(0, b=4000)
    found = predictable_directions(x, z)
    assert found.shape == (4000, 2)
    assert torch.linalg.svdvals(found.T @ z[:, :2] / 4000).min() > 0.95
    signs = torch.randn(4000, 1, generator=seeded(1)).sign()
    assert predictable_directions(signs * x, z) is z


def test_the_one_criterion_learns_a_metric_only_for_many_columns():
    assert type(FairLoss(3).contrastive.weighting) is Distance
    assert type(FairLoss(16, bandwidth=1.0).contrastive.weighting) is Distance
    z, x = rows(0)
    criterion = FairLoss(16)
    criterion(x.requires_grad_(), x, z.numpy()).backward()
    assert type(criterion.contrastive.weighting) is AdaptiveDistance
    assert share(criterion.contrastive, (0, 1)) > 0.9 and x.grad.isfinite().all()
