"""The windows that models are fitted on, which all come before the backtest's holdout."""

import re
from dataclasses import fields
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_series import panel

from iclgauge.data.series.splitting import read_series
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings

BEFORE_HOLDOUT = ("train", "spare", "source_holdout", "adapt", "validation")
PARTS = (*BEFORE_HOLDOUT, "holdout")


def read(source, *targets, **options):
    settings = DataSettings(**options)
    return read_series([source], targets, settings, default_samples=300, budget=(12, 1200))


def split(source, *targets, **options):
    return read(source, *targets, **options).splits


def cells(episodes, context=True):
    offsets = range(-episodes.prompt_len if context else 0, episodes.horizon)
    return {
        (name, int(time) + offset)
        for name, time in zip(episodes.group.tolist(), episodes.time, strict=True)
        for offset in offsets
    }


def holdout_starts(data):
    """The time of each scored series' first holdout value."""
    plan = data.backtest
    scored = plan.cutoffs > 0
    times = plan.grid.times[(plan.end - plan.cutoffs * plan.horizon)[scored]]
    return dict(zip(plan.grid.names[scored].tolist(), times.tolist(), strict=True))


CASES = {
    "many series": (panel(110, 120), {}),
    "ragged": (panel(130, 160, ragged=50), {}),
    "few series": (panel(3, 900), {}),
    "one series": (panel(1, 700), {}),
    "after, many": (panel(110, 160), {"target_after": "100"}),
    "after, few": (panel(2, 900), {"target_after": "450"}),
    "where": (panel(30, 400), {"target_where": "id=s001,s002"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_holdout_values_change_nothing_else(case):
    frame, options = CASES[case]
    data = read(frame, **options)
    first, starts = data.splits, holdout_starts(data)
    scored = pl.col("t") >= pl.col("id").replace_strict(starts, default=np.inf)
    other_season = 1e4 * (pl.col("t") % 5) + pl.col("y")
    changed = frame.with_columns(y=pl.when(scored).then(other_season).otherwise("y"))
    second = split(changed, **options)

    assert first.summary.period == 8
    assert not np.array_equal(first.holdout.values, second.holdout.values)
    assert first.summary.model_copy(update={"hashes": second.summary.hashes}) == second.summary
    for part in BEFORE_HOLDOUT:
        ours, theirs = getattr(first, part), getattr(second, part)
        for field in fields(ours):
            np.testing.assert_array_equal(getattr(ours, field.name), getattr(theirs, field.name))
        assert (ours.time + ours.horizon <= min(starts.values())).all()


@pytest.mark.slow
def test_a_season_in_the_holdout_alone_sets_no_default():
    walks = np.random.default_rng(0).normal(size=(100, 150)).cumsum(axis=1)
    first = split(walks)
    held = first.summary.cutoffs * first.summary.horizon
    walks[:, -held:] = 50.0 * (np.arange(held) % 6)
    second = split(walks)
    assert (second.summary.period, second.summary.horizon) == (None, first.summary.horizon)
    np.testing.assert_array_equal(first.train.values, second.train.values)


def test_copies_of_a_series_are_named():
    walks = np.random.default_rng(0).normal(size=(5, 150))
    assert (
        "same values as another ('1' = '6')" in split(walks[[0, 1, 2, 3, 4, 0]]).summary.notes[-1]
    )


@pytest.mark.slow
@given(
    count=st.sampled_from([1, 2, 5, 12, 110]),
    length=st.integers(20, 200),
    holes=st.sampled_from([0, 0.02]),
    context=st.sampled_from([None, 4, 20]),
    horizon=st.sampled_from([None, 1, 6]),
    target=st.sampled_from([None, "after", "where"]),
)
def test_any_panel_splits_soundly_or_says_what_to_do(
    count, length, holes, context, horizon, target
):
    frame = panel(count, length, ragged=length // 5, holes=holes)
    options = {"context": context, "horizon": horizon}
    if target == "after":
        options["target_after"] = str(length // 2)
    elif target == "where" and count > 1:
        options["target_where"] = "id=s000"
    try:
        data = read(frame, **options)
        splits = data.splits
    except InputError as error:
        refusal = str(error)
        data = read(frame, **options | {"context": 2, "horizon": 1})
        splits = data.splits
    else:
        refusal = None
    assert refusal is None or re.search("or lower --|Give --horizon", refusal)

    truth = {(name, t): y for name, t, y in frame.iter_rows()}
    start = frame["t"].min()
    for part in PARTS:
        episodes = getattr(splits, part).at_most(10)
        assert len(episodes) or part in ("adapt", "holdout")
        values = episodes.in_user_units(episodes.values)[..., 0]
        for name, time, found in zip(episodes.group, episodes.time, values, strict=True):
            steps = start + int(time) + np.arange(-episodes.prompt_len, episodes.horizon)
            np.testing.assert_allclose(found, [truth[name, t] for t in steps], atol=1e-5)
    for part in BEFORE_HOLDOUT:
        ends = start + getattr(splits, part).time + splits.train.horizon
        assert (ends <= min(holdout_starts(data).values())).all()
    for part in ("source_holdout", "validation"):
        assert not cells(getattr(splits, part), context=False) & cells(splits.train)


def test_series_of_a_later_era_are_fitted_up_to_their_own_holdout():
    frame = pl.concat([panel(3, 90), panel(3, 90, start=200, prefix="new")])
    data = read(frame, context=4, horizon=2, cutoffs=5)
    fitted = cells(data.splits.train.join(data.splits.validation))
    assert max(t for name, t in fitted if name.startswith("s")) == 79
    assert max(t for name, t in fitted if name.startswith("new")) == 279


def test_few_series_are_trained_on_every_window():
    train = split(panel(2, 300), context=16, horizon=8, cutoffs=5, samples=1000).train
    # Validation takes 15% of the 260 values before the holdout.
    assert sorted(train.time) == sorted(2 * list(range(16, 221 - 8 + 1)))
    assert len(set(train.unit)) > 2


def test_blocks_span_all_series_in_time_order_with_gaps():
    splits = split(panel(3, 2000), context=16, horizon=8)
    for part in (splits.validation, splits.holdout):
        blocks = [part.take(np.flatnonzero(part.unit == name)) for name in np.unique(part.unit)]
        assert len(blocks) > 10
        assert all(len(set(block.group)) == 3 for block in blocks)
        assert all(b.time.min() - (a.time.max() + 8) >= 8 for a, b in pairwise(blocks))
        assert len(set(part.time % 8)) == 8


def test_training_windows_are_distinct_even_and_shuffled():
    splits = split(panel(120, 300, ragged=60), context=8, horizon=4, samples=1200)
    drawn = splits.train.join(splits.spare)
    assert len(set(zip(drawn.group, drawn.time, strict=True))) == 2400
    assert set(np.unique(splits.train.group, return_counts=True)[1]) == {10}
    assert len(set(splits.train.group[:60])) > 30


@pytest.mark.slow
def test_evaluation_shares_a_grid_and_visits_every_phase():
    validation = split(panel(150, 1200), context=16, horizon=8).validation
    assert 1500 < len(validation) <= 2500
    assert set(np.unique(validation.time, return_counts=True)[1]) == {150}
    assert len(set(validation.time % 8)) == 8


def test_the_default_context_of_many_short_series_holds_a_season():
    summary = read(panel(200, 36), period=8).summary
    assert 3 * summary.context // 4 >= 8
    assert summary.splits["train"].episodes >= 200


def test_a_target_file_may_continue_the_source():
    frame = panel(110, 100)
    source, target = frame.filter(pl.col("t") < 80), frame.filter(pl.col("t") >= 80)
    splits = split(source, target, context=30, horizon=4)
    assert splits.train.time.max() + 4 <= 80 <= splits.validation.time.min()
    assert len(set(splits.holdout.group)) == 110
    assert not set(splits.source_holdout.group) & set(splits.train.group)


def test_same_names_and_times_with_other_values_are_other_series():
    splits = split(panel(40, 60), panel(50, 60, seed=1))
    assert (splits.summary.source_units, splits.summary.target_units) == (40, 50)


def test_series_that_end_early_or_are_short_are_named():
    frame = pl.concat([panel(120, 100), panel(20, 40, prefix="ended"), panel(1, 5, prefix="stub")])
    summary = split(frame, context=8, horizon=4).summary
    notes = " ".join(summary.notes)
    assert re.search("without the 6 values that a backtest needs.*'stub000' has 5", notes)
    assert re.search(r"fitted on only \d+% .* such as 'ended000'", notes)
    assert summary.target_units == 140


def test_an_early_stub_does_not_stop_the_fitting_of_the_rest():
    long, options = panel(30, 100), {"context": 8, "horizon": 3}
    splits = split(pl.concat([long, panel(1, 5, prefix="stub")]), **options)
    assert re.search("lack the 9 values.*'stub000' has 5", " ".join(splits.summary.notes))
    assert splits.validation.time.max() == split(long, **options).validation.time.max()
    late = split(pl.concat([long, panel(1, 5, start=95, prefix="stub")]), **options)
    assert (splits.summary.target_units, late.summary.target_units) == (30, 31)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shots": 3}, "--shots applies to built-in tasks"),
        ({"target_where": "id=s9"}, "no value 's9'.*Choose among 's000', 's001'"),
        ({"target_where": "id"}, "COLUMN=A,B"),
        ({"target_where": "id=s000,s001"}, "no data for the source"),
        ({"target_after": "500"}, "no data for the target. The data runs from 0 to 99"),
        ({"target_after": "2020-01-01"}, "not a step number"),
        ({"target_after": "5", "target_where": "id=s000"}, "Give only one"),
        ({"context": 96, "horizon": 24}, "has 76 values.*or lower --context or --horizon"),
        ({"horizon": 99}, "Give --horizon 98 or less"),
    ],
)
def test_bad_options_say_the_way_out(options, message):
    with pytest.raises(InputError, match=message):
        split(panel(2, 100), **options)


def test_a_target_that_repeats_the_source_is_refused():
    frame = panel(3, 200)
    with pytest.raises(InputError, match="repeats a value of series 's000'"):
        split(frame.filter(pl.col("t") < 150), frame)


def test_a_revised_copy_is_refused_but_unrelated_sparse_counts_are_not():
    frame = panel(3, 200)
    revised = frame.with_columns(y=pl.col("y") + (pl.col("t") % 50 == 0))
    with pytest.raises(InputError, match="row 2 repeats a value"):
        split(frame.filter(pl.col("t") < 150), revised)
    ours, theirs = np.random.default_rng(0).poisson(0.03, (2, 600))
    assert split(frame.with_columns(y=ours), frame.with_columns(y=theirs)).summary.target


@pytest.mark.slow
def test_m4_hourly(public_data):
    summary = split(public_data / "m4_hourly/Hourly-train.csv").summary
    assert (summary.period, summary.context, summary.horizon) == (24, 96, 24)
    assert (summary.rows_read, summary.splits["holdout"].units) == (414, 414)


@pytest.mark.slow
def test_exchange_rates(public_data):
    countries = ["Brazil", "Mexico", "India", "South Africa", "Thailand", "Malaysia"]
    path = public_data / "exchange_rates/monthly.csv"
    splits = split(path, target_where="Country=" + ",".join(countries))
    assert set(splits.holdout.group) == set(countries)
    assert not set(splits.train.group) & set(countries)
    assert max(splits.train.label) < min(splits.holdout.label)
    assert splits.summary.period is split(path).summary.period is None


@pytest.mark.slow
def test_nyc_weather(public_data):
    path = public_data / "nyc_weather/weather.csv"
    splits = split(path, values="temp,dewp,humid", target_after="2013-07-01")
    assert max(splits.source_holdout.label) < "2013-07-01" <= min(splits.adapt.label)
    inferred = split(path).summary
    assert splits.summary.period == inferred.period == 24
    assert not {"year", "month", "day", "hour", "wind_gust"} & set(inferred.variables)
    assert {"temp", "precip", "pressure"} <= set(inferred.variables)


def test_a_target_may_have_no_adapt_part():
    dated = panel(3, 300).with_columns(t=pl.col("t").cast(pl.Date))
    splits = split(dated, split="0/50/50", target_after="1970-06-01")
    assert (len(splits.adapt), splits.summary.step) == (0, "1 day")
    assert min(splits.validation.label) == "1970-06-01"
