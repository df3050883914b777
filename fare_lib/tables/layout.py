"""Finding the table in a text file: its encoding, its separator and its header."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from charset_normalizer import from_bytes

from fare_lib.tables.cells import BLANK_NUMBERS, is_number, spelling_key
from fare_lib.tables.notes import Note

#: The header is judged from this many rows, and the separator from this many.
SAMPLE, SNIFFED = 200, 10
#: In a tie the earlier one wins, since commas also turn up inside names and numbers.
SEPARATORS = "\t;,|"


class Row(NamedTuple):
    """A row's cells, without the spaces around them, and the line on which it starts."""

    line: int
    cells: list[str]


def decode(raw: bytes, notes: list[Note], encoding: str | None = None) -> str:
    """Return the text, in the ``encoding`` given or else in the one that is detected."""
    advice = 'give its encoding, as in --encoding gbk (encoding=), or save it as "CSV UTF-8"'
    try:  # JSON's rule tells the forms of Unicode apart by their first bytes
        return raw.decode(encoding or json.detect_encoding(raw)).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        if encoding:
            raise ValueError(f"it cannot be read as {encoding} ({error}); {advice}") from None
    # Unicode is not offered: the detector would take UTF-8 with signs such as €5 for Windows-1252.
    western = from_bytes(raw, cp_isolation=["cp1252"], preemptive_behaviour=False).best()
    word = re.search(r"\w{,9}[^\0-\x7f]+\w{,9}", str(western or ""))
    if word is None:
        raise ValueError(f"it is not Unicode or Western European text; {advice}")
    notes.append(Note(f"read the file as Windows-1252; if {word[0]!r} looks wrong, {advice}"))
    return str(western)


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield every row, empty ones too."""
    if separator == " ":
        text = re.sub(r" +(?=[\r\n]|$)", "", text)
    elif separator != "\t":  # the csv module takes a space after a closing quote for an error
        text = re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', text)
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"the row on line {line} has a stray quotation mark or an overlong cell ({error})"
        ) from None


def find_separator(text: str) -> str:
    """Return a tab, a semicolon, a comma, a bar or a space. One column is given a comma."""
    stated = re.match(rf'"?sep=([{SEPARATORS}])', text, re.IGNORECASE)
    if stated:
        return stated[1]
    unquoted = re.sub('"[^"]*"|[\'"]', "x", text[: 2**22])
    lines = list(filter(None, unquoted.splitlines()))[:SAMPLE]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    if any(separator in unquoted for separator in SEPARATORS):
        for titles in range(len(lines) // 2 + 1):  # it fails until they are left out
            with suppress(csv.Error):
                return sniffer.sniff("\n".join(lines[titles:][:SNIFFED]), SEPARATORS).delimiter
    # Names and units have spaces too, so these part only rows that are mostly numbers.
    words = " ".join(lines).split()
    has_columns = len(words) > 2.5 * len(lines)
    return " " if has_columns and sum(map(is_number, words)) >= len(words) / 2 else ","


def find_header(rows: list[Row], *, wanted: int | None = None) -> int:
    """Return the index of the row that names the columns, past any title or export details.

    ``wanted``, the number of samples, decides where two rows could both be the header.
    """
    filled = list(islice(((i, row) for i, row in enumerate(rows) if any(row.cells)), SAMPLE))
    if len(filled) < 2:
        raise ValueError("it needs a row of column names and at least one row of data")
    body = [row.cells for _, row in filled[len(filled) // 2 :]]
    used = {column for cells in body for column, cell in enumerate(cells) if cell}
    known = _Columns([row.cells for _, row in filled], used)

    def names(row: Row) -> int:  # pandas leaves the first column, its index, without a name
        unnamed_index = not row.cells[0] and 0 in used
        return len({spelling_key(cell) for cell in row.cells if cell}) + unnamed_index

    def width(row: Row) -> int:
        return sum(map(bool, row.cells)) + (not row.cells[0] and 0 in used)

    start = next((k for k, (_, row) in enumerate(filled) if width(row) > len(used) / 2), 0)
    index, header = filled[start]
    for next_index, row in filled[start + 1 : -1]:
        numbers, words = known.matches(row.cells)
        if any(numbers + words) or not numbers + words:
            break
        set_apart = next_index > index + 1 and any(rows[next_index + 1].cells)  # not double-spaced
        if names(row) < len(used) or not (set_apart or names(header) < len(used)):
            if not numbers:
                break
            raise ValueError(
                f"line {row.line} ({preview(row)}) has words where numbers belong, like a row of "
                f"units or a second header after line {header.line}; keep one row of column names"
            )
        # A title, or names of groups, above the header? Or the header above an unusual sample?
        unlike_names = width(header) < len(used) or any(known.matches(header.cells)[0])
        is_title = len(header.cells) <= max(used) or (numbers and (unlike_names or not set_apart))
        if not is_title and _is_sample(row, header, rows[next_index + 1 :], wanted):
            break
        index, header = next_index, row

    numbers, words = known.matches(header.cells)
    digits = [int(cell) for cell in header.cells if re.fullmatch("[0-9]{1,4}", cell)]
    counting = len(digits) == len(numbers) > 0 and all(b == a + 1 for a, b in pairwise(digits))
    counting = counting and (digits[0] == 0 or len(digits) > 1) and not any(words)
    if numbers + words and all(numbers) and 2 * sum(words) >= len(words) and not counting:
        raise ValueError(
            f"line {header.line} ({preview(header)}) looks like data, not column names; "
            "the table must begin with a row that has a name for every column"
        )
    return index


def _is_sample(row: Row, above: Row, below: list[Row], wanted: int | None) -> bool:
    """Say whether ``row`` is data or the header, when the row ``above`` could be the header too."""
    filled = [other for other in below if any(other.cells)]
    if any(a and a == b for other in filled for a, b in zip(row.cells, other.cells, strict=False)):
        return True  # names do not come back as values
    if wanted == len(filled):
        return False
    if wanted == len(filled) + 1 and filled[-1] is below[len(filled) - 1]:  # and none is empty
        return True
    raise ValueError(
        f"line {above.line} ({preview(above)}) and line {row.line} ({preview(row)}) could both be "
        "the header; delete the first if it is a title, or else leave no empty row between them "
        "and give each column a name of its own"
    )


def preview(row: Row) -> str:
    """Quote the start of a row, for a message."""
    return repr(", ".join(cell for cell in row.cells if cell)[:50])


class _Columns:
    """What the columns hold, as far as that tells a row of data from a row of names."""

    def __init__(self, rows: list[list[str]], used: set[int]) -> None:
        self.numeric: list[int] = []
        self.categories: dict[int, Counter[str]] = {}
        for column in sorted(used)[:100]:
            keys = [spelling_key(cells[column]) for cells in rows if column < len(cells)]
            later = [key for key in keys[len(keys) // 2 :] if key not in BLANK_NUMBERS]
            if later and sum(map(is_number, later)) >= 0.8 * len(later):
                self.numeric.append(column)
            elif later and len(set(later)) <= len(later) / 2:
                self.categories[column] = Counter(keys)

    def matches(self, cells: list[str]) -> tuple[list[bool], list[bool]]:
        """Say which cells are numbers among numbers, and which are categories seen elsewhere."""
        keys = {
            i: key for i, key in enumerate(map(spelling_key, cells)) if key not in BLANK_NUMBERS
        }
        numbers = [is_number(keys[i]) for i in self.numeric if i in keys]
        return numbers, [seen[keys[i]] > 1 for i, seen in self.categories.items() if i in keys]
