"""Chi-square DRO (Hashimoto et al., 2018): guard every large enough group, without naming any."""

from typing import Any

import torch
from torch import Tensor

from fare_lib.baselines.supervised import Supervised
from fare_lib.checks import check_share


def chi_square_risk(losses: Tensor, smallest_share: float) -> Tensor:
    r"""Return the worst mean of ``(b,)`` losses under a reweighting within a chi-square ball.

    .. math:: R = \min_\eta\ C \sqrt{\mathrm{mean}\, [\ell_i - \eta]_+^2} + \eta

    Here :math:`C^2 = 2 (1/\alpha - 1)^2 + 1`, and :math:`\alpha` is ``smallest_share``. Given which
    losses exceed it, the best :math:`\eta` has a closed form, so we try each of the b possibilities
    and need no search.

    >>> chi_square_risk(torch.tensor([0.0, 1.0, 2.0]), 0.2)  # with b <= C^2, the largest loss
    tensor(2.)
    """
    c_squared = 2 * (1 / smallest_share - 1) ** 2 + 1
    if c_squared == 1:
        return losses.mean()
    with torch.no_grad():
        below = losses - losses.max()  # shifted, to keep the variances' digits
        ranked = below.sort(descending=True).values
        counts = torch.arange(1, len(losses) + 1, device=losses.device)
        means = ranked.cumsum(0) / counts
        variances = (ranked.square().cumsum(0) / counts - means.square()).clamp(min=0)
        room = c_squared * counts / len(losses) - 1
        etas = torch.where(room > 0, means - (variances / room).sqrt(), 0.0)
        excess = (below - etas[:, None]).clamp(min=0)
        risks = (c_squared * excess.square().mean(1)).sqrt() + etas
        weights = excess.index_select(0, risks.argmin(0, keepdim=True))[0]
        weights = torch.where(weights.any(), weights, (below == 0).to(weights))
    return (weights * losses).sum() / weights.sum()


class ChiSquareDRO(Supervised):
    """Descends ``chi_square_risk`` of each batch's cross-entropies.

    Args:
        smallest_share: The share of the rows in the smallest group to be guarded.
    """

    def __init__(self, width: int, data: Any, *, smallest_share: float = 0.2) -> None:
        super().__init__(width, data)
        check_share("smallest_share", smallest_share, "rows")
        self.smallest_share = smallest_share

    def reduce(self, losses: Tensor, **batch: Any) -> Tensor:
        return chi_square_risk(losses, self.smallest_share)
