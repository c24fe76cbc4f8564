"""The source-target pairs of the reweighting benchmarks, as arguments of `iclgauge.audit`."""

import polars as pl

MODEL = {"width": 32, "layers": 1, "heads": 2, "steps": 300, "lr": 0.01, "device": "cpu"}
WINDOW = {"context": 48, "horizon": 8}


def hourly(data, numbers):
    wide = pl.read_csv(data / "m4_hourly" / "Hourly-train.csv", infer_schema=False)
    wide = wide.filter(pl.col("V1").is_in([f"H{number}" for number in numbers]))
    long = wide.unpivot(index="V1").filter(pl.col("value") != "")
    return long.select(series="V1", value=pl.col("value").cast(pl.Float64))


def currencies(data, first):
    """Every second currency in alphabetical order, without dates, so that they mix with M4."""
    rates = pl.read_csv(data / "exchange_rates" / "monthly.csv")
    chosen = rates["Country"].unique().sort().to_list()[first::2]
    return rates.filter(pl.col("Country").is_in(chosen)).select(series="Country", value=pl.nth(2))


def real_pairs(data):
    pairs = {
        "m4": {"source": hourly(data, range(170, 415)), "target": hourly(data, range(1, 170))},
        "mixed": {
            "source": pl.concat([hourly(data, range(1, 415, 8)), currencies(data, 0)]),
            "target": currencies(data, 1),
        },
        "currencies": {
            "source": data / "exchange_rates" / "monthly.csv",
            "target_after": "1999-01-01",
        },
        "weather": {
            "source": data / "nyc_weather" / "weather.csv",
            "series": "origin",
            "time": "time_hour",
            "values": "temp",
            "target_after": "2013-05-01",
        },
    }
    return {name: MODEL | WINDOW | pair for name, pair in pairs.items()}
