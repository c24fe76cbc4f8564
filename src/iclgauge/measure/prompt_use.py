"""A summary of the demonstrations that fitted into the prompts."""

from collections import Counter
from collections.abc import Iterable, Sequence

from iclgauge.data.text import Row
from iclgauge.data.text.mixing import as_saved
from iclgauge.records.scores import PromptUse


def describe_prompts(
    used: Sequence[Sequence[Row]],
    dropped: Iterable[int],
    shortened: Iterable[bool],
    *,
    files: Iterable[str],
    shots: int,
    shared: bool,
    rows_in_pool: int = 0,
) -> PromptUse:
    """Summarise the prompts. The first three arguments have an entry for each text."""
    origins = Counter(row.origin for rows in used for row in rows)
    commonest = Counter(map(tuple, used)).most_common(1)[0][0]
    return PromptUse(
        shots_asked=shots,
        fewest_shots=min(map(len, used)),
        most_shots=max(map(len, used)),
        mean_shots_by_file={name: origins[name] / len(used) for name in files},
        rows_with_dropped_shots=sum(map(bool, dropped)),
        rows_shortened=sum(map(bool, shortened)),
        rows_in_pool=rows_in_pool,
        demonstrations=as_saved(commonest) if shared else None,
    )
