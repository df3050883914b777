import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fare_lib import make_loss
from fare_lib.numerics import seeded
from fare_lib.weightings import ChunkedAttention, Sparsity, angular_codes, grid_codes
from tests import oracles
from tests.oracles import assert_same, batch


@given(
    b=st.sampled_from([2, 7, 8, 9, 33, 96]),
    chunk=st.sampled_from([2, 3, 4, 64]),
    rounds=st.integers(1, 5),
    adjacent=st.booleans(),
)
def test_it_equals_dense_attention_masked_to_the_union(b, chunk, rounds, adjacent):
    inputs = x, y, query, key = batch(b)
    codes = torch.randint(5, (rounds, b), generator=seeded(b))
    sparsity = Sparsity(chunk, rounds, adjacent)
    sparse = ChunkedAttention(query, key, codes, sparsity, include_self=True)
    support = oracles.support(codes, chunk, adjacent)
    assert torch.equal(sparse.support(), support)
    dense = (query @ key.T).masked_fill(~support, -math.inf).softmax(1)
    assert_same(sparse.log_score(x, y, None), (dense * (x @ y.T).exp()).sum(1).log(), inputs)


@pytest.mark.parametrize("degrees", [30, 90, 150])
def test_one_column_collides_with_probability_one_minus_angle_over_pi(degrees):
    angle = math.radians(degrees)
    pair = torch.tensor([[1.0, 0.0], [math.cos(angle), math.sin(angle)]])
    codes = angular_codes(pair, columns=1, rounds=20_000, generator=seeded(0))
    rate = (codes[:, 0] == codes[:, 1]).float().mean()
    assert rate == pytest.approx(1 - angle / math.pi, abs=0.015)


def test_only_the_grid_hash_respects_length():
    greys = torch.rand(256, 1, generator=seeded(0)).expand(-1, 3)

    def spread(codes):
        """The greys' standard deviation within a chunk of 16, over all chunks of all rounds."""
        return greys[codes.argsort(stable=True), 0].view(-1, 16).std(1).mean()

    by_direction = spread(angular_codes(greys, columns=16, rounds=100, generator=seeded(1)))
    assert by_direction.item() == pytest.approx(greys.std().item(), rel=0.05)  # as if unsorted
    assert spread(grid_codes(greys, rounds=100, generator=seeded(1))) < by_direction / 5


def test_sparse_kde_fare_keeps_nearly_all_of_the_weight():
    z = batch(1024)[2].detach()
    kept = make_loss("kde-fare", 3, sparse=True, chunk=16, rounds=4).weights(z) > 0
    assert kept.float().mean() < 0.15
    assert (make_loss("kde-fare", 3).weights(z) * kept).sum(1).mean() > 0.95


def test_hashes_change_with_each_training_step_only():
    x, y, z, _ = batch(64)
    criterion = make_loss("sparse-fare", 3, chunk=4, rounds=1)
    assert criterion(x, y, z) != criterion(x, y, z)
    criterion.eval()
    assert criterion(x, y, z) == criterion(x, y, z)


@pytest.mark.parametrize("b", [7, 9, 97])
def test_padding_cannot_overflow_under_sharp_attention(b):
    x, y, z, _ = batch(b, dtype=torch.float32)
    options = {"sparse": True, "chunk": 4, "bandwidth": 0.01, "temperature": 0.01}
    make_loss("kde-fare", 3, **options)(x, y, z.detach()).backward()
    assert x.grad.isfinite().all() and y.grad.isfinite().all()
