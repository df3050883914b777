"""What several commands share: their flags, their outputs, and printing."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

COLUMNS: dict[str, Any] = {"action": "append", "metavar": "COL[,COL]"}


def add_table_flags(command: argparse.ArgumentParser, *, label: str) -> None:
    """Add the flags that say which columns matter, and how to read them."""
    command.add_argument("--sensitive", required=True, help="the protected columns", **COLUMNS)
    command.add_argument("--label", metavar="COL", help=label)
    command.add_argument("--positive", metavar="CLASS", help="the label's good outcome")
    command.add_argument(
        "--person", metavar="COL", help="says whose row it is, if some have several"
    )
    kinds = "call a column continuous or categorical; may be repeated"
    command.add_argument("--type", action="append", default=[], metavar="COL=TYPE", help=kinds)
    command.add_argument("--as-written", help="keep these columns' text, even NA", **COLUMNS)
    command.add_argument("--drop-blank", action="store_true", help="leave out rows with a blank")
    add_text_flags(command)


def add_text_flags(command: argparse.ArgumentParser) -> None:
    """Add the flags that say what a file's bytes, and 1,234, mean."""
    command.add_argument(
        "--decimal", metavar="MARK", help="'.' or ',', if the table leaves it open"
    )
    command.add_argument("--encoding", metavar="NAME", help="the table's, such as gbk or cp1251")


def add_training_flags(command: argparse.ArgumentParser) -> None:
    """Add the flags that every command that trains has."""
    command.add_argument("--quiet", action="store_true", help="show no progress bar")
    command.add_argument("--accelerator", default="auto", help="auto, cpu, cuda or mps")


def table_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of ``read_table`` that the flags give."""
    names = options.person, vars(options).get("image_column")  # 1.1 and 1.10 are two of them
    literal = [*(options.as_written or []), *filter(None, names)]
    return {"decimal": options.decimal, "encoding": options.encoding, "as_written": literal}


def add_preset_flags(command: argparse.ArgumentParser, presets: str, what: str) -> None:
    """Add the flags that choose a preset and change it."""
    command.add_argument("--preset", default="quick", help=f"{presets} (default: %(default)s)")
    command.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")
    add_set_flag(command, what)
    add_training_flags(command)


def add_set_flag(command: argparse.ArgumentParser, what: str) -> None:
    """Add ``--set``, which gives a list of names and values."""
    repeated: dict[str, Any] = {"action": "append", "default": [], "metavar": "NAME=VALUE"}
    command.add_argument(
        "--set", type=_assignment, help=f"change {what}; may be repeated", **repeated
    )


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    for parse in (int, float, json.loads):
        try:
            return name.replace("-", "_"), parse(value.lower().replace("none", "null"))
        except ValueError:
            continue
    return name.replace("-", "_"), value


def given_types(assignments: list[str]) -> dict[str, str]:
    """Read the values of ``--type``."""
    types = {}
    for assignment in assignments:
        name, equals, kind = assignment.rpartition("=")
        if not equals:
            raise ValueError(f"--type expects COL=TYPE, got {assignment!r}")
        types[name] = kind.strip().lower()
    return types


def check_output(path: Path, flag: str, inputs: list[Path | None], *, overwrite: bool) -> None:
    """Refuse to replace a folder or an input, or any other file unasked."""
    if not path.exists():
        return
    if path.is_dir() or any(path.samefile(other) for other in inputs if other and other.exists()):
        raise ValueError(f"{path} is a folder or an input; name a new file for {flag}")
    if not overwrite:
        raise FileExistsError(f"{path} exists; choose another name, or pass --overwrite")


def print_outcome(verdict: Any) -> None:
    """End with the outcome, where someone who has redirected the report still sees it."""
    reasons = "".join(f"; {reason}" for reason in verdict.reasons[:3])
    print(f"fare: outcome at {verdict.target:g}: {verdict.outcome}{reasons}", file=sys.stderr)


def print_text(text: str) -> None:
    """Print users' words, even on an old console that cannot show them all."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
