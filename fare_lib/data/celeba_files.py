"""Find CelebA in the official or Kaggle's layout, zipped or not, and read its tables."""

import hashlib
import lzma
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from fare_lib.checks import check_choice
from fare_lib.data.places import SAMPLE, data_folders, not_found
from fare_lib.tables import layout

ADVICE = (
    "CelebA is for non-commercial research, and is not downloaded for you. Get the archive at "
    "https://www.kaggle.com/datasets/jessicali9530/celeba-dataset, or img_align_celeba.zip, "
    "list_attr_celeba.txt and list_eval_partition.txt from its authors at "
    "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html (whose drive is often over its quota). "
    "Put it in a folder DIR/celeba, zipped or not, and set FARE_DATA to DIR."
)
PARTITIONS = ("train", "valid", "test")
#: The names of the 29,175 images behind the book's records.
BOOK_NAMES = SAMPLE / "celeba-subset.txt.xz"
#: The official download also holds unaligned images under the same names.
OTHER_IMAGES = {"img_celeba", "img_align_celeba_png", "__MACOSX"}


@dataclass(frozen=True)
class StoredFile:
    """A file on disk, or a ``member`` of the zip archive at ``path``."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)


class CelebAFiles:
    """An index of the files under ``root``, by default the ``celeba`` folder of ``FARE_DATA``.

    Attributes:
        book_subset: Whether ``FARE_CELEBA`` asks for the faces behind the book's records alone.
    """

    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root) if root else find_celeba()
        choice = os.environ.get("FARE_CELEBA") or "all"
        check_choice("FARE_CELEBA", choice, ("all", "book"))
        self.book_subset = choice == "book"
        self._files: dict[str, StoredFile] = {}
        self._archives: dict[Path, zipfile.ZipFile] = {}
        self._damaged: list[Path] = []
        for folder, folders, names in os.walk(self.root, followlinks=True):
            folders[:] = sorted(set(folders) - OTHER_IMAGES)
            for name in sorted(names):
                self._add(Path(folder, name))

    def _add(self, path: Path) -> None:
        if path.name.startswith("._") or path.stem in OTHER_IMAGES:
            return
        if path.suffix.lower() != ".zip":
            self._files[path.name.lower()] = StoredFile(path)
            return
        try:
            self._archives[path] = zipfile.ZipFile(path)
        except zipfile.BadZipFile:  # this matters only if a file turns out to be missing
            self._damaged.append(path)
            return
        for member in map(PurePosixPath, self._archives[path].namelist()):
            if OTHER_IMAGES.isdisjoint(member.parts):  # an unzipped copy wins
                self._files.setdefault(member.name.lower(), StoredFile(path, str(member)))

    def close(self) -> None:
        """Close the archives."""
        for archive in self._archives.values():
            archive.close()

    def locate(self, *names: str) -> StoredFile:
        """Return the first of ``names`` that exists."""
        for name in names:
            if name.lower() in self._files:
                return self._files[name.lower()]
        missing = f"{' or '.join(names)} is missing from {self.root}"
        if self._damaged:
            raise ValueError(f"{self._damaged[0]} is damaged or cut short, and {missing}. {ADVICE}")
        raise FileNotFoundError(f"{missing}. {ADVICE}")

    def read(self, file: StoredFile) -> bytes:
        """Return a file's content."""
        if file.member is None:
            return file.path.read_bytes()
        try:
            return self._archives[file.path].read(file.member)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{file} is damaged ({error}). {ADVICE}") from None

    def signature(self, names: list[str]) -> str:
        """Hash the images' names and sizes, so that a cache follows its source."""
        digest = hashlib.sha256()
        for name in names:
            file = self.locate(name)
            if file.member:
                size = self._archives[file.path].getinfo(file.member).file_size
            else:
                size = file.path.stat().st_size
            digest.update(f"{name} {size}\n".encode())
        return digest.hexdigest()[:16]

    def table(self) -> pd.DataFrame:
        """Return the attributes as 0 and 1, and ``partition``, indexed by image name in order."""
        file, (header, *rows) = self._rows("list_attr_celeba")
        if len(header) == 1 and header[0].isdigit() and rows:  # the official file counts its rows
            header, *rows = rows
        if not rows or "." in header[0]:
            raise ValueError(f"{file} has no row of attribute names, or no images. {ADVICE}")
        names = header[1:] if len(header) == len(rows[0]) else header
        attributes = _frame(file, rows, names, ("-1", "0", "1"))
        if attributes.eq(0).any(axis=None) and attributes.eq(-1).any(axis=None):
            raise ValueError(f"{file} holds -1, 0 and 1; code attributes as -1/1 or as 0/1")

        file, rows = self._rows("list_eval_partition")
        rows = rows if "." in rows[0][0] else rows[1:]
        partition = _frame(file, rows, ["partition"], ("0", "1", "2"))
        if len(unmatched := attributes.index.symmetric_difference(partition.index)):
            raise ValueError(
                f"{file} and the attribute table list different images: {len(unmatched):,} are "
                f"in only one, first {unmatched[0]}. One may be cut short. {ADVICE}"
            )
        table = attributes.clip(lower=0).join(partition).sort_index()
        if not self.book_subset:
            return table
        names = pd.Index(lzma.decompress(BOOK_NAMES.read_bytes()).decode().split())
        if len(absent := names.difference(table.index)):
            raise ValueError(
                f"FARE_CELEBA=book needs {len(names):,} images, and {file} lacks {len(absent):,} "
                f"of them, first {absent[0]}. {ADVICE}"
            )
        return table.loc[names]

    def _rows(self, stem: str) -> tuple[StoredFile, list[list[str]]]:
        file = self.locate(f"{stem}.txt", f"{stem}.csv")
        try:
            text = layout.decode(self.read(file), [])
            separator = layout.find_separator(text)
            separator = separator if separator in text else " "
            cells = (row.cells for row in layout.split_rows(text, separator))
            rows = [list(filter(None, row)) for row in cells if any(row) and row[0] != "sep="]
        except ValueError as error:
            raise ValueError(f"{file} is damaged: {error}. {ADVICE}") from None
        if not rows:
            raise ValueError(f"{file} is empty. {ADVICE}")
        return file, rows


def _frame(
    file: StoredFile, rows: list[list[str]], columns: list[str], allowed: tuple[str, ...]
) -> pd.DataFrame:
    for row in rows:
        if len(row) != len(columns) + 1 or not set(row[1:]) <= set(allowed):
            raise ValueError(
                f"{file} is damaged in the row of {row[0][:40]!r}: expected {len(columns)} "
                f"value(s) from {', '.join(allowed)}. {ADVICE}"
            )
    index = [row[0].lower() for row in rows]
    frame = pd.DataFrame([row[1:] for row in rows], index=index, columns=columns).astype("int8")
    for kind, names in (("image", frame.index), ("column", frame.columns)):
        if names.has_duplicates:
            raise ValueError(f"{file} lists the {kind} {names[names.duplicated()][0]} twice")
    return frame


def find_celeba() -> Path:
    """Return the folder that holds CelebA, in ``FARE_DATA`` or itself, or say how to get it."""
    known_as = ("celeba", "celeba-dataset")
    folders = data_folders(*known_as)
    for folder in filter(Path.is_dir, folders and [*folders, *sorted(folders[-1].iterdir())]):
        # Under any other name, such as Kaggle's "archive", it is known by its attribute table.
        names = [path.name for path in (*folder.glob("list_*"), *folder.glob("Anno/list_*"))]
        for path in filter(zipfile.is_zipfile, folder.glob("*.zip")):
            with zipfile.ZipFile(path) as archive:
                names += archive.namelist()
        if folder.name.lower() in known_as or any("list_attr_celeba." in name for name in names):
            return folder
    raise not_found("CelebA", "celeba", ADVICE)
