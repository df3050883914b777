from dataclasses import replace

import pytest
import torch
from lightning.pytorch import Callback

from fare_lib import make_loss
from fare_lib.data import load_colormnist
from fare_lib.data.tabular import TableRows
from fare_lib.models import Encoder
from fare_lib.numerics import seeded
from fare_lib.training import ReweightedModule, Schedule, train

FEATURES = torch.randn(64, 6, generator=seeded(0))
DATA = TableRows(FEATURES, torch.arange(6), FEATURES[:, 1:3], (FEATURES[:, 0] > 0).long())
ROWS = torch.arange(40)


def module(method="infonce", data=DATA, encoder="small-mlp", loss=None, **options):
    vectors = isinstance(data, TableRows)
    return ReweightedModule(
        Encoder(encoder, input_dim=6 if vectors else None),
        make_loss(method, data.z.shape[1], **loss or {}),
        data,
        Schedule(epochs=3, batch_size=16),
        **{"labelled": ROWS, "top_k": 0.5} | options,
    )


def trained(*arguments, **options):
    train(found := module(*arguments, **options), accelerator="cpu")
    return found.encoder.backbone[0].weight


def with_classifier(found):
    weight = found.classifier.weight
    weight.data = torch.randn(weight.shape, generator=seeded(1))
    return found


def test_infonce_never_reads_the_attribute():
    valueless = replace(DATA, z=DATA.z.to("meta"))  # any attempt to read it raises
    assert torch.equal(trained(data=valueless), trained())
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        trained("kde-fare", data=valueless)


def test_only_the_labelled_rows_labels_matter():
    def flipped(rows):
        y = DATA.y.clone()
        y[rows] = 1 - y[rows]
        return trained(data=replace(DATA, y=y))

    assert torch.equal(flipped(slice(40, None)), original := trained())
    assert not torch.equal(flipped(slice(10)), original)


def test_a_small_step_lowers_the_top_k_loss_by_the_first_order_amount():
    found = with_classifier(module(data=replace(DATA, features=FEATURES.double()))).double()
    views = found.data.views(torch.arange(16), seeded(0))
    loss, weights, before = found.reweighted_loss(views, DATA.z[:16], ROWS)
    theta = list(found.encoder.backbone.parameters())
    losses = found.criterion.per_anchor(*found.encoder.head(found.encoder(views)).chunk(2)).values
    step = torch.autograd.grad(loss, theta)  # the labels' own gradient must not be in it
    torch.testing.assert_close(step, torch.autograd.grad((weights * losses).mean(), theta))
    top = found._errors(found.encoder(found.data.inputs(ROWS)), DATA.y[ROWS]).topk(20).values.mean()
    slope = sum((g * s).sum() for g, s in zip(torch.autograd.grad(top, theta), step, strict=True))
    for part, change in zip(theta, step, strict=True):
        part.data -= 1e-7 * change
    after = found.reweighted_loss(views, DATA.z[:16], ROWS)[2]
    assert slope > 0 and (before - after).item() == pytest.approx(1e-7 * slope.item(), rel=1e-3)


def test_batch_norm_remembers_the_views_once_and_the_labelled_rows_never():
    found, plain = with_classifier(module()), Encoder("small-mlp", input_dim=6)
    views = DATA.views(torch.arange(16), seeded(0))
    found.reweighted_loss(views, DATA.z[:16], ROWS)
    plain.head(plain(views))
    torch.testing.assert_close(found.encoder.state_dict(), plain.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("half", [False, True])
def test_it_stacks_on_images_a_learned_sparse_weighting_and_penalties(half):
    data = load_colormnist("test").subset(slice(64))
    options = {"loss": {"chunk": 2}, "leak_weight": 1.0}
    found = with_classifier(module("sparse-fare", data, "cnn", **options))
    with torch.autocast("cpu", enabled=half):
        loss, weights, _ = found.reweighted_loss(data.views(ROWS[:8], seeded(0)), data.z[:8], ROWS)
    loss.backward()
    assert weights.mean().item() == pytest.approx(1) and weights.std() > 0
    assert all(part.grad.isfinite().all() and part.grad.any() for part in found.parameters())


@pytest.mark.parametrize("encoder", ["lenet", "gn-cnn"])
def test_plain_infonce_on_colormnist_sees_the_real_images(encoder):
    data = load_colormnist("test").subset(slice(64))
    found = with_classifier(module("infonce", data, encoder))
    assert torch.equal(found.data.inputs(ROWS), data.inputs(ROWS))
    weights = found.reweighted_loss(found.data.views(ROWS[:8], seeded(0)), data.z[:8], ROWS)[1]
    assert weights.mean().item() == pytest.approx(1) and weights.std() > 0


def test_a_resumed_run_is_identical_to_an_unbroken_one(tmp_path):
    class Crash(Callback):
        def on_train_batch_end(self, trainer, *arguments):
            if trainer.global_step == 6:
                raise RuntimeError("power cut")

    whole, broken, resumed = (module("sparse-fare", loss={"chunk": 2}) for _ in range(3))
    train(whole, accelerator="cpu")
    with pytest.raises(RuntimeError, match="power cut"):
        train(broken, accelerator="cpu", checkpoint=tmp_path / "last", callbacks=[Crash()])
    train(resumed, accelerator="cpu", checkpoint=tmp_path / "last")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.history == whole.history and whole.weight_sums.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 2}, "share"),
        ({"encoder": "identity"}, "backbone that learns"),
        ({"loss": {"tiled": True}}, "dense"),
        ({"labelled": torch.tensor([0])}, "fewer than 2 classes"),
    ],
)
def test_what_cannot_be_reweighted_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        module(**options)


@pytest.mark.parametrize(("top_k_all", "count"), [(False, 32), (True, len(ROWS))])
def test_a_step_reads_a_batch_of_the_labelled_rows_or_all_of_them(top_k_all, count):
    found, counts = module(top_k_all=top_k_all), set()
    loss = found.reweighted_loss
    found.reweighted_loss = lambda *given: counts.add(len(given[2].unique())) or loss(*given)
    train(found, accelerator="cpu")
    assert counts == {count}
