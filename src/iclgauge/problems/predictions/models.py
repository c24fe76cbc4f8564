"""Which columns belong to one model: its point, its quantiles, and parameters to pass over."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

# One bare digit, as in llama-q4, is part of a name.
_LEVEL = re.compile(r"(?i)(.+)[-_ ](lo|hi|q|ql)(?![0-9]$)[-_ ]?([0-9]*\.?[0-9]+)")
_MEDIAN = re.compile(r"(?i)(.+)-median")
_BARE_LEVEL = re.compile(r"0?[.,][0-9]*[1-9][0-9]*")
_PROPHET = {"yhat_lower": 0.1, "yhat_upper": 0.9}
# What neuralforecast returns of a distribution, and limits whose level is not stated.
_PARAMETER = re.compile(
    r"(?i)(.+?)(?:-(?:loc|scale|df|mu|log_mu|rho|std|lambda|weight|logits|probs|total_count)"
    r"(?:-[0-9]+)?|_lower|_upper)"
)


@dataclass(frozen=True)
class ModelColumns:
    point: str
    """The column of predictions, losses or scores."""
    quantiles: dict[float, str] = field(default_factory=dict)
    """Columns by level."""
    judge: str | None = field(default=None, repr=False)
    """The column of a judge's scores."""


def group_models(headers: Sequence[str]) -> dict[str, ModelColumns]:
    """Group the headers of numeric columns into models, each with its quantiles.

    >>> group_models(["M-median", "M-lo-80", "M-scale"])
    {'M': ModelColumns(point='M-median', quantiles={0.5: 'M-median', 0.1: 'M-lo-80'})}
    """
    levels: dict[str, dict[float, str]] = {}
    points: dict[str, str] = {}
    spelt = {header.lower(): header for header in headers}
    for header in headers:
        if found := _quantile(header):
            owner, level = found
            owner = owner if owner in headers else spelt.get(owner.lower(), owner)
            levels.setdefault(owner, {}).setdefault(level, header)
            if level == 0.5 and owner not in headers:
                points.setdefault(owner, header)
        else:
            points[header] = header
    for header in headers:
        if (parameter := _PARAMETER.fullmatch(header)) and parameter[1] in points:
            points.pop(header, None)
    # Levels that name no model, as AutoGluon writes them, go with the mean.
    if "" in levels:
        median = points.pop("", None)
        mean = next((name for name in points if name.lower() in ("mean", "predictions")), None)
        if point := mean or (next(iter(points)) if len(points) == 1 else median):
            points.setdefault(point, point)
            levels[point] = levels[""]
    if "trend" in spelt and (yhat := spelt.get("yhat")) and yhat in levels:
        points = {yhat: yhat}  # The rest are Prophet's components.
    return {name: ModelColumns(point, levels.get(name, {})) for name, point in points.items()}


def _quantile(header: str) -> tuple[str, float] | None:
    """Parse a header into a model and a level. The model is "" if it names only a level."""
    if limit := _PROPHET.get(header.lower().replace(" ", "_")):
        return "yhat", limit
    if _BARE_LEVEL.fullmatch(header):
        return "", float(header.replace(",", "."))
    if median := _MEDIAN.fullmatch(header):
        return median[1], 0.5
    if not (found := _LEVEL.fullmatch(header)):
        return None
    share = float(found[3]) / (100 if float(found[3]) >= 1 else 1)
    level = {"lo": (1 - share) / 2, "hi": (1 + share) / 2}.get(found[2].lower(), share)
    return (found[1], round(level, 9)) if 0 < level < 1 else None
