"""Telling new rows from those that were counted before."""

import math
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iclgauge.arrays import Flags
from iclgauge.data.tables import Table
from iclgauge.records.base import Record

Keys = NDArray[np.uint64]
_CHANCE_REPEATS = 1e-5
"""The share of new rows that may be mistaken for old ones."""


class Seen(Record):
    """The length and digest of one file's keys."""

    rows: int
    digest: str

    @classmethod
    def of(cls, keys: Keys) -> Self:
        return cls(rows=len(keys), digest=blake2b(keys.tobytes(), digest_size=16).hexdigest())


def name_keys(names: Iterable[str]) -> Keys:
    digests = (blake2b(name.encode(errors="replace"), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def row_keys(file: Table, columns: Sequence[str]) -> Keys:
    """Hash each row's cells, regardless of how numbers and dates are written."""
    keys = np.zeros(file.height, np.uint64)
    for column in columns:
        text = file.text(column).fill_null("")
        numbers = text.cast(pl.Float64, strict=False).fill_null(np.nan).to_numpy() + 0.0
        words = ~(np.abs(numbers) < 2**53)  # An identifier may have more digits than a float keeps.
        names = text.filter(words).str.replace(r"^([0-9-]{10})T", "$1 ")
        names = names.str.replace(r"(?: 00:00:00|(:[0-9]{2}))(?:\.0+)?$", "$1")
        cells = numbers.view(np.uint64)
        cells[words] = name_keys(names.unique().sort())[names.rank("dense").to_numpy() - 1]
        keys = _combine_hashes(keys, cells)
    return keys


def distinct(keys: Keys, copies: float) -> bool:
    """True if at most this share of the rows are copies of another."""
    return len(np.unique(keys)) >= (1 - copies) * len(keys)


def repeated(keys: Keys, earlier: Keys, files: Sequence[Seen]) -> Flags:
    """Flag the rows of a file that are among `earlier`, for rows that have no identifier.

    New rows often equal old ones by chance then, and leaving those out would bias the rest. So a
    row is a repeat only if the file starts or ends with a whole earlier one that holds it, or if it
    lies in a stretch of rows that was seen before and is too long to be chance.
    """
    if distinct(earlier, 0.001) and distinct(keys, 0.001):
        return np.isin(keys, earlier)
    found = np.zeros(len(keys), dtype=bool)
    for file in files:
        for part in (slice(file.rows), slice(-file.rows, None)):
            found[part] |= Seen.of(keys[part]) == file
    equal = float(np.square(np.unique(earlier, return_counts=True)[1] / len(earlier)).sum())
    length, most = 1, min(len(keys), len(earlier))
    while length <= most and length * len(earlier) * equal**length > _CHANCE_REPEATS:
        length = math.ceil(1.1 * length)
    if length <= most:
        starts = np.isin(_window_hashes(keys, length), _window_hashes(earlier, length))
        edges = np.r_[starts, np.zeros(length, int)] - np.r_[np.zeros(length, int), starts]
        found |= np.cumsum(edges)[:-1] > 0
    return found


def _window_hashes(keys: Keys, length: int) -> Keys:
    """Hash each run of `length` consecutive keys."""
    covered = 1
    while covered < length:
        shift = min(covered, length - covered)
        keys, covered = _combine_hashes(keys[:-shift], keys[shift:]), covered + shift
    return keys


def _combine_hashes(first: Keys, second: Keys) -> Keys:
    spread = first * np.uint64(0x9E3779B97F4A7C15)
    spread ^= spread >> np.uint64(29)
    return np.asarray(spread * np.uint64(0xBF58476D1CE4E5B9) + second)
