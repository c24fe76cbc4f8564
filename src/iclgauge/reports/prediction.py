"""The terminal summary of `predict`."""

from rich.console import Console

from iclgauge.records.prediction import Prediction
from iclgauge.reports.console import print_lines
from iclgauge.words import counted


def print_prediction(prediction: Prediction, console: Console) -> None:
    rows, safe = prediction.forecasts, prediction.safe_horizon
    horizon = max(row.step for row in rows)
    series = len({row.series for row in rows})
    lines = [f"Forecast {series:,} series, {counted(horizon, 'step')} ahead."]
    if safe >= horizon:
        lines.append("Every step is within the run's safe horizon (conditional).")
    else:
        lines.append(
            f"The run's safe horizon is {safe} (conditional); later steps are marked "
            "beyond_safe_horizon."
        )
    if prediction.holdout_coverage is not None:
        lines.append(
            f"The {prediction.level}% intervals are estimates from validation errors; they held "
            f"{prediction.holdout_coverage:.0%} of the run's holdout values."
        )
    print_lines(lines, console)
