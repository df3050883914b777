"""Words for how large a set of runs was, and where it ran, taken from its records."""

import re
import statistics
from collections.abc import Iterable

from fare_lib.records import Record


def duration(seconds: float) -> str:
    """Write a time to the precision that an estimate deserves.

    >>> [duration(seconds) for seconds in (0.021, 45, 600, 9000, 400_000)]
    ['21 ms', '45 s', '10 min', '2.5 h', '4.6 days']
    """
    units = [(2 * 86400, 86400, "days"), (5400, 3600, "h"), (120, 60, "min"), (1, 1, "s")]
    size, unit = next(((s, unit) for least, s, unit in units if seconds >= least), (1e-3, "ms"))
    return f"{seconds / size:,.{int(0 < seconds / size < 9.95)}f} {unit}" if seconds else "0 s"


def counted(values: Iterable[int], noun: str) -> str:
    """Write a count, or the range of several.

    >>> counted([1], "seed"), counted([3, 1], "seed"), counted([20_000] * 2, "face")
    ('1 seed', '1 to 3 seeds', '20,000 faces')
    """
    ordered = sorted(values)
    ends = dict.fromkeys([ordered[0], ordered[-1]])
    return f"{' to '.join(f'{end:,}' for end in ends)} {noun if ordered[-1] == 1 else noun + 's'}"


def describe_runs(rows: Iterable[list[Record]], noun: str) -> str:
    """Say, in sentences, what a table's rows were trained and scored on, how often and where.

    Args:
        rows: Each row's records, one for each seed.
        noun: What one sample is, such as ``"face"``.
    """
    rows = list(rows)
    records = [record for row in rows for record in row]
    trained = [record for record in records if _epochs(record)] or records
    sizes = [[part["rows"] for part in record["data"].values()] for record in records]
    epochs = counted(map(_epochs, trained), "epoch")
    text = (
        f"Each row has {counted(map(len, rows), 'seed')}. A run trained for {epochs} on "
        f"{counted((size[0] for size in sizes), noun)}, and was scored on "
        f"{counted((size[1] for size in sizes), f'other {noun}')}."
    )
    for place in dict.fromkeys(map(_hardware, records)):
        own = [record for record in trained if _hardware(record) == place]
        count = sum(_hardware(record) == place for record in records)
        text += f" {counted([count], 'run')} used {place}"
        # On a shared processor, only the run's own time says anything. A resumed run saw a part.
        on_cpu = "processor" in place
        clock, unit = ("cpu_seconds", " of processor time") if on_cpu else ("seconds", "")
        times = [record["time"][clock] for record in own if not record["time"]["resumed"]]
        if times:
            which = "it" if count == 1 else "the median one"
            text += f", where {which} took {duration(statistics.median(times))}{unit}"
        text += "."
    return text


def _epochs(record: Record) -> int:
    return record["settings"]["schedule"]["epochs"]


def _hardware(record: Record) -> str:
    hardware = record["hardware"]
    if hardware["device"] == "cpu":
        name = re.sub(r"\(R\)|\(TM\)| Processor| CPU| @.*", "", hardware["processor"])
        return f"a {hardware['cores']}-core {name} processor"
    return f"{counted([hardware['devices']], 'GPU')} ({hardware['device']})"
