"""Forecasts as a CSV or Parquet file that joins back to the user's table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from iclgauge.data.tables import write_table
from iclgauge.records.prediction import ForecastRow

COLUMNS = ("series", "time", "step", "variable", "forecast", "low", "high", "beyond_safe_horizon")
"""The first columns of the file, in every release."""
UTC = "+00:00"


def write_forecasts(
    out: Path, rows: Sequence[ForecastRow], key_types: Mapping[str, pl.DataType | None]
) -> None:
    names = (*COLUMNS, "model", "fallback")
    columns: dict[str, Any] = {name: [getattr(row, name) for row in rows] for name in names}
    keys: dict[str, Any] = {}
    typed = out.suffix.lower() == ".parquet"
    for key in rows[0].keys:
        own = [row.keys[key] for row in rows]
        if own != columns.get(key):
            keys[f"{key}_key" if key in columns else key] = (
                _typed_keys(pl.Series(own), key_types.get(key)) if typed else own
            )
    levels = max((row.quantiles for row in rows), key=len)
    quantiles = {f"q{level}": [row.quantiles.get(level) for row in rows] for level in levels}
    if typed:
        columns["time"] = _typed_times(pl.Series(columns["time"]))
    write_table(out, columns | keys | quantiles)


def _typed_keys(texts: pl.Series, stored: pl.DataType | None) -> pl.Series:
    """Restore the source's type, or else use integers unless that would change a key like 007."""
    if stored is not None:
        return texts.cast(stored) if stored.is_numeric() else texts
    numbers = texts.cast(pl.Int64, strict=False)
    return numbers if numbers.cast(pl.String).equals(texts) else texts


def _typed_times(texts: pl.Series) -> pl.Series:
    if not (numbers := texts.cast(pl.Float64, strict=False)).has_nulls():
        return numbers if (numbers % 1 != 0).any() else numbers.cast(pl.Int64)
    unit = "D" if len(texts[0]) == len("2024-01-31") else "us"
    times = pl.Series(np.array(texts.str.strip_suffix(UTC).to_list(), dtype=f"datetime64[{unit}]"))
    return times.dt.replace_time_zone("UTC") if texts[0].endswith(UTC) else times
