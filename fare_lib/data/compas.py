"""ProPublica's COMPAS table (Angwin et al., 2016). It has no licence, so the reader supplies it."""

from functools import lru_cache
from pathlib import Path

import pandas as pd
import torch

from fare_lib.checks import check_choice
from fare_lib.data.places import data_folders, not_found
from fare_lib.numerics import seeded
from fare_lib.tables.cells import parse_number, spelling_key
from fare_lib.tables.columns import find_column
from fare_lib.tables.read import read_table

FILE = "compas-scores-two-years.csv"
ADVICE = (
    f"Get {FILE} from https://github.com/propublica/compas-analysis, put it in a folder "
    "DIR/compas, and set FARE_DATA to DIR."
)
LABEL = "two_year_recid"
COUNTS = ("age", "priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count")
_FILTERED_ON = ("days_b_screening_arrest", "is_recid", "score_text")
#: What the file's columns hold. Anything else would be counted silently in some group or category.
_WORDS = {
    "race": ("African-American", "Asian", "Caucasian", "Hispanic", "Native American", "Other"),
    "sex": ("Female", "Male"),
    "c_charge_degree": ("F", "M", "O"),
    "score_text": ("Low", "Medium", "High"),
}
_RANGES = dict.fromkeys(COUNTS, (0, 150))
_RANGES |= {LABEL: (0, 1), "is_recid": (-1, 1), "days_b_screening_arrest": (-99_999, 99_999)}
_MAY_BE_BLANK = ("days_b_screening_arrest", "score_text")  # the filter drops those rows


def load_compas(split: str, *, root: str | Path | None = None) -> pd.DataFrame:
    """Return the ``train`` or ``test`` rows: a fixed random four fifths, and the rest.

    ProPublica's filter keeps 6,172 of the 7,214 people: those who were screened within 30 days
    of an arrest that was not for an ordinary traffic offence, and who have a case and a score.

    Args:
        root: The folder that holds the file, by default ``compas`` in ``FARE_DATA``.
    """
    check_choice("split", split, ("train", "test"))
    folders = [Path(root).expanduser()] if root else data_folders("compas")
    if not (path := next((f / FILE for f in folders if (f / FILE).is_file()), None)):
        if root:
            raise FileNotFoundError(f"COMPAS is not in {folders[0]}. {ADVICE}")
        raise not_found("COMPAS", "compas", ADVICE)
    table = _read(path, path.stat().st_mtime_ns)
    order, cut = torch.randperm(len(table), generator=seeded(0)).numpy(), len(table) * 4 // 5
    return table.iloc[order[:cut] if split == "train" else order[cut:]].reset_index(drop=True)


@lru_cache(maxsize=1)
def _read(path: Path, modified: int) -> pd.DataFrame:
    # The numbers that we use are whole, so a wrong decimal mark in one of them is caught below.
    whole = read_table(path, decimal=".")
    try:
        names = [*COUNTS, "c_charge_degree", "c_charge_desc", "race", "sex", LABEL, *_FILTERED_ON]
        table = pd.DataFrame({name: _checked(name, whole) for name in names})
    except ValueError as error:
        raise ValueError(f"{path} is not ProPublica's table: {error}. {ADVICE}") from None
    kept = (table["days_b_screening_arrest"].abs() <= 30) & (table["is_recid"] != -1)
    kept &= (table["c_charge_degree"] != "O") & table["score_text"].notna()
    return table[kept].drop(columns=list(_FILTERED_ON))


def _checked(name: str, table: pd.DataFrame) -> pd.Series:
    """Return a column in ProPublica's spelling, or name the first cell that cannot be theirs."""
    cells = table[find_column(table, name)]
    if name in _WORDS:
        spellings = {spelling_key(word): word for word in _WORDS[name]}
        column = cells.map({cell: spellings.get(spelling_key(str(cell))) for cell in set(cells)})
        good, wanted = column.notna(), f"one of {', '.join(_WORDS[name])}"
    elif name in _RANGES:
        low, high = _RANGES[name]
        numeric = cells.dtype.kind in "if"
        column = cells if numeric else cells.map(lambda cell: parse_number(str(cell))).astype(float)
        good = column.between(low, high) & (column % 1 == 0)
        wanted = f"whole numbers from {low} to {high}"
    else:
        return cells
    if name in _MAY_BE_BLANK:
        good |= cells.isna()
    if not good.all():
        row = int(good.argmin())
        found = "is blank" if pd.isna(cells[row]) else f"holds {str(cells[row])!r}"
        raise ValueError(f"column {name!r} must hold {wanted}, but data row {row + 1} {found}")
    return column
