"""What every weighting shares: checked attributes, fitting, and state that is checkpointed."""

from typing import Any

import torch
from torch import Tensor, nn

from fare_lib.checks import check_count
from fare_lib.devices import send
from fare_lib.numerics import HIDDEN, hide_self, seeded
from fare_lib.weightings.weights import SoftmaxWeights, Weights

#: A weighting that was not fitted learns from a random sample of this many of the rows it has seen.
SAMPLED_ROWS = 4096
#: A column with fewer distinct values than this may hold groups, of which more may yet come.
FEW_VALUES = 32


class Weighting(nn.Module):
    """Answers one question: given z, how much does sample j count as a negative for anchor i?

    To add a method, subclass this and write :meth:`logits`. Override :meth:`learn` if the method
    needs something from the whole training set, and keep that in buffers.

    >>> from fare_lib import ContrastiveLoss
    >>> class Manhattan(Weighting):
    ...     def logits(self, z):
    ...         return -torch.cdist(z, z, p=1)
    >>> criterion = ContrastiveLoss(Manhattan(attribute_dim=1))
    >>> criterion.weights(torch.tensor([[0.0], [1.0], [2.0]]))[1]
    tensor([0.5000, 0.0000, 0.5000])
    """

    #: Whether NaN in z means "unknown". Otherwise the criterion refuses it.
    accepts_missing = False

    def __init__(self, attribute_dim: int, *, seed: int = 0) -> None:
        super().__init__()
        check_count("attribute_dim", attribute_dim)
        check_count("seed", seed, least=0)
        self.attribute_dim = attribute_dim
        # Plain numbers, not buffers: reading a buffer would make a GPU step wait.
        self.seed, self.steps, self.fitted = seed, 0, False
        self._seen = torch.empty(0, 1 + attribute_dim)  # a random key, then the row

    def logits(self, z: Tensor) -> Tensor:
        """Map ``(b, attribute_dim)`` to ``(b, b)`` log-weights. Use ``-inf`` for no weight."""
        raise NotImplementedError(f"{type(self).__name__} must define logits(z)")

    def learn(self, z: Tensor) -> None:
        """Fill buffers from all training attributes, given in float64 on the CPU.

        It may be called again with more rows, and must then replace what it learnt before.
        """

    def adapt(self, z: Tensor, embeddings: Tensor) -> None:
        """Learn from a training batch's ``(b, d)`` embeddings, before it is weighted."""

    def attended(self, z: Tensor) -> Tensor:
        """Return the part of ``(b, k)`` z that the leak penalties should be given."""
        return z

    def forward(self, z: Tensor, *, include_self: bool, dtype: torch.dtype) -> Weights:
        """Return the batch's weights, in the embeddings' ``dtype``."""
        logits = self.logits(z).to(dtype).clamp(min=HIDDEN)
        if logits.shape != (len(z), len(z)):
            raise ValueError(f"logits(z) must have shape {len(z), len(z)}, got {logits.shape}")
        weights = SoftmaxWeights(logits, include_self=include_self)
        weights.has_negatives = hide_self(logits.detach()).amax(1) > HIDDEN / 2
        return weights

    def fit(self, z: Tensor) -> None:
        """Learn from ``(n, attribute_dim)`` training attributes."""
        with torch.no_grad():
            self.learn(z.detach().cpu().double())
        self.fitted, self._seen = True, self._seen[:0].cpu()

    @property
    def is_ready(self) -> bool:
        """Whether it has learnt from some attributes, or has nothing to learn."""
        return self.fitted or len(self._seen) > 0 or type(self).learn is Weighting.learn

    @torch.no_grad()
    def observe(self, z: Tensor, *, may_wait: bool) -> None:
        """Stand in for :meth:`fit`: add a training batch to a sample, and learn from it at times.

        Learning makes a GPU wait, so it happens only when the number of steps has doubled and,
        with ``may_wait``, when a new group appears.
        """
        if self.fitted or type(self).learn is Weighting.learn:
            return
        keys = send(torch.rand(len(z), 1, generator=self.generator()), z.device)
        before = self._seen.to(z)
        seen = torch.cat([before, torch.cat([keys.to(z), z], dim=1)])
        is_due = not len(before) or self.steps.bit_count() == 1
        if is_due or (may_wait and _has_new_group(before[:, 1:], seen[:, 1:])):
            self.learn(seen[:, 1:].cpu().double())
        if len(seen) > (most := max(SAMPLED_ROWS, len(z))):
            seen = seen[seen[:, 0].topk(most).indices]
        self._seen = seen

    def generator(self) -> torch.Generator:
        """Return this step's randomness: the same on every rank, and after a resume."""
        return seeded(self.seed, self.steps)

    def get_extra_state(self) -> Any:
        seen = self._seen.cpu().double().flatten().view(torch.int64)  # safetensors takes one tensor
        return torch.cat([torch.tensor([self.seed, self.steps, self.fitted]), seen])

    def set_extra_state(self, state: Any) -> None:
        self.seed, self.steps, fitted = state[:3].tolist()
        self.fitted = bool(fitted)
        self._seen = state[3:].clone().view(torch.float64).view(-1, 1 + self.attribute_dim)


def _has_new_group(before: Tensor, after: Tensor) -> bool:
    old, new = ((rows.sort(0).values.diff(dim=0) > 0).sum(0) + 1 for rows in (before, after))
    return bool(((old < FEW_VALUES) & (new > old)).any())
