"""Prompts that mix source and target demonstrations, compared on validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from iclgauge import progress
from iclgauge.data.text import Row
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import mixed
from iclgauge.errors import InputError
from iclgauge.fitting.language.prompted import Prompted, RowResults
from iclgauge.measure.risk import risk
from iclgauge.measure.twins import crossed_mean
from iclgauge.records.base import Interval
from iclgauge.records.text import Mix, PromptStudy
from iclgauge.settings.text import Selection, parse_mixes
from iclgauge.stats.intervals import mean_interval
from iclgauge.stats.proportions import share_interval


@dataclass(frozen=True)
class Drawn:
    """The prompts drawn for one mix, and their results on the validation rows."""

    source: int
    target: int
    predictors: list[Prompted]
    results: list[RowResults]

    @property
    def losses(self) -> np.typing.NDArray[np.float64]:
        """[row, draw]."""
        return np.column_stack([each.losses for each in self.results])

    @property
    def best(self) -> Prompted:
        return self.predictors[int(self.losses.mean(axis=0).argmin())]


def target_counts(option: str | None, mixes: int, shots: int, available: int) -> list[int]:
    """Return how many of the `shots` come from the target in each mix, fewest first."""
    shares = np.linspace(0, 1, mixes) if option is None else np.array(parse_mixes(option))
    counts = sorted(set(np.rint(shares * shots).astype(int).tolist()))
    if option is not None and counts[-1] > available:
        raise InputError(
            f"--mix {option} needs {counts[-1]} target rows to demonstrate, but the adapt split "
            f"has {available}. Give a target with more rows, a larger first share in --split, "
            "or another --mix."
        )
    return sorted({min(count, available) for count in counts})


def draw_mixes(
    like: Prompted,
    pools: tuple[Sequence[Row], Sequence[Row]],
    counts: Sequence[int],
    validation: TextEpisodes,
    *,
    selection: Selection,
    draws: int,
    seed: int,
) -> list[Drawn]:
    shots = like.learner.network.shots
    draws = draws if shots and selection != "nearest" else 1
    found = []
    with progress.task("Comparing prompts", len(counts) * draws) as advance:
        for count in counts:
            drawn = Drawn(shots - count, count, [], [])
            for draw in range(draws):
                parts = list(zip(pools, (drawn.source, drawn.target), strict=True))
                shown = mixed(parts, selection, [seed, count, draw])
                drawn.predictors.append(replace(like, demonstrations=shown))
                drawn.results.append(drawn.predictors[-1].results(validation))
                advance(1)
            found.append(drawn)
    return found


def lowest_loss(mixes: Sequence[Drawn]) -> int:
    return int(np.argmin([each.losses.mean() for each in mixes]))


def summarise_mixes(
    mixes: Sequence[Drawn], validation: TextEpisodes, adapt: Sequence[Row]
) -> PromptStudy:
    rows, level = len(validation), 1 - 0.05 / max(len(mixes) - 1, 1)
    of_target, records = {row.unit for row in adapt}, []
    for mix in mixes:
        right = np.column_stack([each.right for each in mix.results])
        mean = right.mean(axis=1)
        gains = mixes[0].losses - mix.losses
        if gains.shape[1] > 1:
            loss_gain = crossed_mean(gains, floor=-np.inf, level=level)
        elif mix.predictors[0].demonstrations.shared:
            # One draw cannot show the variance between draws.
            loss_gain = Interval(mean=gains.mean(), low=None, high=None)
        else:
            loss_gain = mean_interval(gains[:, 0], validation.unit, level=level)
        used = [
            row.unit in of_target
            for each in mix.predictors
            for prompt in each.prompts(validation)
            for row in prompt.demonstrations
        ]
        records.append(
            Mix(
                source=mix.source,
                target=mix.target,
                source_used=(len(used) - sum(used)) / right.size,
                target_used=sum(used) / right.size,
                loss=risk(mix.losses, validation),
                accuracy=share_interval(mean.sum(), rows),
                accuracies=right.mean(axis=0).tolist(),
                loss_gain=None if mix is mixes[0] else loss_gain,
            )
        )
    chosen = lowest_loss(mixes)
    lead = records[chosen].loss_gain
    return PromptStudy(
        rows=rows,
        mixes=records,
        chosen=chosen,
        clear=lead is not None and lead.surely_positive,
    )
