import subprocess
import sys

import pytest

from fare_lib import METHODS
from fare_lib.cli import main
from fare_lib.experiments import load_record

SMOKE = ["run", "colormnist", "--preset", "smoke", "--set", "rows=64"]


def test_run_reports_its_metrics_and_will_not_overwrite(tmp_path, capsys):
    options = ["--method=cclk", "--seed=3", "--set=kernel=rbf", "--set=ridge=1e-1"]
    command = [*SMOKE, *options, "--set=both-views=False", "--out", str(tmp_path)]
    assert main(command) == 0
    record = load_record(tmp_path)
    assert record["settings"]["seed"] == 3
    wanted = {"kernel": "rbf", "ridge": 0.1, "both_views": False}
    assert wanted.items() <= record["settings"]["loss"].items()
    assert f"{record['metrics']['accuracy']:.1%}" in capsys.readouterr().out
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--preset", "qiuck"], "choose one of: smoke, quick, cpu, long, paper"),
        (["--method", "FARE"], "choose one of: infonce"),
        (["--set", "epohcs=3"], "'epohcs'"),
        (["--set", "epochs=many"], "epochs must be a whole number"),
        (["--set", "schedule=3"], "schedule must be a Schedule"),
        (["--seed", "-1"], "seed must be"),
        (["--devices", "0"], "devices must be"),
        (["--accelerator", "tpu"], "choose one of: auto"),
        (["--out", __file__], "is a file"),
    ],
)
def test_mistakes_get_one_clear_line(arguments, message, capsys, tmp_path):
    assert main([*SMOKE, "--out", str(tmp_path), *arguments]) == 1
    assert message in capsys.readouterr().err


def loaded_after(code, packages):
    check = f"import sys\n{code}\nprint(sorted({packages} & set(sys.modules)))"
    return subprocess.run([sys.executable, "-c", check], text=True, capture_output=True).stdout


def test_the_losses_load_nothing_heavy_but_torch():
    heavy = {"lightning", "matplotlib", "IPython", "sklearn", "pandas", "timm", "torch"}
    assert loaded_after("from fare_lib import make_loss", heavy) == "['torch']\n"


def test_help_and_mistyped_flags_are_answered_without_torch():
    calls = [["--help"], ["--version"], ["fit", "--help"], ["run", "colormnist", "--presets"]]
    code = "import contextlib; from fare_lib.cli import main\n"
    code += f"for call in {calls}:\n with contextlib.suppress(SystemExit): main(call)"
    shown = loaded_after(code, {"torch", "numpy", "pandas"})
    assert "--as-written" in shown and shown.endswith("\n[]\n")


def test_the_help_names_every_method(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    assert ",".join(METHODS) in "".join(capsys.readouterr().out.split())
