"""The verdict on all the data counted since a run, and where the error moved."""

from typing import Any

import numpy as np
import polars as pl

from iclgauge.arrays import Floats
from iclgauge.checking.ledger import BY, Ledger
from iclgauge.core.losses import as_figure, as_loss
from iclgauge.records.base import Kind
from iclgauge.records.check import CheckResult, Move, Period, Verdict, Visit
from iclgauge.stats.monitoring import SPAN, check_periods, check_units

_MOST_MOVES = 10
_MOST_EVIDENCE = 1e6


def decide_verdict(ledger: Ledger, history: list[Visit], visit: dict[str, Any]) -> CheckResult:
    """Test the run's promise. `visit` holds the fields of this check's `Visit` but its verdict."""
    promise, periods = ledger.promise, ledger.counted.periods
    result, metric, certificate = promise.result, promise.metric, promise.certificate
    if promise.test == "periods":
        # A failure counts as the worst loss seen, which could let a model that never answers pass.
        silent = [certificate.cap_observed and own.failed == own.rows for own in periods]
        means = np.where(silent, np.inf, ledger.counted.means)
        tested = check_periods(promise.old["mean_loss"].to_numpy(), means, result.delta)
        broke_at = tested.broke_at
        limits = [as_figure(each, metric) if np.isfinite(each) else None for each in tested.limits]
        updates: list[dict[str, Any]] = [{"limit": limit} for limit in limits]
    else:
        evidence = _evidence(ledger)
        broke_at = int((evidence >= 1).argmax()) if (evidence >= 1).any() else None
        updates = [
            {"limit": certificate.risk_upper, "evidence": each} for each in evidence.tolist()
        ]
    verdict: Verdict = "broken" if broke_at is not None else "holds" if periods else "too_early"
    row, chosen = result.models.get(promise.model), result.chosen in (None, promise.model)
    kinds: dict[str, Kind] = {"periods": "estimate", "series": "conditional"}
    return CheckResult(
        verdict=verdict,
        kind=kinds.get(promise.test, certificate.kind),
        test=promise.test,
        model=promise.model,
        metric=metric.name,
        unit=result.data.unit,
        delta=result.delta,
        span=None if promise.test == "units" else SPAN,
        old_loss=(row and row.metrics.get(metric.name)) or certificate.unclipped_mean,
        old_bound=row.next_period.upper if row and row.next_period else None,
        old_periods=[
            Period(name=own["period"], rows=own["rows"], loss=as_figure(own["mean_loss"], metric))
            for own in promise.old.iter_rows(named=True)
        ],
        periods=[own.model_copy(update=new) for own, new in zip(periods, updates, strict=True)],
        broke_at=broke_at,
        moved=_moved(ledger, broke_at or 0),
        history=[*history, Visit(**visit, verdict=verdict)],
        page="check.html" if chosen else f"check-{promise.place}.html",
        notes=ledger.notes,
    )


def _evidence(ledger: Ledger) -> Floats:
    promise, certificate = ledger.promise, ledger.promise.certificate
    risk, cap = (
        as_loss(each, promise.metric) for each in (certificate.risk_upper, certificate.cap)
    )

    def bet(batches: list[Floats], delta: float) -> Floats:
        found = check_units(batches, risk, cap, cap_observed=certificate.cap_observed, delta=delta)
        return np.asarray(found.evidence.clip(0, _MOST_EVIDENCE))

    loss = pl.col("loss") if certificate.cap_observed else pl.col("loss").clip(upper_bound=cap)
    units = ledger.rows.group_by("period", "series").agg(
        loss.mean(), whole=pl.mean("loss"), rows=pl.len()
    )
    batches = [units.filter(period=k) for k in range(len(ledger.counted.means))]
    if promise.test == "units":
        return bet([own["loss"].to_numpy() for own in batches], promise.result.delta)
    # The same series come back, so each period has a bet of its own, with its share of delta.
    evidence = []
    for own, mean in zip(batches, ledger.counted.means, strict=True):
        seen = np.average(own["whole"], weights=own["rows"])
        scaled = own["loss"].to_numpy() * (mean / seen if seen else 1)  # for the missing series
        evidence.append(bet([scaled], promise.result.delta / SPAN)[0])
    return np.array(evidence)


def _moved(ledger: Ledger, since: int) -> dict[str, list[Move]]:
    rows, promise, moved = ledger.rows.filter(pl.col("period") >= since), ledger.promise, {}
    added = (pl.col("new") - pl.col("old").fill_null(pl.mean("old")).fill_null(0)) * pl.col("rows")
    for column in (name for name in rows.columns if name.startswith(BY)):
        new = rows.drop_nulls(column).group_by(name=column).agg(new=pl.mean("loss"), rows=pl.len())
        old = promise.slices.filter(column=column.removeprefix(BY))
        both = new.join(old, "name", "left").sort(-added, "name").head(_MOST_MOVES)
        if len(both) > 1:
            moved[column.removeprefix(BY)] = [
                Move(
                    name=name,
                    rows=count,
                    old=None if before is None else as_figure(before, promise.metric),
                    new=as_figure(now, promise.metric),
                )
                for name, count, before, now in both["name", "rows", "old", "new"].iter_rows()
            ]
    return dict(sorted(moved.items(), key=lambda item: item[0] != "series"))
