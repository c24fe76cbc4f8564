"""Series as a problem: a rolling backtest in which every series is scored."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec

import numpy as np
import polars as pl

from iclgauge import progress
from iclgauge.arrays import Floats, Ints
from iclgauge.checkpoints import digest
from iclgauge.core import registry
from iclgauge.core.audit import Audit
from iclgauge.core.periods import pool_cutoffs
from iclgauge.core.protocols import Examples, Files, Learner
from iclgauge.core.table import Groups, PredictionTable
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.backtest import rolling_origins
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.covariates import Records, blank_records
from iclgauge.data.series.grid import seasons
from iclgauge.data.series.histories import Histories
from iclgauge.data.series.splitting import SeriesData
from iclgauge.data.splits import Splits
from iclgauge.problems.forecasting.ablation import Ablated
from iclgauge.problems.forecasting.histories import history_splits, loss_for, naive_errors, spreads
from iclgauge.problems.forecasting.intervals import Calibrator, by_variable
from iclgauge.problems.forecasting.queries import SeriesQueries
from iclgauge.problems.numeric import NumericDevelopment, NumericProblem, without_holdouts
from iclgauge.run import folder
from iclgauge.settings.audit import AuditSettings
from iclgauge.settings.data import DataSettings

_HOLDOUT_PER_VALIDATION = 6
_VALIDATION_FORECASTS = 200
_SAMPLES = 8
# Past these sizes, the default line-up takes the quicker model of each kind.
_MOST_FOR_BOLT_SMALL = 10_000
_MOST_VALUES_FOR_CHRONOS_2 = 500_000
_CLASSICAL_CONTEXT = 1000
_MOST_VALUES_FOR_ETS = 100_000


class ForecastingProblem(NumericProblem):
    metrics = ("mae", "rmse", "mase", "wape", "smape", "bias", "wql", "coverage")
    baselines = ("zero", "last_value", "seasonal", "ridge", "ridge_in_context")

    def __init__(self, data: SeriesData, settings: AuditSettings) -> None:
        self.data, self.settings, plan = data, settings, data.backtest
        self.grid, metric = plan.grid, registry.metric(settings.metric or "mase")
        update = {"metric": metric.name, "loss": metric.description}
        self.summary = data.summary.model_copy(update=update)
        layout = self.summary.layout
        self._known, past = (layout.known, layout.past) if layout else ([], [])
        self.holdout = self._examples(*rolling_origins(plan.end, plan.cutoffs, plan.horizon))

        # A few cutoffs before the holdout pick the ensemble and start the prediction intervals.
        scored = np.flatnonzero(plan.cutoffs)
        wanted = np.maximum(
            plan.cutoffs // _HOLDOUT_PER_VALIDATION, -(-_VALIDATION_FORECASTS // len(scored))
        )
        earliest = np.maximum(data.validation_start, plan.earliest)
        room = ((plan.fit_stop - earliest) // plan.horizon).clip(0)
        counts = np.minimum(np.minimum(wanted, room), plan.cutoffs)
        origins, later = rolling_origins(plan.fit_stop, counts, plan.horizon)
        # A large backtest calibrates the intervals by itself.
        self._short_backtest = bool(
            np.median(plan.cutoffs[scored]) < _HOLDOUT_PER_VALIDATION
            or len(self.holdout.queries) < _HOLDOUT_PER_VALIDATION * _VALIDATION_FORECASTS
        )
        count = int(np.clip(len(self.holdout.queries) // 4, 1, min(_SAMPLES, len(scored))))
        spread_out = scored[np.linspace(0, len(scored) - 1, count).astype(int)]
        first_cutoffs = (plan.end - plan.cutoffs * plan.horizon)[spread_out]
        split = settings.model_dump(include=set(DataSettings.model_fields))
        observed = self._answers(origins, True)[1]
        self.development = NumericDevelopment(
            validation=self._validation(origins, later) if observed.any() else None,
            samples=self._queries(first_cutoffs, np.zeros(count, int)).take(np.arange(count)),
            digest=digest([self.summary.hashes, split, plan.cutoffs, data.samples]),
            metric=metric,
            period=plan.period,
            task=None,
            windows=lambda: without_holdouts(data.splits),
            histories=lambda: without_holdouts(self.histories),
            known=self._known,
            past=past,
            covariate_windows=self._covariate_windows if self._known or past else None,
            whole_windows=self._whole_windows,
        )

    @property
    def splits(self) -> Splits[NumericEpisodes]:
        return self.data.splits

    @cached_property
    def histories(self) -> Splits[NumericEpisodes]:
        """The windows of every part, as the patch transformer reads them."""
        return history_splits(self.data, loss_for(self.summary.metric))

    def splits_like(self, episodes: NumericEpisodes) -> Splits[NumericEpisodes]:
        return self.histories if isinstance(episodes, Histories) else self.splits

    @cached_property
    def calibrator(self) -> Calibrator:
        validation = self.development.validation if self._short_backtest else None
        return Calibrator(self.grid, self.holdout, validation)

    def needs_validation(self, *, combined: bool) -> bool:
        return combined or self._short_backtest

    def doubt(self, reason: str) -> None:
        """Add a reason not to trust the holdout to the notes, and to every certificate."""
        assumption, table = f"{self.summary.assumption} {reason}", self.holdout.table
        update = {"notes": [*self.summary.notes, reason], "assumption": assumption}
        self.summary = self.summary.model_copy(update=update)
        self.holdout = replace(self.holdout, table=replace(table, assumption=assumption))

    def line_up(self) -> dict[str, dict[str, object]]:
        if not (find_spec("chronos") and find_spec("statsforecast")):
            progress.note(
                "The forecast extra would add a pretrained Chronos model, a classical model and "
                "an ensemble. In a checkout of iclgauge, run pip install '.[forecast]'."
            )
            return {"transformer": {}}
        queries = self.holdout.queries
        assert isinstance(queries, SeriesQueries)
        quick = self.settings.effort == "quick" or len(queries) > _MOST_FOR_BOLT_SMALL
        history = (queries.end - queries.start).sum()
        few = history * queries.shape[2] <= _MOST_VALUES_FOR_ETS
        pretrained = f"amazon/chronos-bolt-{'tiny' if quick else 'small'}"
        width = queries.shape[2] + len(queries.known) + len(queries.past)
        if queries.covariates is not None and history * width <= _MOST_VALUES_FOR_CHRONOS_2:
            pretrained = "amazon/chronos-2"  # Bolt cannot read covariates.
        classical = f"statsforecast:{'AutoETS' if few else 'Theta'}"
        # Theta's cost grows with the square of a history's length.
        context = max(_CLASSICAL_CONTEXT, 4 * (queries.period or 0))
        long = not few and (queries.end - queries.start).max() > context
        options: dict[str, object] = {"context": context} if long else {}
        return {pretrained: {}, classical: options, "transformer": {}, "ensemble": {}}

    def companions(self, learner: Learner) -> Sequence[Learner]:
        if not learner.covariates or learner.needs_covariates:
            return ()
        data, validation = self.development, self.development.validation
        assert isinstance(data.samples, SeriesQueries)
        if validation and isinstance(validation.queries, SeriesQueries):
            validation = replace(validation, queries=validation.queries.without_covariates())
        data = replace(data, validation=validation, samples=data.samples.without_covariates())
        return [Ablated(learner, replace(data, known=(), past=(), covariate_windows=None))]

    def examples(self, episodes: NumericEpisodes) -> Examples:
        origins = self._origins(episodes)
        found = self._examples(origins, np.zeros_like(origins), backtest=False)
        units = Groups.of(episodes.unit).take(found.query)
        return replace(found, table=replace(found.table, series=units))

    def source_examples(self, most: int, *, unseen: bool) -> Examples | None:
        """A backtest at the source's own end or, if `unseen`, source windows that no fit saw."""
        plan, bounds = self.data.backtest, self.grid.bounds
        if unseen:
            return self.examples(self.splits.source_holdout.at_most(most))
        ends = np.where(plan.end > plan.first, plan.first, bounds[1:])
        horizons = (ends - bounds[:-1]) // plan.horizon
        counts = np.minimum(np.maximum(horizons // 3, horizons > 1), plan.cutoffs.max())
        origins, later = rolling_origins(ends, counts, plan.horizon)
        usable = np.flatnonzero(self._answers(origins, False)[1])
        index = np.sort(np.random.default_rng(0).permutation(usable)[:most])
        return self._examples(origins[index], later[index], backtest=False) if len(index) else None

    def restarted(self, index: Ints, step: int, horizon: int) -> SeriesQueries:
        """Some holdout queries, once `step` more values are known, for up to `horizon` steps."""
        queries = self.holdout.queries
        assert isinstance(queries, SeriesQueries)
        later = SeriesQueries.at(
            self.grid,
            queries.end[index] + step,
            queries.later[index],
            horizon=min(horizon, queries.horizon - step),
            period=queries.period,
            window=queries.window,
            context=None,
            known=self._known,
        )
        return replace(later, start=queries.start[index])

    def files(self, audit: Audit) -> Files:
        intervals = self.calibrator.intervals(audit.runners)
        own = {folder.BACKTEST: self._backtest(audit), folder.INTERVALS: intervals.to_bytes()}
        return {**super().files(audit), **own}

    def _validation(self, origins: Ints, later: Ints) -> Examples:
        """Make the examples that learners may see, with every holdout value blanked."""
        found = self._examples(origins, later)
        assert isinstance(found.queries, SeriesQueries)
        return replace(found, queries=self._before_holdout(found.queries))

    def _before_holdout(self, queries: SeriesQueries) -> SeriesQueries:
        grid, covariates = self.grid, self.grid.covariates
        stops = np.repeat(self.data.backtest.fit_stop, np.diff(grid.bounds))
        early = np.arange(len(stops)) < stops
        if covariates is not None:
            covariates = np.where(early, covariates, blank_records(1, covariates))
        values = np.where(early[:, None], grid.values, np.nan)
        return replace(queries, values=values, covariates=covariates)

    def _whole_windows(self, episodes: NumericEpisodes) -> Examples:
        found = self.examples(episodes)
        assert isinstance(found.queries, SeriesQueries)
        return replace(found, queries=self._before_holdout(found.queries))

    def _covariate_windows(self, episodes: NumericEpisodes) -> tuple[SeriesQueries, Records]:
        origins = self._origins(episodes)
        queries = self._before_holdout(self._queries(origins, np.zeros_like(origins)))
        assert queries.covariates is not None
        return queries, queries.covariates[origins[:, None] + np.arange(queries.horizon)]

    def _origins(self, episodes: NumericEpisodes) -> Ints:
        start = self.grid.bounds[np.searchsorted(self.grid.names, episodes.group)]
        return np.asarray(start + episodes.time.astype(np.int64) - self.grid.steps[start])

    def _queries(self, origins: Ints, later: Ints) -> SeriesQueries:
        plan = self.data.backtest
        return SeriesQueries.at(
            self.grid,
            origins,
            later,
            horizon=plan.horizon,
            period=plan.period,
            window=self.data.window.context,
            context=self.settings.context,
            known=self._known,
        )

    def _answers(self, origins: Ints, target_only: bool) -> tuple[Floats, Ints]:
        """The values from each origin on, and how many of each window's are observed."""
        plan, grid = self.data.backtest, self.grid
        positions = origins[:, None] + np.arange(plan.horizon)
        answers = grid.values[positions]
        if plan.has_target and target_only:
            answers[~plan.panel.flagged[grid.rows[positions]]] = np.nan
        return answers, (~np.isnan(answers[..., 0])).sum(axis=1)

    def _examples(self, origins: Ints, later: Ints, *, backtest: bool = True) -> Examples:
        """Windows that fall wholly within a gap are left out."""
        plan, grid = self.data.backtest, self.grid
        answers, observed = self._answers(origins, backtest)
        kept = observed > 0
        answers, origins, later = answers[kept], origins[kept], later[kept]
        queries, series = self._queries(origins, later), grid.series_at(origins)
        query, step, variable = np.nonzero(~np.isnan(answers))
        positions = origins[query] + step

        scale = naive_errors(plan, origins)
        spread = spreads(self.data, origins, scale)
        table = PredictionTable(
            series=Groups(grid.names, series).take(query),
            noun="series",
            step=step.copy(),  # A view would keep all three indices in memory.
            actual=answers[query, step, variable],
            scale=scale[query, variable],
            spread=spread[query, variable],
            assumption=self.summary.assumption,
        )
        if not backtest:
            return Examples(queries, answers, table)
        dates = format_times(grid.times[origins - 1]) if grid.times.dtype.kind == "M" else None
        period, separate = pool_cutoffs(series, grid.steps[origins], dates, plan.horizon)
        groups = {name: own.take(grid.rows[positions]) for name, own in plan.panel.labels.items()}
        if season := seasons(grid.times[positions], grid.calendar):
            groups["season"] = season
        if answers.shape[2] > 1:
            groups["variable"] = Groups(np.array(self.summary.variables), variable)
        table = replace(table, period=period.take(query), separate=separate, groups=groups)
        return Examples(queries, answers, table)

    def _backtest(self, audit: Audit) -> bytes:
        """Nixtla's cross-validation layout. A value that was not observed or scored is null."""
        grid, queries, answers = self.grid, self.holdout.queries, self.holdout.answers
        assert isinstance(queries, SeriesQueries)
        ids = grid.ids(self.summary.variables)[grid.series_at(queries.end)]
        order = np.argsort(ids, axis=None, kind="stable")
        ends, steps = queries.end[order // ids.shape[1], None], np.arange(queries.horizon)
        whole = grid.times.dtype.kind != "M" and not (grid.times % 1).any()
        times = grid.times.astype(np.int64) if whole else grid.times

        def column(values: Floats) -> Floats:
            return by_variable(values)[order].ravel()

        columns = {
            "unique_id": pl.Series(ids.ravel()).gather(order.repeat(len(steps))),
            "ds": times[ends + steps].ravel(),
            "cutoff": times[ends - 1].repeat(len(steps)),
            "y": column(answers),
        }
        for name in audit.result.models:
            predicted = audit.runners[name].predict(queries)
            columns[name] = column(predicted.point)
            for level in predicted.levels:
                side = f"{'lo' if level < 0.5 else 'hi'}-{abs(200 * level - 100):.4g}"
                quantile = np.asarray(predicted.quantile(level))
                if level != 0.5 or not np.array_equal(quantile, predicted.point, equal_nan=True):
                    columns[f"{name}-{'median' if level == 0.5 else side}"] = column(quantile)
        written_out = io.BytesIO()
        pl.DataFrame(columns, nan_to_null=True).write_parquet(written_out)
        return written_out.getvalue()
