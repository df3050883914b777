"""The rule that says certified, met, missed or inconclusive."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fare_lib import audit, certify
from fare_lib.auditing import AuditReport
from fare_lib.auditing.verdict import judge
from fare_lib.scoring.control import Control
from fare_lib.scoring.findings import Reading
from notebooks.eraser_studies.leaks import LEAKY, draw
from notebooks.eraser_studies.verdicts import judged
from tests.auditing.luck import by_luck

RNG = np.random.default_rng(0)
H = RNG.normal(size=(3000, 3))
COIN = RNG.random(3000) < 0.5


def words(report):
    return " ".join(str(report).split())


def finds(share):
    return lambda planted: Control(planted, share * planted)


@pytest.fixture(scope="module")
def clean():
    return audit(H[:2000], sensitive={"coin": COIN[:2000]}, leak=0.1)


def test_clean_rows_meet_the_target_and_the_report_says_what_that_does_not_mean(clean):
    assert clean.outcome() == clean.outcome(leak=0.1) == "met"
    assert clean.verdict().control.planted == 0.2 and clean.verdict().control.found > 0.08
    assert words(clean).index("Outcome: MET.") < 100 and '"Met" is not proof' in words(clean)
    assert clean.found.checksums["embeddings"] in words(clean)


def test_a_stored_audit_keeps_its_outcome_and_claims_no_more(clean):
    stored = AuditReport(json.loads(json.dumps(clean.to_dict())))
    assert [stored.outcome(leak) for leak in (0.05, 0.1, 0.2)] == ["inconclusive", "met", "met"]
    older = AuditReport(
        {k: v for k, v in clean.to_dict().items() if k not in ("probe_set", "verdict")}
    )
    assert "older set of probes" in older.verdict(0.1).reasons[0]


@pytest.mark.parametrize(
    ("r2", "interval", "rising", "share", "outcome", "reason"),
    [
        (0.05, [0.02, 0.09], False, 0.6, "met", None),
        (0.05, [0.02, 0.11], False, 0.6, "inconclusive", "may recover more"),
        (0.12, [0.09, 0.15], False, 0.6, "inconclusive", "may recover more"),
        (0.05, [0.02, 0.09], True, 0.6, "inconclusive", "still rising"),
        (0.00, [0.00, 0.00], False, 0.3, "inconclusive", "too weak"),
        (0.14, [0.11, 0.17], False, 0.0, "missed", "recovers a band"),
    ],
)
def test_each_clause_of_the_rule(clean, r2, interval, rising, share, outcome, reason):
    band = {"bands": Reading("a band", r2, interval, rising, adjusted_p=0.005)}
    attributes = {"coin": replace(clean.found.attributes["coin"], readings=band)}
    verdict = judge(replace(clean.found, attributes=attributes), 0.1, finds(share))
    assert verdict.outcome == outcome and len(verdict.reasons) == (reason is not None)
    assert reason is None or reason in verdict.reasons[0]
    assert (verdict.rows_needed or 0) >= 4000 * (outcome == "inconclusive")


@pytest.mark.parametrize("leak", [None, -0.1, 5, True, "0.1"])
def test_a_target_must_be_an_r2(clean, leak):
    with pytest.raises(ValueError, match="from 0 to 1"):
        AuditReport(replace(clean.found, verdict=None)).outcome(leak)


def test_probes_with_too_few_rows_for_the_width_settle_nothing():
    wide = RNG.normal(size=(1000, 64))
    report = audit(wide, sensitive=COIN[:1000])
    for target, reason in ((0.2, "too weak"), (0.1, "1,000 rows are too few")):
        verdict = report.verdict(target)
        assert reason in verdict.reasons[-1] and verdict.rows_needed > 5000


def test_what_more_rows_cannot_mend_is_inconclusive(brief):
    def reasons(h=H[:300], sensitive=COIN[:300], **options):
        found = audit(h, sensitive=sensitive, **options).found
        return " ".join(judge(found, 0.9, finds(1)).reasons)

    assert not reasons()
    assert "collapsed" in reasons(np.ones((300, 2)))
    assert "trained on these rows" in reasons(unseen=False)
    assert "audit fewer" in reasons(sensitive=RNG.integers(2, size=(300, 7)))


def test_a_small_group_needs_a_leak_to_be_found_in_a_group_as_small(clean):
    rare = np.where(np.arange(2000) < 9, "rare", COIN[:2000])
    verdict = audit(H[:2000], sensitive={"z": rare}).verdict(0.1)
    assert (
        verdict.outcome == "inconclusive" and "as small as z = rare (9 rows)" in verdict.reasons[-1]
    )


AGE, WEALTH = RNG.integers(18, 71, 3000), np.exp(2 * RNG.normal(size=3000))
SITE, IS_RICH = RNG.integers(1, 21, 3000), np.arange(3000) % 100 == 0
GROUP = RNG.choice(list("abcd"), 3000, p=[0.32, 0.32, 0.32, 0.04])


@pytest.mark.parametrize(
    ("z", "mark", "name"),
    [
        (AGE + 0.5, (AGE < 27) | (AGE > 61), "z from"),
        (WEALTH**2, np.median(WEALTH) < WEALTH, "z from"),
        (SITE, SITE == 10, "z = 10"),
        (GROUP, GROUP == "d", "z = d"),
        (np.where(IS_RICH, 1e4, 1) * RNG.uniform(1, 2, 3000), IS_RICH, "the outliers of z"),
    ],
    ids=["band", "rank", "code", "small group", "outliers"],
)
def test_a_leak_that_the_attributes_own_r2_hides_is_missed(brief, z, mark, name):
    report = audit(np.column_stack([H[:, 0], mark]), sensitive={"z": z})
    verdict = report.verdict(0.2)
    assert verdict.outcome == "missed" and any(name in reason for reason in verdict.reasons)
    assert "z" not in report.above(0.2) and report.found.attributes["z"].verdict == "leaks"


def test_a_certificate_needs_rows_that_are_known_or_declared_to_be_new(brief):
    cells = np.eye(4)[RNG.integers(4, size=3000)]
    unknown = audit(cells, sensitive=COIN)
    assert unknown.found.certificate is None and "unseen=" in words(unknown)
    assert audit(cells, sensitive=COIN, unseen=True).outcome(0.1) == "certified"
    some = audit(cells, sensitive=COIN, unseen=np.arange(3000) < 1000).found
    assert some.rows == some.certificate.rows == 1000
    assert audit(cells, sensitive=COIN, unseen=np.zeros(3000, bool)).outcome(0.1) == "inconclusive"
    with pytest.raises(ValueError, match="pass unseen=True"):
        certify(cells, sensitive=COIN)


@pytest.mark.parametrize(
    ("sensitive", "cell", "name"),
    [
        ({"z": GROUP}, GROUP == "d", "z = d"),
        ({"z": AGE}, (AGE < 27) | (AGE > 61), "z from"),
        ({"a": COIN, "b": AGE > 44}, COIN ^ (AGE > 44), "a & b"),
    ],
    ids=["group", "band", "pair"],
)
def test_a_certificate_covers_groups_bands_and_pairs(sensitive, cell, name):
    found = certify(cell, sensitive=sensitive, unseen=True).found
    assert all(bounds.r2_at_most < 0.15 for bounds in found.attributes.values())
    assert any(line[0].startswith(name) and line[3] > 0.3 for line in found.lines())


def test_a_number_is_certified_by_its_ranks_however_rich_the_few_are():
    rng, wrong = np.random.default_rng(1), 0
    for _ in range(40):
        rich = rng.random(1000) < 0.001
        wealth = np.where(rich, 1e6, 1) * rng.uniform(1, 2, 1000)
        found = certify(np.where(rich, 4, np.arange(1000) % 4), sensitive=wealth, unseen=True)
        wrong += found.found.attributes["sensitive"].r2_at_most < 0.003  # 3 times their share
    assert wrong <= by_luck(40, 0.05) and "values themselves are not certified" in words(found)


def test_a_leak_of_over_twice_the_target_does_not_pass(monkeypatch):
    """The quick form of the study in the auditing chapter."""
    monkeypatch.setattr("notebooks.eraser_studies.leaks.FRESH", 20_000)
    found = [judged(kind, 2000, 8, leaks=True) for kind in LEAKY[::5]]
    assert all(one["truth"] > 0.17 for one in found)
    assert sum(one["outcome"] in ("met", "certified") for one in found) <= 1
    assert np.mean([one["r2"] for one in found]) > 0.1  # it is not by doubting everything


def test_the_truth_of_a_planted_shift_has_its_closed_form():
    # A share ρ² of a normal score, cut at its median, has an R² of (2 / π) arcsin ρ².
    assert draw("pair", 0, 8, 0.5).truth == pytest.approx(1 / 3, abs=0.015)
