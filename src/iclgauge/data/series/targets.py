"""Reading all inputs, and marking the observations that belong to the target."""

from collections.abc import Sequence

import numpy as np

from iclgauge.arrays import Flags
from iclgauge.data.conditions import check_known, parse_condition
from iclgauge.data.series.calendar import format_times
from iclgauge.data.series.observations import Observations, read_observations
from iclgauge.data.series.panel import Panel, build_panel
from iclgauge.data.series.totals import find_totals
from iclgauge.data.tables import parse_times
from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings


def read_panel(
    sources: Sequence[object],
    targets: Sequence[object],
    settings: DataSettings,
    by: Sequence[str] = (),
) -> tuple[Panel, list[Observations], str | None]:
    """Return the panel with the target's rows flagged, the inputs, and the target in words."""
    ways = {
        "--target": bool(targets),
        "--target-where": settings.target_where is not None,
        "--target-after": settings.target_after is not None,
    }
    given = [option for option, used in ways.items() if used]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each choose the target. Give only one.")
    if not sources:
        raise InputError("There is no source. Give a file, a data frame or an array.")
    where = None if settings.target_where is None else parse_condition(settings.target_where)
    files: list[Observations] = []
    for source in (*sources, *targets):
        # Only what is scored is broken down, so a source beside a target needs no such column.
        scored = not targets or len(files) >= len(sources)
        like = files[0].layout if files else None
        file = read_observations(source, settings, like, where, by if scored else ())
        if any(file.sha256 == earlier.sha256 for earlier in files):
            raise InputError(
                f"The content of {file.origin} is given twice. Give it once: without a target, "
                "the source's latest values are held out."
            )
        files.append(file)

    flags = [np.full(len(file.series), k >= len(sources)) for k, file in enumerate(files)]
    target = ", ".join(file.origin for file in files[len(sources) :]) or None
    if where is not None:
        check_known(*where, {choice for file in files for choice in file.choices})
        flags = [file.selected for file in files if file.selected is not None]
        target = settings.target_where
    elif settings.target_after is not None:
        flags = [_from_time(file, settings.target_after, settings) for file in files]
        target = f"the data from {settings.target_after} on"
    panel = build_panel(files, flags)
    totals = find_totals(panel, {name: own for file in files for name, own in file.keys.items()})
    # A total that is the whole target was asked for.
    if totals.any() and not (given and totals[panel.series[panel.flagged]].all()):
        panel.notes.append(
            f"Left out of the backtest as the sum of other series, whose errors it would count "
            f"again: {listed(panel.names[totals].tolist())}. predict still forecasts it."
        )
        panel = panel.without(totals)
    if given and (panel.flagged.all() or not panel.flagged.any()):
        first, last = format_times(np.array([panel.times.min(), panel.times.max()]))
        span = f" The data runs from {first} to {last}." if settings.target_after else ""
        raise InputError(
            f"{given[0]} leaves no data for the {'source' if panel.flagged.any() else 'target'}."
            f"{span} Choose a target that takes part of the data."
        )
    return panel, files, target


def _from_time(file: Observations, text: str, settings: DataSettings) -> Flags:
    if file.times.dtype.kind == "M":
        times = parse_times([text], settings, "--target-after")
        if times is None:
            raise InputError(f"--target-after {text!r} is not a date. Write it as 2024-07-01.")
        return np.asarray(file.times >= times[0])
    try:
        return np.asarray(file.times >= float(text))
    except ValueError:
        raise InputError(
            f"--target-after {text!r} is not a step number, and {file.origin} has no dates. "
            "Give a number, or name a column of dates with --time."
        ) from None
