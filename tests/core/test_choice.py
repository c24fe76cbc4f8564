"""The order of models, the comparisons between them, and which is chosen."""

import numpy as np
import pytest
from toy_tables import board, entry, panel, rows, shocked_errors

from iclgauge.core import registry
from iclgauge.core.leaderboard import Entry, mean_loss, paired_difference
from iclgauge.core.table import Groups, Predictions

NOISE = np.random.default_rng(0).uniform(1, 2, (3, 60))


def test_roles_and_shares_of_delta():
    models = {
        "worse": 3 * NOISE[0],
        "better": 2 * NOISE[1],
        "baseline": entry(NOISE[2], role="baseline", eligible=False),
        "bayes": entry(NOISE[0] / 9, role="floor"),
    }
    found = board(rows(60), models, "given", require_risk=4)
    assert found.order == ["bayes", "baseline", "better", "worse"]
    assert (found.chosen, found.best, found.eligible) == ("better", "baseline", ["worse", "better"])
    assert {each.certificate.delta for each in found.models.values()} == {0.025}
    assert (found.certificate, found.unmet) == (found.models["better"].certificate, [])
    assert len(found.comparisons) == len(found.ranking) == 6
    gated = board(rows(60), models, "given", require_risk=4, gate_all=True)
    assert (gated.certificate, len(gated.unmet)) == (found.models["worse"].certificate, 1)


def test_a_model_with_gaps_and_no_cap_is_never_ahead_and_is_chosen_last():
    gappy = np.r_[np.nan, NOISE[0, 1:]]
    found = board(rows(60), {"gappy": gappy, "whole": 3 * NOISE[1]}, "given")
    assert (found.order[0], found.chosen, found.ranking) == ("gappy", "whole", [])
    assert board(rows(60), {"twice": 2 * gappy, "once": gappy}, "given").chosen == "once"
    assert board(rows(60), {"gappy": gappy, "whole": 3 * NOISE[1]}, "given", cap=9).best == "gappy"


def test_a_model_with_no_prediction_has_no_row_and_fails_a_gate_on_all():
    models = {"dead": Entry(Predictions(np.full(60, np.nan), error="Timed out.")), "a": NOISE[0]}
    found = board(rows(60), models, "given", require_risk=9, gate_all=True)
    assert (found.failures, found.order, found.best) == ({"dead": "Timed out."}, ["a"], None)
    assert found.unmet == ["--require-risk 9 is not met: dead made no prediction."]
    assert not board(rows(60), models, "given", require_risk=9).unmet


def test_a_perfect_forecast_and_a_constant_difference_are_ahead():
    table = panel(26, 1, 2, period=None)
    wild = np.random.default_rng(0).lognormal(0, 5, 52)
    for a, b in (np.zeros(52), wild), (np.zeros(52), np.full(52, 10)), (wild, wild + 1):
        found = board(table, {"b": b, "a": a})
        assert (found.best, found.comparisons[0].win_rate) == ("a", 1)
        assert found.comparisons[0].difference.mean == pytest.approx(a.mean() - b.mean())


def test_a_lead_over_a_model_is_a_lead_over_all_that_it_leads():
    rng, implied = np.random.default_rng(0), 0
    table, mae = panel(1, 8, 1), registry.metric("mae")
    for _ in range(40):
        # A gap that only drifts is persistent, so it gets a wider interval than one that zigzags.
        drifts = rng.uniform(-0.15, 0.15, (5, 1)) * np.linspace(-1, 1, 8)
        zigzags = rng.choice([0, 0.07], (5, 1)) * (-1) ** np.arange(8)
        errors = 1 + 0.25 * np.arange(5)[:, None] + drifts + zigzags
        models = dict(zip("abcde", errors, strict=True))
        found = board(table, models)
        alone = {
            (x.a, x.b): paired_difference(table, models[x.a], models[x.b], mae, 0.05 / 10)
            for x in found.comparisons
        }
        expected = {pair for pair, own in alone.items() if own.surely_negative}
        for _ in models:
            expected |= {(a, d) for a, b in expected for c, d in expected if b == c}
        assert {(each.ahead, each.behind) for each in found.ranking} == expected
        highs = {(each.ahead, each.behind): -each.margin for each in found.ranking}
        for each in found.comparisons:
            a, c, high = each.a, each.b, alone[each.a, each.b].high
            if each.ahead and high >= 0:
                between = (b for b in models if {(a, b), (b, c)} <= expected)
                high, implied = min(highs[a, b] + highs[b, c] for b in between), implied + 1
            assert each.difference.high == pytest.approx(high)
            assert not (each.ahead and each.more_needed)
    assert implied >= 10


def test_no_lead_is_implied_for_a_model_with_gaps():
    drift, zigzag = np.linspace(-0.3, 0.3, 8), 0.18 * (-1) ** np.arange(8)
    by_period = {"a": 1 + 0 * drift, "b": 1.45 + drift / 2 + zigzag, "c": 1.9 + drift}
    table, models = panel(200, 8, 1), {name: np.tile(own, 200) for name, own in by_period.items()}
    mae = registry.metric("mae")
    assert paired_difference(table, models["a"], models["c"], mae, 0.05 / 3).high > 0
    assert len(board(table, models).ranking) == 3
    models["a"][0] = np.nan
    assert [(each.ahead, each.behind) for each in board(table, models).ranking] == [("b", "c")]


def test_eight_disagreements_are_enough_and_five_are_not():
    for count, best in (8, "A"), (5, None):
        models = {"A": np.arange(100) < 10, "B": np.arange(100) < 10 + count}
        assert board(rows(100), models, "zero-one").best == best


def test_forecasts_that_differ_by_rounding_tie_and_the_earlier_stands_higher():
    actual = np.r_[0, 100 * NOISE[0, 1:]]
    table, forecast = panel(60, 1, 1, period=None, actual=actual), actual + NOISE[1]
    pairs = [(forecast * (1 + 1e-15), forecast), (forecast * (1 + 5e-8), forecast)]
    for first, second in [*pairs, (actual * (1 + 1e-15) + 1e-17, actual)]:
        found = board(table, {"first": first, "second": second})
        pair = found.comparisons[0]
        assert (found.chosen, pair.ahead, pair.win_rate) == ("first", None, 0.5)
    offset = panel(60, 1, 1, period=None, actual=1e9 + actual)
    assert board(offset, {"b": 1e9 + forecast + 1, "a": 1e9 + forecast}).best == "a"


@pytest.mark.parametrize(("cutoffs", "across"), [(1, "series"), (2, "period"), (5, "period")])
def test_under_six_periods_nobody_is_ahead(cutoffs, across):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 50 * cutoffs))
    pair = board(panel(50, cutoffs, 1), {"a": a, "b": 9 * b}).comparisons[0]
    assert (pair.ahead, pair.across, pair.more_needed) == (None, across, 6 - cutoffs)
    assert pair.difference.low < pair.difference.mean < pair.difference.high < 0


def test_overlapping_periods_do_not_make_up_the_six():
    a = np.random.default_rng(0).uniform(1, 2, 30 * 12)
    table = panel(30, 12, 1, separate=np.arange(12) % 4 == 3)
    pair = board(table, {"a": a, "b": 9 * a}).comparisons[0]
    assert (pair.ahead, pair.units, pair.more_needed) == (None, 3, 3)


def test_the_metric_decides_how_series_are_weighed():
    series = Groups.of(np.maximum(np.arange(130) - 99, 0))
    table = panel(130, 1, 1, series=series, period=None, scale=np.ones(130))
    models = {"long": np.where(np.arange(130) < 100, 1, 2.0), "short": np.full(130, 1.5)}
    for metric, first in ("mae", "long"), ("mase", "short"):
        found = board(table, models, metric)
        a, b = (found.models[name].metrics[metric] for name in found.order)
        assert found.chosen == first
        assert found.comparisons[0].difference.mean == pytest.approx(a - b)
        assert found.comparisons[0].ahead in (first, None)
    mae, (a, b) = registry.metric("mae"), models.values()
    expected = mean_loss(table, a, mae).mean - mean_loss(table, b, mae).mean
    assert paired_difference(table, a, b, mae).mean == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("models", "ratio", "low", "high"), [(2, 1, 0, 0.07), (5, 1, 0, 0.07), (2, 1.2, 0.42, 1)]
)
def test_false_leads_and_power_when_series_share_shocks(models, ratio, low, high):
    rng, table, leads = np.random.default_rng(0), panel(100, 12, 8), []
    for _ in range(300 // models):
        errors = {str(k): ratio**k * shocked_errors(rng, 100, 12) for k in range(models)}
        leads.append(bool(board(table, errors, "rmse").ranking))
    assert low <= np.mean(leads) <= high


def test_a_lucky_winners_next_period_also_covers_what_choosing_would_have_cost():
    table, lucky, rival = panel(1, 4, 1), [1, 1.1, 1, 0.9], [0.5, 0.5, 0.6, 2.5]
    alone, chosen = board(table, lucky), board(table, {"lucky": lucky, "rival": rival})
    assert chosen.chosen == "lucky"
    assert chosen.next_period == board(table, [1, 1.1, 1, 2.5]).next_period
    assert chosen.horizon.steps[0].next_period == chosen.next_period.upper > alone.next_period.upper
    assert board(table, {"a": lucky, "b": [3, 9, 2, 4]}).next_period == alone.next_period


def test_a_low_cap_does_not_reward_skipping_the_hard_rows():
    hard = np.arange(60) < 3
    honest = np.where(hard, 100, NOISE[0])
    models = {"honest": honest, "skips": np.where(hard, np.nan, NOISE[0] + 0.01)}
    found = board(rows(60), models, "given", cap=5)
    assert (found.chosen, found.best) == ("honest", "honest")
    assert found.models["skips"].risk.rollout.mean > honest.mean()
    alone = board(rows(60), {"skips": models["skips"]}, "given", cap=5)
    assert alone.risk.rollout.mean == pytest.approx(np.nan_to_num(models["skips"], nan=5).mean())
