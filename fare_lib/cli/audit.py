"""``fare audit``: what a file of embeddings reveals about the columns of a table."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from fare_lib.cli import arguments
from fare_lib.files import atomic

#: The exit status for --fail-above. An error is 1, and a mistyped flag 2.
FAILED = 3
#: The flags that the report repeats in the command that it advises.
_REPEATED = """
    sensitive label positive person prediction threshold type as_written drop_blank decimal encoding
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
    cut = "scores from here up predict the positive class (default: 0.5 for probabilities)"
    audit.add_argument("--threshold", type=float, metavar="X", help=cut)
    gate = f"exit with status {FAILED} if a leak's R2 is above this, or on collapse"
    audit.add_argument("--fail-above", type=_share, metavar="R2", help=gate)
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

    from fare_lib.auditing import AuditReport, audit
    from fare_lib.reading import find_column, read_embeddings, read_table
    from fare_lib.tables.columns import find_columns

    embeddings = read_embeddings(options.embeddings)
    table = read_table(options.table, rows=len(embeddings), **arguments.table_options(options))

    def column(name: str | None) -> Any:
        return table[find_column(table, name)] if name else None

    found = audit(
        embeddings,
        sensitive=table[find_columns(table, options.sensitive)],
        labels=column(options.label),
        predictions=column(options.prediction),
        person=column(options.person),
        types=types,
        drop_blank=options.drop_blank,
        seed=options.seed,
        positive=options.positive,
        threshold=options.threshold,
    ).found
    files = {"embeddings": str(options.embeddings), "table": str(options.table)}
    flags = {name: vars(options)[name] for name in _REPEATED.split()}
    flags = {name: value for name, value in flags.items() if value or isinstance(value, float)}
    report = AuditReport(replace(found, files=files, flags=flags))
    arguments.print_text(
        json.dumps(report.to_dict(), indent=1, allow_nan=False) if options.json else str(report)
    )
    if page:
        with atomic(page) as temporary:
            temporary.write_text(report.to_html(), encoding="utf-8")
        print(f"Saved {page}", file=sys.stderr)
    limit = options.fail_above
    if limit is None:
        return 0
    faults = [
        f"{name} has R2 {r2:.3f}, above {limit:g}" for name, r2 in report.above(limit).items()
    ]
    if found.collapse.collapsed:
        faults.append("the embeddings have collapsed")
    if faults:
        print(f"fare: the audit failed: {'; '.join(faults)}", file=sys.stderr)
    return FAILED if faults else 0
