"""An encoder together with its preprocessing, and the file that holds both."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fare_lib.devices import training_device
from fare_lib.files import load_tree, save_tree
from fare_lib.fitting.erased import ErasingNetwork
from fare_lib.fitting.inputs import BLOCK, ImageReader, Standardiser
from fare_lib.models import Encoder
from fare_lib.reading.matching import match_columns
from fare_lib.reading.vectors import ARRAY_FILE, check_size, read_embeddings
from fare_lib.tables.coding import WILDEST, TableCoding
from fare_lib.tables.notes import notes_on
from fare_lib.tables.read import read_cells
from fare_lib.tables.typed import check_order

ENCODER_FILE = "encoder.safetensors"


class InputWarning(UserWarning):
    """New rows were embedded, but something in them had to be interpreted."""


@dataclass(frozen=True)
class FittedEncoder:
    """What :func:`~fare_lib.fit` trains. It needs no protected attribute and no label to embed.

    Attributes:
        network: The PyTorch module, on the CPU and in evaluation mode. If ``fit`` chose an eraser,
            the module wraps it, and holds it as ``eraser``.
        coding: How a table's columns become numbers, if a table is the input.
        reader: How images are read, if they are.
        standardiser: How embeddings, or a pretrained backbone's features, are scaled.
    """

    network: Encoder | ErasingNetwork
    coding: TableCoding | None = None
    reader: ImageReader | None = None
    standardiser: Standardiser | None = None

    @property
    def kind(self) -> str:
        """What it encodes, which is ``"table"``, ``"images"`` or ``"embeddings"``."""
        return "table" if self.coding else "images" if self.reader else "embeddings"

    def embed(
        self,
        table: Any = None,
        *,
        images: str | Path | None = None,
        embeddings: Any = None,
        decimal: str | None = None,
        encoding: str | None = None,
        accelerator: str = "auto",
    ) -> np.ndarray:
        """Return ``(n, dimensions)`` float32 values, a row for each input row and in its order.

        Give the kind of input that was fitted: a table or its file, that and a folder of
        ``images``, or ``(n, d)`` ``embeddings``. Columns are found by name, and read by the types
        and the notation that they had in training. Other columns are ignored.
        Categories that training never saw count as blanks, with a warning. A pretrained backbone
        runs on ``accelerator``, and all else on the CPU.
        """
        is_path = isinstance(table, str | Path)
        is_table = not ARRAY_FILE.fullmatch(str(table)) if is_path else hasattr(table, "columns")
        if self.kind == "embeddings" and embeddings is None and not is_table:
            table, embeddings = None, table
        given = "embeddings" if embeddings is not None else "table" if images is None else "images"
        if given != self.kind or (images is not None and embeddings is not None):
            wanted = {
                "table": "a table's columns, so give the table alone",
                "images": "images, so give a table and their folder (images=, --images)",
                "embeddings": "embeddings, so give those (embeddings=, --embeddings)",
            }
            raise ValueError(f"this encoder was fitted on {wanted[self.kind]}")

        training_device(accelerator)
        notes: list[Any] = []
        options: dict[str, Any] = {"decimal": decimal, "encoding": encoding}
        if self.coding:
            rows, notes = match_columns(self.coding.columns, read_cells(table, **options), decimal)
            check_size(len(rows), len(self.coding.sources()))
            parts = [self.apply(self.coding.encode(rows))]
        elif self.reader and images is not None:
            cells = read_cells(table, **options)
            paths, notes = self.reader.find(cells, images), notes_on((), cells)
            blocks = (paths[start : start + BLOCK] for start in range(0, len(paths), BLOCK))
            parts = [self._from_array(self.reader.read(b, accelerator=accelerator)) for b in blocks]
        else:
            check_order(table=table, embeddings=embeddings)
            parts = [self.apply(self._standard_vectors(embeddings, notes))]
            if table is not None:
                read_cells(table, rows=len(parts[0]), **options)
        for note in notes:
            warnings.warn(str(note), InputWarning, stacklevel=2)
        return np.concatenate(parts)

    @torch.no_grad()
    def apply(self, prepared: Tensor) -> np.ndarray:
        """Encode rows that are already preprocessed: vectors, or images as bytes."""
        scale = 255 if prepared.dtype == torch.uint8 else 1
        block = BLOCK * (
            16 if prepared.ndim == 2 and isinstance(self.network, ErasingNetwork) else 1
        )
        return torch.cat([self.network(part / scale) for part in prepared.split(block)]).numpy()

    def save(self, path: str | Path) -> None:
        """Write one versioned safetensors file, which :func:`~fare_lib.load_fitted` opens."""
        tree = {
            "network": self.network.to_tree(),
            "coding": self.coding and self.coding.to_dict(),
            "reader": self.reader and vars(self.reader),
            "standardiser": self.standardiser and vars(self.standardiser),
        }
        save_tree(Path(path), "fitted-encoder", tree)

    def _from_array(self, values: Any) -> np.ndarray:
        if self.standardiser:
            values = self.standardiser.encode(np.asarray(values))
        return self.apply(values)

    def _standard_vectors(self, embeddings: Any, notes: list[str]) -> Tensor:
        assert self.standardiser
        vectors = read_embeddings(embeddings)
        if vectors.shape == (len(self.standardiser.mean), 1):
            vectors = vectors.T  # one sample, not a column of many
        standard = self.standardiser.encode(vectors)
        if (standard[:BLOCK].abs() > WILDEST).float().mean() > 0.5:
            notes.append("the embeddings are far outside their training range; check their model")
        return standard


def load_fitted(path: str | Path) -> FittedEncoder:
    """Open the folder that :func:`~fare_lib.fit` wrote, or its encoder file. No pickle is read."""
    path = Path(path).expanduser()
    path = path / ENCODER_FILE if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist; give the folder that fit wrote")
    stored = load_tree(path, "fitted-encoder")
    try:
        tree, coding = (
            stored["network"],
            stored["coding"] and TableCoding.from_dict(stored["coding"]),
        )
        return FittedEncoder(
            ErasingNetwork.from_tree(tree, coding) if "eraser" in tree else Encoder.from_tree(tree),
            coding,
            stored["reader"] and ImageReader(**stored["reader"]),
            stored["standardiser"] and Standardiser(**stored["standardiser"]),
        )
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
