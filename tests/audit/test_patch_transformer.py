import numpy as np
import polars as pl
import pytest
from toy_data import NO_TWINS, TINY, UNDIAGNOSED, forecasts_of, long_table, seasonal_panel

import iclgauge
from iclgauge.core import registry
from iclgauge.errors import InputError
from iclgauge.fitting.model_files import load_model
from iclgauge.learners.transformer import Transformer
from iclgauge.problems.inputs import load_problem
from iclgauge.settings.audit import AuditSettings

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_searches")]

PANEL = seasonal_panel(24, 72)
BACKTEST = {"horizon": 3, "cutoffs": 3}


def fitted(table, **options):
    settings = AuditSettings.checked(UNDIAGNOSED | BACKTEST | options)
    problem, learner = load_problem(table, None, settings), Transformer("transformer", settings, {})
    learner.fingerprint(problem.development)
    return problem, learner.fit(problem.development, {})


@pytest.mark.parametrize("metric", ["mase", "mae", "squared", "scaled-squared"])
def test_the_loss_of_its_windows_is_the_metric_of_its_forecasts(metric):
    table = long_table(PANEL).filter(pl.int_range(pl.len()) % 72 != 44)
    problem, predictor = fitted(table, metric=metric, context=24)
    windows = problem.histories.validation
    examples = problem.examples(windows)
    made = examples.rows(predictor.predict(examples.queries))
    expected = registry.metric(metric).losses(examples.table, made)
    assert np.isnan(windows.prompts).any()
    np.testing.assert_allclose(
        predictor.model.losses(windows).ravel(), expected, rtol=1e-2, atol=1e-3
    )


@pytest.mark.parametrize("metric", ["mase", "rmse"])
def test_a_level_or_a_unit_changes_no_scaled_forecast(metric):
    # Only MASE lets each series have a unit of its own.
    unit = 10.0 ** np.arange(-12, 12)[:, None] if metric == "mase" else 1e-9
    found = []
    for panel in (PANEL, (PANEL + 1e7) * unit):
        problem, predictor = fitted(long_table(panel), metric=metric)
        made = problem.holdout.rows(predictor.predict(problem.holdout.queries))
        table = problem.holdout.table
        found.append(
            (np.c_[made.point, made.quantiles] - table.actual[:, None]) / table.scale[:, None]
        )
    np.testing.assert_allclose(*found, atol=1e-3)


def test_it_trains_on_short_series_and_never_on_the_targets_values():
    table = pl.concat(
        [
            long_table(PANEL),
            long_table(PANEL[:1, :24], "short").with_columns(
                date=pl.col("date").str.to_date().dt.offset_by("48d").cast(str)
            ),
        ]
    )
    problem = fitted(table, samples=2000)[0]
    assert "short000" in set(problem.histories.train.group) - set(problem.splits.train.group)

    day = pl.int_range(pl.len()) % 72
    wanted = day.is_between(20, 29) | (day > 55)
    table = long_table(PANEL).with_columns(kind=pl.when(wanted).then(1).otherwise(0))
    options = {"target_where": "kind=1", "values": "sales", "series": "shop", "period": 6}
    train = fitted(table, **options)[0].histories.train
    days = train.time[:, None] - train.time.min() + 7 + np.arange(-train.prompt_len, 3)
    assert days.max() > 30
    assert np.array_equal(np.isnan(train.values[..., 0]), (days < 0) | ((days >= 20) & (days < 30)))


def test_the_diagnostics_run_and_claim_no_feedback(tmp_path):
    source, target = long_table(PANEL), long_table(seasonal_panel(8, 72, 1), "t")
    result = iclgauge.audit(source, target=target, out=tmp_path, **TINY | BACKTEST)
    assert not any("failed" in why for why in result.not_measured.values())
    assert (result.model.loss, result.risk.target, result.theory.rollout) == ("mase", None, None)
    assert result.stability.beta_max > 0
    assert result.influence.confirmed
    assert result.discrepancy.test
    assert {"eq5", "pooled"} < set(result.reweighting.candidates)
    parts = dict(result.decomposition)
    assert parts.pop("feedback") is None
    assert sum(part.mean for part in parts.values()) == pytest.approx(result.risk.rollout.mean)
    for constants in (result.theory.constants, iclgauge.probe(tmp_path, episodes=2)):
        assert min(constants.gradient_norm, constants.smoothness, constants.input_lipschitz) > 0
        assert not constants.lag_gains
    links = iclgauge.bounds(tmp_path).links
    assert links["rollout"].printed.value is None
    assert links["gap"].measured.value == pytest.approx(result.theory.gap.observed.mean)

    again = iclgauge.audit(source, target=target, init=tmp_path, steps=0, effort="quick", cutoffs=3)
    assert again.risk.rollout.mean == pytest.approx(result.risk.rollout.mean)
    with pytest.raises(InputError, match="another kind of prompt"):
        iclgauge.audit("task:recurrence", init=tmp_path)


def test_it_beats_seasonal_naive_and_predicts_from_the_latest_values(tmp_path):
    options = UNDIAGNOSED | BACKTEST | {"steps": 60, "lr": 0.02, "samples": 500}
    result = iclgauge.audit(long_table(PANEL), out=tmp_path, **options)
    assert result.baselines["seasonal"].rollout_gain.mean > 0.15
    assert result.models["transformer"].metrics["coverage"] == pytest.approx(0.8, abs=0.1)

    backtest = pl.read_parquet(tmp_path / "backtest.parquet")
    latest = backtest.filter(pl.col("cutoff") == pl.col("cutoff").max())
    made = iclgauge.predict(tmp_path, long_table(PANEL[:, :-3]))
    np.testing.assert_allclose(forecasts_of(made)[:, 0], latest["transformer"], rtol=1e-5)
    low = [row.quantiles["0.1"] for row in made.forecasts]
    np.testing.assert_allclose(low, latest["transformer-lo-80"], rtol=1e-5)
    assert (
        forecasts_of(iclgauge.predict(tmp_path, long_table(PANEL[:2, :1])))[:3, 0] == PANEL[0, 0]
    ).all()


@pytest.mark.parametrize("options", [{"optimizer": "sgd"}, {"architecture": "gpt2"}])
def test_the_step_by_step_model_remains(options, tmp_path):
    result = iclgauge.audit(long_table(PANEL), out=tmp_path, **NO_TWINS | BACKTEST | options)
    assert load_model(tmp_path)[0].architecture == "gpt2"
    assert result.decomposition.feedback
    assert result.theory.rollout


def test_patches_are_refused_for_a_task():
    with pytest.raises(InputError, match="is for series"):
        iclgauge.audit("task:recurrence", architecture="patch")
