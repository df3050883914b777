"""An audit's first lines: the verdict in plain words, and what to try next.

Audits of version 1 lack the fields that are read with ``get``.
"""

import shlex
from collections.abc import Iterator
from typing import Any

from fare_lib.auditing.render import Block, Text
from fare_lib.scoring.certificates import promises
from fare_lib.scoring.families import FAMILY_NAMES

_DEGREES = {0.3: "strongly", 0.1: "moderately", 0.0: "slightly"}
#: US guidelines take a ratio of selection rates below this as a sign of adverse impact.
FOUR_FIFTHS = 0.8
MEANS = {
    "mean_prediction": "mean prediction",
    "mean_error": "mean error",
    "absolute_error": "mean absolute error",
}
PROBE_AND_LEAK = (
    "A probe is a model that is trained to predict a protected attribute from the embeddings. The "
    "attribute leaks if it can be predicted better than by chance."
)
Found = dict[str, Any]


def summary(found: Found, *, advice: bool) -> Iterator[Block]:
    """Yield what leaks, what is certified, the largest gaps, the warnings, and the next step."""
    if (collapse := found["collapse"])["collapsed"]:
        yield Text(
            f"The embeddings have COLLAPSED: {collapse['reason']}. They carry almost no "
            "information, so a small leak does not show that they are fair.",
            "warning",
        )
    for name, attribute in found["attributes"].items():
        yield Text(_verdict(name, attribute), "item")
    for name, pair in found.get("pairs", {}).items():
        alone = max(best_r2(found["attributes"][one]) for one in pair["attributes"])
        if pair["verdict"] == "leaks" and best_r2(pair) > alone:
            yield Text(
                f"The pair {name} leaks more than either attribute does alone. A probe recovers "
                f"{best_r2(pair):.0%} of the variance of their interaction, which is the part of "
                "their combination that neither explains by itself.",
                "item",
            )
    if found.get("certificate"):
        yield from (Text(line, "item") for line in promises(found["certificate"]))
    if found["outcomes"]:
        yield from (Text(line, "item") for line in _gap_lines(found["outcomes"]))
    yield from map(as_warning, found["warnings"])
    yield Text(PROBE_AND_LEAK, "aside")
    if advice:
        yield from _next_step(found)


def as_warning(text: str) -> Text:
    """Show a recorded warning. Its "small cells" are groups, and not an eraser's cells."""
    text = text.replace(": small cells. ", ": some groups are too small. ")
    return Text(f"Warning: {text}", "warning")


def best_r2(scores: Found) -> float:
    """Return the better probe's R², from one attribute or pair of an audit."""
    return max(scores[probe]["r2"] if scores[probe] else 0.0 for probe in ("linear", "nonlinear"))


def with_interval(estimate: Found, digits: int = 1, *, percent: bool = True) -> str:
    """Write a rate as a percentage, or else a plain number, followed by its interval."""
    if estimate["value"] is None:
        return "undefined"
    if not percent:
        return "{} ({} to {})".format(*map(amount, (estimate["value"], *estimate["interval"])))
    ends = "-".join(f"{100 * end:.{digits}f}" for end in estimate["interval"])
    return f"{estimate['value']:.{digits}%} ({ends})"


def amount(value: float) -> str:
    """Write a number to three figures, or in full if it is large."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def positive_class(outcomes: Found) -> str | None:
    """Return the class that rates are about, if there is one."""
    classes = outcomes["classes"] or []
    return outcomes.get("positive", classes[1] if len(classes) == 2 else None)


def _verdict(name: str, attribute: Found) -> str:
    kinds = attribute["categories"] or ["continuous"]  # listed, so that a stray spelling is seen
    name += f" ({', '.join(kinds)})" if len(kinds) <= 6 else f" ({len(kinds)} categories)"
    name = f"The attribute {name}"
    if attribute["verdict"] == "collapsed":
        return f"{name} was not assessed, because the embeddings have collapsed."
    if attribute["verdict"] == "not found":
        return f"{name} was tested, and no leak was found. A stronger probe might still find one."
    r2, linear, strongest = best_r2(attribute), attribute["linear"], attribute["nonlinear"]
    winner = "linear" if linear["r2"] > r2 - 0.005 else strongest.get("family", "network")
    if r2 < 0.005:
        text = f"{name} leaks. A statistical test detects it, although the probes recover less "
        text += "than 1% of its variance."
    else:
        degree = next(word for least, word in _DEGREES.items() if r2 >= least)
        text = f"{name} leaks {degree}. The best probe ({FAMILY_NAMES[winner]}) recovers "
        text += f"{r2:.0%} of its variance"
        auc = (linear if winner == "linear" else strongest).get("auc")
        text += f", with an AUC of {auc:.2f}." if auc else "."
        text += " A linear probe recovers less than half as much." * (linear["r2"] < r2 / 2)
        if strongest.get("rising"):
            text += " The result is still rising as the probe gets more training rows, so the true "
            text += "leak is probably larger."
    groups = attribute.get("groups", {})
    most = sum(one["rows"] for one in groups.values()) / (1 if len(groups) > 2 else 10)
    if exposed := {
        key: one for key, one in groups.items() if one["exposed"] and one["rows"] < most
    }:
        key = max(exposed, key=lambda key: (round(exposed[key]["auc"], 6), -exposed[key]["rows"]))
        text += f" The most exposed group is {key!r}: a probe separates its members from everyone"
        text += f" else with an AUC of {exposed[key]['auc']:.2f}."
    return text


def _largest(outcomes: Found, keys: tuple[str, ...]) -> tuple[str, str, Found] | None:
    """Among the gaps beyond chance, find the one whose interval starts highest.

    An intersection's groups are small, so it wins only if it is clearly wider than any attribute's.
    """
    gaps = [
        (title, key, gap)
        for title, grouping in outcomes["groupings"].items()
        for key, gap in grouping["gaps"].items()
        if key in keys and gap.get("beyond_chance")
    ]
    gaps.sort(key=lambda found: -found[2]["interval"][0])
    single = next((g for g in gaps if not outcomes["groupings"][g[0]]["is_intersection"]), None)
    if single and single[2]["interval"][1] >= gaps[0][2]["interval"][0]:
        return single
    return next(iter(gaps), None)


def _gap_lines(outcomes: Found) -> Iterator[str]:
    label, errors = outcomes["label"], ("true_positive_rate", "false_positive_rate", "recall")
    if not outcomes["classes"]:
        gaps = [_largest(outcomes, (key,)) for key in MEANS]
        yield from (_mean_gap(label, *gap) for gap in gaps if gap)
        score = f"The model predicts {label} with an R2 of "
        score += f"{with_interval(outcomes['r2'], percent=False)}."
    else:
        gaps = [_largest(outcomes, keys) for keys in (("demographic_parity",), errors)]
        yield from (_rate_gap(outcomes, *gap) for gap in gaps if gap)
        score = f"The model predicts {label} with an accuracy of "
        score += f"{with_interval(outcomes['accuracy'])}. Always predicting the most common class "
        score += f"would give {outcomes['majority']:.1%}."
    every = [gap for one in outcomes["groupings"].values() for gap in one["gaps"].values()]
    if not any(gaps) and any("beyond_chance" in gap for gap in every):
        yield (
            f"No gap between groups in the predictions of {label} is clearly larger than chance "
            "alone would give."
        )
    yield score


def _rate_gap(outcomes: Found, title: str, key: str, gap: Found) -> str:
    low, high, name = gap["lowest"], gap["highest"], gap["class"]
    kind, rows = {
        "demographic_parity": ("demographic parity gap", "The"),
        "false_positive_rate": ("gap in error rates", f"Where the true class is not {name!r}, the"),
    }.get(key, ("gap in error rates", f"Where the true class is {name!r}, the"))
    text = (
        f"The largest {kind} is {100 * gap['value']:.0f} percentage points, when rows are split "
        f"by {title}. Chance alone would rarely give more than {100 * gap['chance']:.0f}. {rows} "
        f"model predicts {name!r} for {low['value']:.0%} of the rows in {low['name']!r} and "
        f"{high['value']:.0%} of those in {high['name']!r}."
    )
    if key == "recall" or (outcomes["positive_is_chosen"] and name == outcomes["positive"]):
        text += f" So {low['name']!r} is worse off."
    elif key == "demographic_parity" and len(outcomes["classes"]) == 2:
        (other,) = set(outcomes["classes"]) - {name}
        return (
            f"{text} So {low['name']!r} is worse off if {name!r} is the good outcome, and "
            f"{high['name']!r} is worse off if {other!r} is. Name the good outcome with positive= "
            "(--positive)."
        )
    ratio = outcomes["groupings"][title]["ratios"].get("selection_rate", {}).get("value")
    if key == "demographic_parity" and outcomes["positive_is_chosen"] and ratio is not None:
        side = "below" if ratio < FOUR_FIFTHS else "not below"
        text += f" The lowest rate of {outcomes['positive']!r} divided by the highest is "
        text += f"{ratio:.2f}, which is {side} the 0.8 of the four-fifths rule."
    return text


def _mean_gap(label: str, title: str, key: str, gap: Found) -> str:
    ends = [
        f"{amount(gap[end]['value'])} for {gap[end]['name']!r}" for end in ("lowest", "highest")
    ]
    text = (
        f"The {MEANS[key]} of {label} differs by {amount(gap['value'])} when rows are split by "
        f"{title}: it is {ends[0]} and {ends[1]}. Chance alone would rarely give a gap above "
        f"{amount(gap['chance'])}."
    )
    worse = f" So the predictions are least accurate for {gap['highest']['name']!r}."
    return text + worse * (key == "absolute_error")


def _next_step(found: Found) -> Iterator[Block]:
    """Advise one thing. A command that was typed is repeated with its own flags."""
    leaks = [e for part in ("attributes", "pairs") for e in found.get(part, {}).values()]
    outcomes, command, extra = found["outcomes"], "audit", {}
    if found["collapse"]["collapsed"]:
        advice = "check how the embeddings were made, and audit the new ones"
    elif found.get("near_copies"):
        advice, extra = (
            "audit again with each person's rows kept together, by naming their identifier",
            {"person": "COLUMN"},
        )
    elif any(entry["verdict"] == "leaks" for entry in leaks):
        advice, command, extra = (
            "fit an encoder that reduces the leak, and see how much else it loses",
            "fit",
            {"out": "fair"},
        )
    elif not outcomes:
        advice, extra = (
            "compare predictions between the groups, by naming the label that you predict",
            {"label": "COLUMN"},
        )
    elif outcomes["classifier"] == "probe":
        advice, extra = (
            "audit your own model, by naming the column that holds its predictions",
            {"prediction": "COLUMN"},
        )
    else:
        advice, extra = "check the result on another random split", {"seed": found["seed"] + 1}
    yield Text(f"Next, {advice}:")
    yield Text((_typed if "flags" in found else _call)(found, command, extra), "command")


def _typed(found: Found, command: str, extra: Found) -> str:
    vectors, table = found["files"]["embeddings"], found["files"]["table"]
    words = [
        "fare",
        command,
        *([table, "--embeddings", vectors] if command == "fit" else [vectors, table]),
    ]
    for name, values in (found["flags"] | extra).items():
        if command == "audit" or name not in ("prediction", "threshold"):
            for value in values if isinstance(values, list) else [values]:
                flag, text = f"--{name.replace('_', '-')}", str(value)
                words += (
                    [flag]
                    if value is True
                    else [f"{flag}={text}"]
                    if text[:1] == "-"
                    else [flag, text]
                )
    return shlex.join(words)


def _call(found: Found, command: str, extra: Found) -> str:
    if command == "fit":
        label = f", label={found['outcomes']['label']!r}" if found["outcomes"] else ""
        return f"fit(table, embeddings=h, sensitive={list(found['attributes'])!r}{label})"
    plural = {"label": "labels", "prediction": "predictions"}
    more = (
        f"{plural.get(k, k)}={'table[COLUMN]' if v == 'COLUMN' else v}" for k, v in extra.items()
    )
    return f"audit({', '.join(['h, ...', *more])})"
