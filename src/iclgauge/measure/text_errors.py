"""Where a language model's errors fall among the tokens of its answers."""

from collections.abc import Sequence

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.nets.language.completing import AnswerWriter, Attempt
from iclgauge.records.text import Answers, TokenError
from iclgauge.stats.intervals import mean_interval


def errors_by_token(writer: AnswerWriter, parts: Sequence[TextEpisodes]) -> tuple[Floats, Floats]:
    """Flag [row, token] errors: teacher-forced, and cumulative when running free.

    The second only grows, so answers that have ended cannot make a late token look safe.
    """
    attempts = _attempts(writer, parts, rollout=False)
    forced = np.nan_to_num(_padded(attempts, writer.network.longest))
    gone_wrong = np.maximum.accumulate(forced, axis=1)
    gone_wrong[[not each.complete for each in attempts], -1] = 1
    return forced, gone_wrong


def describe_answers(writer: AnswerWriter, parts: Sequence[TextEpisodes]) -> Answers:
    forced, free = (_attempts(writer, parts, rollout=mode) for mode in (False, True))
    longest = max(len(each.wrong) for each in forced)
    by_forced, by_free = _padded(forced, longest), _padded(free, longest)
    units = np.concatenate([part.unit for part in parts])
    return Answers(
        longest=writer.network.longest,
        too_long=sum(not each.complete for each in forced),
        teacher_forced=mean_interval(np.nanmean(by_forced, axis=1), units, non_negative=True),
        free_running=mean_interval(np.nanmean(by_free, axis=1), units, non_negative=True),
        by_token=[
            TokenError(
                token=k + 1,
                answers=int(np.isfinite(by_forced[:, k]).sum()),
                teacher_forced=np.nanmean(by_forced[:, k]),
                free_running=np.nanmean(by_free[:, k]),
            )
            for k in range(longest)
        ],
    )


def _attempts(
    writer: AnswerWriter, parts: Sequence[TextEpisodes], *, rollout: bool
) -> list[Attempt]:
    return [each for part in parts for each in writer.attempts(part, rollout=rollout)]


def _padded(attempts: Sequence[Attempt], width: int) -> Floats:
    """Return [row, token] errors, with NaN after each answer's end."""
    errors = np.full((len(attempts), width), np.nan)
    for row, attempt in zip(errors, attempts, strict=True):
        row[: len(attempt.wrong)] = attempt.wrong
    return errors
