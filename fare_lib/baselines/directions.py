"""The simple rival of ``adaptive-fare``: directions of z that are chosen once, by regression."""

import numpy as np
import torch
from scipy.linalg import eigh
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

#: Images are regressed on at this many pixels a side.
SIDE = 16
#: A direction is kept if the regression explains this share of it, in rows that it did not fit.
LEAST_R2 = 0.05


def predictable_directions(inputs: Tensor, z: Tensor) -> Tensor:
    """Return the ``(n, r)`` canonical variates of z that a linear map of the inputs predicts.

    ``inputs`` are ``(n, d)`` vectors or ``(n, 3, h, h)`` images. If it predicts none, this is z.

    >>> z = torch.randn(2000, 6, generator=torch.Generator().manual_seed(0))
    >>> predictable_directions(z[:, :2], z).shape
    torch.Size([2000, 2])
    """
    x = inputs if inputs.ndim == 2 else adaptive_avg_pool2d(inputs, SIDE).flatten(1)
    features, targets = scale(x.double().numpy()), scale(z.double().numpy())
    guesses = cross_val_predict(Ridge(alpha=len(x) / 100), features, targets, cv=2)
    errors, floor = targets - guesses.reshape(targets.shape), 1e-6 * len(x) * np.eye(z.shape[1])
    unexplained, directions = eigh(errors.T @ errors + floor, targets.T @ targets + floor)
    kept = directions[:, unexplained < 1 - LEAST_R2]
    return torch.from_numpy(scale(targets @ kept)).float() if kept.size else z
