"""What a run promised for one model, and which test suits it."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from iclgauge.arrays import Floats
from iclgauge.checking import baseline
from iclgauge.core import registry
from iclgauge.core.losses import check_losses, raw_losses
from iclgauge.core.protocols import Metric
from iclgauge.core.table import Predictions, PredictionTable
from iclgauge.errors import InputError
from iclgauge.metrics.point import WeightedPercentageError, mean_size
from iclgauge.records.audit import AuditResult
from iclgauge.records.check import Test
from iclgauge.run import folder
from iclgauge.run.periods import PERIODS
from iclgauge.run.requests import request_in
from iclgauge.stats.certificate import UNITS_WITHOUT_CAP
from iclgauge.stats.next_period import FEWEST_PERIODS
from iclgauge.words import counted


class Promise:
    def __init__(self, run: Path, result: AuditResult, model: str | None) -> None:
        self.run, self.result, origin = run, result, result.data.origin
        self.asked: dict[str, Any] = request_in(run).get("settings", {})
        self.test: Test = "units"
        self.old = pl.DataFrame(schema={"mean_loss": pl.Float64})
        """The run's periods that do not overlap."""
        if origin == "task":
            raise InputError(
                f"{run} audited a task, which has no newer data. To measure it on fresh episodes, "
                "audit it again with another --split-seed."
            )
        if origin == "text":
            # --model may instead say where the chosen model's weights are now.
            self.model = model if model and model in result.models else result.chosen or ""
            self.certificate = result.models[self.model].certificate
            self.about = baseline.RunProfile()
            return
        if not folder.has_file(run, baseline.ABOUT):
            raise InputError(
                f"{run} is from an earlier iclgauge, which did not keep what a check needs. Run "
                f"{'audit' if origin == 'series' else 'certify'} again on the same old data, and "
                "check that run."
            )
        self.model = model or result.chosen or ""
        if self.model not in result.models:
            known = ", ".join(result.models)
            raise InputError(f"{run} has no model called {model}. Choose one of {known}.")
        self.certificate = result.models[self.model].certificate
        self.about = folder.read_record(run, baseline.ABOUT, baseline.RunProfile)
        if self.about.end is not None:
            self._choose_test()

    def _choose_test(self) -> None:
        types = {"model": pl.String, "period": pl.String, "mean_loss": pl.Float64}
        periods = pl.read_csv(folder.read_file(self.run, PERIODS), schema_overrides=types)
        # Names are escaped in a CSV file, so the model is found by its place.
        count, place = len(periods) // len(self.result.models), self.place - 1
        self.old = periods.slice(place * count, count).filter("separate")
        bounded = self.result.models[self.model].next_period is not None
        if len(self.old) >= FEWEST_PERIODS and (bounded or self.about.panel):
            self.test = "periods"
        elif self.about.panel and self.result.data.target_units >= UNITS_WITHOUT_CAP:
            self.test = "series"
        elif self.about.panel:
            raise InputError(
                f"{self.run} scored {counted(self.result.data.target_units, 'series')} in "
                f"{counted(len(self.old), 'separate period')}, and promised nothing that newer "
                f"data could test. Make a run with at least {FEWEST_PERIODS} cutoffs a horizon "
                f"apart (in an audit, --cutoffs {FEWEST_PERIODS}), on the newer data if need be."
            )

    @property
    def place(self) -> int:
        """The model's place among the run's, from 1."""
        return [*self.result.models, self.model].index(self.model) + 1

    @cached_property
    def metric(self) -> Metric:
        return registry.metric(self.result.data.metric)

    @cached_property
    def slices(self) -> pl.DataFrame:
        """The model's old mean loss, by `column` and `name`."""
        if not folder.has_file(self.run, baseline.SLICES):
            return pl.DataFrame(schema={"name": pl.String, "old": pl.Float64, "column": pl.String})
        return baseline.read_frame(self.run, baseline.SLICES).filter(model=self.model).drop("model")

    @cached_property
    def series(self) -> pl.DataFrame:
        """A row for each variable of each series that is followed, with the series' `old` loss."""
        old = self.slices.filter(column="series").select("old", series="name")
        kept = baseline.read_frame(self.run, baseline.SERIES)
        return kept.join(old, "series", maintain_order="left")

    def losses(self, table: PredictionTable, predicted: Predictions, metric: Metric) -> Floats:
        """Compute [row] losses on the run's scale. NaN marks a failure."""
        factor = 1.0
        if isinstance(metric, WeightedPercentageError) and table.actual is not None:
            if not mean_size(table):  # Adding 1 changes no error, and avoids dividing by zero.
                quantiles = None if predicted.quantiles is None else predicted.quantiles + 1
                predicted = replace(predicted, point=predicted.point + 1, quantiles=quantiles)
                table = replace(table, actual=table.actual + 1)
            factor = mean_size(table) / (self.about.size or 1)
        metric.check(table)
        losses = raw_losses(table, predicted, metric) * factor
        check_losses(np.nan_to_num(losses), metric)
        return losses
