"""`prompt.json`, which defines a prompted model, and that model's predictions for new rows."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from iclgauge.records.base import FORMAT_VERSION, Kind, Record
from iclgauge.records.scores import Demonstration

WeightsFile = Annotated[str, StringConstraints(pattern=r"^(adapter|model)/\w[\w.-]*$")]


class Pool(Record):
    """Each text gets its `nearest` of these rows, the very nearest last."""

    nearest: int = Field(ge=1)
    rows: list[Demonstration] = Field(min_length=1)


class Message(Record):
    role: Literal["system", "developer", "user", "assistant"]
    content: str


class TextLayout(Record):
    """How an audit read its rows, so that new files are read alike."""

    text_columns: list[str]
    """Where the audit found its texts, and so where `predict` looks first."""
    fields: list[str] = ["text"]
    """A text that has several holds them in this order, with U+001F between them."""
    labels: list[str]
    """Empty for free answers."""


class FrozenPrompt(TextLayout):
    format_version: int = FORMAT_VERSION
    model: str
    """The name or folder of the model that the audit started from."""
    model_sha256: str = ""
    """Of its weights and vocabulary."""
    base_url: str | None = None
    tuning: Literal["none", "lora", "full"] = "none"
    fine_tuned: bool | None = None
    """False if fine-tuning did not help, and None if it was not tried."""
    rank: int = Field(8, ge=1)
    files: dict[WeightsFile, str] = {}
    """SHA-256 of each file of the adapter or the tuned model, by its path beside this file."""
    messages: list[Message] = []
    """A chat prompt, in place of `template`."""
    template: str | None = None
    scoring: Literal["direct", "channel"] = "direct"
    max_tokens: int | None = None
    longest_answer: int | None = None
    """The most tokens that are written. None if the labels are scored instead."""
    stop: list[str] = []
    demonstrations: list[Demonstration] = []
    """In order. Any that are retrieved from `pools` follow them."""
    pools: list[Pool] = []
    calibration: Literal["fitted", "contextual", "none"] = "none"
    scale: float | None = None
    offsets: list[float] = []
    """If fitted, probabilities are softmax(scale * log-probability + offsets), in label order."""


class ProbeRows(Record):
    """Validation rows that a run keeps, so that it can be probed without its data."""

    rows: list[Demonstration] = Field(min_length=1)


class PredictedRow(Record):
    text: str
    predicted: str | None = None
    """The label or the answer. None, like the rest, if the text is blank, the call failed or
    the reply is no label."""
    probability: float | None = None
    """The label's share after calibration."""
    tokens: int | None = None
    """Written for an answer, with whatever ends it."""
    beyond_safe_length: bool | None = None
    shots: int | None = None
    shortened: bool | None = None
    reply: str | None = None
    """What the model wrote, if it wrote."""


class TextPrediction(Record):
    format_version: int = FORMAT_VERSION
    kind: Kind
    error_upper: float
    """The run's bound on the error rate. It is for distinct texts like its labelled target."""
    delta: float
    labels: list[str] = []
    rows: list[PredictedRow]
    notes: list[str]
