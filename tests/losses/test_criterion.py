import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load, save
from torch.nn.functional import cross_entropy, normalize

from fare_lib import METHODS, ContrastiveLoss, FairLoss, Weighting, fare_loss, make_loss
from tests import oracles
from tests.oracles import assert_same, batch

COUNTINGS = [
    dict(zip(["include_self", "scale_by_count", "both_views"], flags, strict=True))
    for flags in itertools.product([False, True], repeat=3)
]


@pytest.mark.parametrize(
    "counting", COUNTINGS, ids=lambda c: "".join(str(int(v)) for v in c.values())
)
def test_every_form_is_the_one_loss_with_its_exposed_weights(small_blocks, form, counting):
    name, options = form
    x, y, z, _ = batch(9)
    z = z.detach()
    criterion = make_loss(name, 3, temperature=0.3, **options, **counting).double().fit(z)
    w = criterion.eval().weights(z)  # a training step would move a learnt metric
    factors = torch.full((9,), 8) if name != "fair-infonce" else (w > 0).fill_diagonal_(0).sum(1)
    factors = factors if counting["scale_by_count"] else torch.ones(9)
    wanted = oracles.weighted(x, y, w, 0.3, factors=factors, both_views=counting["both_views"])
    found = criterion.per_anchor(x, y, z)
    assert_same(found.values, wanted * found.counted, [x, y, *criterion.parameters()])
    assert counting["include_self"] or not w.diagonal().any()


def simclr(x, y, temperature):
    views = normalize(torch.cat([x, y]))
    logits = (views @ views.T / temperature).fill_diagonal_(-math.inf)
    return cross_entropy(logits, torch.arange(len(views)).roll(len(x)))


@pytest.mark.parametrize("name", ["infonce", "fair-infonce", "kde-fare", "adaptive-fare"])
def test_equal_attributes_give_simclr(name):
    x, y, *_ = batch(8)
    found = make_loss(name, 2, temperature=0.2)(x, y, torch.full((8, 2), 7.3))
    assert_same(found, simclr(x, y, 0.2), [x, y])


def test_the_fare_module_is_the_printed_formula():
    x, y, z, _ = batch(8)
    criterion = make_loss("fare", 3, temperature=0.2, rho=0.7, init="random").double()
    w_query, w_key = criterion.parameters()
    unit = normalize(z)
    wanted = fare_loss(x, y, unit @ w_query.T, unit @ w_key.T, temperature=0.2, rho=0.7)
    assert_same(criterion(x, y, z), wanted, [x, y, w_query, w_key])


@given(name=st.sampled_from(METHODS), b=st.integers(12, 40), seed=st.integers(0, 99))
def test_row_order_does_not_matter(name, b, seed):
    x, y, z, _ = batch(b, seed=seed)
    one, other = (make_loss(name, 3).fit(z) for _ in range(2))
    torch.testing.assert_close(one(x, y, z), other(x.flip(0), y.flip(0), z.flip(0)))


@pytest.mark.parametrize("name", METHODS)
def test_units_and_binary_coding_do_not_matter(name):
    x, y, z, _ = batch(40)
    signs = z.detach().sign()
    for first, second in [(z, 1000 * z), (signs, signs > 0)]:
        losses = [make_loss(name, 3)(x, y, attributes) for attributes in (first, second)]
        torch.testing.assert_close(*losses, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "rewarded"),
    [
        ("infonce", {}, True),
        ("fair-infonce", {}, False),
        ("kde-fare", {}, False),
        ("adaptive-fare", {}, False),
        ("cclk", {"kernel": "rbf", "width": 0.1}, False),
        ("fare", {"rho": 0.05}, False),
    ],
)
def test_only_infonce_rewards_an_embedding_that_is_the_attribute(name, options, rewarded):
    z = torch.tensor([[0.0], [1.0]]).repeat(16, 1)
    leaky, collapsed = torch.cat([z, 1 - z], dim=1), torch.ones(32, 2)
    criterion = make_loss(name, 1, **options)
    gain = criterion(collapsed, collapsed, z) - criterion(leaky, leaky, z)
    assert gain > 0.5 if rewarded else abs(gain) < 1e-3


def test_identical_pairs_at_a_low_temperature_agree_with_float64(form):
    name, options = form
    results = []
    for dtype in (torch.float32, torch.float64):
        x, y, z, _ = (t.detach()[[0, 0, 1, 2]].requires_grad_() for t in batch(4, dtype=dtype))
        loss = make_loss(name, 3, temperature=0.01, **options)(x, y, z.detach())
        results.append((loss, [x, y]))
    (single, inputs), (double, wanted_inputs) = results
    assert single.isfinite()
    assert_same(single, double, inputs, wanted_inputs, tolerance=2e-3)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_close_to_float32(form, dtype, autocast):
    name, options = form
    x, y, z, _ = batch(16, dtype=dtype)
    criterion = make_loss(name, 3, **options).eval()
    wanted = criterion(x.float(), y.float(), z.float())
    with torch.autocast("cpu", dtype=dtype, enabled=autocast):
        found = criterion(x, y, z)
    assert_same(found, wanted, [x, y], tolerance=1e-3)


@pytest.mark.filterwarnings("ignore:no anchor")
def test_batch_sizes_may_change_and_attributes_may_be_zero(form):
    name, options = form
    criterion = make_loss(name, 3, **options)
    for b in (4, 4, 2, 7, 8, 9, 96):
        x, y, z, _ = batch(b, dtype=torch.float32)
        z = z.detach().index_fill(0, torch.tensor([0]), 0.0)
        criterion(x, y, z).backward()
        assert all(t.grad.isfinite().all() for t in (x, y, *criterion.parameters()))
    with pytest.raises(ValueError, match="at least 2 rows"):
        criterion(x[:1], y[:1], z[:1])


def test_an_anchor_alone_in_its_group_is_left_out_and_counted():
    x, y, *_ = batch(5)
    criterion = make_loss("fair-infonce", temperature=0.2)
    found = criterion(x, y, torch.tensor([3, 3, 3, 3, 8]))
    assert_same(found, simclr(x[:4], y[:4], 0.2), [x, y])
    assert criterion.tally(reset=True) == {
        "anchors": 10,
        "left_out": 2,
        "clamped": 0,
        "empty_batches": 0,
    }
    assert criterion.tally()["anchors"] == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fair-infonce", {"clusters": None}),
        ("cclk", {"kernel": "rbf", "rescale": False}),
        ("kde-fare", {"sparse": True, "chunk": 1, "adjacent": False}),
    ],
)
def test_a_batch_without_negatives_warns_and_gives_a_zero_that_backpropagates(name, options):
    x, y, z, _ = batch(4)
    with pytest.warns(RuntimeWarning, match="no anchor has a negative"):
        loss = make_loss(name, 3, **options)(x, y, 1000 * z.detach())
    loss.backward()
    assert loss == 0 and not x.grad.any()


def test_negative_printed_cclk_scores_are_clamped_and_counted():
    x, y, z, _ = batch(32)
    criterion = make_loss("cclk", 3, variant="printed")
    losses = criterion.per_anchor(x, y, z)
    scores = (criterion.weights(z) * (normalize(x) @ normalize(y).T / 0.1).exp()).sum(1)
    assert torch.equal(losses.clamped, scores <= 0)
    assert criterion.tally()["clamped"] == (scores <= 0).sum() > 0
    assert not losses.values[losses.clamped].any()


def test_state_survives_save_and_load(form):
    name, options = form
    x, y, z, _ = batch(24, dtype=torch.float32)
    criterion = make_loss(name, 3, **options).fit(5 * batch(99, seed=1)[2] + 1)
    before = [parameter.clone() for parameter in criterion.parameters()]
    criterion(x, y, z).backward()
    if before:
        torch.optim.SGD(criterion.parameters(), lr=1.0).step()
    assert not any(map(torch.equal, before, criterion.parameters()))
    assert len(before) == (2 if name in ("fare", "sparse-fare") else 0)

    fresh = make_loss(name, 3, **options)
    fresh.load_state_dict(load(save(criterion.state_dict())))
    assert fresh(x, y, z) == criterion(x, y, z)


def test_a_step_never_reads_a_value_on_the_host(form):
    # A tensor on the meta device has no values, so anything that would make a GPU wait raises.
    name, options = form
    criterion = make_loss(name, 3, **options).fit(batch(32)[2]).to("meta")
    criterion.eager_checks = False
    x, y, z = (torch.empty(32, n, device="meta", requires_grad=n > 3) for n in (8, 8, 3))
    criterion(x, y, z).backward()
    assert x.grad.shape == x.shape


def test_attributes_may_be_arrays_frames_or_lists():
    x, y, z, _ = batch(8, dtype=torch.float32)
    z = z.detach()
    wanted = make_loss("kde-fare", 3)(x, y, z)
    for other in (z.numpy(), z.tolist(), pd.DataFrame(z.numpy()), np.flip(z.flip(0).numpy(), 0)):
        torch.testing.assert_close(make_loss("kde-fare", 3).fit(other)(x, y, other), wanted)


def test_a_new_weighting_may_rule_pairs_out_with_minus_infinity():
    class Equal(Weighting):
        def logits(self, z):
            return (z == z.T).float().log()

    x, y, *_ = batch(5)
    losses = ContrastiveLoss(Equal(1)).per_anchor(x, y, [0, 0, 1, 1, 2])
    losses.mean().backward()
    assert losses.counted[:5].tolist() == [True] * 4 + [False]
    assert x.grad.isfinite().all()


@pytest.mark.parametrize(
    ("z", "message"),
    [
        (None, "needs the attributes"),
        (torch.ones(4, 2), r"shape \(b, 3\)"),
        (torch.ones(5, 3), "z has 5 rows, but x and y have 4"),
        (torch.eye(4, 3).log() * torch.tensor([[0], [1], [1], [1]]), "first in row 0"),
        (np.full((4, 3), "red"), "z must be numbers"),
    ],
)
def test_bad_attributes_are_named(z, message):
    with pytest.raises(ValueError, match=message):
        make_loss("kde-fare", 3)(*batch(4)[:2], z)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("kde", {}, "choose one of: infonce, fair-infonce"),
        ("fare", {"chunk": 4}, "unknown option of fare 'chunk'.*rho"),
        ("cclk", {"kernel": "gauss"}, "cosine, rbf"),
        ("kde-fare", {"negatives": 0.5}, "at least 1"),
        ("kde-fare", {"sparse": True, "multi_head": True}, "cannot be combined"),
        ("infonce", {"both_views": "false"}, "true or false"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        make_loss(name, 3, **options)


def build(form):
    return make_loss(form[0], 3, **form[1])


def test_an_evaluation_changes_no_state(form):
    x, y, z, _ = (part.detach().float() for part in batch(16))
    plain, evaluated = build(form), build(form)
    evaluated.weights(1000 * z)
    evaluated.eval()(x, y, 1000 * z)
    torch.testing.assert_close(evaluated.state_dict(), plain.state_dict())
    assert evaluated.train()(x, y, z) == plain(x, y, z)


UNLUCKY = {
    "one group": lambda z: z[[0] * len(z)],
    "tiny": lambda z: z[:2],
    "a constant column": lambda z: z * torch.tensor([1, 1, 0]),
    "the lowest rows": lambda z: z[z[:, 0].argsort()[:6]],
}


@pytest.mark.filterwarnings("ignore:no anchor has a negative")
@pytest.mark.parametrize("unlucky", UNLUCKY)
def test_an_unlucky_first_batch_fixes_nothing(form, unlucky):
    x, y, z, _ = (part.detach().float() for part in batch(16))
    first = UNLUCKY[unlucky](z)
    criterion, fitted = build(form), build(form).fit(torch.cat([first, z]))
    for each in (criterion, fitted):
        with torch.no_grad():  # this is about the scales; a learnt metric has a test of its own
            each(x[: len(first)], y[: len(first)], first)
    torch.testing.assert_close(criterion(x, y, z), fitted(x, y, z))


@pytest.mark.parametrize("method", ["fair-infonce", "kde-fare", "FairLoss"])
def test_a_group_that_comes_late_is_told_apart_at_once(method):
    x, y, *_ = batch(24, dtype=torch.float32)
    groups = torch.tensor([0, 1, 100]).repeat(8)
    criterion, fitted = (FairLoss(1) if method == "FairLoss" else make_loss(method) for _ in "ab")
    for _ in range(5):  # the sixth step is no doubling
        criterion(x, y, groups.where(groups != 1, 0))
    wanted = fitted.fit(torch.cat([groups.where(groups != 1, 0).repeat(5), groups]))(x, y, groups)
    torch.testing.assert_close(criterion(x, y, groups), wanted)
    assert abs(wanted - fitted(x, y, groups.where(groups != 1, 0))) > 0.01


def test_sorted_rows_end_with_the_scales_of_them_all(monkeypatch):
    monkeypatch.setattr("fare_lib.weightings.base.SAMPLED_ROWS", 400)
    x, y, *_ = batch(50, dtype=torch.float32)
    ages, criterion = torch.linspace(18, 90, 800), make_loss("kde-fare")
    for rows in ages.repeat(2).split(50) + (ages[:50],):
        criterion(x, y, rows)
    scaler = criterion.weighting.scaler  # the margins are five standard errors
    assert abs(scaler.centre - ages.mean()) < 5 and abs(scaler.scale - ages.std()) < 2.5
    assert len(criterion.state_dict()["weighting._extra_state"]) == 3 + 2 * 400


@pytest.mark.filterwarnings("ignore:no anchor has a negative")
def test_a_criterion_that_fits_itself_resumes_exactly(form, monkeypatch):
    monkeypatch.setattr("fare_lib.weightings.base.SAMPLED_ROWS", 20)
    batches = [batch(12, seed=seed, dtype=torch.float32)[:3] for seed in range(5)]
    criterion, resumed = build(form), build(form)
    for rows in batches[:3]:
        criterion(*rows)
    resumed.load_state_dict(load(save(criterion.state_dict())))
    assert [resumed(*rows) for rows in batches[3:]] == [criterion(*rows) for rows in batches[3:]]


def test_attention_learns_from_a_batch_that_is_fitted_for_one_call():
    x, y, z, _ = (part.detach().float() for part in batch(16))
    criterion = make_loss("fare", 3).eval()
    criterion(x, y, z).backward()
    assert criterion.weighting.w_query.grad.any() and not criterion.weighting.is_ready


@pytest.mark.parametrize("method", ["fair-infonce", "kde-fare", "FairLoss"])
def test_long_whole_codes_give_the_loss_of_short_ones(method):
    x, y = torch.randn(2, 64, 8, generator=torch.Generator().manual_seed(0))
    short = torch.arange(64) % 4

    def loss(z):
        return (FairLoss(1) if method == "FairLoss" else make_loss(method, 1))(x, y, z)

    torch.testing.assert_close(loss(36_061_000_100 + 100 * short), loss(short), rtol=1e-4, atol=0)
    assert abs(loss(short) - loss(0 * short)) > 0.01


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("fitted", [False, True])
def test_casting_a_model_to_half_leaves_its_criterion_as_it_was(form, dtype, fitted):
    x, y, z, _ = (part.detach().float() for part in batch(16))
    incomes = 80_000 + 9_000 * z
    plain, cast = (build(form).fit(incomes) if fitted else build(form) for _ in range(2))
    torch.nn.Sequential(cast).to(dtype)
    torch.testing.assert_close(cast(x, y, incomes), plain(x, y, incomes))
