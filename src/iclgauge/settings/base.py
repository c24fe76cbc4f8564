"""What all groups of settings share: strictness, and errors that name the option."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from iclgauge.errors import InputError

HOW_IT_RUNS = ("diagnostics", "scheduler")
"""The options that change no figure, and so may differ when an audit is resumed."""


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def broken_rule(problem: Mapping[str, Any]) -> str:
    """Return the message of one of pydantic's errors."""
    return str(problem["msg"]).removeprefix("Value error, ")


def cannot_be(option: str, value: object, problem: Mapping[str, Any]) -> str:
    rule = broken_rule(problem)
    return f"{option} cannot be {value!r}: {rule[0].lower()}{rule[1:]}."


def with_commas(value: object) -> object:
    """Join a list of columns as the command line writes it."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,  # a column may be named by its position, and a time be a step
        use_attribute_docstrings=True,
        defer_build=True,  # a command validates one group, and should not wait for the rest
    )

    @classmethod
    def checked(cls, options: Mapping[str, Any]) -> Self:
        """Build the settings, or raise an `InputError` about the first bad option."""
        try:
            return cls(**options)
        except ValidationError as error:
            raise InputError(cls.explain(error)) from None

    @classmethod
    def explain(cls, error: ValidationError) -> str:
        problem = error.errors()[0]
        if not problem["loc"]:
            return broken_rule(problem)
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            return f"{flag(name)} is required."
        if problem["type"] == "extra_forbidden":
            near = get_close_matches(name, cls.model_fields, n=1)
            hint = f"Did you mean {flag(near[0])}?" if near else "See --help for the options."
            return f"There is no option {flag(name)}. {hint}"
        return cannot_be(flag(name), problem["input"], problem)
