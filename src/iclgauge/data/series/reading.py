"""Reading a later file with the options that a run's own file needed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from iclgauge.data.series.clock import ROW_ORDER
from iclgauge.data.series.keys import ONE_SERIES
from iclgauge.data.series.layout import columns_in
from iclgauge.data.tables import Table, read_table
from iclgauge.errors import InputError
from iclgauge.records.data import DataSummary
from iclgauge.settings.data import LayoutSettings, ReadSettings

_FILE_OPTIONS = {"separator", "encoding", "sheet", "header_line"}


def read_as_run(
    source: object,
    given: LayoutSettings,
    asked: Mapping[str, Any],
    run: DataSummary,
    *,
    future: bool = False,
) -> Table:
    """Read a table with the `given` options, and the run's (`asked`) for the rest.

    The run's separator, encoding, sheet and header line are dropped if they do not find the run's
    columns, since the file was then saved another way.
    """
    fields = set(ReadSettings.model_fields)
    own = given.model_dump(include=fields, exclude_none=True)
    usual = {name: value for name, value in asked.items() if name in fields and value is not None}
    # A few dates often cannot settle an order that the run's did.
    if order := re.search(r"read ((?:day|month|year)-first)", " ".join(run.notes)):
        usual.setdefault("date_order", order[1])
    as_run = usual | own
    # The options that the user gives describe the file of series, which `future` need not match.
    anew = {k: v for k, v in as_run.items() if k not in _FILE_OPTIONS or (k in own and not future)}
    if anew != as_run:
        with suppress(InputError):
            table = read_table(source, ReadSettings.checked(as_run))
            if all(
                columns_in(table, names) for names in _needed_columns(given, run, future) if names
            ):
                return table
    return read_table(source, ReadSettings.checked(anew))


def _needed_columns(given: LayoutSettings, run: DataSummary, future: bool) -> list[str | None]:
    if (layout := run.layout) is None:
        return []
    values = layout.known if future else [given.values] if given.values else layout.values
    time = None if given.time == ROW_ORDER else given.time or layout.time
    series = None if given.series == ONE_SERIES else given.series or layout.series
    return [series, time, *values]
