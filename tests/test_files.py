from functools import partial
from pathlib import Path

import pytest
import torch

from fare_lib import files
from fare_lib.files import atomic, load_tree, save_tree
from fare_lib.fitting import FittedEncoder, load_fitted
from fare_lib.models import Encoder, load_encoder, save_encoder


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_trees_come_back_whole(tmp_path):
    tree = {0: {"tensor": torch.tensor(2.5)}, "betas": (0.9, None), "list": [True, "text", {}]}
    save_tree(tmp_path / "tree", "checkpoint", tree)
    assert load_tree(tmp_path / "tree", "checkpoint") == tree


def test_a_pickle_is_refused_and_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Payload(), tmp_path / "encoder.pt")
    with pytest.raises(ValueError, match="not a fare_lib encoder"):
        load_encoder(tmp_path / "encoder.pt")
    assert not (tmp_path / "ran").exists()


def test_other_kinds_and_newer_versions_are_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setitem(files.FORMAT_VERSIONS, "encoder", 99)
        save_encoder(Encoder("lenet"), tmp_path / "encoder")
    with pytest.raises(ValueError, match="format 99; upgrade"):
        load_encoder(tmp_path / "encoder")
    with pytest.raises(ValueError, match="not a fare_lib checkpoint"):
        load_tree(tmp_path / "encoder", "checkpoint")


@pytest.mark.parametrize("kind", ["encoder", "fitted encoder"])
def test_saving_replaces_no_file_unasked_and_knows_the_home_folder(tmp_path, monkeypatch, kind):
    encoder = Encoder("linear", input_dim=2)
    save, load = partial(save_encoder, encoder), load_encoder
    if kind == "fitted encoder":
        save, load = FittedEncoder(encoder).save, load_fitted
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save("~/x")
    assert (tmp_path / "x").read_text() == "mine"
    save("~/x", overwrite=True)
    assert load("~/x") and [path.name for path in tmp_path.iterdir()] == ["x"]
