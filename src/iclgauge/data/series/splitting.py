"""From the user's inputs to the parts of an audit."""

from collections.abc import Sequence

import numpy as np

from iclgauge.arrays import Ints, Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.calendar import written
from iclgauge.data.series.defaults import choose
from iclgauge.data.series.limits import check_length, check_values
from iclgauge.data.series.notes import assumption, floor_notes, split_notes
from iclgauge.data.series.plans import SOURCE_PARTS, TARGET_PARTS, Plan, Sides
from iclgauge.data.series.scaling import scaled_episodes
from iclgauge.data.series.targets import read_panel
from iclgauge.data.series.windows import Picks, Spans, draw_training, spread_evenly
from iclgauge.data.splits import Splits
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary, SplitSize
from iclgauge.settings.base import flag
from iclgauge.settings.data import DataSettings

SPARES = 2000


def series_splits(
    sources: Sequence[object],
    targets: Sequence[object],
    settings: DataSettings,
    *,
    default_samples: int,
) -> Splits[NumericEpisodes]:
    """Read series and split them. Each input is a path, a data frame, an array or a list of arrays.

    >>> waves = np.sin(np.arange(400) * np.pi / 6 + np.arange(120)[:, None])
    >>> summary = series_splits([waves], [], DataSettings(), default_samples=100).summary
    >>> summary.period, summary.context, summary.horizon, summary.splits["holdout"].units
    (12, 48, 12, 24)
    """
    for name in ("shots", "task_option", "target_samples"):
        if getattr(settings, name) != getattr(DataSettings(), name):
            raise InputError(f"{flag(name)} applies to built-in tasks, not to series. Remove it.")
    check_length(settings.context or 0, settings.horizon or 0)
    panel, files, target = read_panel(sources, targets, settings)
    plan, window, period = choose(Sides(panel, has_target=target is not None), settings)
    check_length(*window)

    spans = {part: plan.spans(part, window, period) for part in (*SOURCE_PARTS, *TARGET_PARTS)}
    samples = settings.samples or default_samples
    train, spare = draw_training(spans["train"], samples, SPARES, settings.split_seed)
    picks = {"train": train, "spare": spare} | {
        part: spread_evenly(spans[part], period, by_series=not plan.regions[part].blocks)
        for part in spans
        if part != "train"
    }
    check_values(sum(len(p.rows) for p in picks.values()), sum(window), panel.values.shape[1])

    def episodes(part: str, chosen: Picks) -> NumericEpisodes:
        unit = _unit_names(plan, spans, "train" if part == "spare" else part, chosen.units)
        label = written(panel.times[chosen.rows])
        return scaled_episodes(panel, chosen.rows, *window, unit=unit, label=label)

    parts = {part: episodes(part, chosen) for part, chosen in picks.items()}
    sizes = {
        part: SplitSize(units=len(np.unique(parts[part].unit)), episodes=len(parts[part]))
        for part in spans
    }
    origins = [file.origin for file in files]
    notes = [note for file in files for note in file.notes]
    notes += [*panel.notes, *split_notes(plan, spans, window, period, settings)]
    notes += floor_notes(parts["train"], files[0].variables)
    source_unit, unit = (
        "time block" if plan.regions[part].blocks else "series" for part in ("train", "holdout")
    )
    summary = DataSummary(
        origin="series",
        source=", ".join(origins[: len(sources)]),
        target=target,
        rows_read=sum(file.rows_read for file in files),
        rows_dropped=sum(file.rows_dropped for file in files),
        source_units=sum(spans[part].unit_count for part in SOURCE_PARTS),
        target_units=sum(spans[part].unit_count for part in TARGET_PARTS),
        unit=unit,
        source_unit=None if source_unit == unit else source_unit,
        splits=sizes,
        context=window.context,
        horizon=window.horizon,
        variables=files[0].variables,
        period=period,
        dated=panel.dated,
        step=panel.calendar.duration,
        loss="mean squared error in units of the context's spread",
        assumption=assumption(plan),
        layout=files[0].layout,
        hashes={
            name if origins.count(name) == 1 else f"{name} (input {k + 1})": files[k].sha256
            for k, name in enumerate(origins)
        },
        notes=list(dict.fromkeys(notes)),
    )
    return Splits(**parts, summary=summary)


def _unit_names(plan: Plan, spans: dict[str, Spans], part: str, units: Ints) -> Names:
    """Series keep their names. Blocks are numbered in time order, within source and target."""
    if not plan.regions[part].blocks:
        return plan.sides.panel.names[units]
    side, prefix = (
        (SOURCE_PARTS, "source block") if part in SOURCE_PARTS else (TARGET_PARTS, "block")
    )
    begins = np.unique(np.concatenate([spans[other].unit for other in side]))
    names = np.array([f"{prefix} {number:03d}" for number in range(1, len(begins) + 1)])
    return names[np.searchsorted(begins, units)]
