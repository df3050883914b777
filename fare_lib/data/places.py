"""Where the data sets are: in the package, or under ``FARE_DATA``."""

import os
from pathlib import Path

#: The data that come with the library.
SAMPLE = Path(__file__).parent / "sample"


def data_folders(*names: str) -> list[Path]:
    """Return the folders of ``FARE_DATA`` with these names, in any case, and then that itself."""
    if not (named := os.environ.get("FARE_DATA")):
        return []
    if not (root := Path(named).expanduser()).is_dir():
        raise FileNotFoundError(f"FARE_DATA is {named!r}, which is not a folder")
    return [*(path for path in sorted(root.iterdir()) if path.name.lower() in names), root]


def not_found(title: str, name: str, advice: str) -> FileNotFoundError:
    """Say where a data set was looked for, and then how to get it, unless it lies close by."""
    if not (folders := data_folders(name)):
        return FileNotFoundError(f"FARE_DATA is not set, so {title} cannot be found. {advice}")
    root = folders[-1]
    places = f"{title} is in neither {folders[0] if folders[1:] else root / name} nor {root}."
    nearby = [*root.glob("*/*/"), *root.absolute().parent.glob("*/")]
    for folder in sorted(nearby):
        if folder.name.lower() == name and not any(map(folder.samefile, folders)):
            advice = f"There is a folder {folder}, so try setting FARE_DATA to {folder.parent}."
            break
    return FileNotFoundError(f"{places} {advice}")
