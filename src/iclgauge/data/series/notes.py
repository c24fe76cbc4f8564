"""What a split left out and what it assumes, in sentences."""

import hashlib
from collections import defaultdict

import numpy as np

from iclgauge.arrays import Ints
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.panel import Panel
from iclgauge.data.series.plans import Plan
from iclgauge.data.series.windows import Spans, Window
from iclgauge.settings.data import DataSettings

NAMED = 5


def assumption(plan: Plan) -> str:
    units = "Separated time blocks" if plan.blocks else "The series"
    if plan.sides.panel.dated and not plan.sides.ordered:
        return (
            f"{units} are independent, new data resembles the holdout, and "
            "the source, which comes later in time, gives nothing away about the target."
        )
    return f"{units} are independent, and the future resembles the holdout."


def split_notes(
    plan: Plan, spans: dict[str, Spans], window: Window, period: int | None, settings: DataSettings
) -> list[str]:
    sides, panel = plan.sides, plan.sides.panel
    season = f"The period is {period} steps" if period else "No seasonal period shows"
    chosen = [f"--{k} {v}" for k, v in window._asdict().items() if getattr(settings, k) is None]
    notes = [season + (f"; chose {' '.join(chosen)}." if chosen else "."), *plan.notes]

    if plan.blocks:
        notes.append(
            f"The target has too few series ({sides.series_in(sides.target.steps).sum():,}) to "
            "count them as units, so its units are time blocks with gaps of at least the horizon."
        )
    if plan.regions["train"].blocks != plan.blocks:
        notes.append(f"The source's units are {'whole series' if plan.blocks else 'time blocks'}.")
    if settings.target_shares["adapt"] and not len(spans["adapt"]):
        notes.append("The target is too small for an adapt part.")
    if sides.ordered:
        cut = panel.date_of(plan.regions["holdout"].start)
        notes.append(f"The holdout is scored from {cut} on; all other parts end before then.")
    elif panel.dated:
        notes.append(
            "The target ends before most of the source begins, so the model trains on values "
            "that come after those it is scored on."
        )

    used = np.any([sides.series_in(part) for part in spans.values()], axis=0)
    longest = np.zeros(len(used), dtype=np.int64)
    begins = np.flatnonzero(panel.breaks)
    np.maximum.at(longest, panel.series[begins], np.diff([*begins, len(panel.series)]))
    short = longest < sum(window)
    if short.any():
        notes.append(too_short(panel, np.flatnonzero(short), longest[short], sum(window)))
    if len(outside := panel.names[~used & ~short]):
        notes.append(
            f"Left out {len(outside):,} series with no whole window in the period of their part: "
            f"{_few([repr(str(name)) for name in outside[:NAMED]], len(outside))}."
        )
    return notes + _copies(panel, np.flatnonzero(used))


def floor_notes(train: NumericEpisodes, variables: list[str]) -> list[str]:
    """A floor that often applies makes errors look small, which the reader should know."""
    floored = (train.prompts[:2000].std(axis=1) < 0.5).mean(axis=0)
    flat = [repr(name) for name, share in zip(variables, floored, strict=True) if share > 0.25]
    if not flat:
        return []
    return [
        f"Many contexts of {_few(flat[:NAMED], len(flat))} are nearly flat for their level, so "
        "their errors count in units of a floor, and look smaller than in units of their spread."
    ]


def too_short(panel: Panel, series: Ints, lengths: Ints, needed: int) -> str:
    pairs = zip(panel.names[series[:NAMED]].tolist(), lengths, strict=False)
    have = _few([f"{name!r} has {length}" for name, length in pairs], len(series))
    return f"Left out {len(series):,} series without the {needed} unbroken values needed: {have}."


def _copies(panel: Panel, series: Ints) -> list[str]:
    alike = defaultdict(list)
    for k in series:
        values = panel.values[panel.bounds[k] : panel.bounds[k + 1]]
        alike[hashlib.sha256(values.tobytes()).digest()].append(str(panel.names[k]))
    groups = [names for names in alike.values() if len(names) > 1]
    if not groups:
        return []
    shown = _few([f"{names[0]!r} = {names[1]!r}" for names in groups[:NAMED]], len(groups))
    return [
        f"{sum(map(len, groups)):,} series have the same values as another ({shown}). Copies are "
        "not independent and flatter the results: keep one of each."
    ]


def _few(shown: list[str], total: int) -> str:
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")
