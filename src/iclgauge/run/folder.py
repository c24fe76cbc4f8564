"""The run folder, as the rest of iclgauge uses it. Imports no torch."""

# ruff: noqa: F401
# mypy: implicit-reexport

from iclgauge.run.layout import (
    BACKTEST,
    EPISODES,
    FIGURES,
    INTERVALS,
    MANIFEST,
    MODEL,
    MODELS,
    PROBE_ROWS,
    PROBES,
    PROMPT,
    RESULT,
    SETTINGS,
    STABILITY,
    STEPS,
    UNITS,
    WEIGHTS,
    damaged,
    load_record,
    parse_record,
    record_bytes,
)
from iclgauge.run.ownership import Writer, claim
from iclgauge.run.reading import (
    has_file,
    load_result,
    paths_of,
    read_arrays,
    read_file,
    read_files,
    read_json,
    read_record,
)
from iclgauge.run.requests import library_versions, request, split_alike
from iclgauge.run.writing import update
