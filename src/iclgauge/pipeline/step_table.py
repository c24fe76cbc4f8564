"""The table of a run's errors and bounds at each step."""

from pathlib import Path

from iclgauge.data.tables import write_csv
from iclgauge.pipeline import folder
from iclgauge.records.certificate import Horizon, HorizonStep


def save_steps(run: Path, horizon: Horizon) -> None:
    columns = {n: [getattr(step, n) for step in horizon.steps] for n in HorizonStep.model_fields}
    write_csv(run / folder.STEPS, columns)
