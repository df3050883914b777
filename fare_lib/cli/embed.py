"""``fare embed``: pass new rows through an encoder that ``fare fit`` saved."""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

from fare_lib.cli import arguments
from fare_lib.files import atomic


def add_command(commands: Any) -> None:
    """Add this command to the parser's subcommands."""
    embed = commands.add_parser("embed", help="encode rows with a fitted encoder")
    embed.set_defaults(handler=_embed)
    embed.add_argument("encoder", type=Path, metavar="DIR", help="the folder that fare fit wrote")
    embed.add_argument("table", type=Path, metavar="TABLE", nargs="?", help="or a file of vectors")
    embed.add_argument("--images", type=Path, metavar="DIR", help="the images that the rows name")
    embed.add_argument("--embeddings", type=Path, metavar="FILE", help="the rows' vectors")
    embed.add_argument("--out", type=Path, required=True, metavar="FILE.npy", help="the result")
    arguments.add_text_flags(embed)
    embed.add_argument("--overwrite", action="store_true", help="replace an existing file")
    embed.add_argument("--accelerator", default="auto", help="a backbone's: auto, cpu, cuda or mps")


def _embed(options: argparse.Namespace) -> None:
    table, vectors = options.table, options.embeddings
    if not (table or vectors):
        raise ValueError("name the table, or the file of embeddings, to encode")

    import numpy as np

    from fare_lib.fitting.encoder import ENCODER_FILE, InputWarning, load_fitted

    inputs = [table, vectors, options.encoder, options.encoder / ENCODER_FILE]
    arguments.check_output(options.out, "--out", inputs, overwrite=options.overwrite)
    if options.out.suffix.lower() != ".npy":
        raise ValueError(f"the result is a NumPy array, so --out must end in .npy: {options.out}")
    encoder = load_fitted(options.encoder)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", InputWarning)
        h = encoder.embed(
            table,
            images=options.images,
            embeddings=vectors,
            decimal=options.decimal,
            encoding=options.encoding,
            accelerator=options.accelerator,
        )
    for note in notes:
        print(f"Note: {note.message}.", file=sys.stderr)
    with atomic(options.out) as temporary, temporary.open("wb") as file:
        np.save(file, h, allow_pickle=False)
    arguments.print_text(f"Saved {len(h):,} rows of {h.shape[1]} dimensions in {options.out}")
    if encoder.outcome:
        print(f"The fit's outcome, at a leak of {encoder.target:g}, was: {encoder.outcome}.")
