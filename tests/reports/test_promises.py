"""What is said of the next period, the average, the horizon and the requirements."""

import re

import numpy as np
import polars as pl
import pytest
from reports.shown import JARGON, backtest, result_of, said
from toy_tables import entry, panel, rows

import iclgauge
from iclgauge.reports.outline import Outline
from iclgauge.reports.wording import upper_bound


def answers(result):
    return {part.name: part.answer for part in Outline(result).findings}


def growing(**settings):
    """The error at step k is about k."""
    table = panel(200, 12, 4)
    errors = (table.step + 1) * np.random.default_rng(0).uniform(0.9, 1.1, len(table))
    return result_of(table, errors, **settings)


@pytest.mark.parametrize("series", [1, 3, 25])
@pytest.mark.parametrize("cutoffs", [1, 2, 3, 100])
def test_the_next_period_is_the_headline_from_three_cutoffs(series, cutoffs):
    result = backtest(series, cutoffs, {"a": 1, "b": 2})
    name, first = list(answers(result).items())[1]
    assert name == "next-period"
    if cutoffs < 3:
        assert "no bound on the next period" in first.headline
    else:
        assert f"at most {upper_bound(result.next_period.upper)} in the next" in first.headline
        assert first.kind == "estimate"
    assert not re.search(JARGON, said(result))
    assert not re.search(r"\b1 (periods|cutoffs|steps|more periods)", said(result))


def test_the_certificate_says_what_it_is_about_and_its_kind():
    by_series, by_period = backtest(30, 12, {"a": 1}), backtest(2, 30, {"a": 1})
    bound = upper_bound(by_series.certificate.risk_upper)
    assert (
        f"Over series like the 30 scored, on the backtest's dates, the MAE of a is at most {bound},"
        " with 95% confidence. [conditional] The bound assumes: the series are independent;"
    ) in said(by_series)
    assert "Over periods like the 30 scored" in said(by_period)
    labels = said(result_of(rows(100), np.zeros(100), "zero-one"))
    assert "the error rate of a is at most 3%, with 95% confidence. [guarantee]" in labels
    assert "assumes" not in labels
    assert "period" not in labels


def test_one_series_and_one_cutoff_bound_nothing():
    text = said(backtest(1, 1, {"a": 1}))
    assert "One series is too few to bound the average MAE." in text
    assert "confidence" not in text


def test_a_bound_from_a_few_series_says_so():
    assert "can miss worse ones" in said(backtest(5, 2, {"a": 1}))
    assert "can miss worse ones" not in said(backtest(19, 2, {"a": 1}))


def test_more_series_are_not_said_to_lower_a_bound_that_is_low_enough():
    text = said(backtest(5, 2, {"a": 1}, require_risk=9))
    assert "About 14 more series like these would be enough to rely on the bound" in text


@pytest.mark.parametrize("cutoffs", [1, 2, 12])
def test_safe_steps_with_no_bound_on_the_next_period_are_about_the_past(cutoffs):
    found = answers(backtest(30, cutoffs, {"a": 1}, tolerance=9))["horizon"].headline
    assert "safe" in found
    assert ("the backtest's dates only" in found) == (cutoffs < 3)


def test_a_given_cap_is_not_called_the_largest_error():
    errors = np.r_[np.nan, 100, np.ones(98)]
    assert "counts as your limit of 5, or a rival" in said(
        result_of(panel(100, 1, 1), errors, cap=5)
    )


@pytest.mark.parametrize("cutoffs", [2, 12, 100])
def test_zero_loss_throughout_is_not_a_promise_of_zero_on_average(cutoffs):
    result = result_of(panel(30, cutoffs, 2), np.zeros(60 * cutoffs))
    assert "a made no error on 30 series" in answers(result)["average"].headline
    assert "with 95% confidence" not in said(result)


def test_losses_above_a_given_cap_are_shown_beside_the_bound():
    result = result_of(panel(100, 1, 1), np.where(np.arange(100) < 10, 1000.0, 1.0), cap=5)
    assert (
        "That counts no loss as more than 5, but 10% were larger, and the whole mean is 101."
    ) in said(result)
    at_the_cap = result_of(panel(100, 1, 1), np.full(100, 4.9), cap=5)
    assert "Almost any model would meet that bound." in said(at_the_cap)


@pytest.mark.parametrize("size", [0.5, 2])
def test_the_pretrained_assumption_is_named_once_whichever_model_wins(size):
    seen = {"assumption": "the model never saw these series"}
    result = backtest(30, 12, {"a": 1, "x": size, "y": 3}, fields={"x": seen, "y": seen})
    assert said(result).count("never saw these series") == 1


def test_steps_are_safe_only_against_a_tolerance_that_the_user_gave():
    given = answers(growing(tolerance=2.5))["horizon"].headline
    assert given.startswith(
        "The first 2 of 4 steps are safe: the MAE of a is shown to be within your"
    )
    assert "That is not shown for step 3 (observed 3, bound 3." in given
    naive = said(growing(naive={"the naive forecast": np.full(9600, 2.5)}))
    assert (
        "For the first 2 of 4 steps, the MAE of a is shown to be within 2.5, the error of the naive"
        in naive
    )
    no_claim = said(growing())
    assert "goes from 1 to 4" in no_claim
    assert "safe" not in naive + no_claim


def test_not_shown_to_be_within_is_never_worded_as_above_or_as_a_guarantee():
    result = result_of(rows(100), 1.0 * (np.arange(100) < 4), "zero-one", tolerance=0.05)
    found = answers(result)["horizon"]
    assert found.headline == (
        "The error rate of a is not shown to be within your tolerance of 5% (observed 4%, bound "
        "9%, too few rows)."
    )
    assert found.kind == "estimate"
    assert f"About {result.units_wanted[0].more:,} more rows" in found.detail


def test_a_step_that_fails_on_the_next_period_names_that_bound():
    table = panel(200, 4, 2)
    result = result_of(table, 1.0 + table.period.codes % 2, tolerance=3)
    first = result.horizon.steps[0]
    assert first.upper < 3 < first.next_period
    assert answers(result)["horizon"].headline.endswith(
        f"(observed 1.5, this step's bound in the next period {upper_bound(first.next_period)})."
    )


def test_a_step_with_gaps_says_so():
    table = panel(200, 12, 4)
    errors = np.where((table.step == 1) & (table.series.codes == 0), np.nan, 1.0)
    found = answers(result_of(table, errors, tolerance=3))["horizon"].headline
    assert found.startswith("The first of 4 steps is safe")
    assert found.endswith("not shown for step 2 (observed 1, 12 predictions missing).")


def test_certify_speaks_of_the_best_model_although_its_record_opens_with_the_first():
    result = backtest(30, 12, {"first": 2, "best": 1}, gate_all=True, require_risk=1.5)
    assert f"at most {upper_bound(result.models['best'].certificate.risk_upper)}," in said(result)
    assert "--require-risk 1.5 is not met: the bound for first" in said(result)
    assert "is met" not in said(result)
    passing = backtest(30, 12, {"first": 2, "best": 1}, gate_all=True, require_risk=9)
    assert "--require-risk 9 is met by every model." in said(passing)


def test_series_of_unequal_length_explain_why_two_means_differ():
    table = panel(30, 4, 1)
    table = table.take((table.series.codes < 15) | (table.period.codes == 3))
    result = result_of(table, {"a": entry(np.where(table.series.codes < 15, 1.0, 6.0))})
    assert "The MAE of a is 2. With each series counting equally, it is 3.5 (" in said(result)


def test_two_metrics_that_charge_a_blank_differently_are_not_said_to_be_one():
    table = pl.DataFrame({"y": 100.0, "prediction": [101.0] * 380 + [None] * 20})
    said_of_error = answers(iclgauge.certify(table, metric="mae", cap=20))["error"].headline
    assert said_of_error.endswith("missed by 1.95 on average.")
