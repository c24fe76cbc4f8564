"""Records of format 1, as the present format has them. Every stored value stays at its key."""

import math
from typing import Any

from iclgauge.records.base import FORMAT_VERSION

Json = dict[str, Any]

# The keys of the record that each section fills.
_SECTIONS = {
    "context": ("context_control",),
    "shots": ("error_by_shots",),
    "decomposition": ("decomposition", "discrepancy"),
    "stability": ("stability", "influence", "worst_fitted", "demonstration_sensitivity"),
    "reweighting": ("reweighting",),
    "theory": ("theory",),
    "advice": ("advice",),
    "forecasts": ("forecasts",),
}


def from_format_1(record: Json, *, built_in: bool) -> Json:
    """Migrate a copy of the record. `built_in` says whether its model is our transformer."""
    record = _add_new_fields(record, record["data"]["unit"]) | {"format_version": FORMAT_VERSION}
    if "ranking" in record:
        return _migrate_certify(record)
    record["delta"] = record["certificate"]["delta"]
    name = "transformer" if built_in else record["model"]["name"]
    row = {key: record[key] for key in ("risk", "certificate", "horizon")}
    metric = "zero-one" if "text" in record else "scaled-squared"
    if "text" in record:  # Its risks are log losses.
        right = record["risk"]["accuracy"]["mean"]
        row["metrics"] = {metric: 1 - right, "accuracy": right}
    return record | {
        "data": record["data"] | {"metric": metric},
        "chosen": name,
        "eligible": [name],
        "order": [name],
        "models": {name: row | {"description": record["model"]["name"]}},
        "measured_on": {
            section: name for section, keys in _SECTIONS.items() if any(map(record.get, keys))
        },
    }


def _migrate_certify(record: Json) -> Json:
    data = record["data"]
    models = {name: _add_new_fields(row, data["unit"]) for name, row in record["models"].items()}
    for row in models.values():
        row["metrics"] = _metrics(row, data)
    # Format 1 compared clipped means, so this order agrees with the leads that it stored.
    order = sorted(models, key=lambda name: models[name]["certificate"]["clipped_mean"])
    return record | {"models": models, "eligible": list(models), "order": order, "chosen": order[0]}


def _metrics(row: Json, data: Json) -> dict[str, float]:
    """Recover metrics if each unit has one row a step: format 1 averaged units, not rows."""
    balanced = data["rows_read"] - data["rows_dropped"] == data["target_units"] * data["horizon"]
    if not balanced or any(step["gaps"] for step in row["horizon"]["steps"]):
        return {}
    mean = row["risk"]["rollout"]["mean"]
    return {
        "squared": {"rmse": math.sqrt(max(mean, 0))},
        "absolute": {"mae": mean},
        "zero-one": {"accuracy": 1 - mean},
    }.get(data["metric"], {})


def _add_new_fields(row: Json, unit: str) -> Json:
    given = row["horizon"]["tolerance_origin"].startswith("set by")
    return row | {
        "certificate": row["certificate"] | {"unit": unit},
        "horizon": row["horizon"] | {"tolerance_given": given},
    }
