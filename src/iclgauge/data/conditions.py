"""The condition of `--target-where`, for series and text alike."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

import polars as pl

from iclgauge.data.tables.cells import listed, plain_labels
from iclgauge.errors import InputError


def parse_condition(text: str) -> tuple[str, list[str]]:
    column, _, values = text.partition("=")
    wanted = [value.strip() for value in values.split(",") if value.strip()]
    if not column.strip() or not wanted:
        raise InputError(f"--target-where cannot be {text!r}. Write it as COLUMN=A,B.")
    return column.strip(), wanted


def among(values: Collection[str | None], wanted: Collection[str]) -> list[bool]:
    """Mark the `values` that are wanted, ignoring letter case and spacing."""
    ours, theirs = (plain_labels(pl.Series(list(t), dtype=pl.String)) for t in (values, wanted))
    return ours.is_in(theirs.to_list()).fill_null(False).to_list()


def check_known(column: str, wanted: Sequence[str], known: Collection[str]) -> None:
    if unknown := [
        value for value, held in zip(wanted, among(wanted, known), strict=True) if not held
    ]:
        near = get_close_matches(unknown[0], known, n=1)
        raise InputError(
            f"--target-where: {column!r} has no value {listed(unknown)}. "
            + (f"Did you mean {near[0]!r}? " if near else "")
            + f"Choose among {listed(sorted(known))}."
        )
