"""Making a plan: whole series as units where there are enough, else separated time blocks."""

from collections.abc import Iterator, Mapping

import numpy as np

from iclgauge.data.series.observations import Flags
from iclgauge.data.series.plans import SOURCE_PARTS, TARGET_PARTS, Plan, Region, Sides
from iclgauge.data.series.windows import FOREVER, Spans, Window
from iclgauge.data.splits import deal_units
from iclgauge.data.tables.cells import listed
from iclgauge.settings.data import DataSettings

ENOUGH_SERIES = 20
TARGET_SHARE = 0.4
"""Of series, or of time, where source and target are the same."""
SOURCE_SHARES = {"train": 0.85, "source_holdout": 0.15}
BEFORE_HOLDOUT = 0.75


def make_plan(sides: Sides, window: Window, settings: DataSettings) -> Plan | None:
    """The plan with enough holdout series, else that with more units; None if nothing fits."""
    if not len(sides.source.spans(window)) or not len(sides.target.spans(window)):
        return None
    by_series = series_plan(sides, window, settings)
    if by_series and by_series.units(window) >= ENOUGH_SERIES:
        return by_series
    by_blocks = next((plan for plan in _block_plans(sides, window, settings) if plan), None)
    if by_series and by_blocks:
        return by_blocks if by_blocks.units(window) > by_series.units(window) else by_series
    return by_series or by_blocks


def series_plan(sides: Sides, window: Window, settings: DataSettings) -> Plan | None:
    source, target = sides.source.spans(window), sides.target.spans(window)
    in_source, in_target = sides.series_in(source), sides.series_in(target)
    shares = settings.target_shares
    five_ways = {"train": 0.5, "source_holdout": 0.1}
    five_ways |= {part: TARGET_SHARE * share for part, share in shares.items()}
    dealt = {part: np.zeros_like(in_source) for part in five_ways}
    for group, ways in (
        (in_source & in_target, five_ways),
        (in_source & ~in_target, SOURCE_SHARES),
        (in_target & ~in_source, shares),
    ):
        for part, members in _deal(sides, group, ways, settings.split_seed).items():
            dealt[part] |= members

    cut = _cut(sides, source, target, window, shares["holdout"]) if sides.ordered else FOREVER
    start = cut if sides.ordered else -FOREVER
    early = sides.series_in(target.between(-FOREVER, cut - window.horizon))
    trainable = sides.series_in(source.between(-FOREVER, cut - window.horizon))
    alive = sides.series_in(target.between(start, FOREVER))
    ended = dealt["holdout"] & ~alive
    dealt["holdout"] &= alive
    dealt["validation"] |= ended
    _fill_empty(dealt, {"holdout": alive, "validation": early, "train": trainable})
    # Series too short for this window may yet fit the final one.
    undealt = ~np.any(list(dealt.values()), axis=0)
    has_source = sides.series_in(sides.source.steps)
    dealt["train"] |= undealt & has_source
    dealt["validation"] |= undealt & ~has_source

    regions = {part: Region(members, stop=cut) for part, members in dealt.items()}
    regions["holdout"] = Region(dealt["holdout"], start=start)
    notes: tuple[str, ...] = ()
    if ended.any():
        names = listed(sides.panel.names[ended].tolist())
        notes = (f"Moved to validation, as they end too early for the holdout: {names}.",)
    plans = [Plan(sides, regions, notes)]
    pool = dealt["train"] | dealt["source_holdout"]
    if (pool & trainable).sum() < ENOUGH_SERIES or not plans[0].fits(window):
        _fill_empty(dealt, {"source_holdout": trainable}, donors=("train",))
        plans = [
            plans[0].with_regions(**{part: Region(dealt[part], stop=cut) for part in SOURCE_PARTS}),
            plans[0].with_regions(**_source_blocks(sides, pool, cut, window, tight=False)),
            plans[0].with_regions(**_source_blocks(sides, pool, cut, window, tight=True)),
        ]
    fitting = (plan for plan in plans if plan.fits(window))
    return max(fitting, key=lambda plan: plan.units(window, "source_holdout"), default=None)


def _deal(sides: Sides, group: Flags, shares: Mapping[str, float], seed: int) -> dict[str, Flags]:
    names = sides.panel.names
    dealt = deal_units(names[group].tolist(), shares, seed)
    return {part: np.isin(names, members) for part, members in dealt.items()}


def _fill_empty(
    dealt: dict[str, Flags],
    able: Mapping[str, Flags],
    donors: tuple[str, ...] = ("adapt", "source_holdout", "train", "holdout", "validation"),
) -> None:
    """Rounding can leave a part with no series that is `able` to serve it: move one there."""
    for part, fit in able.items():
        for donor in donors:
            spare = donor in ("adapt", "source_holdout") or dealt[donor].sum() > 1
            if not (dealt[part] & fit).any() and spare and (dealt[donor] & fit).any():
                moved = np.arange(len(fit)) == (dealt[donor] & fit).argmax()
                dealt[donor], dealt[part] = dealt[donor] & ~moved, dealt[part] | moved


def _cut(sides: Sides, source: Spans, target: Spans, window: Window, holdout_share: float) -> int:
    """Where the holdout starts: near the usual place, where most series can serve their parts."""
    usual = 1 - holdout_share
    if sides.source.quantile(1) > sides.target.quantile(usual):
        usual = BEFORE_HOLDOUT
    shares = [usual, *np.linspace(0.05, 0.95, 19)]
    cuts = {sides.target.quantile(share): abs(share - usual) for share in shares}
    # Short series may leave room at their very end only.
    for last in np.quantile(target.last, [0, 0.5, 1], method="lower"):
        cuts.setdefault(int(last), 1 - usual)

    def merit(cut: int) -> float:
        before = [spans.between(-FOREVER, cut - window.horizon) for spans in (source, target)]
        kept = [*before, target.between(cut, FOREVER)]
        served = np.prod([sides.series_in(spans).sum() for spans in kept], dtype=float)
        windows = min(1.0, 3 * before[0].sizes.sum() / source.sizes.sum())
        return float(served * windows * (1 - cuts[cut]))

    return max(cuts, key=merit)


def _block_plans(sides: Sides, window: Window, settings: DataSettings) -> Iterator[Plan | None]:
    """Blocks by the shares asked for, then without an adapt part, then as tightly as they fit."""
    everyone = np.ones(len(sides.panel.names), dtype=bool)
    spans = sides.target.spans(window)
    for parts, tight in (
        (TARGET_PARTS, False),
        (TARGET_PARTS[1:], False),
        (TARGET_PARTS[1:], True),
    ):
        regions = {"adapt": Region(~everyone, blocks=True)}
        stop, share = FOREVER, 1.0
        for part in reversed(parts):
            share -= settings.target_shares[part] * (1 if sides.has_target else TARGET_SHARE)
            start = FOREVER if tight else sides.target.quantile(share - 1e-9)
            if part == "holdout" and sides.ordered:
                start = max(start, sides.source.quantile(0.25))
            if part == parts[0] and sides.has_target:
                start = -FOREVER
            if part == "adapt" and not settings.target_shares[part]:
                break
            start = _room_for_block(spans, start, stop, window)
            regions[part], stop = Region(everyone, start, stop, blocks=True), start
        if sides.has_target:
            stop = regions["holdout"].start if sides.ordered else FOREVER
        options = [_source_blocks(sides, everyone, stop, window, tight)]
        source = sides.series_in(
            sides.source.spans(window).between(-FOREVER, stop - window.horizon)
        )
        held = _deal(sides, source, SOURCE_SHARES, settings.split_seed)["source_holdout"]
        whole = {"train": Region(~held, stop=stop), "source_holdout": Region(held, stop=stop)}
        options.insert(0 if sides.has_target and source.sum() >= ENOUGH_SERIES else 1, whole)
        for option in options:
            plan = Plan(sides, option | regions)
            yield plan if plan.fits(window) else None


def _source_blocks(
    sides: Sides, series: Flags, stop: int, window: Window, tight: bool
) -> dict[str, Region]:
    spans = sides.source.spans(window)
    start = FOREVER if tight else sides.source.quantile(SOURCE_SHARES["train"], before=stop)
    start = _room_for_block(spans.take(series[spans.series]), start, stop, window)
    return {
        "train": Region(series, stop=start, blocks=True),
        "source_holdout": Region(series, start, stop, blocks=True),
    }


def _room_for_block(spans: Spans, start: int, stop: int, window: Window) -> int:
    """`start`, moved back if need be until one window and its gap fit before `stop`."""
    fitting = spans.between(-FOREVER, stop - 2 * window.horizon)
    return min(start, int(fitting.last.max(initial=-FOREVER)))
