import json
import shlex

import numpy as np
import pandas as pd
import pytest
import torch

from fare_lib import audit
from fare_lib.auditing import AuditReport
from fare_lib.cli import main
from fare_lib.scoring.contest import Contest
from fare_lib.scoring.families import FAMILIES
from fare_lib.scoring.whitening import Features
from fare_lib.tables.attributes import Column
from tests.auditing.luck import noise_r2

RNG = np.random.default_rng(1)
H = RNG.normal(size=(1000, 8))
SEX = np.where(H[:, 0] > 0, "Male", "Female")
AGE = (40 + 7 * (H[:, 1] + RNG.normal(size=1000))).round(1)
Y = (H[:, 0] + H[:, 2] + RNG.normal(size=1000) > 0).astype(int)


def changed(values, row, value):
    values = values.astype(float if values.ndim == 2 else object)
    values[row] = value
    return values


def test_the_probes_find_what_is_there_and_nothing_else():
    noise = np.random.default_rng(2).integers(3, size=1000)
    sensitive = {"age": AGE, "hidden": H[:, 3] * H[:, 4] > 0, "noise": noise}
    age, hidden, noise = audit(H, sensitive=sensitive).to_dict()["attributes"].values()
    assert age["type"] == "continuous" and age["dependence"]["p_value"] == 0.005
    low, high = age["linear"]["interval"]  # four standard errors wide
    assert abs(age["linear"]["r2"] - 0.5) < high - low < 0.25  # the true R²
    assert hidden["linear"]["r2"] < noise_r2(300) and hidden["nonlinear"]["r2"] > 0.5
    assert hidden["verdict"] == "leaks" and hidden["nonlinear"]["shuffled"] < noise_r2(300)
    assert noise["nonlinear"]["r2"] < noise_r2(300)


def test_a_leak_is_found_with_as_many_dimensions_as_rows(brief):
    rng = np.random.default_rng(3)
    z = rng.normal(size=300)
    h = rng.normal(size=(300, 180)) + 0.2 * z[:, None]
    assert audit(h, sensitive=z).to_dict()["attributes"]["sensitive"]["linear"]["r2"] > 0.7


def test_a_leak_is_found_in_a_direction_of_tiny_variance(brief):
    h = np.column_stack([H[:, 2:], H[:, 2] + 1e-5 * AGE])
    assert audit(h, sensitive=AGE).to_dict()["attributes"]["sensitive"]["linear"]["r2"] > 0.99


def test_a_small_group_that_stands_out_is_named(brief):
    group = np.where(np.arange(1000) < 40, "rare", np.where(np.arange(1000) % 2, "a", "b"))
    report = audit(np.column_stack([H, group == "rare"]), sensitive=group)
    assert "most exposed group is 'rare'" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (np.arange(8) / 3, ["0 to 0.33", "0.67 to 1", "1.33 to 1.67", "2 to 2.33"]),
        ([0] * 7 + [9], ["0", "9"]),
        ([1] + [5] * 7, ["1", "5"]),
    ],
)
def test_numbers_are_cut_at_their_quartiles_even_when_tied(values, names):
    groups, found = Column("z", np.array(values, dtype=float)).grouped()
    assert found == names and set(groups) == set(range(len(names)))


def test_held_out_attributes_never_reach_the_probes(brief):
    fit, tune, test = np.split(np.arange(1000), [600, 700])
    contest, predictions = Contest(Features(H, fit), fit, tune), []
    for family in FAMILIES:
        for z in (np.abs(H[:, :1]), np.r_[np.abs(H[:700, :1]), -5 * H[700:, :1]]):
            probe = contest.winner(z, [family])
            predictions.append(probe.predict(contest.features[test]))
        assert probe.family == family
        np.testing.assert_array_equal(*predictions[-2:])


def test_two_threads_give_one_threads_report_and_are_handed_back(brief):
    before, reports = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            reports.append(audit(H, sensitive={"z": np.abs(H[:, 0])}).to_dict()["attributes"])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    assert reports[0] == reports[1] and reports[0]["z"]["nonlinear"]["r2"] > 0.05


@pytest.mark.parametrize(
    "h",
    [np.zeros((1000, 8)), np.full((1000, 8), 0.1), 1 + 1e-6 * H[::-1], H[::-1, 5:6] * H[0]],
    ids=["zero", "constant", "jitter", "line"],
)
def test_collapse_is_never_reported_as_fair(brief, h):
    report = audit(h, sensitive={"sex": SEX}, labels=Y)
    found = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert found["collapse"]["collapsed"] and "COLLAPSED" in str(report) + report.to_html()
    assert found["attributes"]["sex"]["verdict"] == "collapsed"
    assert found["attributes"]["sex"]["linear"] is None
    assert found["outcomes"]["groupings"]["sex"]["gaps"]["equalized_odds"]["value"] is None


def test_codings_and_containers_do_not_matter(brief):
    def scores(h, sex, y):
        found = audit(h, sensitive=sex, labels=y).to_dict()
        (attribute,), (grouping,) = (
            found["attributes"].values(),
            found["outcomes"]["groupings"].values(),
        )
        gaps = [(gap["value"], gap["interval"], gap["chance"]) for gap in grouping["gaps"].values()]
        return attribute["nonlinear"]["r2"], attribute["dependence"], gaps

    male = (SEX == "Male").astype(int)
    wanted = scores(H, male, Y)
    assert scores(pd.DataFrame(H), pd.Series(changed(SEX, SEX.argmax(), "Male ")), Y > 0) == wanted
    with torch.inference_mode():
        assert scores(torch.tensor(H), torch.tensor(2.0 * male - 1), list(2 * Y - 1)) == wanted


def test_intersections_show_what_single_attributes_hide(brief):
    a, b, y = np.indices((2, 2, 250)).reshape(3, -1) % 2
    report = audit(H, sensitive={"a": a, "b": b}, labels=y, predictions=a != b)
    groupings = report.to_dict()["outcomes"]["groupings"]
    parity = {
        name: found["gaps"]["demographic_parity"]["value"] for name, found in groupings.items()
    }
    assert parity == {"a": 0, "b": 0, "a & b": 1} and not report.to_dict()["warnings"][1:]


def test_blanks_are_dropped_on_request_and_small_cells_are_flagged(brief):
    sensitive, held_out = {"sex": changed(SEX, 3, None), "age": AGE}, np.arange(1000) < 200
    report = audit(H, sensitive=sensitive, labels=Y, drop_blank=True, held_out=held_out)
    found, text = report.to_dict(), " ".join(str(report).split())
    assert "sex & age: some groups are too small" in text and "cells" not in text
    assert (found["rows"], found["held_out"]) == (999, 199)
    assert found["attributes"]["age"]["linear"]["r2"] > 0.3  # the rows still line up
    assert any(warning.startswith("sex & age: small cells") for warning in found["warnings"])
    assert len(found["outcomes"]["groupings"]["sex & age"]["groups"]) == 8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sensitive": {"sex": changed(SEX, [3, 9], " ")}}, "'sex' is blank in 2 of 1,000 rows"),
        ({"sensitive": SEX[1:]}, "1,000 embeddings, but sensitive has 999 rows"),
        ({"embeddings": changed(H, 17, np.nan)}, "first in row 17"),
        ({"embeddings": np.broadcast_to(0.0, (10**6, 4096))}, "the limits are"),
        ({"embeddings": H[:9], "sensitive": SEX[:9]}, "needs 20 rows"),
        ({"embeddings": H.astype(str)}, "real numbers"),
        ({"sensitive": "sex"}, "a column of values"),
        ({"sensitive": np.ones(1000)}, "one value"),
        ({"sensitive": {"id": np.arange(1000)}}, "identifier"),
        ({"sensitive": {"age": AGE}, "types": {"Age": "categorical"}}, "the limit is 100"),
        ({"labels": AGE, "positive": 40}, "no positive class"),
        ({"labels": Y, "positive": "yes"}, "not among"),
        ({"labels": Y, "predictions": AGE}, "where to cut them with threshold="),
        ({"labels": Y, "threshold": 0.5}, "give those as predictions"),
        ({"labels": Y, "predictions": AGE, "threshold": np.nan}, "must be a number"),
        ({"labels": np.arange(1000) % 3, "predictions": AGE, "threshold": 1}, "two classes"),
        ({"positive": 1}, "against labels"),
        ({"person": np.arange(1000) % 25}, "needs 20 people"),
        ({"person": np.arange(1000) % 99, "held_out": np.arange(1000) < 300}, "splits the rows"),
        ({"person": changed(np.arange(1000), 5, None)}, "'person' is blank"),
        ({"sensitive": pd.Series(SEX), "labels": pd.Series(Y)[::-1]}, "different orders"),
        ({"held_out": np.arange(1000)}, "1,000 booleans"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        audit(**{"embeddings": H, "sensitive": SEX} | change)


@pytest.mark.filterwarnings("error")
def test_users_words_stay_text_and_the_page_stands_alone(brief):
    name = "<script>alert(1)</script> $\\oops$ 年齢"
    groups = np.where(H[:, 0] > 0, "<img src=x>", "\x1b[2Jb")
    report = audit(H, sensitive={name: groups}, labels=np.digitize(AGE, [35, 45]))
    page = report.to_html()
    assert "&lt;script&gt;" in page and page.count("<svg") == 2 and report._repr_html_() in page
    assert not any(part in page for part in ("<script", "<img", "<link", "http", "url("))
    assert "\x1b" not in str(report) and name in " ".join(str(report).split())


@pytest.mark.parametrize(
    "given",
    [
        {"labels": Y, "predictions": AGE, "threshold": 40},
        {"labels": AGE},
        {"labels": np.digitize(AGE, [35, 45]), "embeddings": np.zeros((1000, 2))},
        {"embeddings": np.sign(H[:, :2])},
    ],
    ids=["scores", "regression", "collapsed", "certified"],
)
def test_a_report_comes_back_from_its_json_with_the_same_findings(brief, given):
    report = audit(**{"embeddings": H, "sensitive": {"sex": SEX}} | given)
    stored = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    again = AuditReport(stored)
    assert again.found == report.found and str(again) == str(report)
    del stored["collapse"]["spread"]
    with pytest.raises(ValueError, match="damaged"):
        AuditReport(stored)
    with pytest.raises(ValueError, match="upgrade fare_lib"):
        AuditReport(stored | {"format_version": 99})


@pytest.fixture
def command(tmp_path):
    np.save(tmp_path / "h.npy", H)
    table = pd.DataFrame({"Sex": SEX, "Age": AGE, "hired": Y})
    text = table.to_csv(index=False, sep=";", decimal=",")
    (tmp_path / "t.csv").write_text("Staff\n\n" + text.replace("\nMale", "\n;;\nmale ", 1))
    return ["audit", str(tmp_path / "h.npy"), str(tmp_path / "t.csv"), "--sensitive", "sex, age"]


def test_the_command_gives_the_librarys_result(brief, command, tmp_path, capsys):
    command += ["--label", "HIRED", "--html", str(tmp_path / "page.html")]
    assert main([*command, "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    wanted = audit(H, sensitive={"Sex": SEX, "Age": AGE}, labels={"hired": Y}).to_dict()
    assert printed.pop("flags") == {"sensitive": ["sex, age"], "label": "HIRED"}
    assert printed.pop("checksums").keys() > wanted.pop("checksums").keys()
    assert printed | {"notes": [], "files": {}} == wanted and len(printed["notes"]) == 3
    assert command[1] in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("array", "message"),
    [(H[:900], "1,000 rows .* 900 embeddings"), (H.astype(object), "not an array of numbers")],
)
def test_the_command_names_a_wrong_file(command, array, message, capsys):
    np.save(command[1], array)
    assert main(command) == 1
    assert pd.Series([capsys.readouterr().err]).str.contains(message).all()


@pytest.mark.parametrize("status", [3, 0])
def test_a_pipeline_can_fail_on_a_leak(brief, command, capsys, status):
    if not status:
        np.save(command[1], np.random.default_rng(9).normal(size=(len(H), 2)))
    assert main([*command, "--fail-above", "0.2"]) == status
    assert ("missed; a probe recovers Sex" in capsys.readouterr().err) == bool(status)


def test_a_pipeline_fails_on_collapse_and_on_a_limit_in_per_cent(brief, command, capsys):
    np.save(command[1], np.ones_like(H))
    assert main([*command, "--fail-above", "0.5"]) == 4 and "collapsed" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([*command, "--fail-above", "5"])


def test_the_advised_command_runs_as_it_is_printed(brief, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("my h.npy", H)
    table = {"sex": changed(SEX, 3, None), "hired": Y, "score": AGE, "who": np.arange(1000) // 2}
    pd.DataFrame(table).to_csv("it's.csv", index=False)
    flags = "--sensitive sex --label hired --prediction score --threshold 40 --person who"
    assert main(["audit", "my h.npy", "it's.csv", *flags.split(), "--drop-blank"]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "fare fit" in line)
    assert main([*shlex.split(line)[1:], "--preset", "smoke", "--quiet"]) in (3, 4)  # too few rows
    assert json.loads((tmp_path / "fair" / "result.json").read_text())["after"]["people"] == 151
