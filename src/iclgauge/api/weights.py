"""Sample weights for files and data frames, keyed by the user's own identifiers."""

from pathlib import Path
from typing import Any

from iclgauge.api.table_weights import WeightedTable
from iclgauge.data.sources import as_sources
from iclgauge.data.tables import write_table
from iclgauge.errors import InputError
from iclgauge.files import check_out
from iclgauge.records.weights import KeyedWeights
from iclgauge.settings.weights import WeightsSettings

_COLUMN = "sample_weight"


def weights(
    source: Any,
    *,
    target: Any = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> KeyedWeights:
    """Weight the source toward the target, for use in any trainer.

    All of the target is used, so judge the weights on other target data. For plain arrays, see
    `sample_weights`.

    Args:
        source: Series, as for `audit`, which a pilot model compares with the target; or, with
            `features` or `text`, a plain table as a file or data frame.
        target: One or a list of the same kind.
        out: A CSV file to write: the identifiers, then `sample_weight`.
        overwrite: Replace `out` even if it is not a file of weights. An input is never replaced.
        options: The command's other options, such as `features="age,income", id="customer"`.
    """
    settings = WeightsSettings.checked(options)
    sources, targets = as_sources(source), as_sources(target)
    if not settings.reads_table:
        # Only series need torch.
        from iclgauge.api.series_weights import WeightedSeries

        job: WeightedSeries | WeightedTable = WeightedSeries(sources, targets, settings)
    else:
        job = WeightedTable(source, targets, settings)
    if _COLUMN in job.keys:
        raise InputError(f"The weights' own column is {_COLUMN!r}. Rename yours.")
    check_out(out, [*sources, *targets], [*job.keys, _COLUMN], overwrite=overwrite)
    result = job.solve()
    if out is not None:
        write_table(out, {**result.keys, _COLUMN: result.weights})
    return result
