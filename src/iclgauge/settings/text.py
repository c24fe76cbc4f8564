"""How labelled text is read, turned into prompts and scored."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from cyclopts import Parameter
from pydantic import Field, field_validator, model_validator

from iclgauge.settings.data import ReadSettings
from iclgauge.settings.runs import ComputeSettings

Selection = Literal["balanced", "random", "nearest"]
Scoring = Literal["direct", "channel"]
# A label may be -1, which the command line would take for an option.
_LabelNames = Annotated[str | None, Parameter(allow_leading_hyphen=True)]

DEFAULT_TEMPLATE = r"Text: {text}\nLabel: {label}"
DEFAULT_SHOTS = 8


class LabelSettings(ReadSettings):
    text: str | None = None
    """Column of texts, by header or 1-based position. Inferred when plain."""
    label: str | None = None
    """Column of labels. Inferred when plain."""
    label_names: _LabelNames = None
    """The words that the model reads for each label, as 0=negative,1=positive."""
    target_text: str | None = None
    """Column of texts in the target (the file to label), if it differs."""
    target_label: str | None = None
    """Column of labels in the target, if it differs."""
    target_label_names: _LabelNames = None
    """Names for the target's labels, if it codes them differently."""
    target_header_line: int | None = Field(None, ge=0)
    """Line of the target's column names, or 0 if there is none, if it differs."""
    drop_unmapped: bool = False
    """Set aside, and count, rows whose label has no name, instead of stopping."""

    @field_validator("text", "label", "target_text", "target_label", mode="before")
    @classmethod
    def _position_as_text(cls, value: object) -> object:
        return str(value) if type(value) is int else value

    @field_validator("label_names", "target_label_names", mode="before")
    @classmethod
    def _check_names(cls, value: object) -> object:
        if isinstance(value, Mapping):
            value = ",".join(f"{code}={name}" for code, name in value.items())
        if isinstance(value, str):
            parse_label_names(value)
        return value


class PromptSettings(ComputeSettings):
    template: str = DEFAULT_TEMPLATE
    """How one example is written. A blank line joins examples."""
    shots: int | None = Field(None, ge=0)
    """Demonstrations in a prompt: by default 8, or all if there are fewer."""
    selection: Selection = "balanced"
    """Demonstrations with each label equally often, at random, or nearest to each text."""
    scoring: Scoring = "direct"
    """Score the label given the text (direct), or the text given the label (channel)."""
    calibration: Literal["none", "contextual"] = "none"
    """Contextual: correct for the labels that the prompt favours on texts without content."""
    max_tokens: int | None = Field(None, ge=8)
    """Longest prompt, with its label. By default what the model holds."""
    trust_remote_code: bool = False
    """Let the model's repository run its own Python code on this machine."""

    @model_validator(mode="after")
    def _calibrate_direct_only(self) -> Self:
        if self.scoring == "channel" and self.calibration != "none":
            raise ValueError(
                "--calibration corrects the probabilities of labels, which --scoring channel "
                "does not use. Leave one of them out."
            )
        return self


class ScoreSettings(PromptSettings, LabelSettings):
    pass


def parse_label_names(text: str) -> dict[str, str]:
    """Names by code. A comma that is not followed by `CODE=` belongs to the name.

    >>> parse_label_names("-1=bad, 1=good, really")
    {'-1': 'bad', '1': 'good, really'}
    """
    pairs: list[str] = []
    for part in text.strip(", ").split(","):
        if "=" in part or not pairs:
            pairs.append(part)
        else:
            pairs[-1] += f",{part}"
    names: dict[str, str] = {}
    for pair in pairs:
        code, _, name = (word.strip() for word in pair.partition("="))
        if not (code and name):
            raise ValueError("give pairs such as 0=negative,1=positive")
        if names.setdefault(code, name) != name:
            raise ValueError(f"the label {code!r} has two names")
    return names
