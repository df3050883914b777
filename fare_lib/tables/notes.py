"""What the reader tells a user about each guess that it made."""

from collections.abc import Collection
from typing import Literal, Self

import pandas as pd

Kind = Literal["layout", "number", "blank", "spelling", "type"]


class Note(str):
    """A sentence for the user, which a program can sort by its ``kind`` and its ``column``.

    Attributes:
        kind: ``layout`` for the file's encoding, header and rows; ``number`` for a decimal mark;
            ``blank`` or ``spelling`` for words; ``type`` for a column that may be misjudged.
        column: Its name, or None for a note on the whole table.

    >>> note = Note("read '?' as blank", "blank", "job")
    >>> note, note.column
    ("column 'job': read '?' as blank", 'job')
    """

    kind: Kind
    column: str | None

    def __new__(cls, text: str, kind: Kind = "layout", column: str | None = None) -> Self:
        subject = f"column {column!r}{' ' if text.startswith('is ') else ': '}"
        note = super().__new__(cls, text if column is None else subject + text)
        note.kind, note.column = kind, column
        return note


def notes_on(columns: Collection[str], *tables: pd.DataFrame) -> list[Note]:
    """Return the tables' notes, once each, without those on other columns than these."""
    notes = (note for table in tables for note in table.attrs.get("notes", ()))
    wanted = (n for n in notes if isinstance(n, Note) and n.column in (None, *columns))
    return list(dict.fromkeys(wanted))
