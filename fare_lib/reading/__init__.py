"""From a user's table, array or folder of images to typed columns, with notes on each guess.

Only the cells of a text file or a spreadsheet are guessed at. Typed data are taken as they are.
"""

from fare_lib.reading.vectors import read_embeddings
from fare_lib.tables.columns import column_types, find_column
from fare_lib.tables.notes import Note
from fare_lib.tables.read import read_table, tidy_table

__all__ = ["Note", "column_types", "find_column", "read_embeddings", "read_table", "tidy_table"]
