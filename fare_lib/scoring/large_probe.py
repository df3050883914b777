"""A probe for faint leaks, when there are rows and minutes to spare."""

import copy

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn

from fare_lib.numerics import seeded, seeded_weights
from fare_lib.scoring.probes import Predictor

EPOCHS, BATCH = 20, 512


def fit_large_probe(h: np.ndarray, z: np.ndarray, *, seed: int = 0) -> Predictor:
    """Regress ``(n, k)`` attributes on ``(n, d)`` features, with layers of 512 and 256 units.

    The usual network probe stops after a fixed number of steps, and its strong weight decay suits
    few rows. This one passes over every row 20 times. The last tenth of the rows picks the best
    epoch, so keep a sample's copies next to each other.

    >>> h = np.random.default_rng(0).normal(size=(3000, 1))
    >>> fit_large_probe(h, h**2)([[-1.0], [0.0]]).round().ravel().astype(int).tolist()
    [1, 0]
    """
    standardise = StandardScaler().fit(h).transform
    mean, scale, kept = z.mean(0), z.std(0).mean() or 1.0, len(z) * 9 // 10
    x, y = torch.tensor(standardise(h)).float(), torch.tensor((z - mean) / scale).float()
    with seeded_weights(seed):
        hidden = nn.Linear(x.shape[1], 512), nn.GELU(), nn.Linear(512, 256), nn.GELU()
        network = nn.Sequential(*hidden, nn.Linear(256, y.shape[1]))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    batches = max(1, kept // BATCH)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=EPOCHS * batches)

    best, least = network, np.inf
    for epoch in range(EPOCHS):
        for rows in torch.randperm(kept, generator=seeded(seed, epoch)).tensor_split(batches):
            optimiser.zero_grad()
            (network(x[rows]) - y[rows]).square().mean().backward()
            optimiser.step()
            rates.step()
        if (error := (network(x[kept:]) - y[kept:]).square().mean().item()) < least:
            best, least = copy.deepcopy(network).requires_grad_(False), error
    return lambda new: best(torch.tensor(standardise(new)).float()).numpy() * scale + mean
