"""``fare fit``: make an encoder for your own table, images or embeddings."""

import argparse
from pathlib import Path
from typing import Any

from fare_lib.cli import arguments
from fare_lib.folders import check_folder


def add_command(commands: Any) -> None:
    """Add this command to the parser's subcommands."""
    fit = commands.add_parser("fit", help="make an encoder that hides columns of your data")
    fit.set_defaults(handler=_fit)
    fit.add_argument(
        "table", type=Path, metavar="TABLE", help="CSV, xlsx or Parquet; a row a sample"
    )
    arguments.add_table_flags(fit, label="a column for the audits to predict; never trained on")
    fit.add_argument("--no-label", action="store_true", help="say that no column is a label")
    fit.add_argument("--ignore", default=[], help="columns to leave out", **arguments.COLUMNS)
    fit.add_argument("--images", type=Path, metavar="DIR", help="learn from these images")
    fit.add_argument("--image-column", metavar="COL", help="the column that names them")
    fit.add_argument("--backbone", help="start from a pretrained dinov2-small or resnet18")
    fit.add_argument("--embeddings", type=Path, metavar="FILE", help="learn from these vectors")
    fit.add_argument("--out", type=Path, metavar="DIR", help="a folder for the encoder and report")
    fit.add_argument("--dry-run", action="store_true", help="only show how the columns are read")
    fit.add_argument(
        "--method", help="leace, transport, cells, scores, or a loss for pixels (default: chosen)"
    )
    fit.add_argument("--leak", type=float, metavar="R2", help="the target (default: 0.1)")
    fit.add_argument("--keep", metavar="COL", help="a label to preserve")
    arguments.add_preset_flags(
        fit, "smoke, quick, cpu or paper", "the method's settings, as in dimensions=8"
    )
    fit.add_argument("--overwrite", action="store_true", help="replace an encoder in the folder")


def _fit(options: argparse.Namespace) -> int:
    if options.no_label and (options.label or options.keep):
        raise ValueError("--no-label says that there is no label, but --label or --keep names one")
    if not (options.out or options.dry_run):
        raise ValueError("name a folder for the encoder with --out, or pass --dry-run")

    from fare_lib.auditing.verdict import STATUSES
    from fare_lib.auditing.views import as_text
    from fare_lib.fitting import column_roles, fit
    from fare_lib.fitting.plan import input_kind, make_plan
    from fare_lib.fitting.report import FILES
    from fare_lib.reading import read_embeddings, read_table

    kind = input_kind(options.images, options.image_column, options.backbone, options.embeddings)
    changes = ({"method": options.method} if options.method else {}) | dict(options.set)
    if options.method and options.method != changes["method"]:
        raise ValueError(f"--method is {options.method}, but --set makes it {changes['method']}")
    make_plan(kind, options.preset, options.leak, options.keep, changes)
    if not options.dry_run:
        check_folder(options.out.expanduser(), "fit", FILES, overwrite=options.overwrite)
    rows = options.embeddings and len(read_embeddings(options.embeddings))
    table = read_table(options.table, rows=rows, **arguments.table_options(options))
    roles = ("sensitive", "image_column", "ignore", "person", "keep")
    named = {name: vars(options)[name] for name in roles}
    named["types"] = arguments.given_types(options.type)
    named["label"] = False if options.no_label else options.label
    columns = column_roles(table, features=kind == "table", **named)
    arguments.print_text(as_text("fitting/columns.html.jinja", columns=columns) + "\n")
    if options.dry_run:
        arguments.print_text("\n".join(f"Note: {note}." for note in columns.attrs["notes"]))
        return 0
    same = ("images", "backbone", "drop_blank", "preset", "seed", "out", "overwrite", "accelerator")
    named |= {name: vars(options)[name] for name in (*same, "positive", "leak")}
    named |= arguments.table_options(options) | {"embeddings": options.embeddings}
    result = fit(
        options.table, progress=not options.quiet, **named, **changes
    )  # it names its files
    arguments.print_text(f"{result}\n\nSaved in {options.out}; report.html has both audits in full")
    arguments.print_outcome(result.verdict)
    return STATUSES[result.outcome]
