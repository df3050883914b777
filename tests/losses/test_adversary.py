import math

import pytest
import torch

from fare_lib.data.features import Features
from fare_lib.experiments import Settings, build_module
from fare_lib.losses.adversary import DECAYS, RATE, Adversary, TrainedAdversary, ramp
from fare_lib.numerics import seeded, seeded_weights
from fare_lib.scoring import fit_linear_probe, r_squared
from fare_lib.training import embed, train

FEATURES = torch.randn(20, 5, generator=seeded(0))
Z = torch.column_stack([torch.arange(20.0), torch.arange(20) % 4 == 0])


def test_the_encoder_gets_the_reversed_gradient_and_the_adversary_its_own():
    adversary, features = Adversary(5, Z), FEATURES.clone().requires_grad_()
    inputs = [features, *adversary.parameters()]
    plain, reversed_ = (
        torch.autograd.grad(adversary(features, Z, strength=s), inputs) for s in (-1, 3)
    )
    torch.testing.assert_close(reversed_[0], -3 * plain[0])
    torch.testing.assert_close(reversed_[1:], plain[1:])
    assert adversary(features - 0.1 * plain[0], Z, strength=0) < adversary(features, Z, strength=0)


def test_it_matches_a_loop_whatever_the_units():
    adversary, total = Adversary(5, Z), 0.0
    for (number, logit), (value, flag) in zip(
        adversary.network(FEATURES).tolist(), Z.tolist(), strict=True
    ):
        total += (number - (value - 9.5) / math.sqrt(399 / 12)) ** 2
        total += math.log1p(math.exp(-logit if flag else logit))
    assert Adversary(5, 9 * Z - 4)(FEATURES, 9 * Z - 4, strength=1).item() == pytest.approx(
        total / 40, rel=1e-5
    )


def test_a_silent_adversary_scores_chance_and_the_ramp_runs_from_zero_to_one():
    adversary = Adversary(5, Z)
    for parameter in adversary.parameters():
        parameter.data.zero_()
    assert adversary(FEATURES, Z, strength=1).item() == pytest.approx((1 + math.log(2)) / 2)
    assert (ramp(0), ramp(1)) == (0, pytest.approx(1, abs=1e-3))


def test_a_trained_adversary_matches_a_plain_network_under_torchs_adam():
    with seeded_weights(0):
        network = torch.nn.Sequential(
            torch.nn.Linear(5, 256), torch.nn.SiLU(), torch.nn.Linear(256, 2)
        )
    optimiser = torch.optim.Adam(network.parameters(), RATE, DECAYS)
    h, z = ((m - m.mean(0)) / m.std(0, correction=0) for m in (FEATURES, Z))
    for _ in range(10):
        optimiser.zero_grad()
        (network(h) - z).square().mean().backward()
        optimiser.step()
    adversary = TrainedAdversary(5, Z)
    terms = [adversary(7 * FEATURES + 2, Z, strength=3) for _ in range(2)]  # whatever the units
    assert terms[1].item() == pytest.approx(3 - 3 * (network(h) - z).square().mean().item(), 1e-3)
    assert not list(adversary.parameters())


def test_the_encoder_gains_nothing_by_misleading_a_trained_adversary():
    adversary, features = TrainedAdversary(2, Z, steps=100), Z.clone().requires_grad_()
    assert adversary(features, Z, strength=1) > 0.95
    adversary.steps = 1
    misled = adversary(-features, Z, strength=1)
    assert misled == 0 and not torch.autograd.grad(misled, features)[0].any()


def test_a_trained_adversary_wins_an_easy_case():
    """The attribute is one of 24 columns. Without the adversary, the encoder keeps it."""
    x = torch.randn(2000, 1, 24, generator=seeded(0))
    views = x + 0.2 * torch.randn(2000, 3, 24, generator=seeded(1))
    data = Features(views, x[:, 0, :1], torch.zeros(2000))

    def readable(**adversary):
        options = {"encoder": "small-mlp", "epochs": 25, "batch_size": 250, "learning_rate": 1e-2}
        module = build_module(Settings(method="infonce").changed(**options, **adversary), data)
        train(module, accelerator="cpu")
        h = embed(module.encoder, data).numpy()
        guess = fit_linear_probe(h[:1500], x[:1500, 0])(h[1500:])
        return r_squared(x[1500:, 0, 0], guess[:, 0]), r_squared(x[1500:, 0, 1:], guess[:, 1:])

    assert readable()[0] > 0.8
    attribute, rest = readable(adversary_weight=5, adversary_steps=5)
    assert attribute < 0.1 and rest > 0.7, (attribute, rest)
