"""New rows, read by the types that a fit stored, whichever other rows come with them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fare_lib.tables.cells import category_key, is_number
from fare_lib.tables.coding import MOST_CATEGORIES, WILDEST, CategoryCoding, ColumnCoding
from fare_lib.tables.columns import as_numbers, category_codes, find_column
from fare_lib.tables.files import Cells
from fare_lib.tables.notes import Note, notes_on
from fare_lib.tables.read import guess_cells


def match_columns(
    stored: Sequence[ColumnCoding], cells: Cells, decimal: str | None
) -> tuple[pd.DataFrame, list[Note]]:
    """Return a coding's columns, named and spelled as in training, and notes on what is new."""
    written = cells.table
    sources = [find_column(written, coded.name) for coded in stored]
    pairs = dict(zip(sources, stored, strict=True))
    fitted = {source: coded.notation or {} for source, coded in pairs.items()}
    if cells.separator is None:  # a file's other columns stay, as they may show the decimal mark
        cells = Cells(written[sources])
    table = guess_cells(cells, decimal=decimal, fitted=fitted)
    # Dropped rows and guessed decimal marks change the result. Respelled cells do not.
    notes = [note for note in notes_on(sources, table) if note.kind in ("layout", "number")]
    matched = {}
    for source, coded in pairs.items():
        name, column = coded.name, table[source].rename(coded.name)
        said = _check_unit(column, table.attrs["notation"].get(source, {}).get("unit", ""), coded)
        if isinstance(coded, CategoryCoding):
            matched[name] = _respelled(column, written[source], coded, said)
        else:
            matched[name] = values = pd.Series(as_numbers(column))
            if values.hasnans and not coded.blanks:
                said.append(f"{values.isna().sum():,} blanks count as the mean")
            if ((values - coded.mean).abs() > WILDEST * coded.scale).mean() > 0.5:
                said.append("is far outside its training range; check its units")
        notes += [Note(text, "type", name) for text in said]
    return pd.DataFrame(matched), notes


def _check_unit(column: pd.Series, unit: str, coded: ColumnCoding) -> list[str]:
    """Refuse another currency, and what may be a fraction where the other side has per cent."""
    was = (coded.notation or {}).get("unit", unit)
    if unit == was or column.dtype.kind not in "iuf" or not column.abs().max() > 0:
        return []
    change = f"its numbers had {was or 'no sign'} in training, and now have {unit or 'no sign'}"
    bare = column[column != 0].abs().median() if was else abs(getattr(coded, "mean", 0))
    if (unit and was) or ("%" in (unit, was) and bare <= 1):
        raise ValueError(f"column {column.name!r}: {change}; write them as they were then")
    return [f"{change}; they were taken to be on one scale"] if "%" in (unit, was) else []


def _respelled(
    column: pd.Series, written: pd.Series, coded: CategoryCoding, said: list[str]
) -> pd.Series:
    known, by_key = coded.categories, defaultdict(list)
    for text in known:
        by_key[category_key(text)].append(text)
    cells = written.to_numpy(object)
    exact = np.array([isinstance(cell, str) and cell in known for cell in cells])
    codes, texts = category_codes(column.astype(object).mask(exact))
    for code, text in enumerate(texts):
        texts[code], *others = alike = by_key.get(category_key(text), [text])
        if others:
            raise ValueError(f"column {column.name!r}: {text!r} could be any of {alike}")
    unknown = [code for code, text in enumerate(texts) if text not in known]
    count = np.isin(codes, unknown).sum()
    is_full = len(known) == MOST_CATEGORIES
    if is_full:  # then some rare values are expected, though not in every row
        is_surprising = len(unknown) == len(texts) and not exact.any()
    else:
        is_surprising = count > 2 * coded.rare * len(column)
    if not (texts or exact.any()):
        said.append("is blank in every row")
    elif unknown and is_surprising:
        value = texts[unknown[0]]
        said.append(
            f"{count:,} rows hold a value {'rare or ' if is_full or coded.rare else ''}not seen in "
            f"training, such as {value!r}; it counts as "
            + ("an amount" if coded.amount and is_number(value) else "a blank")
        )
    return pd.Series(np.where(exact, cells, np.array([*texts, None], dtype=object)[codes]))
