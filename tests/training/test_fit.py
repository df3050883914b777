import math

import pytest
import torch
from lightning.pytorch import Callback

from fare_lib import make_loss
from fare_lib.data import load_colormnist
from fare_lib.models import Encoder
from fare_lib.training import ContrastiveModule, Schedule, train

DATA = load_colormnist("test")


def module(criterion=None, rows=48, **schedule):
    criterion = criterion or make_loss("sparse-fare", 3, chunk=2, rounds=2)
    schedule = Schedule(**{"epochs": 4, "batch_size": 16} | schedule)
    return ContrastiveModule(Encoder("cnn"), criterion, DATA.subset(slice(rows)), schedule)


class Crash(Callback):
    def on_train_batch_end(self, trainer, *arguments):
        if trainer.global_step == 8:  # part-way through the third epoch
            raise RuntimeError("power cut")


@pytest.mark.parametrize("optimizer", ["adam", "lars"])
def test_a_resumed_run_is_identical_to_an_unbroken_one(tmp_path, optimizer):
    options = {"optimizer": optimizer, "weight_decay": 1e-4}
    whole, broken, resumed = (module(**options) for _ in range(3))
    random_state = torch.get_rng_state()
    first = train(whole, accelerator="cpu")
    with pytest.raises(RuntimeError, match="power cut"):
        train(broken, accelerator="cpu", checkpoint=tmp_path / "last", callbacks=[Crash()])
    steps = []
    watch = type("Watch", (Callback,), {"on_train_batch_end": lambda *_: steps.append(1)})()
    second = train(resumed, accelerator="cpu", checkpoint=tmp_path / "last", callbacks=[watch])

    assert len(steps) == 6
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.history == whole.history
    assert second.global_step == first.global_step == 12
    assert second.lr_scheduler_configs[0].scheduler.state_dict() == (
        first.lr_scheduler_configs[0].scheduler.state_dict()
    )
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not torch.equal(whole.criterion.weighting.w_query, torch.eye(3))


@pytest.mark.parametrize(("rows", "steps"), [(32, 2), (33, 2), (34, 3)])
def test_a_last_batch_of_one_is_skipped(rows, steps):
    assert train(module(rows=rows, epochs=1), accelerator="cpu").global_step == steps


def test_empty_batches_give_one_warning_at_the_end_of_the_epoch():
    lonely = module(make_loss("fair-infonce", 3, clusters=None), epochs=1)
    with pytest.warns(RuntimeWarning) as caught:
        train(lonely, accelerator="cpu")
    assert [str(w.message)[:25] for w in caught if w.category is RuntimeWarning] == [
        "in 3 batches of epoch 1, "
    ]
    assert lonely.history[0]["left_out"] == 1 and lonely.criterion.eager_checks


def test_a_diverged_run_stops_with_advice():
    with pytest.raises(FloatingPointError, match="lower the learning rate"):
        train(module(make_loss("infonce", 3), learning_rate=1e30), accelerator="cpu")


def test_the_rate_ramps_up_and_then_follows_a_cosine():
    factors = [Schedule(warmup=0.2).rate_factor(step, 50) for step in range(50)]
    assert factors == [min((e + 1) / 10, (1 + math.cos(math.pi * e / 50)) / 2) for e in range(50)]


def test_a_lars_step_is_scaled_by_the_trust_ratio():
    weight = torch.nn.Parameter(torch.tensor([3.0, 4.0]))
    weight.grad = torch.tensor([0.0, 2.0])
    Schedule(optimizer="lars", learning_rate=10, weight_decay=0.1).build_optimizer([weight]).step()
    step = 10 * 0.001 * 5 / (2 + 0.1 * 5) * torch.tensor([0.3, 2.4])
    torch.testing.assert_close(weight.detach(), torch.tensor([3.0, 4.0]) - step)


def test_a_whole_step_never_reads_a_value_on_the_host():
    # Meta tensors have no values, so anything that would make a GPU wait raises.
    meta = torch.device("meta")
    step = module(make_loss("kde-fare", 3).fit(DATA.z[:64])).to(meta)
    step.criterion.eager_checks, step.leak_weight = False, 1.0
    data, index = DATA.to(meta), torch.arange(16, device=meta)
    step.loss(data.views(index, torch.Generator()), data.z[index], [16]).backward()
    assert all(parameter.grad is not None for parameter in step.parameters())


def test_an_absent_device_is_named(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(ValueError, match="finds no cuda device; choose .*cpu"):
        train(None, accelerator="cuda")
