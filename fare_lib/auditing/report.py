"""An audit's findings in full, as tables and charts under its summary."""

from collections.abc import Iterator
from typing import Any

from fare_lib.auditing.certificate import bounds_table
from fare_lib.auditing.render import Bar, Block, Chart, Report, Table, Text
from fare_lib.auditing.summary import MEANS, amount, best_r2, positive_class, summary, with_interval
from fare_lib.scoring.gaps import SMALL_CELL
from fare_lib.scoring.leakage import PROBES

_GAPS = {
    "demographic_parity": "demographic parity",
    "equalized_odds": "equalized odds",
    "recall": "worst recall gap",
    "true_positive_rate": "TPR gap",
    "false_positive_rate": "FPR gap",
}
Found = dict[str, Any]


class AuditReport(Report):
    """What :func:`fare_lib.audit` found. A notebook shows it as HTML, and ``print`` as text."""

    title = "Audit of a representation"

    def blocks(self, *, advice: bool = True) -> Iterator[Block]:
        """Yield the report's paragraphs, tables and charts, to set them in a larger one."""
        found, width = self._content, self._content["dimensions"]
        size = f"{found['rows']:,} embeddings of {width:,} dimension{'s' * (width > 1)}"
        yield Text(f"Audit of {size}", "title")
        if files := found.get("files"):
            yield Text("; ".join(f"{k.title()}: {name}" for k, name in files.items()), "aside")
        yield from summary(found, advice=advice)
        yield from (Text(f"Note: {note}.", "aside") for note in found["notes"])
        yield from _leakage(found)
        if found.get("certificate"):
            yield Text("Certificate: upper bounds on the leak", "heading")
            yield from bounds_table(found["certificate"])
        if found["outcomes"]:
            yield Text(f"Predictions of {found['outcomes']['label']}, by group", "heading")
            yield from (_rates if found["outcomes"]["classes"] else _means)(found["outcomes"])

    def above(self, r2: float) -> dict[str, float]:
        """Return the R² of each attribute, exposed group and leaking pair that is above ``r2``."""
        found, scores = self._content, {}
        for name, attribute in found["attributes"].items():
            scores[name] = best_r2(attribute)
            groups = attribute.get("groups", {})
            for key, group in groups.items() if len(groups) > 2 else ():
                scores[f"{name} = {key}"] = group["r2"] * group["exposed"]
        for name, pair in found.get("pairs", {}).items():
            scores[name] = best_r2(pair) * (pair["verdict"] == "leaks")
        return {name: score for name, score in scores.items() if score > r2}


def r2_text(score: Found, digits: int = 3) -> str:
    """Write a probe's R² with its interval."""
    r2, low, high = (f"{value:.{digits}f}" for value in (score["r2"], *score["interval"]))
    return f"{r2} ({low}-{high})"


def _p(test: Found) -> str:
    return f"{test.get('adjusted_p', test['p_value']):.3f}"


def _leakage(found: Found) -> Iterator[Block]:
    scored = {name: z for name, z in found["attributes"].items() if z["verdict"] != "collapsed"}
    if not scored:
        return
    bars, rows, curves, groups = [], [], [], []
    for name, entry in (scored | found.get("pairs", {})).items():
        for probe in PROBES:
            score = entry[probe]
            bars.append(Bar(name, probe, score["r2"], score["interval"], score["shuffled"]))
            family = probe if probe == "linear" else f"best: {score.get('family', 'network')}"
            auc = f"{score['auc']:.2f}" if "auc" in score else ""
            rows.append([name, family, r2_text(score), auc, _p(score)])
        if "dependence" in entry:
            rows.append([name, "HSIC test", "", "", _p(entry["dependence"])])
        if curve := score.get("curve"):
            curves.append([name, *(f"{point['r2']:.3f}" for point in curve)])
            curves[-1].append("rising" if score["rising"] else "no clear rise")
            sizes = [f"{point['rows']:,} rows" for point in curve]
        for key, one in entry["groups"].items() if len(entry.get("groups", ())) > 2 else ():
            numbers = f"{one['rows']:,}", f"{one['r2']:.3f}", f"{one['auc']:.2f}", _p(one)
            groups.append([name, key + " (exposed)" * one["exposed"], *numbers])
    yield Text("What the embeddings reveal", "heading")
    yield Chart("Share of the attribute's variance recovered (R2)", bars, "chance level")
    yield Table(["attribute", "probe", "R2", "AUC", "p-value"], rows, words=2)
    yield from (Text(paragraph, "aside") for paragraph in _how_to_read(found))
    if groups:
        yield Text("How well each group can be told from all the others", "subheading")
        yield Table(["attribute", "group", "rows", "R2", "AUC", "p-value"], groups, words=2)
    if curves:
        yield Text("The best probe's R2 as it gets more training rows", "subheading")
        yield Table(["attribute", *sizes, "trend"], curves)
    if not (collapse := found["collapse"])["collapsed"]:
        rank, distinct = collapse["effective_rank"], collapse["distinct_rows"]
        yield Text(
            f"The embeddings have not collapsed. There are {distinct:,} distinct rows, and they "
            f"vary in about {rank:.1f} independent directions (their effective rank).",
            "aside",
        )


def _how_to_read(found: Found) -> Iterator[str]:
    text = (
        f"The probes were evaluated on {found['held_out']:,} held-out rows, and the brackets give "
        "95% confidence intervals. R2 is the share of the attribute's variance that a probe "
        "recovers: 0 for always guessing the mean, and 1 for a perfect prediction."
    )
    tests = (
        "The HSIC (Hilbert-Schmidt independence criterion) test looks for dependence without "
        "training a probe. Each p-value compares a result with the results after shuffling the "
        "attribute, and cannot be below 0.005. "
    )
    if "level" not in found:
        yield from (text, tests + "A p-value of 0.01 or less counts as a leak.")
        return
    text += (
        " AUC (area under the ROC curve) is how often a probe ranks a member of a group above "
        "someone outside it, so guessing gives 0.5. The best probe was chosen without the held-out "
        "rows."
    )
    if found["pairs"]:
        text += " For a pair of attributes, R2 measures their interaction: the part of their "
        text += "combination that neither explains by itself."
    if found["people"]:
        text += f" There are {found['people']:,} people, and each one's rows were kept together."
    yield text
    yield tests + (
        f"A p-value of {found['level']:g} or less counts as a leak. The p-values are adjusted for "
        "the number of tests, so embeddings that reveal nothing raise a false alarm in "
        f"{found['level']:.0%} of audits."
    )


def _rates(outcomes: Found) -> Iterator[Block]:
    positive = positive_class(outcomes)
    source = "a logistic regression" if outcomes["classifier"] == "probe" else "your classifier"
    text = _about_predictions(source, outcomes)
    if "threshold" in outcomes:
        text += f"A predicted value of {outcomes['threshold']:g} or more counts as {positive!r}. "
    text += "The demographic parity gap is the largest difference between two groups in how often "
    text += "a class is predicted. "
    if positive is not None:
        text += (
            f"The true-positive rate (TPR) is how often the model predicts {positive!r} when that "
            "is the true class, and the false-positive rate (FPR) is how often it does so when it "
            "is not. "
        )
    if len(outcomes["classes"]) == 2:
        text += "The equalized odds gap is the mean of the TPR gap and the FPR gap, for the two "
        text += "groups that differ most."
    else:
        text += (
            "The equalized odds gap is the mean difference between two groups' confusion matrices, "
            "for the two that differ most. With many classes it is always small, so look at the "
            "recall gap instead. Recall is the share of a class that is predicted correctly."
        )
    yield Text(text, "aside")
    yield Text(_about_chance(" of some class"), "aside")
    bars = [
        Bar(title, _GAPS[key], gap["value"], gap["interval"], gap["chance"])
        for title, grouping in outcomes["groupings"].items()
        for key, gap in grouping["gaps"].items()
        if gap["value"] is not None and "positive" not in key
    ]
    if bars:
        yield Chart("Gaps between groups", bars, "chance level", percent=True)
    for title, grouping in outcomes["groupings"].items():
        about = "" if positive is None else f": who is predicted {positive!r}"
        yield Text(f"By {title}{about}", "subheading")
        yield from _grouping(grouping, positive)
    if any(grouping.get("ratios") for grouping in outcomes["groupings"].values()):
        yield Text(
            "A ratio is the lowest group's rate divided by the highest group's. The four-fifths "
            "rule of US employment guidelines treats a ratio below 0.8, in the rate of the good "
            "outcome, as a sign of adverse impact. It is only a rule of thumb. It ignores sampling "
            "noise and who is qualified, it depends on which class is called positive, and passing "
            "it does not show that a model is fair.",
            "aside",
        )


def _about_predictions(source: str, outcomes: Found) -> str:
    return (
        f"These are the predictions of {source} for {outcomes['rows']:,} rows. The brackets give "
        "95% confidence intervals. "
    )


def _about_chance(small: str = "") -> str:
    return (
        "Sampling noise creates gaps even between groups that are treated alike. Such a gap stays "
        "below the chance level 95% of the time. An asterisk (*) marks a group with fewer than "
        f"{SMALL_CELL} rows{small}, whose results are unreliable."
    )


def _grouping(grouping: Found, positive: str | None) -> Iterator[Block]:
    worst, gaps, ratios = grouping["worst_group"], grouping["gaps"], grouping.get("ratios", {})
    headings = {"accuracy": "accuracy", "selection_rate": f"predicted {positive!r}"}
    headings |= {"true_positive_rate": "TPR", "false_positive_rate": "FPR", "auc": "AUC"}
    headings = {key: text for key, text in headings.items() if key in grouping["groups"][0]}

    def cell(value: Any) -> str:
        return (
            with_interval(value, 0)
            if isinstance(value, dict)
            else ""
            if value is None
            else f"{value:.2f}"
        )

    rows = [
        [*_named(group), *(cell(group[key]) for key in headings)] for group in grouping["groups"]
    ]
    yield Table(["group", "rows", *headings.values()], rows)
    rows = []
    for key, gap in gaps.items():
        name = _GAPS[key] + (f" ({gap['class']!r})" if key == "recall" and "class" in gap else "")
        rows.append([name, with_interval(gap), f"{gap['chance']:.1%}" if "chance" in gap else ""])
        ratio = ratios.get("selection_rate" if key == "demographic_parity" else key, {})
        if ratios:
            known = ratio.get("value") is not None
            rows[-1].append(r2_text(ratio | {"r2": ratio["value"]}, 2) if known else "")
    yield Table(["gap", "size", "chance level", *["ratio"] * bool(ratios)], rows)
    yield Text(f"Accuracy is lowest for {worst['name']!r}, at {worst['value']:.1%}.")
    yield from _reasons(gaps)


def _means(outcomes: Found) -> Iterator[Block]:
    source = "a ridge regression" if outcomes["classifier"] == "probe" else "your model"
    text = "An error is the prediction minus the true value."
    yield Text(_about_predictions(source, outcomes) + text, "aside")
    yield Text(_about_chance(), "aside")
    for title, grouping in outcomes["groupings"].items():
        yield Text(f"By {title}", "subheading")
        rows = [
            [*_named(group), *(with_interval(group[key], percent=False) for key in MEANS)]
            for group in grouping["groups"]
        ]
        yield Table(["group", "rows", *MEANS.values()], rows)
        rows = [
            [
                MEANS[key],
                with_interval(gap, percent=False),
                amount(gap["chance"]) if "chance" in gap else "",
            ]
            for key, gap in grouping["gaps"].items()
        ]
        yield Table(["gap in", "size", "chance level"], rows)
        yield from _reasons(grouping["gaps"])


def _named(group: Found) -> list[str]:
    return [group["name"] + " *" * (group["smallest_cell"] < SMALL_CELL), f"{group['rows']:,}"]


def _reasons(gaps: Found) -> Iterator[Text]:
    for reason in dict.fromkeys(gap["reason"] for gap in gaps.values() if gap["reason"]):
        yield Text(f"Some gaps are undefined, because {reason}.", "aside")
