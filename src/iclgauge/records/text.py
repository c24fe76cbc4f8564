"""What an audit of text adds to the record."""

from typing import Literal

from iclgauge.records.base import Interval, Record
from iclgauge.records.scores import Demonstration, PromptUse


class MixGain(Record):
    """A mix's accuracy minus a baseline's, paired by row."""

    mean: Interval
    """Over the prompts that were drawn; the interval is for those prompts."""
    worst: Interval


class Mix(Record):
    """Prompts with so many demonstrations from each side, on validation rows."""

    source: int
    target: int
    source_used: float
    """The mean number that fitted, as is `target_used`."""
    target_used: float
    loss: Interval
    accuracy: Interval
    """The mean over draws."""
    accuracies: list[float]
    """Of each draw."""
    loss_gain: Interval | None
    """The first mix's log loss minus this one's. It allows for rows, draws and other mixes."""
    against: dict[str, MixGain] = {}
    """Only format 1 has these, and `PromptStudy.baselines`."""


class PromptStudy(Record):
    rows: int
    mixes: list[Mix]
    baselines: dict[str, Interval] = {}
    chosen: int
    """The position of the mix with the lowest log loss. Its best draw is the frozen prompt."""
    clear: bool
    """Whether the chosen mix is surely better than the first."""


class FineTuning(Record):
    """Before and after, on validation rows with the same prompt."""

    steps: int
    loss_before: Interval
    loss_after: Interval
    accuracy_before: Interval
    accuracy_after: Interval
    gain: Interval
    """In log loss, paired by row."""
    accuracy_gain: Interval
    kept: bool
    """If not, the pretrained model is the one that was certified."""


class ClassResult(Record):
    label: str
    rows: int
    predicted: int
    recall: Interval | None
    precision: Interval | None
    f1: float | None


class Confusion(Record):
    label: str
    predicted: str | None
    """None for a reply that is no label."""
    rows: int


class Classes(Record):
    macro_f1: Interval
    """Over the labels that occur in the holdout or its predictions."""
    by_label: list[ClassResult]
    confusions: list[Confusion] = []
    """The commonest mistakes."""


class TokenError(Record):
    """Among the holdout answers that have so many tokens, the share wrong at this one."""

    token: int
    answers: int
    teacher_forced: float
    free_running: float


class Written(Record):
    text: str
    answer: str
    written: str


class Answers(Record):
    """The break that ends an answer counts among its tokens."""

    longest: int
    """The most tokens that are written."""
    too_long: int
    """Holdout answers with more, which count as wrong."""
    teacher_forced: Interval
    """The share of an answer's tokens that are wrong."""
    free_running: Interval
    by_token: list[TokenError]
    examples: list[Written] = []
    """Only format 1 has these."""


class Coverage(Record):
    """The target's rows that have a text, and those of them that were not scored."""

    rows: int
    repeats: int
    unlabelled: int
    """With a blank label, or one that --drop-unmapped set aside."""


class Change(Record):
    """The same model with other demonstrations, compared with its own on the same rows."""

    kind: Literal["order", "draw", "left_out", "replaced", "shots", "retrieved", "shuffled_labels"]
    name: str
    """In words. A demonstration is named by its file and line."""
    shots: int
    rows: int
    accuracy: Interval
    own_accuracy: Interval | None = None
    """The unchanged prompt's, on these rows."""
    difference: Interval
    """This accuracy minus the prompt's own, paired by row. The intervals hold together."""
    risk_upper: float | None = None
    """For a number of shots that --require-risk was tested on. These bounds hold together."""


class Search(Record):
    """How --search chose, on rows outside the holdout."""

    model: str
    candidates: int
    rows: int
    calls: int
    demonstrations: list[str]
    """The places of those that won, in order."""


class Usage(Record):
    """What this run sent to an endpoint. Tokens are as the server counted them, if it did."""

    calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    served_by: list[str]
    """The models that the server named in its replies to the holdout."""
    fingerprints: list[str]
    drops_demonstrations: bool | None
    """None if there are none, or if the server counts no tokens."""


class TextFindings(Record):
    coverage: Coverage
    template: str | None = None
    """None for a chat prompt."""
    scoring: str = "direct"
    selection: str | None = None
    calibration: str = "none"
    max_tokens: int | None = None
    match: str | None = None
    """How written replies were compared with the right answers."""
    prompts: PromptUse | None = None
    """On the holdout."""
    unreadable: dict[str, int] = {}
    """By model, the replies that were refusals or no label. They count as wrong."""
    cut_off: dict[str, int] = {}
    """By model, the replies that reached the limit on their length."""
    classes: Classes | None = None
    answers: Answers | None = None
    changes: list[Change] = []
    changes_lost: dict[str, str] = {}
    """By name, the changes that were not compared because a call failed, with its error."""
    changes_p_value: float | None = None
    """Friedman's test that all orders, draws, omissions and replacements are as accurate."""
    shortest: int | None = None
    """The fewest demonstrations, of those tried, with which --require-risk is met."""
    search: Search | None = None
    usage: dict[str, Usage] = {}
    study: PromptStudy | None = None
    fine_tuning: FineTuning | None = None
    rows: list[Demonstration] = []
    """The training rows that the record names by their place."""
    quoted: list[Written] = []
    """With --quote, some of the chosen model's errors. The page then shows demonstrations too."""
    quotes: bool = False
