"""The diagnosis of a frozen forecaster, on models whose answers are known in closed form."""

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from toy_data import long_table, seasonal_panel

import iclgauge
from iclgauge.api.audit import audit_problem
from iclgauge.core import registry
from iclgauge.problems.inputs import load_problem
from iclgauge.settings.audit import AuditSettings

SECTIONS = {each.name: each for each in registry.sections()}
DIAGNOSIS = ("sensitivity", "history", "shift", "accumulation", "context")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def diagnose(sections, source, learner=None, target=None, **options):
    """An audit with no baselines, and no other sections."""
    problem = load_problem(source, target, AuditSettings.checked({"period": 1} | options))
    problem.baselines, problem.skipped = (), set(SECTIONS) - set(sections.split())
    result = audit_problem(problem, learner, None, False, inputs=[])
    assert "failed" not in str(result.not_measured)
    return result


def said(result, name):
    return SECTIONS[name].answer(result).headline


def mean(history):
    return np.full(4, history.mean())


def test_a_wrong_value_moves_an_autoregression_by_its_impulse_response():
    def model(history):
        return 0.5 * history[-1] + 0.3 * history[-2]

    result = diagnose("sensitivity", noise(30, 80), model, horizon=5, cutoffs=4)
    psi = lfilter([1], [1, -0.5, -0.3], np.eye(6)[0])
    responses = {1: psi[1:], 2: 0.3 * psi[:-1]}
    assert {1, 2} < {each.age for each in result.sensitivity.by_age}
    for each in result.sensitivity.by_age:
        expected = responses.get(each.age, np.zeros(1))
        assert each.gain.mean == pytest.approx(expected.max())
        assert each.move.mean == pytest.approx(3 * expected.mean())
    assert "most when it is the latest" in said(result, "sensitivity")


def test_seasonal_naive_passes_on_the_value_a_season_back_and_needs_one_season():
    options = {"model": "seasonal", "period": 6, "horizon": 3}
    result = diagnose(" ".join(DIAGNOSIS), seasonal_panel(12, 90), **options)
    moves = {each.age: each.move.mean for each in result.sensitivity.by_age}
    assert moves == pytest.approx({age: 1.0 * (4 <= age <= 6) for age in moves})
    assert moves[6]
    assert said(result, "history").startswith("The latest 12 values give the same error")
    assert result.accumulation.feedback is None


def test_places_that_move_the_forecast_equally_are_all_named():
    def model(history):
        return np.full(2, history[-2:].sum() / 3)

    result = diagnose("sensitivity", noise(30, 80), model, horizon=2, cutoffs=4)
    assert "most when it is 1 or 2 steps back" in said(result, "sensitivity")


def test_a_mistake_keeps_a_series_positive_and_skips_missing_values():
    table, seen = long_table(np.exp(noise(20, 60))).filter(noise(1200, seed=1) > -1), []

    def model(history):
        seen.append(history.min())
        return np.full(2, history[-1])

    found = diagnose("sensitivity", table, model, horizon=2).sensitivity
    assert min(seen) > 0
    assert found.by_age[0].gain.mean == pytest.approx(1)
    assert not any(each.gain.mean for each in found.by_age[1:])


def test_forecasts_that_a_wrong_value_breaks_are_counted_and_not_scored():
    panel = noise(20, 60)

    def strict(history):
        return np.full(2, history[-2] if history[-1] in panel else np.nan)

    result = diagnose("sensitivity", panel, strict, horizon=2)
    assert result.sensitivity.failed == result.sensitivity.forecasts
    assert result.sensitivity.by_age[0].age == 2
    assert "fail" in said(result, "sensitivity")


def test_a_random_model_is_not_called_sensitive():
    rng = np.random.default_rng(0)
    result = diagnose("sensitivity", noise(20, 60), lambda _: rng.random(2), horizon=2)
    assert "is random" in result.not_measured["sensitivity"]


def test_a_context_is_advised_from_before_the_holdout_and_then_helps():
    walks, options = noise(100, 200).cumsum(axis=1), {"horizon": 4, "cutoffs": 3}
    result = diagnose("history", walks, mean, **options)
    assert said(result, "history").endswith("Try --context 8.")
    advised = diagnose("", walks, mean, context=8, **options)
    assert advised.risk.rollout.mean < 0.6 * result.risk.rollout.mean
    walks[:, -12:] = 100 * noise(100, 12)
    assert diagnose("history", walks, mean, **options).history == result.history


def test_a_mean_of_n_values_of_noise_adds_their_variance_over_n():
    options = {"horizon": 4, "cutoffs": 6, "metric": "squared", "effort": "thorough"}
    result = diagnose("history", noise(800, 36), mean, **options)
    found = result.history
    for each in found.by_length:
        assert each.change.low < 1 / each.length - 1 / found.whole < each.change.high
    assert said(result, "history").startswith("A longer history helps")
    assert found.context is None


def test_a_length_at_which_the_model_fails_is_named_and_not_scored():
    found = diagnose("history", noise(40, 200), lambda x: np.full(4, x[-20]), horizon=4).history
    assert found.failed_at == [length for length in found.failed_at if length < 20] != []
    assert all(each.length >= 20 and not each.change.mean for each in found.by_length)


def test_histories_are_cut_as_the_context_option_cuts_them():
    table = long_table(noise(6, 80)).filter(noise(480, seed=1) > -0.3)
    whole, cut = (
        load_problem(table, None, AuditSettings(horizon=2, cutoffs=5, context=context))
        for context in (None, 2)
    )
    np.testing.assert_array_equal(whole.holdout.queries.latest(2).start, cut.holdout.queries.start)


@pytest.mark.parametrize("metric", ["mae", "rmse"])
def test_a_change_in_the_mix_of_series_is_put_down_to_the_inputs(metric):
    """Both sides have calm and wild series, each of which goes on as it began."""
    source, target = (
        noise(200, 120, seed=wild) * np.where(np.arange(200) % 10 < wild, 4, 1)[:, None]
        for wild in (2, 8)
    )
    options = {"horizon": 4, "cutoffs": 6, "metric": metric, "effort": "thorough"}
    result = diagnose("shift", source, mean, target, **options)
    found, truth = result.shift, {"mae": 1.8 * (2 / np.pi) ** 0.5, "rmse": 13**0.5 - 2}[metric]
    assert found.change.low < truth < found.change.high
    assert found.inputs.mean == pytest.approx(truth, rel=0.15)
    assert found.rest.low < 0 < found.rest.high
    assert found.target == pytest.approx(result.models["mean"].metrics[metric])
    assert "The data differ, with larger changes" in said(result, "shift")


def test_a_change_in_noise_behind_the_same_histories_is_not():
    sizes = np.linspace(1, 2, 300)[:, None]
    source, target = (sizes * noise(300, 60, seed=seed) for seed in (1, 2))
    target[:, -4:] *= 2
    found = diagnose("shift", source, mean, target, horizon=4, cutoffs=1, metric="mae").shift
    assert found.rest.low < 1.5 * (2 / np.pi) ** 0.5 < found.rest.high
    assert found.rest.surely_positive
    assert abs(found.inputs.mean) < 0.1 * found.change.mean
    assert found.inputs.mean + found.rest.mean == pytest.approx(found.change.mean)


def test_early_periods_are_set_against_late_ones():
    panel, options = noise(30, 160), {"horizon": 4, "cutoffs": 12, "metric": "mae"}
    calm = diagnose("shift", panel, lambda _: np.zeros(4), **options)
    assert "could be chance. The data show no clear difference" in said(calm, "shift")
    panel[:, -24:] *= 2
    found = diagnose("shift", panel, lambda _: np.zeros(4), **options).shift
    assert found.source == pytest.approx(np.abs(panel[:, -48:-24]).mean())
    assert found.target == pytest.approx(np.abs(panel[:, -24:]).mean())
    assert found.change.surely_positive
    assert (found.traits[0].name, found.traits[0].p_value < 0.01) == ("change", True)
    few = diagnose("shift", panel, mean, horizon=4, cutoffs=2)
    assert few.shift.change.low is None
    assert "too few cutoffs" in said(few, "shift")


def test_the_source_of_a_later_target_is_scored_just_before_it():
    panel = np.where(np.arange(120) < 60, 1.0, 3.0) * np.sign(noise(10, 120))
    options = {"horizon": 4, "metric": "mae", "target_after": "2024-03-01"}
    found = diagnose("shift", long_table(panel), lambda _: np.zeros(4), **options).shift
    assert (found.source, found.target) == pytest.approx((1, 3))


@pytest.mark.parametrize(("every", "steps"), [(1, [1] * 7), (3, [1, 2, 3, 1, 2, 3, 1])])
def test_on_a_line_the_last_value_errs_by_the_steps_since_a_true_one(every, steps):
    lines, options = np.arange(90.0) + noise(20, 1), {"horizon": 7, "metric": "mae"}
    result = diagnose("accumulation", lines, lambda x: np.full(every, x[-1]), **options)
    found, feedback = result.accumulation, result.accumulation.feedback
    assert (found.first, found.last, found.growth.mean) == pytest.approx((1, 7, 6))
    assert feedback.every == every
    assert feedback.by_step_with_truth == pytest.approx(steps)
    assert feedback.cost.mean == pytest.approx(4 - np.mean(steps))
    assert "reads its own forecasts" in said(result, "accumulation")


def test_no_cost_of_feedback_is_claimed_for_a_whole_horizon_at_once():
    result = diagnose("accumulation", noise(20, 90).cumsum(axis=1), mean, horizon=4)
    assert result.accumulation.feedback is None
    assert "own forecasts" not in said(result, "accumulation")


@pytest.mark.parametrize("model", ["last_value", "seasonal"])
def test_no_cost_of_feedback_is_claimed_for_a_naive_rule(model):
    walks = noise(20, 90).cumsum(axis=1)
    result = diagnose("accumulation", walks, model=model, horizon=5, period=2)
    assert result.accumulation.feedback is None
    assert "no forecast to feed back" in result.not_measured["accumulation.feedback"]


def test_a_horizon_of_one_season_is_said_to_mix_the_step_with_the_season():
    result = diagnose("accumulation", seasonal_panel(12, 90), model="seasonal", period=6, horizon=6)
    assert "same time of the season" in said(result, "accumulation")


def test_known_covariates_move_on_with_the_true_values():
    table = long_table(noise(10, 60)).with_columns(plan=pl.col("sales"))

    def planned(history, future_covariates):
        return future_covariates["plan"][0]

    found = diagnose("accumulation", table, planned, horizon=3, known="plan").accumulation
    assert found.feedback.by_step_with_truth == [0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("horizon", "every"), [(8, None), (12, 8)])
def test_chronos_bolt_feeds_back_only_past_its_own_length(horizon, every, tmp_path):
    pytest.importorskip("chronos")
    from tiny_chronos import save_chronos

    options = {"model": save_chronos("bolt", tmp_path), "horizon": horizon, "metric": "wql"}
    result = diagnose(" ".join(DIAGNOSIS), seasonal_panel(12, 150), **options)
    assert result.sensitivity.by_age[0].move.mean > 0
    assert not result.sensitivity.by_age[-1].move.mean  # It reads 64 values.
    feedback = result.accumulation.feedback
    assert (feedback and feedback.every) == every
    if feedback:
        assert feedback.by_step[:8] == pytest.approx(feedback.by_step_with_truth[:8])
        assert not np.isclose(feedback.by_step[8:], feedback.by_step_with_truth[8:]).any()


@pytest.mark.slow
@pytest.mark.parametrize(("effort", "share"), [("standard", 0.1), ("thorough", 0.4)])
def test_all_diagnostics_together_cost_a_share_of_the_holdout(effort, share):
    options = {"horizon": 4, "cutoffs": 6, "effort": effort}
    plain, full = (
        diagnose(names, noise(414, 100), mean, noise(414, 100, seed=1), **options)
        for names in ("", " ".join(DIAGNOSIS))
    )
    assert all([full.sensitivity, full.history, full.shift, full.context_control])
    extra = full.models["mean"].calls - plain.models["mean"].calls
    assert 0.9 * share < extra / (414 * 6) <= share


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ridge", "ensemble"])
def test_the_page_draws_each_diagnosis_of_a_fitted_model(model, tmp_path):
    data = {"target": long_table(seasonal_panel(8, 90, 1), "t"), "horizon": 3, "model": model}
    result = iclgauge.audit(long_table(seasonal_panel(8, 90)), out=tmp_path, **data)
    assert result.history.context is None
    page = (tmp_path / "report.html").read_text()
    assert "could not be shown" not in page
    assert all(SECTIONS[name].title in page for name in DIAGNOSIS[:4])
