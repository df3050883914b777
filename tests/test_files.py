from functools import partial
from pathlib import Path

import pytest
import torch

from fare_lib import files
from fare_lib.files import atomic, load_tree, save_tree
from fare_lib.fitting import FittedEncoder, load_fitted
from fare_lib.folders import all_or_none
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


@pytest.mark.parametrize("damage", ["zeroed tail", "one bit", "a digit in the header"])
def test_a_changed_file_fails_its_checksum(tmp_path, damage):
    weights = {"float": torch.rand(2000), "half": torch.rand(1, 3).bfloat16().T}
    tree = weights | {"empty": torch.zeros(0, 2), "flag": torch.tensor(True), "mean": 1234.5}
    save_tree(path := tmp_path / "tree", "encoder", tree)
    assert load_tree(path, "encoder")["half"].equal(tree["half"])
    raw = path.read_bytes()
    changed = {
        "zeroed tail": raw[:-4000] + bytes(4000),
        "one bit": raw[:-99] + bytes([raw[-99] ^ 1]) + raw[-98:],
        "a digit in the header": raw.replace(b"1234.5", b"1234.6"),
    }
    path.write_bytes(changed[damage])
    with pytest.raises(files.DamagedFileError, match="checksum"):
        load_tree(path, "encoder")


@pytest.mark.parametrize("renames", range(3))
def test_files_that_were_replaced_in_part_are_noticed(tmp_path, monkeypatch, renames):
    names, done, rename = ("result.json", "encoder.safetensors", "report.html"), [], Path.replace

    def write(seed):
        with all_or_none(tmp_path, names) as (record, encoder, page):
            save_encoder(Encoder("linear", input_dim=2, seed=seed), encoder, overwrite=True)
            record.write_text(str(seed))
            page.write_text(str(seed))

    def cut_off(source, target):
        if target.name in names:
            assert (tmp_path / files.REPLACING_FILE).exists()  # a kill would leave it behind
            if len(done) == renames:
                raise KeyboardInterrupt
            done.append(target)
        return rename(source, target)

    write(0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", cut_off)
        write(1)
    if renames:
        with pytest.raises(ValueError, match="may mix the files of two runs"):
            load_encoder(tmp_path)
        write(2)
    assert load_encoder(tmp_path).name == "linear"
    assert {path.name for path in tmp_path.iterdir()} == set(names)


def test_a_subclass_is_saved_only_if_it_would_open_the_same(tmp_path):
    class Named(Encoder):
        pass

    class Doubled(Encoder):
        def forward(self, rows):
            return 2 * super().forward(rows)

    save_encoder(changed := Named("linear", input_dim=2), tmp_path / "named")
    assert load_encoder(tmp_path / "named").backbone[0].weight.equal(changed.backbone[0].weight)
    changed.backbone.append(torch.nn.ReLU())
    for encoder in (changed, Doubled("linear", input_dim=2)):
        with pytest.raises(ValueError, match="cannot be saved"):
            save_encoder(encoder, tmp_path / "other")
