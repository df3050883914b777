"""Comparisons of runs: your own, the book's stored ones, and the papers' tables."""

from fare_lib.records import load_study, write_study
from fare_lib.studies.comparing import Comparison, compare
from fare_lib.studies.stored import (
    chapter_rows,
    stored_file,
    stored_studies,
    study_records,
    study_runs,
)

__all__ = [
    "Comparison", "chapter_rows", "compare", "load_study", "stored_file", "stored_studies",
    "study_records", "study_runs", "write_study",
]  # fmt: skip
