import pytest
from hypothesis import settings
from torch.nn.functional import adaptive_avg_pool2d

from tests.drawn_faces import write_celeba

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

FORMS = {
    "infonce": ("infonce", {}),
    "infonce-tiled": ("infonce", {"tiled": True}),
    "fair-infonce": ("fair-infonce", {"clusters": 2}),
    "cclk-code": ("cclk", {"kernel": "rbf", "ridge": 0.1}),
    "cclk-cosine": ("cclk", {"ridge": 0.1}),
    "cclk-printed": ("cclk", {"kernel": "laplacian", "ridge": 0.1, "variant": "printed"}),
    "fare": ("fare", {}),
    "fare-tiled": ("fare", {"tiled": True}),
    "sparse-fare": ("sparse-fare", {"chunk": 2, "rounds": 2}),
    "sparse-fare-masked": ("sparse-fare", {"chunk": 2, "rounds": 2, "tiled": False}),
    "kde-fare": ("kde-fare", {}),
    "kde-fare-tiled": ("kde-fare", {"tiled": True}),
    "kde-fare-sparse": ("kde-fare", {"sparse": True, "chunk": 2, "rounds": 2}),
    "kde-fare-heads": ("kde-fare", {"multi_head": True}),
    "adaptive-fare": ("adaptive-fare", {}),
    "adaptive-fare-tiled": ("adaptive-fare", {"tiled": True}),
    "adaptive-fare-sparse": ("adaptive-fare", {"sparse": True, "chunk": 2, "rounds": 2}),
}


@pytest.fixture(params=FORMS)
def form(request):
    """Every method in every form, as a name and options for `make_loss`."""
    return FORMS[request.param]


@pytest.fixture
def small_blocks(monkeypatch):
    """Make tiny batches span several strips and several stacks of chunks."""
    monkeypatch.setattr("fare_lib.weightings.tiles.CPU_PAIRS", 1)
    monkeypatch.setattr("fare_lib.weightings.tiles.FEWEST_ROWS", 3)


@pytest.fixture
def drawn_celeba(tmp_path, monkeypatch):
    """Point FARE_DATA at 144 drawn pictures, and the cache at an empty folder."""
    write_celeba(tmp_path / "data" / "celeba", count=144)
    monkeypatch.setenv("FARE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("FARE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def drawn_annotations(monkeypatch):
    """Give `celeba-wide` the four annotations that the drawn pictures have."""
    monkeypatch.setattr("fare_lib.experiments.tasks.annotations.PROTECTED", "Male Young")
    monkeypatch.setattr("fare_lib.experiments.tasks.annotations.LABELS", "Attractive Smiling")


@pytest.fixture
def stand_in_backbone(monkeypatch):
    """Replace the pretrained backbone with average pooling, so that no test needs a network."""
    calls = []

    def extract(backbone, images):
        calls.append(len(images))
        return adaptive_avg_pool2d(images, (8, 16)).flatten(1)

    monkeypatch.setattr("fare_lib.data.features.extract", extract)
    return calls


@pytest.fixture
def brief(monkeypatch):
    """For tests that do not depend on how well the probes learn, or on exact intervals."""
    monkeypatch.setattr("fare_lib.scoring.probe_network.ROUNDS", 1)
    monkeypatch.setattr("fare_lib.scoring.families.TREES", 3)
    monkeypatch.setattr("fare_lib.scoring.kernel_ridge.STEPS", 1)
    monkeypatch.setattr("fare_lib.transport.bins.STEPS", 10)
    monkeypatch.setattr("fare_lib.erasing.hiding.CENTRES", 16)
    monkeypatch.setattr("fare_lib.transport.quantiles.MOST_ROUNDS", 2)
    monkeypatch.setattr("fare_lib.scoring.gaps.RESAMPLES", 50)
