"""Windows with their whole histories, laid out as Chronos reads them."""

from collections.abc import Sequence

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.core.protocols import Examples
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.learners.chronos import with_covariates
from iclgauge.problems.forecasting.queries import SeriesQueries

MOST_CONTEXT = 2048
"""The most past values in a training window, unless --context is given."""
MOST_VALUES = 2**26


def as_episodes(
    parts: Sequence[Examples], context: int, horizon: int, covariates: bool
) -> list[NumericEpisodes]:
    """Convert windows to episodes of at most `context` past values and `horizon` outputs."""
    asked = [part.queries for part in parts if isinstance(part.queries, SeriesQueries)]
    context = min(context, max(int((each.end - each.start).max()) for each in asked))
    return [
        _episodes(part, queries, context, horizon, covariates)
        for part, queries in zip(parts, asked, strict=True)
    ]


def _episodes(
    part: Examples, queries: SeriesQueries, context: int, horizon: int, covariates: bool
) -> NumericEpisodes:
    windows, scalings = [], []
    for k, whole in enumerate(queries.histories):
        history = whole[-context:]
        # Chronos scales each history itself, but in float32.
        centre = np.nanmedian(history, axis=0)
        spread = np.nanmean(np.abs(history - centre), axis=0)
        scalings.append((centre, scale := np.where(spread > 0, spread, 1.0)))
        window = (np.concatenate([history, part.answers[k]]) - centre) / scale
        if covariates:
            window = np.hstack([window, _covariates(queries.take(np.array([k])), window)])
        padding = (context - len(history), 0), (0, 0)
        window = np.pad(window[: len(history) + horizon], padding, constant_values=np.nan)
        windows.append(window.clip(-1e12, 1e12).astype(np.float32))
    first_rows = np.unique(part.query, return_index=True)[1]
    return NumericEpisodes(
        unit=part.table.series.names[part.table.series.codes[first_rows]],
        group=queries.series,
        label=queries.label,
        time=queries.time,
        values=np.stack(windows),
        centre=np.array(scalings)[:, 0],
        scale=np.array(scalings)[:, 1],
        prompt_len=context,
    )


def _covariates(query: SeriesQueries, window: Floats) -> Floats:
    """Encode the covariates as [position, covariate], as Chronos-2 does to forecast."""
    from chronos.chronos2.preprocess import from_list_of_dicts

    history = window[: -query.horizon].T
    item = with_covariates(history, query.past_covariates[0], query.future_covariates[0])
    (made,) = from_list_of_dicts([item], query.horizon)
    return np.hstack([made["context"], made["future_covariates"]])[len(history) :].T
