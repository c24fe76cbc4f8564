"""How labelled text is read, turned into prompts and scored."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, Self

from cyclopts import Parameter
from pydantic import Field, field_validator, model_validator

from iclgauge.errors import InputError
from iclgauge.settings.base import as_list, flag
from iclgauge.settings.data import ReadSettings
from iclgauge.settings.runs import ComputeSettings, EndpointSettings

Selection = Literal["balanced", "random", "nearest"]
Scoring = Literal["direct", "channel"]
Calibrating = Literal["fitted", "contextual", "none"]
# A label may be -1, which the command line would take for an option.
_LabelNames = Annotated[str | None, Parameter(allow_leading_hyphen=True)]

DEFAULT_TEMPLATE = r"Text: {text}\nLabel: {label}"
DEFAULT_SHOTS = 8
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M"
_FOR_LABELS = ("label", "label_names", "target_label_names", "scoring", "calibration")


class LabelSettings(ReadSettings):
    text: str | None = None
    """Column of texts, by header or 1-based position. Inferred if obvious."""
    label: str | None = None
    """Column of labels. Inferred if obvious."""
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

    @field_validator("label_names", "target_label_names", mode="before")
    @classmethod
    def _check_names(cls, value: object) -> object:
        if isinstance(value, Mapping):
            value = ",".join(f"{code}={name}" for code, name in value.items())
        if value is not None:
            parse_label_names(str(value))
        return value


class PromptSettings(ComputeSettings):
    prompt: list[str] = Field(default_factory=list)
    """A JSON file of chat messages, in which {column} is filled from each row. For an audit it
    repeats, to compare prompts."""
    template: str = DEFAULT_TEMPLATE
    """How one example is written, in place of a chat. A blank line joins examples."""
    scoring: Scoring = "direct"
    """Score the label given the text (direct), or the text given the label (channel)."""
    max_tokens: int | None = Field(None, ge=8)
    """Longest prompt, with its label. By default what the model holds."""
    trust_remote_code: bool = False
    """Let the model's repository run its own Python code on this machine."""

    @field_validator("prompt", mode="before")
    @classmethod
    def _as_prompts(cls, value: Any) -> object:
        """Accept the list of messages itself as a prompt, from Python."""
        several = value if isinstance(value, list | tuple) else [] if value is None else [value]
        several = [several] if any(isinstance(each, Mapping) for each in several) else several
        return [json.dumps(k, default=str) if isinstance(k, list) else str(k) for k in several]

    @model_validator(mode="after")
    def _check_prompt(self) -> Self:
        if self.prompt and self.has_template:
            raise ValueError("--prompt is a chat. Leave out --template and --scoring channel.")
        return self

    @property
    def has_template(self) -> bool:
        """True if the user asked for a plain template, even of a model that has a chat format."""
        return "template" in self.model_fields_set or self.scoring == "channel"


class ReplySettings(EndpointSettings):
    match: str | None = None
    """When a written reply is right: normalised (the default), exact, f1, numeric or json:FIELD."""

    @field_validator("match")
    @classmethod
    def _check_match(cls, rule: str | None) -> str | None:
        rule = "normalised" if rule == "normalized" else rule
        if rule is not None and not re.fullmatch("normalised|exact|f1|numeric|json:.+", rule):
            raise ValueError("choose normalised, exact, f1, numeric or json:FIELD")
        return rule


class ScoreSettings(ReplySettings, PromptSettings, LabelSettings):
    shots: int | None = Field(None, ge=0)
    """Demonstrations in a prompt: by default 8, or all with --prompt or if there are fewer."""
    selection: Selection = "balanced"
    """Demonstrations with each label equally often, at random, or nearest to each text."""
    calibration: Literal["none", "contextual"] = "none"
    """Contextual: correct for the labels that the prompt favours on texts without content."""
    model_option: list[str] = Field(default_factory=list)
    """An endpoint's own option, as KEY=VALUE. Repeats."""

    _one_or_many = field_validator("model_option", mode="before")(as_list)

    @model_validator(mode="before")
    @classmethod
    def _one_number_of_shots(cls, options: Any) -> Any:
        shots = options.get("shots") if isinstance(options, dict) else None
        if isinstance(shots, list | tuple) or "," in str(shots):
            raise ValueError("score takes one number for --shots. To compare several, use audit.")
        return options

    @model_validator(mode="after")
    def _check_calibration(self) -> Self:
        _check_calibration(self.calibration, self.scoring)
        return self


class TextSettings(PromptSettings, LabelSettings):
    """Giving any of these, or a language model, makes the source a table of texts."""

    completion: str | None = None
    """Column of free answers, in place of --label. A JSON list holds several that are right."""
    no_answer: str | None = None
    """The reply that is right where --completion is blank, such as "unknown"."""
    stop: list[str] = Field(default_factory=list)
    r"""A string at which a written answer ends, with \n for a line break. Repeats."""
    model: list[str] = Field(default_factory=list)
    """A model to audit. It repeats, and is a hub name or folder, openai:NAME, statsforecast:NAME,
    python:MODULE:OBJECT, transformer, ensemble or a baseline. For text it is by default
    SmolLM2-135M, or SmolLM2-135M-Instruct with --prompt."""
    tuning: Literal["lora", "full"] = "lora"
    """Fine-tune a low-rank adapter, or every weight of the language model."""
    rank: int = Field(8, ge=1, le=1024)
    """Rank of the adapter."""
    selection: Selection | None = None
    """How demonstrations are chosen: by default balanced, or nearest if labels outnumber them."""
    mix: str | None = None
    """Ratios of source to target demonstrations to compare, as 8:0,4:4,0:8."""
    draws: int | None = Field(None, ge=1, le=100)
    """Prompts drawn for each mix. By default the effort's."""
    calibration: Calibrating | None = None
    """Add a row that corrects label scores: by offsets fitted on validation rows, or by texts
    without content."""

    _one_or_many_stops = field_validator("stop", mode="before")(as_list)

    @field_validator("stop")
    @classmethod
    def _with_line_breaks(cls, stops: list[str]) -> list[str]:
        return [each.replace(r"\n", "\n") for each in stops if each]

    @field_validator("model", mode="before")
    @classmethod
    def _as_names(cls, value: object) -> object:
        several = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [str(each) if isinstance(each, PathLike) else each for each in several]

    @field_validator("mix")
    @classmethod
    def _check_mix(cls, text: str | None) -> str | None:
        if text is not None:
            parse_mixes(text)
        return text

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        _check_calibration(self.calibration, self.scoring)
        if self.completion is not None:
            for name in _FOR_LABELS:
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise ValueError(f"{flag(name)} is for labels: leave it or --completion out.")
        elif self.no_answer is not None:
            raise ValueError("--no-answer is for --completion. Leave it out.")
        return self

    @property
    def language_model(self) -> str | None:
        if len(self.model) > 1 or len(self.prompt) > 1:
            raise InputError("This takes one --model and one --prompt. Run it once for each.")
        return self.model[0].removeprefix("hf:") if self.model else None

    @property
    def default_model(self) -> str:
        return f"{DEFAULT_MODEL}-Instruct" if self.prompt else DEFAULT_MODEL

    @property
    def has_text_option(self) -> bool:
        fields = (TextSettings.model_fields | TextAuditSettings.model_fields).keys() - {"model"}
        own = fields - ReadSettings.model_fields.keys() - ComputeSettings.model_fields.keys()
        return any(getattr(self, name) not in (None, []) for name in own & self.model_fields_set)


class TextAuditSettings(ReplySettings):
    search: int | None = Field(None, ge=2, le=1024)
    """Try this many choices and orders of demonstrations on part of the rows, and certify the
    best on the rest."""
    quote: bool = False
    """Quote demonstrations and wrong answers in report.html, which otherwise holds no text."""
    shot_counts: Annotated[list[Annotated[int, Field(ge=0)]], Parameter(show=False)] = []
    """What --shots holds when it lists several numbers."""

    @model_validator(mode="before")
    @classmethod
    def _several_shots(cls, options: Any) -> Any:
        shots = options.get("shots") if isinstance(options, dict) else None
        if isinstance(shots, str) and "," in shots:
            shots = shots.strip(",").split(",")
        if not isinstance(shots, list | tuple):
            return options
        if not all(str(each).strip().isdecimal() for each in shots):
            raise ValueError("--shots takes a number, or several such as 0,4,16.")
        return options | {"shots": None, "shot_counts": sorted(set(map(int, shots)))}


def _check_calibration(calibration: str | None, scoring: Scoring) -> None:
    if scoring == "channel" and calibration == "contextual":
        raise ValueError(
            "--calibration contextual corrects the probabilities of labels, which --scoring "
            "channel does not use. Leave one of them out."
        )


def parse_mixes(text: str) -> list[float]:
    """Return the target's share of the demonstrations in each ratio.

    >>> parse_mixes("8:0, 3:1")
    [0.0, 0.25]
    """
    pairs = [re.fullmatch(r"\s*(\d{1,6})\s*:\s*(\d{1,6})\s*", part) for part in text.split(",")]
    ratios = [(int(pair[1]), int(pair[2])) if pair else (0, 0) for pair in pairs]
    if not all(map(sum, ratios)):
        raise ValueError("give source:target ratios such as 8:0,4:4")
    return [target / (source + target) for source, target in ratios]


def parse_label_names(text: str) -> dict[str, str]:
    """Map codes to names. A comma that is not followed by `CODE=` belongs to the name.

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
