"""Errors that a user can act on."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from iclgauge.core.table import Predictions


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and the way out."""


class NotApplicableError(InputError):
    """A model is not for this kind of data. A baseline that raises it is left out in silence."""


class StoppedError(InputError):
    """A model could not go on for now. The whole audit stops, and the same command resumes it."""

    made: "Predictions | None" = None
    """What it had made of its last batch, which is saved too."""


class DivergenceError(RuntimeError):
    """Training left the finite numbers. The message says what to change."""


class UnmetRequirementError(Exception):
    """A command finished, but its result falls short of a --require option."""


def out_of_memory(error: BaseException) -> bool:
    """True if an allocation failed, on any device."""
    # Only CUDA's allocator has a class for it. The rest raise a RuntimeError with these words.
    signs = (
        "out of memory",
        "DefaultCPUAllocator",
        "bad_alloc",
        "_ALLOC_FAILED",
        "Invalid buffer size",
    )
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


def missing_extra(what: str, extra: str, error: ImportError) -> InputError:
    return InputError(
        f"{what} the {extra} extra ({error}). In a checkout of iclgauge, run "
        f"pip install '.[{extra}]'."
    )


def explain(error: BaseException) -> str:
    """Word an error for the user. Those of other libraries need their type to make sense."""
    if out_of_memory(error):
        return _lack_of_memory(error)
    ours = isinstance(error, InputError | DivergenceError)
    return str(error) if ours else f"{type(error).__name__}: {error}"


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def _lack_of_memory(error: BaseException) -> str:
    said = ". ".join(first_line(error).split(". ")[:2])
    on_gpu = any(name in said for name in ("CUDA", "CUBLAS", "HIP", "MPS", "buffer size"))
    return (
        f"{'The GPU' if on_gpu else 'This machine'} ran out of memory{said and f' ({said})'}. "
        "Use a smaller model or less data, lower --batch-size, --context, --shots or --memory, "
        f"or {'give --device cpu' if on_gpu else 'close other programs'}."
    )
