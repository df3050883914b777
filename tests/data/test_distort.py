import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as reference

from fare_lib.data import distort
from fare_lib.numerics import seeded
from fare_lib.views.crop import Crop, resample, resample_upright


def pictures(seed, count=4, size=16):
    images = torch.rand(count, 3, size, size, generator=seeded(seed))
    images[:, :, 0], images[:, 1, 1] = images[:, :1, 0], images[:, 0, 1]  # greys, and ties
    return images


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue"])
@given(seed=st.integers(0, 999))
def test_each_change_of_colour_is_torchvisions(name, seed):
    images, amounts = pictures(seed), torch.rand(4, generator=seeded(seed, 1))
    amounts = amounts - 0.5 if name == "hue" else 2 * amounts
    adjust = getattr(reference, f"adjust_{name}")
    expected = torch.stack(list(map(adjust, images, amounts.tolist())))
    found = getattr(distort, name)(images, amounts.view(-1, 1, 1, 1))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("size", "kernel"), [(32, 3), (128, 13)])
def test_blur_and_greyscale_are_torchvisions(size, kernel):
    images, sigmas = pictures(0, size=size), torch.tensor([0.1, 0.5, 1.0, 2.0])
    expected = [
        reference.gaussian_blur(i, kernel, s) for i, s in zip(images, sigmas.tolist(), strict=True)
    ]
    torch.testing.assert_close(distort.blur(images, sigmas), torch.stack(expected))
    torch.testing.assert_close(distort.grey(images), reference.rgb_to_grayscale(images))


def test_the_whole_distortion_has_the_statistics_of_simclrs():
    image = 0.4 * pictures(0, 1, 32)[0] + torch.tensor([0.5, 0.2, 0.1])[:, None, None]
    simclr = v2.Compose(
        [
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(3, (0.1, 2.0))], p=0.5),
        ]
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        theirs = torch.stack([simclr(image) for _ in range(600)])

    def agreement(ours):
        def describe(views):
            sharpness = views.diff(dim=3).abs().mean((1, 2, 3))
            is_grey = (views[:, 0] - views[:, 1]).abs().amax((1, 2)) < 1e-6
            found = torch.column_stack([views.mean((2, 3)), sharpness, is_grey]).T
            return found.round(decimals=3)  # many views tie, and rounding error must not part them

        return min(
            ks_2samp(*pair).pvalue for pair in zip(describe(ours), describe(theirs), strict=True)
        )

    batch = image.expand(600, -1, -1, -1)
    assert agreement(distort.Distortion()(batch, seeded(0))) > 0.001
    assert agreement(distort.Distortion(colour_strength=0.5)(batch, seeded(0))) < 0.001
    assert agreement(distort.Distortion(blur=False)(batch, seeded(0))) < 0.001


def test_it_never_reads_a_value_on_the_device():
    images = torch.empty(8, 3, 32, 32, device="meta")
    cropped = Crop(interpolation="bicubic")(images, 32, seeded(0))
    assert distort.Distortion()(cropped, seeded(0)).is_meta


@given(seed=st.integers(0, 999))
def test_upright_resampling_is_grid_sampling(seed):
    images, maps = pictures(seed)[..., :12], Crop(flip=True).draw(4, seeded(seed))
    expected = resample(images, maps, 20, "bicubic")
    torch.testing.assert_close(resample_upright(images, maps, 20), expected, atol=1e-5, rtol=0)
