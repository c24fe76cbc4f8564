"""What `score` tells the user: notes on how the prompts turned out, and a summary."""

from collections import Counter

from rich.console import Console

from iclgauge.records.scores import Scores
from iclgauge.reports.console import print_lines
from iclgauge.reports.wording import number, shortened, with_ends
from iclgauge.words import counted

_LABELS_SHOWN = 6
_LOPSIDED = 0.9
_ROWS_TO_JUDGE = 20


def score_notes(scores: Scores) -> list[str]:
    """List the failed calls, unreadable replies, cut prompts and other surprises."""
    use, limit, notes = scores.prompts, f"{scores.max_tokens or 0:,} tokens", []
    if errors := [row.error for row in scores.rows if row.error]:
        notes.append(
            f"The call failed for {counted(len(errors), 'row')}. Such rows are kept, with no "
            f"label, and count as wrong. {errors[0]}"
        )
    if unread := sum(row.reply is not None and row.predicted is None for row in scores.rows):
        notes.append(
            f"The reply is a refusal or no label in {counted(unread, 'row')}. Such rows count as "
            "wrong. Read their replies, and see --match."
        )
    if scores.plain_because:
        notes.append(
            f"{scores.model} took the plain path, one sequence at a time, where needed: "
            f"{scores.plain_because}. That is slower, and as exact."
        )
    if use.rows_with_dropped_shots:
        notes.append(
            "Whole demonstrations were left out for "
            f"{counted(use.rows_with_dropped_shots, 'row')}, to fit {limit}."
        )
    if use.rows_shortened:
        notes.append(
            f"Cut {counted(use.rows_shortened, 'text')} that could not fit {limit} to the start "
            "that fills half of them. Such rows are scored and counted, and marked as shortened."
        )
    if use.rows_in_pool and use.shots_asked:
        notes.append(
            f"The demonstrations' file also holds {counted(use.rows_in_pool, 'scored text')}. "
            "No text was its own demonstration."
        )
    if use.demonstrations:
        unseen = set(scores.labels) - {shown.label for shown in use.demonstrations}
        if unseen:
            notes.append(
                f"The prompt shows no example of {len(unseen):,} of the {len(scores.labels):,} "
                "labels. Try --selection nearest, or more --shots."
            )
    return notes


def tally(predicted: Counter[str]) -> str:
    ranked = predicted.most_common()
    shown = [f"{shortened(label, 40)} {rows:,}" for label, rows in ranked[:_LABELS_SHOWN]]
    if others := ranked[_LABELS_SHOWN:]:
        shown.append(f"{counted(len(others), 'other label')} {sum(rows for _, rows in others):,}")
    return ", ".join(shown)


def print_scores(scores: Scores, console: Console) -> None:
    use = scores.prompts
    predicted = Counter(row.predicted for row in scores.rows if row.predicted is not None)
    scored, ranked = predicted.total(), predicted.most_common()
    shots = counted(use.most_shots, "demonstration")
    if use.fewest_shots < use.most_shots:
        shots = f"{use.fewest_shots} to {shots}"
    lines = [
        f"Scored {counted(len(scores.labels), 'label')} for {counted(scored, 'text')} with "
        f"{scores.model}: {scores.scoring} scoring, {shots}"
        f"{', contextual calibration' if scores.calibration == 'contextual' else ''}."
    ]
    if scores.match:
        texts = counted(sum(bool(row.text) for row in scores.rows), "text")
        calls = "" if scores.calls is None else f", in {counted(scores.calls, 'call')}"
        lines = [f"Asked {scores.model} about {texts}, behind {shots}{calls}."]
    if len(use.mean_shots_by_file) > 1:
        mix = (f"{number(mean)} from {name}" for name, mean in use.mean_shots_by_file.items())
        lines.append(f"A prompt held on average {', '.join(mix)}.")
    lines.append(f"Predicted: {tally(predicted) or 'no label'}.")
    if marks := scores.marks:
        lines.append(
            f"Accuracy on {counted(marks.rows, 'labelled row')}: {with_ends(marks.accuracy)}, an "
            f"estimate with its 95% interval. Always giving their commonest label scores "
            f"{number(marks.majority_accuracy)}."
        )
    uncorrected = scores.scoring == "direct" and scores.calibration == "none" and not scores.match
    if uncorrected and scored >= _ROWS_TO_JUDGE and ranked[0][1] >= _LOPSIDED * scored:
        lines.append(
            "Nearly every text got one label. If that is wrong, try --calibration contextual or "
            "--scoring channel."
        )
    print_lines(lines, console)
