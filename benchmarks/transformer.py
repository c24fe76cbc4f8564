"""Our transformer on M4 Hourly's official test, and on other panels beside the plain GPT-2."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from reweighting_cells import arguments, cell, print_table

import iclgauge

OPTIONS = {"model": "transformer", "diagnostics": "off", "device": "cpu"}
NAIVE = ("seasonal", "last_value", "zero")
PANELS = {
    "Exchange rates": ("exchange_rates/monthly.csv", {}),
    "NYC": ("nyc_weather/weather.csv", {"values": "temp"}),
    "Tourism": ("tourism/tourism.csv", {}),
    "M5": ("m5_sample/m5_sales_exog_small.csv", {}),
    "Electricity": ("electricity_prices/electricity-short-with-ex-vars.csv", {}),
}


def m4_values(file):
    rows = pl.read_csv(file, infer_schema=False).rows()
    return {name: np.array([float(x) for x in values if x]) for name, *values in rows}


def official_test(data):
    """Audit the training file, forecast with `predict`, and score that apart from iclgauge."""
    train, test = (data / f"m4_hourly/Hourly-{part}.csv" for part in ("train", "test"))
    began = time.process_time()
    with TemporaryDirectory() as run:
        iclgauge.audit(train, model="transformer", horizon=48, device="cpu", out=run)
        forecasts = iclgauge.predict(run, train, device="cpu").forecasts
    seconds, actual = time.process_time() - began, m4_values(test)
    scales = {name: np.abs(x[24:] - x[:-24]).mean() for name, x in m4_values(train).items()}
    errors = [abs(x.forecast - actual[x.series][x.step - 1]) / scales[x.series] for x in forecasts]
    assert len(errors) == 48 * len(actual)
    return {"mase": float(np.mean(errors)), "seconds": seconds}


def architectures(file, reading):
    """Audit each architecture with its defaults, and compare their backtests row by row."""
    with TemporaryDirectory() as folder:
        tables = {}
        for name in ("patch", "gpt2"):
            out = Path(folder, name)
            result = iclgauge.audit(file, architecture=name, out=out, **OPTIONS, **reading)
            tables[name] = pl.read_parquet(out / "backtest.parquet")
    rows = tables["patch"].select("unique_id", "ds", "cutoff", "y")
    assert rows.equals(tables["gpt2"].select(rows.columns))
    both = rows.with_columns(**{name: own["transformer"] for name, own in tables.items()})
    paired = iclgauge.certify(both, history=file, predicted=list(tables), **reading)
    (pair,) = (each for each in paired.comparisons if {each.a, each.b} == set(tables))
    ends = np.array([pair.difference.low, pair.difference.high], dtype=float)
    return {
        **{name: paired.models[name].metrics["mase"] for name in tables},
        "naive": min(result.models[x].metrics["mase"] for x in NAIVE if x in result.models),
        "gain": sorted(-ends if pair.a == "patch" else ends),
    }


def main():
    given = arguments(__doc__, data=True).parse_args()
    rows = []
    for name, (file, reading) in PANELS.items():
        found = cell(given.out, name, architectures, given.data / file, reading)
        errors = (f"{found[model]:.3f}" for model in ("patch", "gpt2", "naive"))
        rows.append([name, *errors, "{:.3f} to {:.3f}".format(*found["gain"])])
    print_table(["Data", "Patches", "GPT-2", "Best naive", "Gain of patches"], rows)
    found = cell(given.out, "m4-official", official_test, given.data)
    print(f"M4's official test: MASE {found['mase']:.5f}, in {found['seconds']:.0f} CPU seconds")


if __name__ == "__main__":
    main()
