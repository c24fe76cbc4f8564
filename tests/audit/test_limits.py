"""What is too large is refused, and nothing of its size is built first."""

import gzip
import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from toy_data import episodes_of

import iclgauge
from iclgauge.data.tables import limits as table_limits
from iclgauge.data.tables import read_table
from iclgauge.errors import InputError
from iclgauge.fitting import limits
from iclgauge.nets.gpt2 import GPT2
from iclgauge.training import hardware
from iclgauge.training.recipe import Recipe


def peak_while_refused(message, call, *arguments, **options):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            call(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_huge_file_is_not_opened(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(table_limits.MAX_BYTES + 1)
    assert peak_while_refused("limit of 2 GiB", read_table, tmp_path / "t.csv") < 1e6


def test_a_packed_file_is_measured_without_being_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(table_limits, "MAX_BYTES", 20 * 2**20)
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"1\n" * 2**20) * 11)
    assert peak_while_refused("Unpacked, t.gz", read_table, tmp_path / "t.gz") < 8e6


@pytest.mark.slow
def test_a_stray_value_in_a_workbook_is_refused_but_a_stray_format_is_not(tmp_path):
    for name, corner in (("value.xlsx", 1), ("format.xlsx", None)):
        with xlsxwriter.Workbook(tmp_path / name) as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["y", 1, 2])
            sheet.write("XFD1048576", corner, book.add_format({"bold": True}))
    with pytest.raises(InputError, match="1,048,576 rows and 16,384 columns"):
        read_table(tmp_path / "value.xlsx")
    assert read_table(tmp_path / "format.xlsx").height == 2


def test_every_format_counts_its_cells(tmp_path, monkeypatch):
    frame = pl.DataFrame(np.zeros((30, 4)))
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_csv(tmp_path / "t.csv")
    frame.write_ndjson(tmp_path / "t.jsonl")
    (tmp_path / "ragged.csv").write_text("1;2\n" * 30 + "1;2;3;4\n")
    ragged = {
        "records": [{str(k): 0} for k in range(11)],
        "rows": [[0] * 11] + [[0]] * 10,
        "columns": {"a": [0] * 51, "b": []},
        "keyed": {f"c{k}": {str(k): 0} for k in range(11)},
    }
    for name, document in ragged.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    monkeypatch.setattr(table_limits, "MAX_CELLS", 100)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="100 cells"):
            read_table(path)


def test_only_flat_json_lines_may_be_very_large(tmp_path, monkeypatch):
    monkeypatch.setattr(table_limits, "MAX_JSON_BYTES", 50)
    frame = pl.DataFrame({"y": range(20)})
    frame.write_ndjson(tmp_path / "t.jsonl")
    frame.write_json(tmp_path / "t.json")
    assert read_table(tmp_path / "t.jsonl").height == 20
    with pytest.raises(InputError, match="the limit for JSON"):
        read_table(tmp_path / "t.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((2, 40_000), {"context": 10_000}, r"10,008 steps.*8,192"),
        ((10, 40_000), {"context": 8000, "samples": 100_000}, "Lower --samples"),
        ((2, 1200, 40), {"context": 300}, "--lags 204 or less"),
    ],
)
def test_windows_that_are_too_large_are_refused_before_they_are_cut(shape, options, message):
    series = np.random.default_rng(0).normal(size=shape)
    options = {"model": "transformer", "horizon": 8, "cutoffs": 1, "samples": 8} | options
    # The 100,000 windows would take 3.2e9.
    assert peak_while_refused(message, iclgauge.audit, series, **options) < 4e8


@pytest.mark.parametrize(
    ("options", "words"),
    [({"width": 16384, "layers": 256}, "parameters"), ({"shots": 5000, "samples": 4}, "limit is")],
)
def test_a_tasks_sizes_past_the_limits_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        iclgauge.audit("task:recurrence", target_samples=8, **options)


@pytest.fixture(scope="module")
def train():
    return episodes_of(np.zeros((50, 304, 40), "float32"), 300)


@pytest.mark.parametrize(
    ("width", "steps", "batch_size", "device", "message"),
    [
        (4096, 0, 1, "cpu", "about 11 GB, and this machine has 8 GB. Lower --width"),
        (16384, 10, 1, "cuda", "about 52 GB, and this machine has 8 GB. Lower --width"),
        (8192, 10, 1, "cpu", "machine has 8 GB. Lower --width"),
        (48, 10, 10_000, "cpu", "machine has 8 GB. Lower --batch-size"),
    ],
)
def test_a_model_that_cannot_fit_is_refused(
    train, width, steps, batch_size, device, message, monkeypatch
):
    monkeypatch.setattr(limits, "machine_memory", lambda: 8 * 10**9)
    network = GPT2(dim=40, positions=303, width=width, layers=2, heads=4)
    recipe = Recipe(steps=steps, batch_size=batch_size, lr=1e-3)
    with pytest.raises(InputError, match=message):
        limits.check_model(network, train, recipe, device)


@pytest.mark.parametrize(("written", "is_limit"), [("1000000\n", True), ("max\n", False)])
def test_a_containers_memory_counts_as_the_machines(written, is_limit, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(written)
    monkeypatch.setattr(hardware, "_CONTAINER_MEMORY", tmp_path / "memory.max")
    assert (hardware.machine_memory() == 10**6) == is_limit
