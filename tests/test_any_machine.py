"""A rehearsal of a GPU server: mpi4py without MPI, a SLURM job, no Jupyter and no network."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fare_lib.experiments import load_record, preset_settings, run

ROOT = Path(__file__).parents[1]
SBATCH = {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "7", "SLURM_PROCID": "0"}
SCHEDULERS = {
    "sbatch": SBATCH,
    "srun": SBATCH | {"SLURM_NTASKS_PER_NODE": "4", "SLURM_PROCID": "3", "SLURM_LOCALID": "3"},
    "lsf": dict.fromkeys(
        ["LSB_JOBID", "LSB_DJOB_RANKFILE", "JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_SIZE"], "1"
    ),
    "kubernetes": {"WORLD_SIZE": "4", "RANK": "2"},
}
BARE = """\
import sys

for name in ("nbformat", "nbval", "papermill", "IPython", "ipykernel", "jupyter_client"):
    sys.modules[name] = None


def refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError(f"this machine has no network: {arguments}")


sys.addaudithook(refuse_the_network)
"""


@pytest.fixture
def server(tmp_path, drawn_celeba):
    """Return a function that runs Python as that machine would."""
    files = {
        "sitecustomize.py": BARE,
        "mpi4py/__init__.py": "",
        "mpi4py/MPI.py": "raise RuntimeError('cannot load MPI library')",
        "mpi4py-4.1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: mpi4py\nVersion: 4.1.0\n",
    }
    for name, text in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(text)
    own = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    paths = {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(ROOT)])}

    def python(*arguments, **variables):
        command = [sys.executable, *map(str, arguments)]
        environment = own | paths | variables
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return python


def test_the_gpu_tests_are_collected_and_train(server):
    chosen = "test_chapters or (paper_preset and not bf16)"
    without_nbval = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    report = server("-m", "pytest", "tests/gpu", "-q", "-rs", "-k", chosen, **without_nbval)
    assert "1 passed, 1 skipped" in report and "the chapters need Jupyter" in report


def test_reproduce_takes_celeba_from_its_first_step_to_its_table(server, tmp_path):
    small = {"epochs": 1, "size": 8, "batch_size": 48}
    flags = [f"--set={name}={value}" for name, value in small.items()]
    flags += ["--only=fare", "--only=infonce", "--seeds=1", "--minutes=20", "--out", tmp_path / "a"]
    text = server("-m", "fare_lib", "reproduce", "celeba-paper", *flags, **SBATCH)
    assert "2 of 2 runs done." in text and "equalized odds" in text
    assert f"depart from the paper's settings: {small}" in text
    records = [load_record(path) for path in (tmp_path / "a" / "celeba-paper").iterdir()]
    assert {record["row"] for record in records} == {"fare", "infonce"}
    assert all(record["changes"] == small for record in records)
    assert str(tmp_path) not in json.dumps(records)
    assert not list(tmp_path.glob("a/work/*/embeddings.npz"))


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_one_device_trains_inside_a_job_of_several_tasks(scheduler, tmp_path, monkeypatch):
    for name, value in SCHEDULERS[scheduler].items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    Path("hpc_ckpt_1.ckpt").write_text("left by another program")
    settings = preset_settings("adult", "fare", "smoke", rows=288, epochs=1)
    record = run(settings, "out", progress=False, accelerator="cpu").record
    assert len(record["history"]) == 1 and record["hardware"]["devices"] == 1
    assert os.environ.items() >= SCHEDULERS[scheduler].items()
    with pytest.raises(FileExistsError):
        run(settings, "out", progress=False, accelerator="cpu")
