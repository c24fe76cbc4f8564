"""`prompt.json`: all that the certified predictor is, and what it gives for new rows."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from iclgauge.records.base import FORMAT_VERSION, Kind, Record
from iclgauge.records.scores import Demonstration

WeightsFile = Annotated[str, StringConstraints(pattern=r"^(adapter|model)/\w[\w.-]*$")]


class Pool(Record):
    """Each text gets its `nearest` of these rows, the very nearest last."""

    nearest: int = Field(ge=1)
    rows: list[Demonstration] = Field(min_length=1)


class FrozenPrompt(Record):
    format_version: int = FORMAT_VERSION
    model: str
    """The name or folder of the model that the audit started from."""
    model_sha256: str
    """Of its weights and vocabulary."""
    tuning: Literal["none", "lora", "full"]
    rank: int = Field(ge=1)
    files: dict[WeightsFile, str]
    """SHA-256 of each file of the adapter or the tuned model, by its path in the run folder."""
    text_columns: list[str]
    """Where the audit found its texts, and so where `predict` looks first."""
    template: str
    scoring: Literal["direct", "channel"]
    max_tokens: int
    labels: list[str]
    """Empty if the model writes answers."""
    longest_answer: int | None
    demonstrations: list[Demonstration]
    """In order. Any that are retrieved from `pools` follow them."""
    pools: list[Pool]
    calibration: Literal["fitted", "contextual", "none"]
    scale: float | None
    offsets: list[float]
    """If fitted, probabilities are softmax(scale * log-probability + offsets), in label order."""


class ProbeRows(Record):
    """Validation rows that a run keeps, so that it can be probed without its data."""

    rows: list[Demonstration] = Field(min_length=1)


class PredictedRow(Record):
    text: str
    predicted: str | None = None
    """The label or the answer. None, like the rest, if the text is blank."""
    probability: float | None = None
    """The label's share after calibration."""
    tokens: int | None = None
    """Written for an answer, with the break that ends it."""
    beyond_safe_length: bool | None = None
    shots: int | None = None
    shortened: bool | None = None


class TextPrediction(Record):
    format_version: int = FORMAT_VERSION
    kind: Kind
    error_upper: float
    """The run's bound on the error rate. It is for distinct texts like its labelled target."""
    delta: float
    rows: list[PredictedRow]
    notes: list[str]
