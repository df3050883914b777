"""The browser check must find each fault that it looks for. Without Chromium, these tests skip."""

import os
import shutil

import pytest

pytest.importorskip("playwright")
if not shutil.which(os.environ.get("CHROMIUM", "chromium")):
    pytest.skip("Chromium is not installed", allow_module_level=True)

from tools import browse

WIDE = "<table style='width: 600px'><tr><th>name</th><td>1</td></tr></table>"
BROKEN = {
    "script error": "<script>missing()</script>",
    "remote request": "<script src='http://localhost/absent.js'></script>",
    "formulas that do not typeset": "<mjx-merror></mjx-merror>",
    "nothing to download": "<a download href='absent.zip'>zip</a>",
    "wider than the screen at 390": WIDE,
    "tables are clipped at 390": f"<div style='overflow-x: auto'>{WIDE}</div>",
    "figures cannot be enlarged": "<img alt='a figure'>",
    "a slider does not move": "<div class='slider'><img src='data:,'><input type='range'></div>",
    "is cut off at 390": "<div class=math style='overflow: auto'><p style='width: 600px'>x</div>",
    "cannot be read in the dark": "<p style='color: #333; background: #222'>name</p>",
}


def test_each_broken_page_is_reported_and_the_sound_one_is_not(tmp_path, monkeypatch):
    pages = {f"page{number}": body for number, body in enumerate(BROKEN.values())}
    pages["sound"] = "<p>Text.</p>"
    for name, body in pages.items():
        (tmp_path / f"{name}.html").write_text(f"<!doctype html><div class=bd-article>{body}</div>")
    monkeypatch.setattr(browse, "check_contents", lambda: list(pages))

    with pytest.raises(SystemExit) as stopped:
        browse.main(tmp_path)
    lines = str(stopped.value).splitlines()
    for name, fault in zip(pages, BROKEN, strict=False):
        assert any(name in line and fault in line for line in lines), fault
    assert not any("sound" in line.replace(str(tmp_path), "") for line in lines)
