"""What an audit's first lines single out, and what they advise. The template words it."""

import shlex
from typing import Any

from fare_lib.auditing.findings import Audit, Withheld
from fare_lib.scoring.families import FAMILY_NAMES
from fare_lib.scoring.findings import AttributeLeak, PairLeak, ProbeScore, Reading

_ONLY_FOR_AUDITS = (
    "prediction",
    "predicts",
    "threshold",
    "fail_above",
    "unseen",
    "encoder",
    "inputs",
)


def best_r2(leak: AttributeLeak | PairLeak | Withheld) -> float:
    """Return the better probe's R² for an attribute or a pair, or 0 if it has no score."""
    return 0.0 if isinstance(leak, Withheld) else max(leak.linear.r2, leak.nonlinear.r2)


def best_probe(leak: AttributeLeak) -> tuple[str, ProbeScore]:
    """Return the better probe's name in words, and its score. A near tie goes to the linear one."""
    if leak.linear.r2 > best_r2(leak) - 0.005:
        return FAMILY_NAMES["linear"], leak.linear
    return FAMILY_NAMES[str(leak.nonlinear.family)], leak.nonlinear


def most_exposed(leak: AttributeLeak | Withheld) -> str | None:
    """Name the group that stands out most. Of two groups, only a small one is worth naming."""
    groups = leak.groups or {}
    rows = sum(group.rows for group in groups.values())
    most = rows if len(groups) > 2 else rows / 10
    exposed = [name for name, group in groups.items() if group.exposed and group.rows < most]
    return max(exposed, key=lambda n: (round(groups[n].auc, 6), -groups[n].rows), default=None)


def telling_reading(leak: AttributeLeak | Withheld) -> Reading | None:
    """Return a number's rank, band or code, if it leaks clearly more than the number itself."""
    if leak.verdict != "leaks" or leak.categories or isinstance(leak, Withheld):
        return None
    highest = max((leak.readings or {}).values(), key=lambda reading: reading.r2, default=None)
    return highest if highest and highest.interval[0] > best_r2(leak) else None


def telling_pairs(found: Audit) -> dict[str, float]:
    """Return the R² of each pair that leaks more than either of its attributes."""
    return {
        name: best_r2(pair)
        for name, pair in found.pairs.items()
        if pair.verdict == "leaks"
        and all(best_r2(pair) > best_r2(found.attributes[one]) for one in pair.attributes)
    }


def next_step(found: Audit) -> tuple[str, str]:
    """Advise one thing, and give the command or the call that does it."""
    leaks: list[Any] = [*found.attributes.values(), *found.pairs.values()]
    if found.collapse.collapsed:
        return "check how the embeddings were made, and audit the new ones", audit_again(found)
    if found.near_copies:
        advice = "audit again with each person's rows kept together, by naming their identifier"
        return advice, audit_again(found, person="COLUMN")
    if any(leak.verdict == "leaks" for leak in leaks):
        return "fit an encoder that reduces the leak, and see how much else it loses", _fit(found)
    if not found.outcomes:
        advice = "compare predictions between the groups, by naming the label that you predict"
        return advice, audit_again(found, label="COLUMN")
    if found.outcomes.classifier == "probe":
        advice = "audit your own model, by naming the column that holds its predictions"
        return advice, audit_again(found, prediction="COLUMN")
    return "check the result on another random split", audit_again(found, seed=found.seed + 1)


def audit_again(found: Audit, **changes: str | int) -> str:
    """Write the command or the call that repeats this audit, with these changes."""
    if found.flags is not None:
        files = found.files["embeddings"], found.files["table"]
        return _command(["audit", *files], found.flags | changes)
    arguments = ["h", "..."]
    for flag, value in changes.items():
        name = f"{flag}s" if flag in ("label", "prediction") else flag
        arguments.append(f"{name}={'table[COLUMN]' if value == 'COLUMN' else value}")
    return f"audit({', '.join(arguments)})"


def _fit(found: Audit) -> str:
    if found.flags is not None:
        words = ["fit", found.files["table"], "--embeddings", found.files["embeddings"]]
        shared = {k: v for k, v in found.flags.items() if k not in _ONLY_FOR_AUDITS}
        return _command(words, shared | {"out": "fair"})
    label = f", label={found.outcomes.label!r}" if found.outcomes else ""
    return f"fit(table, embeddings=h, sensitive={list(found.attributes)!r}{label})"


def _command(words: list[str], flags: dict[str, Any]) -> str:
    for name, values in flags.items():
        flag = f"--{name.replace('_', '-')}"
        for value in values if isinstance(values, list) else [values]:
            if value is True:
                words.append(flag)
            elif str(value).startswith("-"):  # apart, it would be taken for a flag
                words.append(f"{flag}={value}")
            else:
                words += [flag, str(value)]
    return shlex.join(["fare", *words])
