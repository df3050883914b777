"""Optional terms on what a probe could read from a batch of features.

Each takes z as a criterion does. Looking for NaN in it makes a GPU wait: ``eager_checks=False``
skips that.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fare_lib.checks import check_positive
from fare_lib.losses.criterion import attribute_matrix
from fare_lib.numerics import NEGLIGIBLE, full_precision, hide_self, widen


def leak_penalty(
    features: Tensor, z: Tensor | ArrayLike, *, ridge: float = 0.1, eager_checks: bool = True
) -> Tensor:
    r"""The share of z's variance that ridge regression on this batch's features explains.

    With the columns of H ``(b, d)`` and Z ``(b, k)`` standardised, and :math:`C = H^\top Z / b`,

    .. math:: \frac1k \operatorname{tr}\, C^\top (H^\top H / b + \lambda I)^{-1} C \;\in [0, 1).

    It is no part of FARE. Add it to any loss, on the features that you will ship. It is measured
    in the batch that it is fitted on, so it reads up to d / b even when nothing leaks. It warns
    if that is more than a half.

    >>> z = torch.tensor([[0.0], [1.0], [0.0], [1.0]])
    >>> leak_penalty(3 * z, z, ridge=0.25)  # a perfect leak: 1 / (1 + ridge)
    tensor(0.8000)
    """
    check_positive("ridge", ridge)
    with full_precision(features.device):
        h, z = _standardised_pair(features, z, eager_checks, fitted=True)
        cross, weights = _regress(h, z, ridge)
        return (cross * weights).sum(0).mean()


def kept_variance(
    features: Tensor,
    inputs: Tensor,
    z: Tensor | ArrayLike | None = None,
    *,
    ridge: float = 0.05,
    eager_checks: bool = True,
) -> Tensor:
    r"""The share of the inputs' variance that ridge regression on this batch's features explains.

    Let R ``(b, m)`` be the centred inputs or, given z, what linear regression on z leaves of them.
    With H standardised, and :math:`C = H^\top R / b`,

    .. math:: \frac{\operatorname{tr}\, C^\top (H^\top H / b + \lambda I)^{-1} C}
              {\operatorname{tr}\, (R^\top R / b)} \;\in [0, 1).

    Subtract it from a loss. Under leak penalties alone, the cheapest way to hide z is to forget.

    >>> inputs = torch.tensor([[1.0, 3.0], [-1.0, 3.0], [1.0, -3.0], [-1.0, -3.0]])
    >>> kept_variance(inputs[:, 1:], inputs, ridge=1e-6)  # 9 of 9 + 1
    tensor(0.9000)
    """
    check_positive("ridge", ridge)
    if inputs.ndim != 2 or len(inputs) != len(features):
        raise ValueError(f"inputs must have shape ({len(features)}, m), got {tuple(inputs.shape)}")
    with full_precision(features.device):
        z = features.new_zeros(len(inputs)) if z is None else z
        h, z = _standardised_pair(features, z, eager_checks, fitted=True)
        centred = inputs.to(h) - inputs.to(h).mean(0)
        rest = centred - z @ _regress(z, centred, 1e-3)[1]  # one-hot columns are collinear
        cross, weights = _regress(h, rest, ridge)
        return (cross * weights).sum() / (rest.square().mean(0).sum() + 1e-12)


def kernel_leak_penalty(
    features: Tensor, z: Tensor | ArrayLike, *, width: float = 0.5, eager_checks: bool = True
) -> Tensor:
    r"""How alike in z two samples are, when their features are close.

    With the columns of H ``(b, d)`` and Z ``(b, k)`` standardised, and
    :math:`K_{ij} = e^{-\|h_i - h_j\|^2 / td}` for t = ``width``,

    .. math:: \frac{\sum_{i \ne j} K_{ij}\, z_i \cdot z_j / k}{\sum_{i \ne j} K_{ij}} .

    This is a scaled HSIC (Gretton et al., 2005), so it also sees leaks that are not linear.
    When nothing leaks it is about -1 / (b - 1). Give it one view of each sample: twins share z.

    >>> z = torch.tensor([[0.0], [1.0], [0.0], [1.0]])
    >>> round(kernel_leak_penalty(z, z, width=0.01).item(), 3)  # a perfect leak
    1.0
    """
    check_positive("width", width)
    with full_precision(features.device):
        h, z = _standardised_pair(features, z, eager_checks, fitted=False)
        h = h / (width * h.shape[1]) ** 0.5
        squared = h.square().sum(1)
        logits = hide_self(torch.addmm(-squared[:, None] - squared, h, h.T, alpha=2))
        kernel = (logits - logits.detach().max()).clamp(min=NEGLIGIBLE).exp()
        return (z * (kernel @ z)).sum(0).mean() / kernel.sum()


class Penalty(NamedTuple):
    """A term's name in a table, and its function. A pairwise one gets one view: twins share z."""

    label: str
    term: Callable[..., Tensor]
    pairwise: bool = False


#: Each penalty, by the name of its weight in a run's settings and in a fit's recipe.
PENALTIES = {
    "leak_weight": Penalty("leak penalty", leak_penalty),
    "kernel_leak_weight": Penalty("kernel penalty", kernel_leak_penalty, pairwise=True),
}


def penalty_weights(owner: object) -> dict[str, float]:
    """Return the weights that are not zero, from an object that holds them as attributes."""
    return {name: weight for name in PENALTIES if (weight := getattr(owner, name, 0.0))}


def weighted_penalties(
    weights: Mapping[str, float],
    views: Sequence[Tensor],
    z: Tensor,
    batch_size: int,
    **options: dict[str, Any],
) -> list[Tensor]:
    """Return each weight times its penalty, from the ``(b, d)`` features of one view or more.

    ``options`` holds a penalty's own arguments, under its weight's name. An epoch's last batch,
    which may be below ``batch_size``, gets no warning for its size.
    """
    stacked, terms = (torch.cat(list(views)), z.repeat(len(views), 1)), []
    for name, weight in weights.items():
        _, term, pairwise = PENALTIES[name]
        batch = (views[0], z) if pairwise or len(views) == 1 else stacked
        with warnings.catch_warnings(action="ignore") if len(z) < batch_size else nullcontext():
            terms.append(weight * term(*batch, eager_checks=False, **options.get(name, {})))
    return terms


def _regress(h: Tensor, targets: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Return the covariances of centred h and targets, and the weights of ridge regression."""
    cross, covariance = h.T @ targets / len(h), h.T @ h / len(h)
    covariance = covariance.diagonal_scatter(covariance.diagonal() + ridge)
    return cross, torch.linalg.solve_ex(covariance, cross).result


def _standardised_pair(
    features: Tensor, z: Tensor | ArrayLike, check_values: bool, *, fitted: bool
) -> tuple[Tensor, Tensor]:
    z = attribute_matrix(z, check_values=check_values)
    if features.ndim != 2 or z.ndim != 2 or len(features) != len(z):
        shapes = f"{tuple(features.shape)} and {tuple(z.shape)}"
        raise ValueError(f"features and z must have shapes (b, d) and (b, k), got {shapes}")
    rows, width = features.shape
    if rows < (needed := 2 * width if fitted else 2):
        warnings.warn(
            f"a batch of {rows:,} is too small for this term on {width:,} dimensions, so its value "
            f"says little about what the features hold; use at least {needed:,} rows",
            RuntimeWarning,
            stacklevel=3,
        )
    h = _standardise(widen(features))
    return h, _standardise(z).to(h)


def _standardise(columns: Tensor) -> Tensor:
    centred = columns - columns.mean(0)
    return centred * (centred.square().mean(0) + 1e-12).rsqrt()
