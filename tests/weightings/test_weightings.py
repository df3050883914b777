import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels

from fare_lib import effective_negatives, make_loss
from fare_lib.weightings import KERNELS, kernel_matrix
from tests.oracles import batch


def attributes(b, k=3, seed=0):
    return batch(b, k=k, seed=seed)[2].detach()


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ("cosine", {"metric": "cosine"}),
        ("linear", {"metric": "linear"}),
        ("rbf", {"metric": "rbf", "gamma": 1}),
        ("polynomial", {"metric": "poly", "gamma": 1, "coef0": 0}),
        ("laplacian", {"metric": lambda u, v: torch.tensor(u - v).norm().neg().exp().item()}),
    ],
)
def test_kernels_match_scikit_learn(kernel, options):
    z = attributes(6)
    wanted = torch.tensor(pairwise_kernels(z.numpy(), **options))
    torch.testing.assert_close(kernel_matrix(z, kernel), wanted)


@pytest.mark.parametrize("kernel", KERNELS)
def test_cclk_as_coded_follows_its_authors_steps(kernel):
    z = attributes(12) / 3
    gram = kernel_matrix(z, kernel).fill_diagonal_(1)
    wanted = (torch.linalg.inv(gram + 0.01 * torch.eye(12).double()) @ gram).T.fill_diagonal_(0)
    found = make_loss("cclk", 3, kernel=kernel, rescale=False).weights(z)
    torch.testing.assert_close(found, wanted * (wanted >= 1e-6))


def test_cclk_on_equal_attributes_has_a_closed_form():
    weights = make_loss("cclk", 3, ridge=0.5).weights(torch.full((8, 3), 200.0))
    torch.testing.assert_close(weights, (1 - torch.eye(8)) / 8.5)


def test_cclk_refuses_a_batch_that_cannot_fit():
    x = torch.ones(2_000_000, 1)
    with pytest.raises(MemoryError, match="for a batch of 2,000,000.*at most"):
        make_loss("cclk")(x, x, x)


def test_kde_fare_is_the_gaussian_kernel_on_standardised_attributes():
    z = attributes(10) * torch.tensor([1.0, 50.0, 1e-3]) + 100
    standard = (z - z.mean(0)) / z.std(0, correction=0)
    kernel = torch.exp(-(torch.cdist(standard, standard) ** 2) / (2 * 0.8**2)).fill_diagonal_(0)
    found = make_loss("kde-fare", 3, bandwidth=0.8).weights(z)
    torch.testing.assert_close(found, kernel / kernel.sum(1, keepdim=True), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("k", "b", "target"), [(1, 128, 8), (3, 64, 4), (3, 700, 16), (50, 256, 6)]
)
def test_kde_fare_reaches_its_target_of_effective_negatives(k, b, target):
    criterion = make_loss("kde-fare", k, negatives=target).fit(attributes(2048, k))
    batches = attributes(2800, k, seed=1).split(b)[:-1]  # one small batch's median is too noisy
    found = torch.cat([effective_negatives(criterion.weights(z)) for z in batches]).median()
    assert found == pytest.approx(target, rel=0.25)


def test_tied_attributes_leave_a_positive_bandwidth_and_same_group_negatives():
    z = attributes(200, 2).sign().float()
    criterion = make_loss("kde-fare", 2).fit(z)
    assert criterion.weighting.bandwidth(200) >= 0.01
    wanted = make_loss("fair-infonce", 2).weights(z)
    torch.testing.assert_close(criterion.weights(z), wanted)


def test_each_head_attends_by_one_attribute():
    z = attributes(12)
    heads = [make_loss("kde-fare", 1).weights(column) for column in z.T]
    found = make_loss("kde-fare", 3, multi_head=True).weights(z)
    torch.testing.assert_close(found, sum(heads) / 3)


def test_ascent_reverses_only_the_attention_gradient():
    x, y, z, _ = batch(8)
    gradients = {}
    for update in ("descent", "ascent"):
        criterion = make_loss("fare", 3, update=update)
        gradients[update] = torch.autograd.grad(criterion(x, y, z), [x, *criterion.parameters()])
    d_x, d_query, d_key = gradients["descent"]
    torch.testing.assert_close(gradients["ascent"], (d_x, -d_query, -d_key))
    assert not any(p.requires_grad for p in make_loss("fare", 3, update="frozen").parameters())


def test_clusters_recover_separated_blobs():
    blob = torch.arange(60) % 3
    z = 20 * torch.eye(3)[blob] + attributes(60)
    weights = make_loss("fair-infonce", 3, clusters=3, include_self=True).weights(z)
    assert torch.equal(weights > 0, blob[:, None] == blob)


@given(
    name=st.sampled_from(["infonce", "fare", "sparse-fare", "kde-fare"]),
    b=st.integers(2, 50),
    scale=st.sampled_from([0.0, 1e-8, 1.0, 1e8]),
)
def test_attention_rows_sum_to_one(name, b, scale):
    weights = make_loss(name, 3).weights(scale * attributes(b).float())
    torch.testing.assert_close(weights.sum(1), torch.ones(b))


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.5}])
def test_the_bandwidth_narrows_geometrically_as_training_steps_pass(options):
    x, y, z, _ = batch(16)
    criterion = make_loss("kde-fare", z.shape[1], widening=4, narrowing_steps=2, **options).fit(z)
    final = make_loss("kde-fare", z.shape[1], **options).fit(z).weighting.bandwidth(16)
    for factor in (4, 2, 1, 1):
        torch.testing.assert_close(criterion.weighting.bandwidth(16), factor * final)
        criterion(x, y, z)
