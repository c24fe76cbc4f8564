"""How long a window may be, and how many values an audit's windows may hold."""

from iclgauge.errors import InputError

MAX_LENGTH = 8192
MAX_VALUES = 2**29
MAX_GRID = 2**26


def check_length(context: int, horizon: int) -> None:
    if context + horizon > MAX_LENGTH:
        raise InputError(
            f"A window would have {context + horizon:,} steps; the limit for context and "
            f"horizon together is {MAX_LENGTH:,}. Lower --context or --horizon, or resample the "
            "series to a longer step."
        )


def check_values(windows: int, length: int, variables: int) -> None:
    if windows * length * variables > MAX_VALUES:
        raise InputError(
            f"{windows:,} windows of {length:,} steps and {variables:,} variables pass the "
            f"limit of {MAX_VALUES:,} values. Lower --samples or --context, or choose fewer "
            "--values."
        )


def check_grid(steps: int, observed: int, variables: int) -> None:
    if steps * variables > max(MAX_GRID, 2 * observed * variables):
        raise InputError(
            f"The series span {steps:,} steps, of which only {observed:,} have values; the limit "
            f"for such gappy data is {MAX_GRID:,}. Look for a wrong date, resample to a longer "
            "step, or give a column of step numbers with --time."
        )
