"""Errors that a user can act on."""


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and the way out."""


class DivergenceError(RuntimeError):
    """Training left the finite numbers. The message says what to change."""


class UnmetRequirementError(Exception):
    """A command finished, but its result falls short of a --require option."""
