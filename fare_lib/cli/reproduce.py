"""``fare reproduce``: run the papers' experiments."""

import argparse
import time
from typing import Any

from fare_lib.cli.arguments import add_set_flag, add_training_flags


def add_command(commands: Any) -> None:
    """Add this command to the parser's subcommands."""
    command = commands.add_parser("reproduce", help="run the papers' experiments at full size")
    command.set_defaults(handler=_reproduce)
    command.add_argument(
        "studies",
        nargs="*",
        metavar="STUDY",
        help="by default celeba-paper (Table 2), paper-test (Tables 1 and 3), partial-paper "
        "(Table 4), table5-paper, table6-paper and wide-test; or any other study of the book",
    )
    command.add_argument(
        "--minutes", type=float, metavar="N", help="stop in time; the same command resumes"
    )
    command.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="small runs that share a device (default: what a GPU has room for, 1 on the CPU)",
    )
    command.add_argument(
        "--dry-run", action="store_true", help="only list the runs, their data and their memory"
    )
    command.add_argument(
        "--out", default="runs/rerun", metavar="DIR", help="for the records (default: %(default)s)"
    )
    command.add_argument(
        "--only", action="append", default=[], metavar="ROW", help="this row; may be repeated"
    )
    command.add_argument("--seeds", type=int, metavar="N", help="only the first N seeds")
    add_set_flag(command, "a setting of every run, such as epochs=1 for a rehearsal")
    add_training_flags(command)


def _reproduce(options: argparse.Namespace) -> int:
    started, minutes = time.monotonic(), options.minutes
    from fare_lib.studies.reproducing import reproduce

    if minutes and minutes > 0:  # that import counts against the time
        minutes = max(minutes - (time.monotonic() - started) / 60, 1e-6)
    failed = reproduce(
        options.studies,
        options.out,
        minutes=minutes,
        jobs=options.jobs,
        dry_run=options.dry_run,
        accelerator=options.accelerator,
        progress=not options.quiet,
        only=options.only,
        seeds=options.seeds,
        changes=dict(options.set),
    )
    return int(bool(failed))
