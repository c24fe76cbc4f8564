"""The first line, the leaderboard and the warnings."""

import re
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reports.shown import backtest, printed, result_of, said
from scipy.stats import binomtest
from toy_tables import entry, panel, rows

from iclgauge.records.check import CheckResult, Period
from iclgauge.reports.check import period_table
from iclgauge.reports.outline import Outline
from iclgauge.reports.wording import number, rate_bound, upper_bound

BASELINE = {"role": "baseline", "eligible": False}


def first_line(result):
    return Outline(result).choice.headline


def test_a_clear_lead_comes_with_its_difference_interval_and_win_rate():
    result = backtest(30, 12, {"slow": 2, "good": 1, "poor": 3})
    found = next(each for each in result.comparisons if (each.a, each.b) == ("good", "slow"))
    gap, choice = found.difference, Outline(result).choice
    assert choice.headline == "Use good: its lead over every other model is unlikely to be chance."
    assert choice.detail == (
        f"Against slow, its MAE is lower by {-gap.mean:.3g} (95% interval {-gap.high:.3g} to "
        f"{-gap.low:.3g}), with a win rate of 100% over 30 series."
    )


def test_a_close_lead_could_be_chance_and_says_how_many_periods_it_takes():
    result = backtest(30, 12, {"a": 1, "b": 1, "far": 5})
    more = result.comparisons[0].more_needed
    assert re.fullmatch(r"Use . for now: its lead over . could be chance\.", first_line(result))
    assert f"about {more:,} more periods would show it" in said(result)


@pytest.mark.parametrize(
    ("cutoffs", "periods"), [(1, "1 period"), (2, "2 periods"), (5, "5 periods")]
)
def test_few_cutoffs_are_too_early_however_large_the_lead(cutoffs, periods):
    result = backtest(200, cutoffs, {"a": 1, "b": 9})
    assert (
        first_line(result) == f"Use a for now: it led b over {periods}, which is too early to tell."
    )
    assert f"about {6 - cutoffs} more period" in said(result)
    assert "behind" not in said(result)


@pytest.mark.parametrize("seed", range(12))
def test_a_lead_is_called_shown_only_where_the_record_has_it_ahead(seed):
    result = backtest(5, 8, {"a": 1, "b": 1.05, "c": 1.1}, seed=seed)
    outline = Outline(result)
    behind = {each.b for each in result.comparisons if each.ahead == result.chosen}
    assert ("unlikely to be chance" in outline.choice.headline) == (result.best is not None)
    assert {
        row.name for row in outline.board.rows if outline.board.status(row) == "behind"
    } == behind


def test_a_baseline_that_beats_the_named_model_is_named_first():
    fields = {"seasonal": BASELINE, "ridge": BASELINE}
    result = backtest(30, 12, {"mine": 2, "seasonal": 1, "ridge": 1.01}, fields=fields)
    assert result.chosen == "mine"
    assert first_line(result).startswith("Use the baseline seasonal: its lead over mine is")
    assert "The figures below are for mine." in said(result)
    assert "Expect the MAE of mine to be" in said(result)
    audited = result.model_copy(
        update={"data": result.data.model_copy(update={"origin": "series"})}
    )
    assert "give predict --model seasonal." in said(audited)


def test_a_floor_is_never_recommended_and_its_distance_is_given():
    result = backtest(30, 12, {"mine": 3, "bayes": 1}, fields={"bayes": {"role": "floor"}})
    mine, floor = (result.models[name].metrics["mae"] for name in ("mine", "bayes"))
    assert "bayes" not in first_line(result)
    assert f"scores {floor:.3g}. The distance of mine from it is {mine - floor:.3g} (" in said(
        result
    )


def test_equal_models_tie():
    result = result_of(panel(30, 12, 2), {"a": np.ones(720), "b": np.ones(720)})
    assert first_line(result) == "Use a, or b: their MAE is the same."
    assert "tied" in said(result)


def test_six_wrong_of_100_is_6_percent_with_its_exact_interval_and_no_tolerance():
    text = said(result_of(rows(100), 1.0 * (np.arange(100) < 6), "zero-one"))
    low, high = binomtest(6, 100).proportion_ci()
    assert f"The error rate of a is 6% (exact 95% interval {low:.1%} to {high:.1%})." in text
    assert not re.search("tolerance|above|safe", text, re.IGNORECASE)


def test_a_model_with_gaps_is_counted_and_not_recommended_even_if_it_scores_best():
    gappy = np.where(np.arange(720) < 7, np.nan, 1.0)
    models = {"gappy": gappy, "whole": np.full(720, 2.0), "dead": np.full(720, np.nan)}
    result = result_of(panel(30, 12, 2), models)
    assert result.order[0] == "gappy"
    assert first_line(result) == "Use whole: every other model has missing predictions."
    assert "Predictions are missing: 7 of gappy. Each counts as that model's worst" in said(result)
    assert "dead failed, and is left out. It made no prediction." in said(result)


@pytest.mark.parametrize("width", [80, 100, 200])
def test_the_summary_fits_the_terminal_with_long_names_and_many_metrics(width):
    rng, table = np.random.default_rng(0), panel(30, 12, 4, actual=np.full(1440, 5000.0))
    names = [f"an-organisation/a-very-long-model-name-with-a-revision-{k}" for k in range(14)]
    models = {name: entry(rng.normal(5000, 50 * k + 50, 1440)) for k, name in enumerate(names)}
    result = result_of(table, models, reported=["rmse", "wape", "smape", "bias", "squared"])
    lines = printed(result, width).splitlines()
    assert max(map(len, lines)) <= min(width, 100)
    assert len(lines) <= 37
    [best] = [line for line in lines if " leads " in line]
    assert number(result.models[names[0]].metrics["rmse"]) in best
    assert any("and 4 more models" in line for line in lines)


@given(st.floats(1e-9, 1e30))
def test_a_bound_is_never_shown_below_its_value(value):
    def read(text):
        return Decimal(text.replace(",", "")) / Decimal(value)

    assert 1 - 1e-11 <= read(upper_bound(value)) <= 1.0101
    assert 0.995 <= read(number(value)) <= 1.0051


@given(st.floats(1e-9, 1))
def test_a_bound_on_a_rate_is_never_shown_below_its_value(share):
    assert 1 - 1e-9 <= float(rate_bound(share)[:-1]) / (100 * share) <= 1.11


def test_a_leader_with_gaps_is_not_said_to_lead_by_chance():
    gappy = np.where(np.arange(720) < 7, np.nan, 1.0)
    models = {"mine": gappy, "seasonal": entry(np.full(720, 2.0), **BASELINE)}
    result = result_of(panel(30, 12, 2), models)
    assert first_line(result).endswith("its missing predictions could undo its lead over seasonal.")
    assert "chance" not in said(result)


def test_evidence_reads_as_100_percent_only_once_the_promise_is_broken():
    periods = [Period(name="new.csv", rows=9, loss=0.2, evidence=x) for x in (0.5, 0.996, 3)]
    check = CheckResult.model_construct(
        metric="zero-one", test="units", periods=periods, broke_at=2
    )
    assert [row[-2:] for row in period_table(check)[1]] == [
        ["50%", ""],
        ["99%", ""],
        ["100%", "broke"],
    ]
