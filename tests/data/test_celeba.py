import io
import lzma
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from fare_lib.data import celeba_files, load_compas, mnist
from fare_lib.data.celeba import halved, load_celeba
from fare_lib.data.features import frozen_features
from tests.drawn_faces import LAYOUTS, write_celeba

ALL = ("train", "valid", "test")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("absent", ["-1", "0"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_coding_gives_the_same_data(tmp_path, layout, absent):
    values = write_celeba(tmp_path / "celeba", layout, absent=absent)
    faces = load_celeba(*ALL, size=16, root=tmp_path / "celeba")
    assert faces.y.tolist() == values[:, 0].tolist()
    assert faces.z.tolist() == (2 * values[:, [3, 1]] - 1).tolist()
    corners = faces.inputs(slice(None))[:, [1, 0], 0, 0]  # the tint shows that names were joined
    assert torch.equal(corners > 0.5, faces.z > 0)
    assert [len(load_celeba(s, size=16, root=tmp_path / "celeba")) for s in ALL] == [32, 8, 8]


def test_images_are_decoded_once_and_a_damaged_cache_is_remade(tmp_path, cache, capsys):
    write_celeba(root := tmp_path / "celeba")
    images = load_celeba("train", size=16, root=root).inputs(slice(None))
    assert "decoding CelebA" in capsys.readouterr().err
    load_celeba("test", size=16, root=root)
    assert capsys.readouterr().err == ""
    (file,) = cache.glob("*.npy")
    file.write_bytes(file.read_bytes()[:500])
    assert torch.equal(load_celeba("train", size=16, root=root).inputs(slice(None)), images)


@pytest.mark.parametrize(
    ("name", "keep", "message"),
    [
        ("img_align_celeba/000004.jpg", None, "000004.jpg is missing"),
        ("img_align_celeba/000004.jpg", -60, "000004.jpg is damaged or cut short"),
        ("list_attr_celeba.txt", None, "list_attr_celeba.txt or .* is missing"),
        ("list_attr_celeba.txt", 0, "list_attr_celeba.txt is empty"),
        ("list_attr_celeba.txt", -6, "damaged in the row of '000142.jpg'"),
        ("list_eval_partition.txt", -14, "list different images.*000142.jpg"),
    ],
)
def test_a_missing_or_damaged_file_is_named_with_advice(tmp_path, cache, name, keep, message):
    write_celeba(root := tmp_path / "celeba", "official-unzipped")
    file = root / name
    file.unlink() if keep is None else file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises((ValueError, FileNotFoundError), match=f"{message}.*set FARE_DATA"):
        load_celeba("train", size=16, root=root)
    assert not list(cache.glob("*.npy"))


def test_a_download_page_saved_as_the_archive_is_named(tmp_path):
    write_celeba(tmp_path / "celeba")
    (tmp_path / "celeba" / "img_align_celeba.zip").write_text("<html>Quota exceeded</html>")
    with pytest.raises(ValueError, match="img_align_celeba.zip is damaged"):
        load_celeba("train", root=tmp_path / "celeba")


def test_without_the_data_it_says_how_to_get_them(monkeypatch):
    monkeypatch.delenv("FARE_DATA", raising=False)
    with pytest.raises(FileNotFoundError, match="FARE_DATA is not set.*CelebA.html"):
        load_celeba("train")


def test_columns_are_chosen_by_name(drawn_celeba):
    faces = load_celeba("train", size=16, target="male", protected=["Smiling"])
    assert faces.z.shape == (96, 1) and faces.y[:4].tolist() == [0, 0, 1, 1]
    with pytest.raises(ValueError, match="unknown attribute 'yung'.*young"):
        load_celeba("train", protected=["Yung"])


def test_views_follow_the_generator_and_survive_pickling(drawn_celeba):
    faces, index = load_celeba("train", size=32), torch.arange(6)
    copy = pickle.loads(pickle.dumps(faces))
    first, again = (f.views(index, torch.Generator().manual_seed(1)) for f in (faces, copy))
    assert first.shape == (12, 3, 32, 32) and torch.equal(first, again)
    assert not torch.equal(first[:6], first[6:])


def test_features_are_cached_with_the_plain_view_first(drawn_celeba, stand_in_backbone):
    faces = load_celeba("train", size=16)
    features, _ = (frozen_features(faces, "dinov2-small", pairs=1) for _ in range(2))
    assert stand_in_backbone == [3 * 96]
    plain = torch.nn.functional.adaptive_avg_pool2d(faces.inputs(slice(None)), (8, 16)).flatten(1)
    np.testing.assert_allclose(features.inputs(slice(None)), plain, atol=1e-3)
    first, second = features.views(torch.arange(96), torch.Generator()).chunk(2)
    assert (first != second).any(1).float().mean() > 0.9  # a rare crop changes nothing
    assert (first[:, None] == features.cached).all(2).any(1).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("named", ["downloads", "downloads/archive"])
def test_fare_data_may_be_the_folder_itself_under_any_name(tmp_path, monkeypatch, layout, named):
    write_celeba(tmp_path / "downloads" / "archive", layout)
    monkeypatch.setenv("FARE_DATA", str(tmp_path / named))
    assert len(load_celeba("train", size=16)) == 32


def test_a_broken_archive_beside_a_whole_copy_does_no_harm(tmp_path):
    write_celeba(tmp_path / "celeba", "official-unzipped")
    (tmp_path / "celeba" / "img_align_celeba.zip").write_text("<html>Quota exceeded</html>")
    assert len(load_celeba("train", size=16, root=tmp_path / "celeba")) == 32


def test_a_cache_that_the_disk_cannot_hold_is_refused(drawn_celeba):
    with pytest.raises(OSError, match="needs .* GB.*set FARE_CACHE"):
        load_celeba("train", size=10**7)


def test_the_books_subset_is_cut_from_the_whole_set_and_halved(tmp_path, monkeypatch):
    """The whole set with the option must give what a folder of the halved subset gives."""
    names = [f"{3 * n + 1:06}.jpg" for n in range(0, 48, 5)]
    (tmp_path / "names").write_bytes(lzma.compress("\n".join(names).encode()))
    monkeypatch.setattr(celeba_files, "BOOK_NAMES", tmp_path / "names")
    for copy in ("whole", "half"):
        values = write_celeba(tmp_path / copy, "official-unzipped")
        for path in (tmp_path / copy).glob("*/*.jpg"):
            Image.open(path).resize((178, 218)).save(file := io.BytesIO(), "JPEG")
            path.write_bytes(file.getvalue())
            if copy == "half":
                halved(Image.open(file)).save(path, "PNG")
    every = load_celeba(*ALL, size=16, root=tmp_path / "whole")
    monkeypatch.setenv("FARE_CELEBA", "book")
    cut, ours = (load_celeba(*ALL, size=16, root=tmp_path / copy) for copy in ("whole", "half"))
    assert cut.y.tolist() == values[::5, 0].tolist() and len(every) == 48
    assert torch.equal(cut.inputs(slice(None)), ours.inputs(slice(None)))
    assert not torch.equal(cut.inputs(slice(None)), every.inputs(slice(0, None, 5)))
    assert cut.fingerprint() == ours.fingerprint() != every.subset(slice(0, None, 5)).fingerprint()

    write_celeba(tmp_path / "other", "official-unzipped")
    with pytest.raises(ValueError, match="needs the aligned images"):
        load_celeba("train", size=16, root=tmp_path / "other")


def test_the_shipped_names_are_the_subsets_and_a_smaller_set_is_refused(tmp_path, monkeypatch):
    write_celeba(tmp_path / "celeba")
    monkeypatch.setenv("FARE_CELEBA", "book")
    with pytest.raises(ValueError, match="needs 29,175 images, and .* lacks"):
        load_celeba("train", root=tmp_path / "celeba")
    monkeypatch.setenv("FARE_CELEBA", "bok")
    with pytest.raises(ValueError, match="Did you mean 'book'"):
        load_celeba("train", root=tmp_path / "celeba")


@pytest.mark.parametrize("named", [".", "data/other"], ids=["too high", "beside"])
@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("celeba", lambda: load_celeba("train")),
        ("compas", lambda: load_compas("train")),
        ("mnist", mnist.check_at_hand),
        ("mnist", lambda: mnist.load_mnist("test", full=True)),
    ],
)
def test_a_misplaced_data_folder_names_the_places_searched(
    tmp_path, monkeypatch, name, load, named
):
    top = tmp_path / "top"
    for folder in (name, "other"):
        (top / "data" / folder).mkdir(parents=True)
    monkeypatch.setenv("FARE_DATA", str(top / named))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setattr(mnist, "MIRRORS", ())
    with pytest.raises(FileNotFoundError) as caught:
        load()
    assert f"neither {top / named / name} nor {top / named}." in str(caught.value)
    assert str(caught.value).endswith(f"try setting FARE_DATA to {top / 'data'}.")
