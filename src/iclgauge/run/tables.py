"""The tables that several kinds of run write."""

from typing import TYPE_CHECKING, Any

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.tables import csv_bytes
from iclgauge.records.audit import AuditResult
from iclgauge.records.certificate import HorizonStep

if TYPE_CHECKING:
    from iclgauge.data.episodes import Episodes

# Format 1's columns keep their places.
_STEP_COLUMNS = sorted(HorizonStep.model_fields, key=lambda name: name == "next_period")


def steps_csv(result: AuditResult) -> bytes:
    """Tabulate losses and bounds by step, for the chosen model or, from `certify`, for all."""
    steps = result.horizon.steps
    columns: dict[str, Any] = {}
    if result.data.origin == "predictions":
        columns["model"] = [name for name, row in result.models.items() for _ in row.horizon.steps]
        steps = [step for row in result.models.values() for step in row.horizon.steps]
    return csv_bytes(columns | {n: [getattr(step, n) for step in steps] for n in _STEP_COLUMNS})


def samples_csv(episodes: "Episodes", effects: Floats, trusted: bool) -> bytes:
    """Tabulate each sample's screened effect. `trusted` is whether retraining confirmed it."""
    return csv_bytes(
        {
            "index": np.arange(len(episodes)),
            "group": episodes.group,
            "label": episodes.label,
            "screened": effects,
            "trusted": np.full(len(episodes), trusted),
        }
    )
