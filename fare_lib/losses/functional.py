"""The paper's formulas as plain functions, exactly as printed."""

import torch
from torch import Tensor

from fare_lib.checks import check_pair, check_positive
from fare_lib.losses.anchors import AS_PRINTED, anchor_losses, unit_views
from fare_lib.numerics import full_precision
from fare_lib.weightings.chunks import ChunkedAttention, Sparsity
from fare_lib.weightings.kernel import check_fits_in_memory, ridge_weights
from fare_lib.weightings.tiles import exact_attention


def _prepare(
    x: Tensor, y: Tensor, query: Tensor, key: Tensor, temperature: float, rho: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    check_pair("x and y", x, y)
    check_pair("query and key", query, key, rows=len(x))
    check_positive("temperature", temperature)
    check_positive("rho", rho)
    x, y = unit_views(x, y)
    return x, y, query.to(x.dtype) / rho, key.to(x.dtype)


def fare_loss(
    x: Tensor,
    y: Tensor,
    query: Tensor,
    key: Tensor,
    *,
    temperature: float,
    rho: float,
    tiled: bool | None = None,
) -> Tensor:
    r"""FAREContrast as printed: the mean negative of Eq. 22.

    .. math:: -\frac1b \sum_i \log \frac{e^{f_{ii}}}{e^{f_{ii}} + \sum_j w_{ij}\, e^{f_{ij}}}

    The weights are :math:`w_{ij} = \mathrm{softmax}_j(q_i \cdot k_j / \rho)`, and the scores are
    :math:`f_{ij} = \cos(x_i, y_j) / \tau`.

    Args:
        x, y: The two views' embeddings, ``(b, d)``.
        query, key: The rows :math:`W_Q z` and :math:`W_K z`, ``(b, k)``.
        temperature: :math:`\tau`.
        rho: The attention temperature.
        tiled: Force the tiled or the dense form. By default batches above 1,024 are tiled, which
            gives the same value in linear memory, but only first derivatives.

    Collapsed embeddings score :math:`\log 2`, whatever the attention:

    >>> same, z = torch.ones(4, 8), torch.randn(4, 3)
    >>> round(fare_loss(same, same, z, z, temperature=0.1, rho=1.0).item(), 3)
    0.693
    """
    x, y, query, key = _prepare(x, y, query, key, temperature, rho)
    with full_precision(x.device):
        weights = exact_attention(query, key, include_self=True, tiled=tiled)
        return anchor_losses(x, y, weights, temperature=temperature, counting=AS_PRINTED).mean()


def sparse_fare_loss(
    x: Tensor,
    y: Tensor,
    query: Tensor,
    key: Tensor,
    *,
    temperature: float,
    rho: float,
    chunk: int,
    rounds: int,
    generator: torch.Generator | None = None,
    adjacent: bool = True,
) -> Tensor:
    """:func:`fare_loss` over the keys that hashing puts near each anchor's own key.

    Each of ``rounds`` hashes sorts the batch and cuts it into chunks of ``chunk``. An anchor sees
    its chunk and, with ``adjacent``, the two beside it. A pair counts once however many rounds
    show it. No ``(b, b)`` matrix is built. Pass ``generator`` to repeat the hashes.

    With one chunk nothing is dropped:

    >>> x, y, z = torch.randn(3, 16, 4)
    >>> sparse = sparse_fare_loss(x, y, z, z, temperature=0.5, rho=1.0, chunk=16, rounds=2)
    >>> torch.allclose(sparse, fare_loss(x, y, z, z, temperature=0.5, rho=1.0))
    True
    """
    sparsity = Sparsity(chunk, rounds, adjacent)
    x, y, query, key = _prepare(x, y, query, key, temperature, rho)
    with full_precision(x.device):
        codes = sparsity.angular_codes(key, generator)
        weights = ChunkedAttention(query, key, codes, sparsity, include_self=True)
        return anchor_losses(x, y, weights, temperature=temperature, counting=AS_PRINTED).mean()


def cclk_score(
    x: Tensor, y: Tensor, kernel_matrix: Tensor, *, temperature: float, ridge: float
) -> Tensor:
    r"""CCLK's estimate as printed in Eq. 16: :math:`[K_{XY} (K_Z + \lambda I)^{-1} K_Z]_{ii}`.

    ``x`` and ``y`` are ``(b, d)``, ``kernel_matrix`` is :math:`K_Z`, ``(b, b)``, and the result
    is ``(b,)``. It can be negative. It is a score, not its logarithm, so below a temperature of
    0.012 it can exceed float32: pass float64, or train with ``make_loss("cclk")``.

    >>> same = torch.ones(3, 2)
    >>> cclk_score(same, same, torch.ones(3, 3), temperature=1.0, ridge=1.0)  # 3e / 4
    tensor([2.0387, 2.0387, 2.0387])
    """
    check_pair("x and y", x, y)
    check_positive("temperature", temperature)
    if kernel_matrix.shape != (len(x), len(x)):
        shape = tuple(kernel_matrix.shape)
        raise ValueError(f"kernel_matrix must have shape {len(x), len(x)}, got {shape}")
    x, y = unit_views(x, y)
    check_fits_in_memory(len(x), x.dtype, x.device)
    with full_precision(x.device):
        scores = x @ y.T / temperature
        peak = scores.detach().amax(1)
        weights = ridge_weights(kernel_matrix.to(x.dtype), ridge)
        return (weights * (scores - peak[:, None]).exp()).sum(1) * peak.exp()
