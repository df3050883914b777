"""Adversaries, which learn to read z from the features while the encoder learns to stop them."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, linear, silu

from fare_lib.checks import check_count
from fare_lib.numerics import full_precision, seeded_weights, widen
from fare_lib.weightings.scaling import Scaler

HIDDEN = 256
#: The rate and the two decays of a trained adversary's Adam.
RATE, DECAYS = 3e-3, (0.5, 0.99)


def reverse_gradient(features: Tensor, strength: float) -> Tensor:
    """Return the same values, with their gradient multiplied by ``-strength``."""
    return features.detach() - strength * (features - features.detach())


def ramp(progress: float) -> float:
    """Ganin's schedule for the strength, which rises from 0 to nearly 1 as training goes on."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


class Adversary(nn.Module):
    """Gradient reversal (Ganin and Lempitsky, 2015), which shares the encoder's optimiser.

    It is easily outrun: prefer :class:`~fare_lib.losses.adversary.TrainedAdversary`.
    Its loss is the mean over z's columns: cross-entropy for a column with two values, and the
    squared error in standard deviations for any other.

    Args:
        width: The number of features, d.
        z: All ``(n, k)`` training attributes, which set the scale of its targets.

    >>> features, z = torch.randn(8, 4, requires_grad=True), torch.rand(8, 2)
    >>> Adversary(4, z)(features, z, strength=1.0).backward()
    """

    is_binary: Tensor

    def __init__(self, width: int, z: Tensor, *, seed: int = 0) -> None:
        super().__init__()
        self.scaler = Scaler(z.shape[1])
        self.scaler.fit_standard(z)
        self.register_buffer("is_binary", torch.tensor([len(c.unique()) == 2 for c in z.T]))
        with seeded_weights(seed):
            self.network = nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, len(z.T)))

    def forward(self, features: Tensor, z: Tensor, *, strength: float) -> Tensor:
        """Return the loss on ``(b, d)`` features. Add it to the encoder's, and descend on both."""
        guess = widen(self.network(reverse_gradient(features, strength)))
        target = self.scaler(z).to(guess)
        entropy = binary_cross_entropy_with_logits(guess, (target > 0).to(guess), reduction="none")
        return torch.where(self.is_binary, entropy, (guess - target).square()).mean()


class TrainedAdversary(nn.Module):
    r"""A two-layer network g with an Adam of its own, which takes ``steps`` steps in each call.

    With the columns of the features h and of z standardised, the encoder's term is

    .. math:: \text{strength} \cdot \max\bigl(0,\ 1 - \operatorname{mean} (g(h) - z)^2\bigr),

    which is g's R² in the batch. It stops at 0, so the encoder gains nothing by misleading g.
    The weights are buffers: a checkpoint holds them, and the encoder's optimiser never sees them.

    Args:
        width: The number of features, d.
        z: All ``(n, k)`` training attributes, which set the scale of its targets.

    >>> z = torch.arange(64.0)[:, None]
    >>> bool(TrainedAdversary(1, z, steps=50)(3 * z, z, strength=1.0) > 0.95)
    True
    """

    weights: Tensor
    moments: Tensor
    taken: Tensor

    def __init__(self, width: int, z: Tensor, *, steps: int = 5, seed: int = 0) -> None:
        super().__init__()
        check_count("steps", steps)
        self.steps, self.scaler = steps, Scaler(z.shape[1])
        self.scaler.fit_standard(z)
        with seeded_weights(seed):
            layers = nn.ModuleList([nn.Linear(width, HIDDEN), nn.Linear(HIDDEN, z.shape[1])])
        self.shapes = [part.shape for part in layers.parameters()]
        self.register_buffer("weights", nn.utils.parameters_to_vector(layers.parameters()).detach())
        self.register_buffer("moments", torch.zeros(2, len(self.weights)))
        self.register_buffer("taken", torch.zeros(()))

    def forward(self, features: Tensor, z: Tensor, *, strength: float) -> Tensor:
        """Learn from ``(b, d)`` features, and return the term to add to the encoder's loss."""
        with full_precision(features.device):
            h = features.to(self.weights.dtype)
            h = h - h.mean(0)
            h, target = h * (h.square().mean(0) + 1e-12).rsqrt(), self.scaler(z).to(h)
            for _ in range(self.steps):
                self._learn(h.detach(), target)
            return strength * (1 - self._error(self.weights.clone(), h, target)).clamp(min=0)

    def _error(self, weights: Tensor, h: Tensor, target: Tensor) -> Tensor:
        parts = weights.split([shape.numel() for shape in self.shapes])
        w1, b1, w2, b2 = (part.view(shape) for part, shape in zip(parts, self.shapes, strict=True))
        return (linear(silu(linear(h, w1, b1)), w2, b2) - target).square().mean()

    @torch.enable_grad()
    def _learn(self, h: Tensor, target: Tensor) -> None:
        weights = self.weights.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(self._error(weights, h, target), weights)
        gradient = gradient.nan_to_num(0, 0, 0)  # float16 features can overflow for a step
        self.taken += 1
        mean, square = (
            moment.lerp_(new, 1 - decay) / (1 - decay**self.taken)
            for moment, new, decay in zip(
                self.moments, (gradient, gradient**2), DECAYS, strict=True
            )
        )
        self.weights -= RATE * mean / (square.sqrt() + 1e-8)
