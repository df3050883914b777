"""A study's file of records, from which finished runs are read and not repeated."""

from collections.abc import Callable
from pathlib import Path

from fare_lib.files import stamp
from fare_lib.records import Record, load_study, write_study


class Stored:
    """The records of one ``kind`` in a file. With ``train``, those that it lacks are added."""

    def __init__(self, path: str | Path, kind: str, *, train: bool) -> None:
        self.path, self.kind, self.train = Path(path), kind, train
        records = load_study(path, kind) if self.path.exists() else []
        self.records = {(record["row"], record["seed"]): record for record in records}

    def get(self, row: str, seed: int, run: Callable[[], Record]) -> Record:
        """Return a run's record. ``run`` makes it, if it is missing."""
        if (row, seed) not in self.records:
            if not self.train:
                raise LookupError(f"{self.path} lacks seed {seed} of {row!r}; pass train=True")
            self.records[row, seed] = stamp(self.kind) | {"row": row, "seed": seed} | run()
            write_study(self.path, self.records.values())
        return self.records[row, seed]
