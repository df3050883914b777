"""The network inside the nonlinear probe.

scikit-learn's has no decoupled weight decay and no annealing. Without them it overfits before it
finds a faint leak, and reports a representation as cleaner than it is.

The backward pass is written out. With autograd and an optimiser object, so small a network takes
a quarter to a half longer to train, and the optimiser's first use imports torch's compiler.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu
from torch.optim.adamw import adamw

from fare_lib.numerics import seeded_weights, without_autocast

#: Training is this many rounds of at most this many steps, so large data cost no more.
ROUNDS, STEPS, BATCH = 30, 80, 256
HIDDEN_WIDTHS = (256, 64)
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.7
#: The same for the large network, which suits faint leaks in many rows.
LARGE_STEPS, LARGE_BATCH = 320, 512
LARGE_WIDTHS = (512, 256)
LARGE_RATE, LARGE_DECAY = 3e-3, 0.1


@torch.inference_mode()
@without_autocast()
def fit_network(
    inputs: np.ndarray,
    targets: np.ndarray,
    kept: np.ndarray,
    held: np.ndarray,
    *,
    seed: int,
    share: float = 1.0,
    large: bool = False,
) -> "Regressor":
    """Regress ``(n, k)`` targets on the ``kept`` rows; return the round best on ``held`` rows.

    A round may take only this ``share`` of its usual most steps. The ``large`` network is wider,
    and decays less. Each of its rounds reads two thirds of the rows, which makes 20 epochs.

    >>> x, rows = np.random.default_rng(0).normal(size=(300, 1)), np.arange(300)
    >>> predict = fit_network(x, x**2, rows[:250], rows[250:], seed=0)
    >>> predict(np.array([[-1.0], [0.0]])).round().ravel().astype(int).tolist()
    [1, 0]
    """
    mean, scale = targets.mean(0), targets.std(0).mean() or 1.0
    x, y = _tensor(inputs), _tensor((targets - mean) / scale)
    widths, first_rate, decay, batch = HIDDEN_WIDTHS, LEARNING_RATE, WEIGHT_DECAY, BATCH
    most = round(share * STEPS) * BATCH
    if large:
        widths, first_rate, decay, batch = LARGE_WIDTHS, LARGE_RATE, LARGE_DECAY, LARGE_BATCH
        most = min(round(share * LARGE_STEPS), len(kept) * 2 // 3 // batch + 1) * batch
    network = _Network((x.shape[1], *widths, y.shape[1]), seed)
    held_x, held_y = x[held], y[held]

    rng, best, least = np.random.default_rng(seed), network.values, np.inf
    for done in range(ROUNDS):
        rate = first_rate * (1 + math.cos(math.pi * done / ROUNDS)) / 2
        for rows in torch.from_numpy(rng.permutation(kept)[:most]).split(batch):
            network.step(x.index_select(0, rows), y.index_select(0, rows), rate, decay)
        error = (network(held_x) - held_y).square().mean().item()
        if error < least:
            best, least = network.values.clone(), error
    network.values.copy_(best)
    return Regressor(network, mean, scale)


class Regressor(NamedTuple):
    """A trained network, and the targets' mean and scale. Call it on ``(m, d)`` rows."""

    network: "_Network"
    mean: np.ndarray
    scale: float

    @without_autocast()
    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.network(_tensor(inputs)).numpy() * self.scale + self.mean

    def layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each layer's weights and biases, to store. The last gives the targets' units."""
        layers = ((w.numpy().copy(), b.numpy().copy()) for w, b in self.network.layers)
        *hidden, (weight, bias) = layers
        return [*hidden, (weight * self.scale, bias * self.scale + self.mean)]


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))  # copied only if need be


class _Network:
    """Linear layers with SiLU between them. All parameters are views of one vector, ``values``."""

    def __init__(self, widths: tuple[int, ...], seed: int) -> None:
        with seeded_weights(seed):
            parts = [part for pair in pairwise(widths) for part in nn.Linear(*pair).parameters()]
        self.values = nn.utils.parameters_to_vector(parts).detach().float()
        self.slopes, self.mean, self.square = (torch.zeros_like(self.values) for _ in range(3))
        self.steps = self.values.new_zeros(())

        def by_layer(vector: Tensor) -> list[tuple[Tensor, Tensor]]:
            pieces = vector.split([part.numel() for part in parts])
            views = [piece.view(part.shape) for piece, part in zip(pieces, parts, strict=True)]
            return list(zip(views[::2], views[1::2], strict=True))

        self.layers, self.gradients = by_layer(self.values), by_layer(self.slopes)

    def __call__(self, x: Tensor) -> Tensor:
        for layer in self.layers[:-1]:
            x = silu(linear(x, *layer), inplace=True)
        return linear(x, *self.layers[-1])

    def step(self, x: Tensor, y: Tensor, rate: float, decay: float) -> None:
        """Take one AdamW step on the mean squared error."""
        inputs, sums = [x], []
        for layer in self.layers[:-1]:
            sums.append(linear(inputs[-1], *layer))
            inputs.append(silu(sums[-1]))
        slope = linear(inputs[-1], *self.layers[-1]).sub_(y).mul_(2 / y.numel())
        for (weight, _), gradient in zip(self.layers[::-1], self.gradients[::-1], strict=True):
            torch.mm(slope.T, inputs.pop(), out=gradient[0])
            torch.sum(slope, 0, out=gradient[1])
            if sums:
                slope = torch.ops.aten.silu_backward(slope @ weight, sums.pop())
        adamw(
            [self.values], [self.slopes], [self.mean], [self.square], [], [self.steps],
            lr=rate, weight_decay=decay, beta1=0.9, beta2=0.999, eps=1e-8,
            fused=True, amsgrad=False, maximize=False,
        )  # fmt: skip
