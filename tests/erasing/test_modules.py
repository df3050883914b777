"""The erasers as PyTorch layers."""

import numpy as np
import pandas as pd
import pytest
import torch

from fare_lib import CellEraser, LinearEraser, ScoreEraser, TransportEraser, load_eraser

RNG = np.random.default_rng(0)
Z = RNG.integers(2, size=900)
X = RNG.normal(size=(900, 4)) * np.where(Z, 2, 1)[:, None] + np.outer(Z, [6, 1, 0, 0])
Y = X[:, 1:3] > 0
KINDS = {
    "linear": LinearEraser(),
    "transport": TransportEraser(rounds=1),
    "narrow": TransportEraser(2, rounds=1),
    "score": ScoreEraser(0.0),
    "scores": ScoreEraser(0.0),
    "bins": ScoreEraser(0.2, bins=4),
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(scope="module", params=KINDS)
def eraser(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fare_lib.scoring.probe_network.ROUNDS", 2)
        patch.setattr("fare_lib.transport.bins.STEPS", 10)
        patch.setattr("fare_lib.transport.quantiles.MOST_ROUNDS", 2)
        return KINDS[request.param].fit(X, Y if request.param == "scores" else Y[:, 0], sensitive=Z)


def test_it_gives_the_values_of_transform_in_any_leading_shape(eraser, tmp_path):
    eraser.save(tmp_path / "eraser")
    layer, x = load_eraser(tmp_path / "eraser").to_module(), torch.tensor(X[:24])
    wanted = torch.tensor(eraser.transform(X[:24]))
    torch.testing.assert_close(layer(x), wanted)
    torch.testing.assert_close(layer(x.view(2, 3, 4, 4)), wanted.view(2, 3, 4, -1))
    torch.testing.assert_close(layer(x[5]), wanted[5])
    torch.testing.assert_close(layer(x.float()), wanted.float(), atol=1e-3, rtol=1e-3)
    assert layer(x[:0]).shape == (0, wanted.shape[1]) and not list(layer.parameters())
    with pytest.raises(ValueError, match=r"must be \(..., 4\)"):
        layer(x[:, :2])


def test_gradients_pass(eraser):
    x = torch.tensor(X[:6], requires_grad=True)
    assert torch.autograd.gradcheck(eraser.to_module(), x)
    (gradient,) = torch.autograd.grad(eraser.to_module()(x).sum(), x)
    assert gradient.any() != (getattr(eraser, "bins", None) == 4)  # bins are steps


def test_it_follows_a_model_to_its_device_but_not_to_half_precision(eraser):
    x = torch.tensor(X[:8]).bfloat16()
    wanted = eraser.to_module()(x.float())
    with torch.autocast("cpu"):
        torch.testing.assert_close(eraser.to_module().bfloat16()(x), wanted.bfloat16())
    assert eraser.to_module().to("meta")(x.to("meta")).shape == wanted.shape


def test_it_survives_export_after_a_backbone(eraser):
    model = torch.nn.Sequential(torch.nn.Tanh(), eraser.to_module())
    x, rows = torch.tensor(X[:40]).float(), {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(model, (x[:7],), dynamic_shapes=(rows,))
    torch.testing.assert_close(exported.module()(x), model(x))


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("kind", [CellEraser, ScoreEraser])
def test_an_eraser_of_text_says_that_it_has_none(kind):
    table = pd.DataFrame({"job": np.where(Y[:, 0], "cook", "pilot"), "pay": X[:, 3]})
    with pytest.raises(TypeError, match="numbers"):
        kind().fit(table, Y[:, 0], sensitive=Z).to_module()
