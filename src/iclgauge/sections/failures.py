"""Where each model fails: its error by series, cutoff, step, season and the columns of --by."""

from bisect import bisect
from io import BytesIO
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import counted_losses, figures_by
from iclgauge.core.protocols import Answer, Findings, Section
from iclgauge.core.registry import register
from iclgauge.core.table import Groups, PredictionTable
from iclgauge.measure.cases import error_map, traces, worst_cases
from iclgauge.records.audit import AuditResult, Breakdown, Slice
from iclgauge.reports.figures import LATEST_PERIODS
from iclgauge.reports.standings import Standings
from iclgauge.reports.wording import amount, listed, shortened
from iclgauge.run.layout import BREAKDOWNS
from iclgauge.words import printable

_IN_ORDER = ("cutoff", "step", "season")
_MOST, _WORST, _IN_HEADLINE = 40, 10, 4
_MOST_ROWS, _MOST_BYTES = 50_000, 3_000_000
_NOTABLY_WORSE = 1.1
_SHADE_ENDS = (0.5, 0.8, 1.25, 2, 3)


@register
class Failures(Section):
    name, title, order = "failures", "Where it fails", 10
    topic, template = "Where it fails", '{% include "failures.html" %}'
    shades = (
        "under half",
        "lower",
        "about the same",
        "over 1.25 times",
        "twice",
        "3 times or more",
    )
    written_out = 40
    """The rows of a table that the page has as HTML. The others wait as text."""

    def measure(self, audit: Audit, model: str) -> Findings:
        table, metric, cap = audit.table, audit.metric, audit.cap
        losses = {k: counted_losses(table, v, metric, cap) for k, v in audit.predictions.items()}
        breakdowns, whole = {}, []
        for column, groups in _columns(table).items():
            errors = {k: figures_by(table, own, metric, groups) for k, own in losses.items()}
            rows, kept = np.bincount(groups.codes), np.arange(len(groups.names))
            if len(kept) > (LATEST_PERIODS if column in _IN_ORDER else _MOST):
                worst = [np.argsort(-own, kind="stable")[:_WORST] for own in errors.values()]
                latest = [kept[-LATEST_PERIODS:]] * (column == "cutoff")
                kept = np.unique(np.concatenate([*worst, *latest]))
                names = pl.DataFrame({"column": column, "name": groups.names, "rows": rows})
                whole += [names.with_columns(model=pl.lit(k), error=v) for k, v in errors.items()]
            slices = [
                Slice(name=groups.names[k], rows=rows[k], errors={m: errors[m][k] for m in errors})
                for k in kept
            ]
            breakdowns[column] = Breakdown(total=len(groups.names), slices=slices)
        own, predicted, file = losses[model], audit.predictions[model], BytesIO()
        if whole:
            pl.concat(whole).write_parquet(file)
        records = {
            "breakdowns": breakdowns,
            "error_map": error_map(table, own, metric),
            "traces": traces(table, predicted, own, metric),
            "worst_cases": worst_cases(table, predicted, own, metric),
        }
        return Findings(records, files={BREAKDOWNS: file.getvalue()} if whole else {})

    def answer(self, result: AuditResult) -> Answer | None:
        board = Standings(result)
        model, scale, peaks, brief = board.chosen, board.scale, [], ""
        if not (
            model.error and (result.worst_cases or board.telling_columns() or self.columns(board))
        ):
            return None
        for column in (columns := board.telling_columns()):
            worst = max(result.breakdowns[column].slices, key=lambda x: x.errors[model.name])
            if (error := worst.errors[model.name]) >= _NOTABLY_WORSE * model.error:
                named, name = board.slice_name(column, worst.name), shortened(worst.name, 40)
                bare = name.isdecimal() or name.endswith("the last")
                brief = brief or (named.replace('"', "") if bare else name)
                peaks.append(f"{named} ({scale.value(error)})")
        overall = f"The {scale.name} of {model.short} is {scale.value(model.error)} overall"
        if peaks:
            return Answer(
                f"{overall}, and worst for {listed(peaks[:_IN_HEADLINE])}.",
                "A small part of the data can be the worst by chance.",
                brief=brief,
            )
        if columns:
            headings = listed(map(board.heading, columns)).replace(" and ", " or ")
            return Answer(f"{overall}, and no {headings} stands out.", brief="no weak spot")
        if result.worst_cases:
            case = result.worst_cases[0]
            return Answer(
                f"At its worst, {model.short} predicted {amount(case.predicted)} for an actual "
                f"value of {amount(case.actual)}.",
                kind=None,
            )
        ranked = sorted(result.breakdowns["series"].slices, key=lambda x: -x.errors[model.name])
        names = [f'"{shortened(x.name, 30)}"' for x in ranked[:3] if x.errors[model.name]]
        return Answer(f"{model.short} made errors on {listed(names)}, for example.", kind=None)

    def columns(self, board: Standings) -> list[str]:
        """Those that get a table. The steps have a chart and a table of their own."""
        found = board.result.breakdowns
        telling = [name for name in board.telling_columns() if name != "step"]
        return telling + ["series"] * ("series" in found and "series" not in telling)

    def rows(self, board: Standings, column: str) -> list[list[str]]:
        """The cells of a column's table: in its own order, or else from the worst value down."""
        found, tables = board.result.breakdowns[column], board.result.tables
        models = [row.name for row in board.compared]
        rows: list[tuple[Any, ...]] = [
            (x.name, x.rows, *(x.errors[name] for name in models)) for x in found.slices
        ]
        if len(rows) < found.total and BREAKDOWNS in tables:
            frame = pl.read_parquet(tables[BREAKDOWNS]).filter(pl.col("column") == column)
            parts = [frame.filter(pl.col("model") == name) for name in models]
            columns = [parts[0]["name"], parts[0]["rows"], *(part["error"] for part in parts)]
            rows = list(zip(*(each.to_list() for each in columns), strict=True))
        if column not in _IN_ORDER or len(rows) < found.total:
            rows.sort(key=lambda row: -row[2])
        if len(rows) < found.total:  # The record holds other models' worst too.
            rows = rows[:_WORST]
        cells, room = [], _MOST_BYTES // len(self.columns(board))
        for name, count, *errors in rows[:_MOST_ROWS]:
            own = [printable(shortened(name, 120)), f"{count:,}", *map(board.scale.cell, errors)]
            if (room := room - len(Markup.escape("\t".join(own)).encode()) - 1) < 0:
                break
            cells.append(own)
        return cells

    def as_text(self, rows: list[list[str]]) -> Markup:
        return Markup.escape("\n".join(map("\t".join, rows)))

    def shade(self, error: float, overall: float) -> int:
        return bisect(_SHADE_ENDS, error / overall)


def _columns(table: PredictionTable) -> dict[str, Groups]:
    columns = {}
    if table.noun not in ("row", "episode"):
        columns["series"] = table.series
    if table.period is not None:
        columns["cutoff"] = table.period
    columns["step"] = Groups.of(table.step + 1)
    return {k: v for k, v in columns.items() if len(v.names) > 1} | dict(table.groups)
