"""A result in Python: its tables as data frames, and its display in a notebook."""

from io import StringIO

import polars as pl
from rich.console import Console

from iclgauge.data.tables.writing import FORMULA
from iclgauge.errors import InputError
from iclgauge.records.audit import AuditResult
from iclgauge.reports.page import Page
from iclgauge.reports.standings import Standings
from iclgauge.reports.terminal import print_result
from iclgauge.run import layout

_TEXTS = ("model", "unit", "group", "place", "text", "label", "predicted", "reply")


def as_html(result: AuditResult) -> str:
    return Page.of(result).render("notebook.html", content="opening.html")


def as_text(result: AuditResult) -> str:
    print_result(result, Console(file=(text := StringIO()), width=100, force_jupyter=False))
    return text.getvalue().rstrip()


def leaderboard(result: AuditResult) -> pl.DataFrame:
    board, rows = Standings(result), []
    for row in board.rows:
        following = row.bounds and row.bounds.next_period
        certificate = row.bounds and row.bounds.certificate
        bounded = certificate and certificate.kind != "estimate"
        rows.append(
            {"model": row.name, "role": row.role, "standing": board.status(row) or None}
            | {result.data.metric: row.error}
            | {name: row.metrics.get(name) for name in board.columns()}
            | {
                "next_period_upper": following.upper if following else None,
                "risk_upper": certificate.risk_upper if certificate and bounded else None,
                "risk_kind": certificate.kind if certificate and bounded else None,
                "failed": row.failed,
            }
        )
    types = dict.fromkeys(["model", "role", "standing", "risk_kind"], pl.String())
    schema = dict.fromkeys(rows[0], pl.Float64()) | types | {"failed": pl.Int64()}
    return pl.DataFrame(rows, schema)


def predictions(result: AuditResult) -> pl.DataFrame:
    tables = result.tables
    if saved := tables.get(layout.BACKTEST) or tables.get(layout.PREDICTIONS):
        return pl.read_parquet(saved)
    if layout.EPISODES not in tables:
        raise InputError(
            "This result holds no predictions: its run did not keep them, or their file has been "
            "changed since. Open a run's folder with iclgauge.load, or make the run again."
        )
    rows = _read_csv(tables[layout.EPISODES])
    if layout.REPLIES in tables:
        for (model,), own in _read_csv(tables[layout.REPLIES]).group_by(
            "model", maintain_order=True
        ):
            name = f"{model} (model)" if model in rows.columns else model
            rows = rows.with_columns(own["predicted"].alias(name))
    return rows


def _read_csv(content: bytes) -> pl.DataFrame:
    """Read a run's table, removing the apostrophes that kept formulas from running."""
    texts = [name for name in pl.read_csv(content, n_rows=0).columns if name in _TEXTS]
    frame = pl.read_csv(
        content, schema_overrides=dict.fromkeys(texts, pl.String), infer_schema_length=None
    )
    return frame.with_columns(
        pl.when(own.str.contains(FORMULA)).then(own.str.strip_prefix("'")).otherwise(own)
        for own in map(pl.col, texts)
    )
