"""The condition of `--target-where`, for series and text alike."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from iclgauge.data.tables.cells import listed
from iclgauge.errors import InputError


def parse_condition(text: str) -> tuple[str, list[str]]:
    column, _, values = text.partition("=")
    wanted = [value.strip() for value in values.split(",") if value.strip()]
    if not column.strip() or not wanted:
        raise InputError(f"--target-where cannot be {text!r}. Write it as COLUMN=A,B.")
    return column.strip(), wanted


def check_known(column: str, wanted: Sequence[str], known: Collection[str]) -> None:
    if unknown := [value for value in wanted if value not in known]:
        near = get_close_matches(unknown[0], known, n=1)
        raise InputError(
            f"--target-where: {column!r} has no value {listed(unknown)}. "
            + (f"Did you mean {near[0]!r}? " if near else "")
            + f"Choose among {listed(sorted(known))}."
        )
