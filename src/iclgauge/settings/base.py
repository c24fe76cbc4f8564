"""What all groups of settings share: strictness, and errors that name the option."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from iclgauge.errors import InputError


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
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
        rule = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            return rule
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            return f"{flag(name)} is required."
        if problem["type"] == "extra_forbidden":
            near = get_close_matches(name, cls.model_fields, n=1)
            hint = f"Did you mean {flag(near[0])}?" if near else "See --help for the options."
            return f"There is no option {flag(name)}. {hint}"
        return f"{flag(name)} cannot be {problem['input']!r}: {rule[0].lower()}{rule[1:]}."
