import pytest
import torch

from fare_lib import make_loss
from tests.oracles import batch


@pytest.mark.parametrize("half", [None, torch.bfloat16, torch.float16])
def test_losses_and_gradients_match_the_cpu(cuda, form, half):
    name, options = form
    x, y, z, _ = batch(24, dtype=torch.float32)
    criterion, results = make_loss(name, 3, **options).fit(z).eval(), []
    for device in ("cpu", cuda):
        views = [view.detach().to(device).requires_grad_() for view in (x, y)]
        with torch.autocast("cuda", half or torch.float16, enabled=bool(half) and device is cuda):
            loss = criterion.to(device)(*views, z.detach().to(device))
        results.append([part.detach().cpu() for part in (loss, *torch.autograd.grad(loss, views))])
    assert loss.is_cuda
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("method", ["fair-infonce", "fare", "kde-fare", "adaptive-fare"])
def test_a_criterion_that_fits_itself_waits_only_when_its_steps_double(cuda, method, monkeypatch):
    monkeypatch.setattr("fare_lib.weightings.base.SAMPLED_ROWS", 20)
    x, y, z = (part.detach().to(cuda) for part in batch(12, dtype=torch.float32)[:3])
    criterion = make_loss(method, 3).to(cuda)
    criterion.eager_checks = False
    try:
        for step in range(6):
            torch.cuda.set_sync_debug_mode("error" if step in (3, 5) else "default")
            loss = criterion(x, y, z)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.is_cuda and loss.isfinite()
