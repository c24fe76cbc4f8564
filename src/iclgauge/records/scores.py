"""Few-shot label log-likelihoods, and the prompts that they came from."""

from typing import Literal

from iclgauge.records.base import FORMAT_VERSION, Interval, Record


class ScoredRow(Record):
    text: str
    label: str | None
    """The row's own label, by name, if the file gives one."""
    predicted: str | None = None
    """None if the text is blank, the call failed or the reply is no label."""
    probability: float | None = None
    """The predicted label's share among the labels, after any calibration."""
    logprobs: dict[str, float] = {}
    """By label, before any calibration: of the label (direct) or of the text (channel)."""
    shots: int = 0
    """Demonstrations that the row's prompt held."""
    shortened: bool = False
    reply: str | None = None
    """What the model wrote, if it wrote. The row then has no scores."""
    error: str | None = None
    """Why an endpoint gave no reply."""


class Demonstration(Record):
    text: str
    label: str
    place: str


class PromptUse(Record):
    """What the prompts really held."""

    shots_asked: int
    fewest_shots: int
    most_shots: int
    mean_shots_by_file: dict[str, float]
    rows_with_dropped_shots: int
    """Rows that lost demonstrations for lack of room."""
    rows_shortened: int
    rows_in_pool: int
    """Rows whose text is among those to demonstrate, and was kept out of their own prompt."""
    demonstrations: list[Demonstration] | None
    """Those of the commonest prompt, in order. None if they were chosen for each row."""


class LabelAccuracy(Record):
    """Predictions against the file's own labels."""

    rows: int
    correct: int
    accuracy: Interval
    """With an exact binomial interval that counts copies of a text once."""
    majority_accuracy: float
    """Of always answering these rows' commonest label."""


class Scores(Record):
    format_version: int = FORMAT_VERSION
    model: str
    labels: list[str]
    template: str | None = None
    """None for a chat prompt."""
    selection: Literal["balanced", "random", "nearest"]
    scoring: Literal["direct", "channel"]
    calibration: Literal["none", "contextual"]
    seed: int
    max_tokens: int | None = None
    """None for an endpoint."""
    match: str | None = None
    """How written replies were read. None if the labels were scored instead."""
    calls: int | None = None
    """Made to an endpoint."""
    plain_because: str | None = None
    """Why some or all rows took the slow path, one sequence at a time. None if none did."""
    prompts: PromptUse
    marks: LabelAccuracy | None
    hashes: dict[str, str]
    """SHA-256 of each input."""
    notes: list[str]
    rows: list[ScoredRow]
    """One for each row of the file, in order."""
