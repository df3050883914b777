"""The papers' own tables at the ``paper`` preset: their rows by name, and which to run first."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fare_lib.experiments import Settings, preset_settings
from fare_lib.experiments.settings import METHOD_VERSIONS
from fare_lib.records import Record, fingerprints, load_records
from fare_lib.weightings import KERNELS

Changes = dict[str, Any]
SEEDS = range(3)
#: Where ``fare reproduce`` keeps its records, and where the chapters look for them.
RERUN = Path("runs", "rerun")
#: The share of attributes that Table 4's methods for partial labels are shown.
KNOWN = 0.05
#: What Chai and Wang's script specifies. Its ResNet-50 and 500 epochs are left at ours.
CHAI_WANG: Changes = {"size": 64, "colour_strength": 0.5, "blur": False, "score_every": None}
CHAI_WANG |= {"optimizer": "adam", "learning_rate": 1e-3, "warmup": 0.0}


def tables_1_and_3() -> dict[str, Settings]:
    """The control, Table 1's methods, and Table 3's other way to be sparse."""
    methods = ("untrained", "infonce", "fair-infonce", "cclk", "fare", "sparse-fare")
    rows = {name: preset_settings("colormnist", name, "paper") for name in methods}
    return rows | {"sparse-fare, intra": rows["sparse-fare"].changed(adjacent=False)}


def table_2() -> dict[str, Settings]:
    """The main comparison first, then the control, then CCLK's other kernels."""
    methods = ("infonce", "fare", "sparse-fare", "kde-fare")
    rows = {name: preset_settings("celeba", name, "paper") for name in methods}
    kernels = {f"cclk, {k}": preset_settings("celeba", "cclk", "paper", kernel=k) for k in KERNELS}
    rows["cclk, cosine"] = kernels["cclk, cosine"]
    rows["untrained"] = preset_settings("celeba", "untrained", "paper")
    return rows | kernels


def table_4() -> dict[str, Settings]:
    """The rows that are not Table 2's, untuned. FairCL needs an image editor, and is left out."""
    guessing = {"Group DRO": "group-dro", "FSCL": "fscl", "VFAE": "vfae", "GRL": "infonce"}
    rows = {}
    for name, method in guessing.items():
        changes = {"guess_groups": True, "adversary_weight": float(name == "GRL")}
        rows[f"CGL + {name}"] = preset_settings("celeba", method, "paper", known=KNOWN, **changes)
    missing = preset_settings("celeba", "kde-fare", "paper", known=KNOWN, missing=True)
    return rows | {"kde-fare, missing": missing}


def chai_wang_table(target: str | None, protected: str, wrong: str) -> dict[str, Settings]:
    """Return the rows of Table 5 or 6, untuned, and the control."""
    shared = CHAI_WANG | {"target": target, "protected": protected}
    # Their script labels 16% of all rows, which is a fifth of those outside the test set.
    plain: Changes = {"labelled": 0.2, "temperature": 0.5}
    rows: dict[str, Changes] = {
        "infonce": plain,
        "reweighting": plain | {"method": "infonce", "top_k": 0.5},
        "untrained": plain,
        **dict.fromkeys(("supervised", "chi-square-dro", "arl", "hardt", "tac"), {}),
        **{f"{name}, wrong": {"method": name, "assumed": wrong} for name in ("hardt", "tac")},
    }
    return {
        name: preset_settings("celeba", own.get("method", name), "paper").changed(**shared | own)
        for name, own in rows.items()
    }


@dataclass(frozen=True)
class Table:
    """A study that stands for a table of one of the papers.

    Attributes:
        rows: Returns each row's settings at seed 0, the most telling first.
        is_main: Every seed of the main tables is run before any other table.
    """

    title: str
    rows: Callable[[], dict[str, Settings]]
    is_main: bool = False

    def runs(self) -> list[tuple[str, Settings]]:
        """Return every run with its row's name, seed by seed."""
        rows = self.rows()
        return [(name, run.changed(seed=seed)) for seed in SEEDS for name, run in rows.items()]


TABLES = {
    "celeba-paper": Table("Table 2 and Figure 3", table_2, is_main=True),
    "paper-test": Table("Tables 1 and 3", tables_1_and_3, is_main=True),
    "partial-paper": Table("Table 4", table_4),
    "table5-paper": Table(
        "Chai and Wang's Table 5", lambda: chai_wang_table(None, "Male", wrong="Young")
    ),
    "table6-paper": Table(
        "Chai and Wang's Table 6", lambda: chai_wang_table("Male", "Young", wrong="Smiling")
    ),
}


def table_records(study: str, *roots: str | Path) -> dict[str, list[Record]]:
    """Return the records that a table has so far, by row and in the order of their seeds.

    They all come from the same data, and have the same ``changes`` to the table's settings.
    Unchanged runs are preferred, then the earliest of ``roots``, and then the largest number.
    Later roots only fill gaps.
    """
    alike: dict[tuple[object, ...], dict[tuple[str, int], Record]] = {}
    first_root: dict[tuple[object, ...], int] = {}
    for number, root in enumerate(roots):
        for name, record in _records_by_row(study, Path(root)):
            kind = json.dumps(record.get("changes") or {}, sort_keys=True), fingerprints(record)
            alike.setdefault(kind, {}).setdefault((name, record["settings"]["seed"]), record)
            first_root.setdefault(kind, number)

    def rank(kind: tuple[object, ...]) -> tuple[int, ...]:
        records = list(alike[kind].values())
        only_controls = not any(record["settings"]["schedule"]["epochs"] for record in records)
        return only_controls, bool(records[0].get("changes")), first_root[kind], -len(records)

    found = alike[min(alike, key=rank)] if alike else {}
    rows = {
        name: [found[row, seed] for row, seed in sorted(found) if row == name]
        for name in TABLES[study].rows()
    }
    return {name: records for name, records in rows.items() if records}


def _records_by_row(study: str, root: Path) -> Iterator[tuple[str, Record]]:
    names = {run.key: name for name, run in TABLES[study].runs()}
    places = [path for path in (root / study, root / f"{study}.jsonl") if path.exists()]
    for record in (record for path in places for record in load_records(path)):
        is_current = record["method_version"] == METHOD_VERSIONS.get(record["settings"]["method"])
        if record.get("changes") and record.get("row") in names.values() and is_current:
            yield record["row"], record
        if record["key"] in names:  # even after changes, such as the epochs of the control
            unchanged = record | {"changes": {}} if record.get("changes") else record
            yield names[record["key"]], unchanged
