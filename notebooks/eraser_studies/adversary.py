"""An eraser that is trained against an adversary, to compare transport with."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from fare_lib.numerics import seeded, seeded_weights

STEPS, ADVERSARY_STEPS, BATCH, HIDDEN = 600, 5, 256, 256


def fit_adversarial_eraser(
    h: np.ndarray, z: np.ndarray, *, dimensions: int, weight: float, seed: int = 0
) -> Callable[[np.ndarray], np.ndarray]:
    r"""Train an encoder whose output rebuilds ``(n, d)`` h, but not ``(n, k)`` z. Its loss is

    .. math:: \text{a linear decoder's error} - \text{weight} \cdot
              \min(\text{the adversary's error}, 1).

    Both errors are shares of the variance. The adversary has its own optimiser, takes five steps
    to the encoder's one, and reads standardised outputs. The cap keeps the encoder from gaining
    by misleading it.
    """
    mean, scale = h.mean(0), np.where(np.ptp(h, axis=0) > 0, h.std(0), np.inf)
    x, targets = (
        torch.tensor(part).float() for part in ((h - mean) / scale, (z - z.mean(0)) / z.std(0))
    )

    def network(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, outputs))

    with seeded_weights(seed):
        straight, bent = nn.Linear(x.shape[1], dimensions), network(x.shape[1], dimensions)
        decoder, adversary = nn.Linear(dimensions, x.shape[1]), network(dimensions, z.shape[1])
    own = nn.ModuleList([straight, bent, decoder]).parameters()
    ours, theirs = (torch.optim.AdamW(p, 3e-3, (0.5, 0.99)) for p in (own, adversary.parameters()))
    schedule, generator = torch.optim.lr_scheduler.CosineAnnealingLR(ours, STEPS), seeded(seed)

    def encode(rows: Tensor) -> Tensor:
        return straight(rows) + bent(rows)

    def guess_error(output: Tensor, rows: Tensor) -> Tensor:
        standard = (output - output.mean(0)) / (output.std(0) + 1e-6)
        return (adversary(standard) - targets[rows]).square().mean()

    def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    for rows, *others in torch.randint(
        len(x), (STEPS, 1 + ADVERSARY_STEPS, BATCH), generator=generator
    ):
        for other in others:
            with torch.no_grad():
                output = encode(x[other])
            descend(theirs, guess_error(output, other))
        output = encode(x[rows])
        rebuilt = (decoder(output) - x[rows]).square().mean()
        descend(ours, rebuilt - weight * guess_error(output, rows).clamp(max=1))
        schedule.step()
    return lambda new: encode(torch.tensor((new - mean) / scale).float()).detach().numpy()
