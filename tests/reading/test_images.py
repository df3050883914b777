import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fare_lib.fitting.pixels import ImageRows
from fare_lib.reading.images import find_images, read_images
from fare_lib.views.crop import Crop


@pytest.fixture
def folder(tmp_path):
    for name in ("a.png", "7.JPG", "cats/b.png", "dogs/b.png", "dogs/c.png", "c.txt", "../out.png"):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("a.png", "a.png"),
        ("./A.PNG ", "a.png"),
        (7, "7.JPG"),
        ("c", "dogs/c.png"),
        ("dogs\\b.png", "dogs/b.png"),
        ("photos/cats/b.png", "cats/b.png"),
        ("{folder}/cats/b.png", "cats/b.png"),
    ],
)
def test_names_as_people_write_them(folder, name, file):
    name = name.format(folder=folder) if isinstance(name, str) else name
    assert find_images(folder, pd.Series([name])) == [folder / file]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("b.png", "'b.png' in data row 2 could be"),
        ("cats/c.png", "1 of the 2 images are missing.*'cats/c.png' in data row 2"),
        ("../out.png", "missing"),
        (None, "names no image in 1 rows, first in data row 2"),
    ],
)
def test_a_name_is_never_guessed(folder, name, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        find_images(folder, pd.Series(["a.png", name], name="file"))


def test_paths_through_links_and_from_the_working_directory(folder, monkeypatch):
    monkeypatch.chdir(folder / "cats")
    assert find_images("..", pd.Series(["../dogs/b.png"])) == [Path("../dogs/b.png")]
    outer = folder.parent / "outer"
    outer.mkdir()
    try:
        (outer / "part").symlink_to(folder, target_is_directory=True)
    except OSError:
        pytest.skip("this system allows no links")
    wanted = outer / "part" / "a.png"
    assert find_images(outer, pd.Series(["part/a.png"])) == [wanted]
    assert find_images(outer / "part", pd.Series([str(wanted)])) == [wanted]


def test_a_whole_image_is_not_called_damaged(tmp_path, monkeypatch):
    Image.new("L", (8, 8)).save(tmp_path / "large.png")
    monkeypatch.setattr("fare_lib.reading.images.MAX_PIXELS", 63)
    with pytest.raises(ValueError, match="cannot be used: it has more than 63 pixels"):
        read_images([tmp_path / "large.png"], 8)


def test_every_way_to_store_a_picture_gives_the_same_pixels(tmp_path):
    grey = np.full((8, 8), 255, np.uint8)
    grey[:2], grey[2:4, :3] = 0, 100
    plain, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6  # the camera was held upright
    clear = np.dstack([grey * (grey < 255)] * 3 + [np.uint8(255) * (grey < 255)])
    plain.save(tmp_path / "plain.bmp")
    plain.convert("P").save(tmp_path / "palette.gif")
    plain.convert("CMYK").save(tmp_path / "print.tiff")
    plain.rotate(90).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(clear).save(tmp_path / "clear.png")
    pixels = read_images(sorted(tmp_path.iterdir()), 8)
    assert pixels.shape == (6, 3, 8, 8) and (pixels.numpy() == grey).all()


@pytest.mark.parametrize("name", ["cut.png", "cut.jpg"])
@pytest.mark.parametrize("kept", [0, 30, 900])
def test_a_damaged_image_is_named(tmp_path, name, kept):
    path = tmp_path / name
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)).save(
        path
    )
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        read_images([path], 8)


def test_views_keep_their_rows_and_pickle():
    pixels = torch.tensor([0, 255], dtype=torch.uint8).view(2, 1, 1, 1).expand(2, 3, 8, 8)
    rows = pickle.loads(pickle.dumps(ImageRows(pixels, torch.zeros(2, 1), Crop())))
    views = rows.views(torch.tensor([1, 0]), torch.Generator())
    torch.testing.assert_close(views.mean((1, 2, 3)), torch.tensor([1.0, 0.0, 1.0, 0.0]))
