"""Errors that a user can act on."""


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and the way out."""


class DivergenceError(RuntimeError):
    """Training left the finite numbers. The message says what to change."""


class UnmetRequirementError(Exception):
    """A command finished, but its result falls short of a --require option."""


def missing_extra(what: str, extra: str, error: ImportError) -> InputError:
    return InputError(
        f"{what} the {extra} extra ({error}). In a checkout of iclgauge, run "
        f"pip install '.[{extra}]'."
    )
