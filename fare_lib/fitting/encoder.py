"""An encoder together with its preprocessing, and the file that holds both."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn import config_context
from torch import Tensor, nn

from fare_lib.devices import training_device
from fare_lib.erasing.base import Eraser
from fare_lib.erasing.erasers import eraser_from_tree
from fare_lib.files import free_path, load_tree, save_tree
from fare_lib.fitting.drift import Moments, outline
from fare_lib.fitting.fingerprint import Fingerprint, row_hashes
from fare_lib.fitting.inputs import BLOCK, ImageReader, Standardiser
from fare_lib.fitting.step import FittedStep
from fare_lib.models import Encoder
from fare_lib.numerics import without_autocast
from fare_lib.reading.matching import match_columns
from fare_lib.reading.vectors import ARRAY_FILE, check_size, in_order, read_embeddings
from fare_lib.tables.coding import WILDEST, TableCoding
from fare_lib.tables.columns import find_column
from fare_lib.tables.files import Cells
from fare_lib.tables.notes import notes_on
from fare_lib.tables.read import read_cells
from fare_lib.tables.typed import check_order

ENCODER_FILE = "encoder.safetensors"


class InputWarning(UserWarning):
    """New rows were embedded, but they had to be interpreted, or may leak more than the target."""


class ErasingNetwork(nn.Module):
    """Passes coded rows through an ``eraser``, after a ``first`` network if there is one.

    It has no gradient. ``units`` holds a scale and a mean, which undo a standardisation.
    """

    def __init__(
        self,
        eraser: Eraser,
        coding: TableCoding | None = None,
        first: Encoder | None = None,
        units: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.eraser, self.coding, self.first, self.units = eraser, coding, first, units
        self.width: int = eraser.n_features_out_
        self.eval()

    def forward(self, rows: Tensor) -> Tensor:
        rows = (self.first(rows) if self.first else rows).detach().cpu()
        erased = torch.from_numpy(
            self.eraser.transform(eraser_input(self.eraser, rows, self.coding))
        )
        return (erased if self.units is None else erased * self.units[0] + self.units[1]).float()

    def to_tree(self) -> dict[str, Any]:
        first = self.first and self.first.to_tree()
        return {"eraser": self.eraser.to_tree(), "first": first, "units": self.units}


def eraser_input(eraser: Eraser, rows: Tensor, coding: TableCoding | None) -> Any:
    """Return coded rows as the eraser takes them. Cells get the columns that their rules name."""
    return coding.decode(rows) if coding and eraser.reads_tables else rows.double().numpy()


@dataclass(eq=False)
class FittedEncoder(FittedStep):
    """What :func:`~fare_lib.fit` makes. It needs no protected attribute and no label to embed.

    Attributes:
        network: The PyTorch module, on the CPU and in evaluation mode. If ``fit`` chose an eraser,
            the module wraps it, and holds it as ``eraser``.
        coding: How a table's columns become numbers, if a table is the input.
        reader: How images are read, if they are.
        standardiser: How embeddings, or a pretrained backbone's features, are scaled.
        outcome: What ``fit`` found, against its ``target``. Files of 0.1.0 lack this and the rest.
        fingerprint: Tells the training rows from others.
        moments: Tell whether new rows are like the training rows.
    """

    network: Any
    coding: TableCoding | None = None
    reader: ImageReader | None = None
    standardiser: Standardiser | None = None
    outcome: str | None = None
    target: float | None = None
    fingerprint: Fingerprint | None = None
    moments: Moments | None = None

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
        Categories that training never saw count as blanks, with a warning. There is a warning too
        if the fit did not meet its target, or if the rows have drifted from those of training.
        A pretrained backbone runs on ``accelerator``, and all else on the CPU.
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
        read = partial(read_cells, table, decimal=decimal, encoding=encoding)
        if self.reader and images is not None:
            cells = read().table
            paths, notes = self.reader.find(cells, images), notes_on((), cells)
            blocks = (paths[start : start + BLOCK] for start in range(0, len(paths), BLOCK))
            coded = (self._coded(self.reader.read(b, accelerator=accelerator)) for b in blocks)
            parts, outlines = zip(*((self.apply(b), outline(b)) for b in coded), strict=True)
            h, rows = np.concatenate(parts), torch.cat(outlines)
        else:
            check_order(table=table, embeddings=embeddings)
            rows = self._coded_rows(read, embeddings, decimal, notes)
            if embeddings is not None and table is not None:
                read(rows=len(rows))
            h = self.apply(rows)
        for note in (*notes, *self._doubts(rows)):
            warnings.warn(str(note), InputWarning, stacklevel=2)
        return h

    def unseen(
        self,
        table: Any = None,
        *,
        embeddings: Any = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> np.ndarray:
        """Return ``(n,)`` booleans that mark the rows which are known to be new to this encoder.

        Pass them to :func:`~fare_lib.audit` as ``unseen``. Give what :meth:`embed` takes, but for
        the images themselves. If the fit knew each row's person, give the table with that column.
        """
        if self.fingerprint is None:
            raise ValueError(
                "this encoder is from fare_lib 0.1.0, and cannot tell its training rows; if it "
                "never saw these, say so with unseen=True (--unseen)"
            )
        read = partial(read_cells, table, decimal=decimal, encoding=encoding)
        name = self.fingerprint.column
        if name is not None:
            cells = read().table
            return self.fingerprint.unseen(row_hashes(cells[find_column(cells, name)]))
        if self.standardiser and embeddings is None:
            raise ValueError("give the embeddings that this encoder read (embeddings=, --inputs)")
        return self.fingerprint.unseen(row_hashes(self._coded_rows(read, embeddings, decimal, [])))

    def transform(self, X: Any) -> np.ndarray:
        """:meth:`embed` a table or embeddings, as a step of a scikit-learn pipeline."""
        return self.embed(embeddings=X) if self.kind == "embeddings" else self.embed(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"h{place}" for place in range(self.network.width)], dtype=object)

    @torch.no_grad()
    @config_context(transform_output="default")
    @without_autocast()
    def apply(self, prepared: Tensor) -> np.ndarray:
        """Encode rows that are already preprocessed: vectors, or images as bytes."""
        scale = 255 if prepared.dtype == torch.uint8 else 1
        block = 16 * BLOCK if prepared.ndim == 2 else BLOCK
        return torch.cat([self.network(part / scale) for part in prepared.split(block)]).numpy()

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one versioned safetensors file, which :func:`~fare_lib.load_fitted` opens."""
        tree: dict[str, Any] = dict.fromkeys(("coding", "reader", "standardiser"))
        tree["network"] = self.network.to_tree()
        if self.coding:
            tree["coding"] = self.coding.to_dict()
        if self.reader:
            images = self.reader
            tree["reader"] = {
                "column": images.column,
                "size": images.size,
                "backbone": images.backbone,
            }
        if self.standardiser:
            tree["standardiser"] = {
                "mean": self.standardiser.mean,
                "scale": self.standardiser.scale,
                "columns": self.standardiser.columns,
            }
        tree |= {"outcome": self.outcome, "target": self.target}
        tree["fingerprint"] = self.fingerprint and vars(self.fingerprint)
        tree["moments"] = self.moments and vars(self.moments)
        save_tree(free_path(path, overwrite=overwrite), "fitted-encoder", tree)

    def _doubts(self, rows: Tensor) -> Iterator[str]:
        """Say why these coded rows may leak more than the target."""
        if self.outcome in ("missed", "inconclusive"):
            yield f"the fit's outcome was {self.outcome}, so the leak may exceed {self.target:g}"
        drift = self.moments and self.moments.drift(rows)
        if drift:
            yield (
                f"these rows have drifted from the training rows, by {drift:.1f} standard "
                "deviations in all, so the fit's outcome no longer holds; audit their output, or "
                "fit again on rows like them"
            )

    def _coded(self, images: Tensor) -> Tensor:
        return self.standardiser.encode(images.numpy()) if self.standardiser else images

    def _coded_rows(
        self, read: Callable[[], Cells], embeddings: Any, decimal: str | None, notes: list[Any]
    ) -> Tensor:
        """Code the table, or standardise the embeddings, and add to the ``notes``."""
        if self.coding:
            rows, said = match_columns(self.coding.columns, read(), decimal)
            check_size(len(rows), len(self.coding.sources()))
            notes += said
            return self.coding.encode(rows)
        assert self.standardiser
        vectors = read_embeddings(in_order(embeddings, self.standardiser.columns))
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
        tree, images, vectors = stored["network"], stored["reader"], stored["standardiser"]
        coding = stored["coding"] and TableCoding.from_dict(stored["coding"])
        reader = images and ImageReader(images["column"], images["size"], images["backbone"])
        standardiser = vectors and Standardiser(
            vectors["mean"], vectors["scale"], vectors.get("columns")
        )
        network: nn.Module
        if "eraser" in tree:
            first = tree["first"] and Encoder.from_tree(tree["first"])
            network = ErasingNetwork(eraser_from_tree(tree["eraser"]), coding, first, tree["units"])
        else:
            network = Encoder.from_tree(tree)
        encoder = FittedEncoder(network, coding, reader, standardiser)
        if stored.get("outcome"):
            encoder.outcome, encoder.target = stored["outcome"], stored["target"]
            encoder.fingerprint = Fingerprint(**stored["fingerprint"])
            encoder.moments = Moments(**stored["moments"])
        return encoder
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
