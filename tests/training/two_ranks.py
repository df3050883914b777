"""Started by torchrun with a ``fare`` command's arguments.

Each rank runs the command, then compares its DDP gradients and batch-norm statistics with
those of a single process.
"""

from contextlib import suppress

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from fare_lib import cli, gather_rows, make_loss
from fare_lib.data import load_colormnist
from fare_lib.models import Encoder
from fare_lib.numerics import seeded
from fare_lib.training import ContrastiveModule, Schedule
from fare_lib.training.batch_norm import shared_statistics
from tests.conftest import FORMS


class Step(ContrastiveModule):
    def forward(self, *arguments):
        return self.loss(*arguments)


def gradients(data, form, rows, rank=None):
    name, options = form
    criterion = make_loss(name, 3, **options).fit(data.z)
    step = Step(Encoder("cnn"), criterion, data, Schedule(), leak_weight=0.5).double()
    index = torch.arange(rows)
    views = data.views(index, seeded(0)).double().unflatten(0, (2, rows))
    if rank is None:
        step(views.flatten(0, 1), data.z[index], [rows]).backward()
    else:
        shards = index.tensor_split(2)
        own, z = views[:, shards[rank]].flatten(0, 1), gather_rows(data.z[shards[rank]])
        wrapped = DistributedDataParallel(step)
        with shared_statistics(step):
            wrapped(own, z, [len(shard) for shard in shards]).backward()
    found = {name: parameter.grad for name, parameter in step.named_parameters()}
    return found | dict(step.encoder.named_buffers())


def learnt_from_own_rows(rank):
    """Each rank sees other rows, in which another column leaks. Return both ranks' states."""
    criterion = make_loss("adaptive-fare", 8)
    for step in range(3):
        z = torch.randn(512, 8, generator=seeded(rank, step))
        x = torch.stack([z[:, rank].sin(), z[:, rank].cos()], dim=1)
        criterion(x, x, z)
    assert set(criterion.weighting.importance().index[:2]) == {0, 1}
    return gather_rows(torch.cat([buffer.flatten() for buffer in criterion.buffers()])[None])


def main():
    data = load_colormnist("test").subset(slice(64))
    cases = [(form, rows) for form in FORMS.values() for rows in (8, 5)]
    wanted = [gradients(data, *case) for case in cases]
    with suppress(SystemExit):  # every rank but the first leaves when training ends
        assert cli.main() == 0
    assert dist.get_world_size() == 2  # the group that the command set up
    for case, single in zip(cases, wanted, strict=True):
        assert single["encoder.backbone.0.weight"].any()
        torch.testing.assert_close(gradients(data, *case, rank=dist.get_rank()), single)
    assert torch.equal(*learnt_from_own_rows(dist.get_rank()))
    print(f"rank {dist.get_rank()} agrees")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
