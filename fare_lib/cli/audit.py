"""``fare audit``: what a file of embeddings reveals about the columns of a table."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from fare_lib.cli import arguments
from fare_lib.files import atomic

#: The flags that the report repeats in the command that it advises.
_REPEATED = """
    sensitive label positive person prediction predicts threshold type as_written drop_blank
    decimal encoding fail_above unseen encoder inputs seed
"""


def add_command(commands: Any) -> None:
    """Add this command to the parser's subcommands."""
    audit = commands.add_parser("audit", help="measure what embeddings reveal")
    audit.set_defaults(handler=_audit)
    audit.add_argument(
        "embeddings", type=Path, metavar="FILE", help=".npy, .npz, safetensors or a table"
    )
    audit.add_argument(
        "table", type=Path, metavar="TABLE", help="CSV, xlsx or Parquet; the same rows"
    )
    arguments.add_table_flags(audit, label="a column to predict, to compare the groups")
    audit.add_argument("--prediction", metavar="COL", help="your own predictions, or scores")
    high = "the class that a high score means (default: the one that the labels show)"
    audit.add_argument("--predicts", metavar="CLASS", help=high)
    cut = "scores from here up predict that class (default: 0.5 for probabilities)"
    audit.add_argument("--threshold", type=float, metavar="X", help=cut)
    gate = "a target for the leak: the status is 3 if it is missed, and 4 if that is unclear"
    audit.add_argument("--fail-above", type=_share, metavar="R2", help=gate)
    origin = audit.add_mutually_exclusive_group()
    known = "the folder of fare fit that made the embeddings; its training rows are left out"
    origin.add_argument("--encoder", metavar="DIR", help=known)
    declared = "declare that the encoder never saw these rows, nor these people"
    origin.add_argument("--unseen", action="store_true", help=declared)
    audit.add_argument("--inputs", metavar="FILE", help="the vectors that --encoder was given")
    audit.add_argument("--seed", type=int, default=0, help="(default: %(default)s)")
    audit.add_argument("--json", action="store_true", help="print JSON instead of text")
    audit.add_argument("--html", type=Path, metavar="FILE", help="also write a page with charts")
    audit.add_argument("--overwrite", action="store_true", help="replace an existing page")


def _share(text: str) -> float:
    try:
        if 0 <= (value := float(text)) <= 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, such as 0.05, got {text!r}")


def _audit(options: argparse.Namespace) -> int:
    page = options.html
    if page:
        inputs = [options.embeddings, options.table]
        arguments.check_output(page, "--html", inputs, overwrite=options.overwrite)
    types = arguments.given_types(options.type)
    if options.inputs and not options.encoder:
        raise ValueError("--inputs names what --encoder was given; name that too")

    from fare_lib.auditing import audit
    from fare_lib.auditing.checksums import checksum_of
    from fare_lib.auditing.verdict import STATUSES
    from fare_lib.reading import find_column, read_embeddings, read_table
    from fare_lib.tables.columns import find_columns
    from fare_lib.tables.likeness import person_column, person_keys

    embeddings = read_embeddings(options.embeddings)
    table = read_table(options.table, rows=len(embeddings), **arguments.table_options(options))

    def column(name: str | None) -> Any:
        return table[find_column(table, name)] if name else None

    protected = find_columns(table, options.sensitive)
    others = [name for name in table if name not in protected]
    key = None if options.person else person_column(table, protected, others)
    report = audit(
        embeddings,
        sensitive=table[protected],
        labels=column(options.label),
        predictions=column(options.prediction),
        person=person_keys(table[key]) if key else column(options.person),
        types=types,
        drop_blank=options.drop_blank,
        seed=options.seed,
        positive=options.positive,
        threshold=options.threshold,
        predicts=options.predicts,
        leak=options.fail_above,
        unseen=_unseen(options),
    )
    found = report.found
    found.files = {"embeddings": str(options.embeddings), "table": str(options.table)}
    found.checksums = {name: checksum_of(file) for name, file in found.files.items()}
    flags = {name: vars(options)[name] for name in _REPEATED.split()}
    found.flags = {name: value for name, value in flags.items() if value or type(value) is float}
    if key:
        found.notes.append(f"column {key!r} is a key that repeats, so it was taken for the person")
    arguments.print_text(
        json.dumps(report.to_dict(), indent=1, allow_nan=False) if options.json else str(report)
    )
    if page:
        with atomic(page) as temporary:
            temporary.write_text(report.to_html(), encoding="utf-8")
        print(f"Saved {page}", file=sys.stderr)
    if found.verdict is None:
        return 0
    arguments.print_outcome(found.verdict)
    return STATUSES[found.verdict.outcome]


def _unseen(options: argparse.Namespace) -> Any:
    if not options.encoder:
        return options.unseen or None

    from fare_lib.fitting import load_fitted

    text = {"decimal": options.decimal, "encoding": options.encoding}
    return load_fitted(options.encoder).unseen(options.table, embeddings=options.inputs, **text)
