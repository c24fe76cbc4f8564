"""The latest values of each series, as prompts for a trained model."""

from dataclasses import dataclass, replace

import numpy as np

from iclgauge.arrays import Names
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.data.series.calendar import written
from iclgauge.data.series.notes import too_short
from iclgauge.data.series.observations import read_observations
from iclgauge.data.series.panel import build_panel, check_variables
from iclgauge.data.series.scaling import scaled_episodes
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary
from iclgauge.settings.data import LayoutSettings


@dataclass(frozen=True, eq=False)
class Prompts:
    episodes: NumericEpisodes
    """One for each series, with outputs of zero."""
    times: Names
    """[series, horizon]: the dates or step numbers to forecast."""
    variables: list[str]
    """The file's own names for them, where it has any."""
    notes: list[str]


def latest_prompts(source: object, settings: LayoutSettings, summary: DataSummary) -> Prompts:
    """Prompts from the end of each series, read and scaled as in the run that `summary` records."""
    file = read_observations(source, settings, summary.layout)
    if file.variables != summary.variables and sorted(file.variables) == sorted(summary.variables):
        order = [file.variables.index(name) for name in summary.variables]
        file = replace(file, values=file.values[:, order], variables=summary.variables)
    # Columns that the user names stand for the model's variables, whatever their headers.
    if settings.values is None or len(file.variables) != len(summary.variables):
        check_variables(file, summary.variables, "The model")
    panel = build_panel([file], [np.zeros(len(file.series), dtype=bool)])

    ends = panel.bounds[1:]
    begins = np.flatnonzero(panel.breaks)
    latest_begin = begins[np.searchsorted(begins, ends) - 1]
    lengths = np.where(ends > panel.bounds[:-1], ends - latest_begin, 0)
    short = lengths < summary.context
    if short.all():
        raise InputError(
            f"The model needs the last {summary.context} values of a series without a gap, but no "
            f"series in {file.origin} has more than {lengths.max()}. Give longer series, fill the "
            "gaps, or train with a shorter --context."
        )
    notes = [*file.notes, *panel.notes]
    step = panel.calendar.duration
    if step and summary.step and step != summary.step:
        raise InputError(
            f"One step of {file.origin} is {step}, but the model was trained and certified on "
            f"steps of {summary.step}. Resample the series, or audit them in a run of their own."
        )
    if short.any():
        left_out = too_short(panel, np.flatnonzero(short), lengths[short], summary.context)
        notes.append(left_out.replace("values needed", "values needed at their end", 1))

    rows = ends[~short]
    times = written(panel.calendar.following(panel.times[rows - 1], summary.horizon))
    episodes = scaled_episodes(
        panel,
        rows,
        summary.context,
        summary.horizon,
        unit=panel.names[~short],
        label=times[:, 0],
        outputs_known=False,
    )
    has_headers = file.layout is not None and file.layout.shape == "long"
    return Prompts(episodes, times, file.variables if has_headers else summary.variables, notes)
