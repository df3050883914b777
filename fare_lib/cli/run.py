"""``fare run``: train one encoder, and probe it."""

import argparse
from pathlib import Path
from typing import Any

from fare_lib.cli.arguments import add_preset_flags


def add_command(commands: Any) -> None:
    """Add this command to the parser's subcommands."""
    run = commands.add_parser("run", help="train one encoder and probe it")
    run.set_defaults(handler=_run)
    names = "colormnist, celeba, celeba-adapter, adult or compas"
    run.add_argument("experiment", help=f"such as {names}; or a record (.json), to run it again")
    losses = "infonce, fair-infonce, cclk, fare, sparse-fare, kde-fare, adaptive-fare"
    methods = f"{losses}, a baseline or untrained (default: %(default)s)"
    run.add_argument("--method", default="kde-fare", help=methods)
    folder = "the run's folder; a broken run resumes there (default: a new one under runs/)"
    run.add_argument("--out", metavar="DIR", help=folder)
    add_preset_flags(
        run,
        "smoke, quick, cpu, long or paper",
        "a setting or a loss option, such as epochs=5 or top_k=0.5",
    )
    run.add_argument("--overwrite", action="store_true", help="replace a finished run")
    run.add_argument("--devices", type=int, help="processes on this machine, one for each device")


def _run(options: argparse.Namespace) -> None:
    from fare_lib.experiments import Settings, load_record, preset_settings, run
    from fare_lib.experiments.tasks import TASKS

    if not options.experiment.endswith(".json"):
        start = options.experiment, options.method, options.preset
        settings = preset_settings(*start, seed=options.seed)
    elif (options.method, options.preset, options.seed) != ("kde-fare", "quick", 0):
        raise ValueError("a record holds its own method, preset and seed; change them with --set")
    else:
        record = load_record(options.experiment)
        if record.get("custom_criterion"):
            raise ValueError(f"{record['label']} is a loss of your own, so run it from Python")
        settings = Settings.from_dict(record["settings"])
    settings = settings.changed(**dict(options.set))
    name = f"{settings.experiment}-{settings.method}-{settings.preset}-{settings.key}"
    out = options.out or Path("runs") / name
    result = run(
        settings,
        out,
        overwrite=options.overwrite,
        progress=not options.quiet,
        accelerator=options.accelerator,
        devices=options.devices,
    )
    print(f"{settings.label}, preset {settings.preset}, seed {settings.seed}, on {settings.split}")
    for name, value in TASKS[settings.experiment].summary(result.metrics).items():
        print(f"  {name:<24}{value}")
    print(f"Saved in {out}")
