"""The period, context and horizon, chosen so that no holdout value has a say.

A plan is made first, for a window that follows from the calendar and the lengths. The period is
read from that plan's training part only, and the final window must then fit the same plan.
"""

from collections.abc import Iterator

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.data.series.dealing import make_plan, series_plan
from iclgauge.data.series.period import infer_period
from iclgauge.data.series.plans import Plan, Sides
from iclgauge.data.series.windows import FOREVER, Runs, Window
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings

SMALLEST = Window(2, 1)
SHORTEST_CONTEXT = 16
LONGEST_HORIZON = 48
WANTED_BLOCKS = 10
PERIOD_STRETCHES, PERIOD_LENGTH = 400, 4000


def choose(sides: Sides, settings: DataSettings) -> tuple[Plan, Window, int | None]:
    """The plan, the window and the period."""
    calendar = sides.panel.calendar
    usual = _wished(None, calendar.usual_horizon, settings)
    plan, window = _first_plan(sides, usual, settings) or _refuse(sides, usual, settings)
    period = infer_period(_training_stretches(plan), calendar.season)
    if period is None and not plan.blocks:
        return plan, window, None

    horizon = period if period and 4 <= period <= LONGEST_HORIZON else calendar.usual_horizon
    if plan.blocks:
        # A long horizon must not cost the units that made blocks the better choice.
        rival = series_plan(sides, window, settings)
        wanted = max(WANTED_BLOCKS, rival.units(window) if rival else 0)
        spans = plan.spans("holdout", SMALLEST)
        horizon = min(horizon, max(4, int(spans.last.max() - spans.first.min()) // (2 * wanted)))
    for smaller in _shrinking(_wished(period, horizon, settings), settings):
        if plan.fits(smaller) and _serves_as_many(plan, smaller, window):
            return plan, smaller, period
    return plan, window, period


def _wished(period: int | None, horizon: int, settings: DataSettings) -> Window:
    if settings.horizon is None and settings.context is not None:
        horizon = min(horizon, settings.context)
    horizon = settings.horizon or horizon
    context = max(2 * horizon, (4 if period <= 64 else 2) * period) if period else 4 * horizon
    return Window(settings.context or max(context, SHORTEST_CONTEXT), horizon)


def _shrinking(window: Window, settings: DataSettings) -> Iterator[Window]:
    """Ever smaller windows. What the user has set stays, and the context gives way first."""
    while True:
        yield window
        context, horizon = window
        if settings.context is None and (context > 2 * horizon or settings.horizon):
            context = max(2, context * 7 // 8)
        elif settings.horizon is None:
            horizon = max(1, horizon * 7 // 8)
        if (context, horizon) == window:
            return
        window = Window(context, horizon)


def _first_plan(sides: Sides, wished: Window, settings: DataSettings) -> tuple[Plan, Window] | None:
    windows = list(_shrinking(wished, settings))
    roomy = [w for w in windows if _roomy(sides.source, w) and _roomy(sides.target, w)]
    for window in roomy + [w for w in windows if w not in roomy]:
        if plan := make_plan(sides, window, settings):
            return plan, window
    return None


def _roomy(runs: Runs, window: Window) -> bool:
    """Whether the window fits most series, stubs aside, and leaves a fair share of the origins."""
    lengths = np.bincount(runs.steps.series, runs.steps.sizes)
    counted = lengths >= min(SHORTEST_CONTEXT, lengths.max())
    spans = runs.spans(window)
    served = counted[np.unique(spans.series)].sum()
    return bool(served >= 0.75 * counted.sum() and spans.sizes.sum() >= 0.3 * lengths.sum())


def _serves_as_many(plan: Plan, window: Window, planned: Window) -> bool:
    for part in ("train", "validation", "holdout"):
        now, before = plan.spans(part, window), plan.spans(part, planned)
        if len(np.unique(now.series)) < 0.9 * len(np.unique(before.series)):
            return False
    sizes = [plan.spans("train", each).sizes.sum() for each in (window, planned)]
    return bool(sizes[0] >= 0.5 * sizes[1])


def _training_stretches(plan: Plan) -> list[Floats]:
    region, steps = plan.regions["train"], plan.sides.source.steps
    steps = steps.take(region.series[steps.series]).between(-FOREVER, region.stop - 1)
    longest = np.argsort(-steps.sizes, kind="stable")[: 10 * PERIOD_STRETCHES]
    steps = steps.take(longest[:: -(-len(longest) // PERIOD_STRETCHES)])
    ends = steps.last + steps.to_row + 1
    starts = ends - np.minimum(steps.sizes, PERIOD_LENGTH)
    return [plan.sides.panel.values[start:end] for start, end in zip(starts, ends, strict=True)]


def _refuse(sides: Sides, wished: Window, settings: DataSettings) -> tuple[Plan, Window]:
    longest = int((sides.source.steps.sizes).max())
    room = f"the longest unbroken stretch has {longest:,} values"
    if sides.has_target:
        room += f" in the source and {sides.target.steps.sizes.max():,} in the target"
    keep_horizon = settings.model_copy(update={"context": None})
    for free in (keep_horizon, keep_horizon.model_copy(update={"horizon": None})):
        if found := _first_plan(sides, wished, free):
            raise InputError(
                f"A context of {wished.context} and a horizon of {wished.horizon} leave no room "
                f"for separate training, validation and holdout data: {room}. "
                f"--context {found[1].context} --horizon {found[1].horizon} would fit."
            )
    raise InputError(
        "There is too little data for separate training, validation and holdout parts with any "
        f"--context and --horizon: {room}. Give more or longer series, or a larger target."
    )
