import pickle
from dataclasses import replace

import pytest
import torch
from scipy.stats import f_oneway, ks_2samp
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2.functional import resized_crop

from fare_lib.data import Crop, load_colormnist, widen_colours
from fare_lib.numerics import seeded
from fare_lib.views.crop import resample

DATA = load_colormnist("train")


def test_colours_follow_the_protocol_and_say_nothing_of_the_digit():
    assert DATA.z.min() == 0 and DATA.z.max() == 255 and torch.equal(DATA.z, DATA.z.round())
    assert DATA.z.var(0).mean() == pytest.approx(5450, rel=0.03)
    assert f_oneway(*(DATA.z[DATA.y == digit].numpy() for digit in range(10))).pvalue.min() > 0.001


def test_the_data_are_those_of_the_committed_records():
    assert DATA.fingerprint() == "230dbb1c49acfb21"
    assert replace(DATA, z=DATA.z.flip(0)).fingerprint() != DATA.fingerprint()


def test_digits_are_black_on_their_colour_in_every_view():
    index = torch.arange(64)
    views = replace(DATA, crop=Crop(0.5, degrees=15)).views(index, seeded(0))
    for images in (DATA.inputs(index), *views.chunk(2)):
        torch.testing.assert_close(images.amax((2, 3)), DATA.z[index] / 255)
        assert images.amin((2, 3)).max() < 0.3
    assert not torch.equal(*views.chunk(2))


def test_the_oracle_recolours_each_view():
    views = replace(DATA, recolour=True).views(torch.arange(64), seeded(0))
    first, second = views.amax((2, 3)).chunk(2)
    assert (first - second).abs().mean() > 0.2


def test_data_pickle_for_spawned_workers():
    assert pickle.loads(pickle.dumps(DATA)).fingerprint() == DATA.fingerprint()


def test_boxes_are_drawn_as_torchvision_draws_them():
    torch.manual_seed(0)
    image, limits = torch.empty(1, 1000, 1000), ([0.08, 1.0], [3 / 4, 4 / 3])
    boxes = [RandomResizedCrop.get_params(image, *limits) for _ in range(2000)]
    top, left, height, width = torch.tensor(boxes).T / 1000
    maps = Crop(0.08).draw(2000, seeded(0))
    theirs = width, height, 2 * left + width - 1, 2 * top + height - 1
    ours = maps[:, 0, 0], maps[:, 1, 1], maps[:, 0, 2], maps[:, 1, 2]
    assert all(ks_2samp(a, b).pvalue > 0.001 for a, b in zip(ours, theirs, strict=True))
    flipped = Crop(flip=True).draw(2000, seeded(0))[:, 0, 0] < 0
    assert flipped.float().mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("mode", "number"), [("bilinear", 2), ("bicubic", 3)])
def test_a_crop_has_torchvisions_pixels_away_from_its_rim(mode, number):
    images = DATA.digits[:4, None] / 255
    wanted = resized_crop(images, 7, 0, 14, 21, [32, 32], number, antialias=False).clamp(0, 1)
    maps = torch.tensor([[0.75, 0.0, -0.25], [0.0, 0.5, 0.0]]).expand(4, 2, 3)
    inner = (..., slice(4, -4), slice(4, -4))
    torch.testing.assert_close(resample(images, maps, 32, mode)[inner], wanted[inner])


@pytest.mark.parametrize("among", ["gaussian", "mixed"])
def test_a_wide_attribute_holds_the_colour_and_is_the_same_every_time(among):
    colours = load_colormnist("test").z
    z = widen_colours(colours, 16, among)
    assert z.shape == (len(colours), 16) and torch.equal(z, widen_colours(colours, 16, among))
    design = torch.cat([z, torch.ones(len(z), 1)], dim=1).double()
    rebuilt = design @ torch.linalg.lstsq(design, colours.double()).solution
    torch.testing.assert_close(rebuilt, colours.double(), atol=0.01, rtol=0)


def test_half_of_the_inverted_images_are_negatives_in_every_view():
    plain = load_colormnist("test")
    inverted, rows = replace(plain, inverted=True), torch.arange(400)
    is_negative = (inverted.inputs(rows) != plain.inputs(rows)).flatten(1).any(1)
    assert 0.4 < is_negative.float().mean() < 0.6
    views = [data.views(rows, torch.Generator().manual_seed(0)) for data in (plain, inverted)]
    wanted = torch.where(is_negative.repeat(2)[:, None, None, None], 1 - views[0], views[0])
    torch.testing.assert_close(views[1], wanted)
