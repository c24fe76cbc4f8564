import re
from dataclasses import fields
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iclgauge.data.series import series_splits
from iclgauge.data.splits import deal_units
from iclgauge.errors import InputError
from iclgauge.settings.data import DataSettings

BEFORE_HOLDOUT = ("train", "spare", "source_holdout", "adapt", "validation")
PARTS = (*BEFORE_HOLDOUT, "holdout")


def split(source, *targets, **options):
    return series_splits([source], targets, DataSettings(**options), default_samples=300)


def panel(count, length, start=0, prefix="s", ragged=0, seed=0):
    rng = np.random.default_rng(seed)
    steps = [
        np.arange(start + rng.integers(ragged + 1), start + length - rng.integers(ragged + 1))
        for _ in range(count)
    ]
    t = np.concatenate(steps)
    names = np.repeat([f"{prefix}{k:03d}" for k in range(count)], [len(s) for s in steps])
    y = np.sin(t * np.pi / 4) + 0.2 * rng.normal(size=len(t))
    return pl.DataFrame({"id": names, "t": t, "y": y})


def cells(episodes, context=True):
    offsets = range(-episodes.prompt_len if context else 0, episodes.horizon)
    return {
        (name, int(time) + offset)
        for name, time in zip(episodes.group.tolist(), episodes.time, strict=True)
        for offset in offsets
    }


CASES = {
    "many series": (panel(110, 120), {}),
    "ragged": (panel(130, 160, ragged=50), {}),
    "few series": (panel(3, 900), {}),
    "one series": (panel(1, 700), {}),
    "after, by series": (panel(110, 160), {"target_after": "100"}),
    "after, by block": (panel(2, 900), {"target_after": "450"}),
    "where": (panel(30, 400), {"target_where": "id=s001,s002"}),
}


@pytest.mark.parametrize("case", CASES)
def test_holdout_values_change_nothing_else(case):
    frame, options = CASES[case]
    first = split(frame, **options)
    cut = first.holdout.time.min()
    future = pl.col("t") >= cut
    if first.summary.unit == "series":
        future |= pl.col("id").is_in(first.holdout.group.tolist())
    other_season = 1e4 * (pl.col("t") % 5) + pl.col("y")
    changed = frame.with_columns(y=pl.when(future).then(other_season).otherwise("y"))
    second = split(changed, **options)

    assert first.summary.period == 8
    assert not np.array_equal(first.holdout.values, second.holdout.values)
    assert first.summary.model_copy(update={"hashes": second.summary.hashes}) == second.summary
    for part in BEFORE_HOLDOUT:
        ours, theirs = getattr(first, part), getattr(second, part)
        for field in fields(ours):
            np.testing.assert_array_equal(getattr(ours, field.name), getattr(theirs, field.name))
        assert ours.time.max() + ours.horizon <= cut


def test_undated_holdout_series_do_not_set_the_period():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(100, 150)).cumsum(axis=1)
    first = split(walks)
    walks[first.holdout.group.astype(int) - 1] = 50.0 * (np.arange(150) % 6)
    second = split(walks)
    assert second.summary.period is None
    np.testing.assert_array_equal(first.train.values, second.train.values)
    assert "same values" in second.summary.notes[-1]


@given(
    count=st.sampled_from([1, 2, 5, 12, 110]),
    length=st.integers(20, 200),
    holes=st.sampled_from([0, 0.02]),
    context=st.sampled_from([None, 4, 20]),
    horizon=st.sampled_from([None, 1, 6]),
    target=st.sampled_from([None, "after", "where"]),
)
def test_any_panel_splits_soundly_or_says_what_fits(count, length, holes, context, horizon, target):
    frame = panel(count, length, ragged=length // 5)
    frame = frame.filter(np.random.default_rng(1).random(frame.height) >= holes)
    options = {"context": context, "horizon": horizon}
    if target == "after":
        options["target_after"] = str(length // 2)
    elif target == "where" and count > 1:
        options["target_where"] = "id=s000"
    try:
        splits = split(frame, **options)
    except InputError as error:
        fit = re.search(r"--context (\d+) --horizon (\d+) would fit", str(error))
        splits = split(frame, **options | {"context": int(fit[1]), "horizon": int(fit[2])})

    truth = {(name, t): y for name, t, y in frame.iter_rows()}
    start = frame["t"].min()
    for part in PARTS:
        episodes = getattr(splits, part).at_most(10)
        assert len(episodes) or part == "adapt"
        values = episodes.in_user_units(episodes.values)[..., 0]
        for name, time, found in zip(episodes.group, episodes.time, values, strict=True):
            steps = start + int(time) + np.arange(-episodes.prompt_len, episodes.horizon)
            np.testing.assert_allclose(found, [truth[name, t] for t in steps], atol=1e-5)
    for part in BEFORE_HOLDOUT:
        assert (
            getattr(splits, part).time + splits.train.horizon <= splits.holdout.time.min()
        ).all()
    for part in ("source_holdout", "validation"):
        assert not cells(getattr(splits, part), context=False) & cells(splits.train)


def test_series_are_dealt_by_the_split_seed():
    frame = panel(120, 60)
    splits = split(frame, context=8, horizon=4, split_seed=3)
    shares = {"train": 0.5, "source_holdout": 0.1, "adapt": 0.1, "validation": 0.1, "holdout": 0.2}
    for part, names in deal_units(frame["id"], shares, 3).items():
        assert set(getattr(splits, part).unit) == set(names)
    assert (splits.summary.source_units, splits.summary.target_units) == (72, 48)
    assert splits.summary.target is None


def test_blocks_span_all_series_in_time_order_with_gaps():
    splits = split(panel(3, 2000), context=16, horizon=8)
    target = splits.adapt.join(splits.validation).join(splits.holdout)
    assert splits.summary.unit == "time block"
    assert max(splits.adapt.unit) < min(splits.validation.unit) < min(splits.holdout.unit)
    blocks = [target.take(np.flatnonzero(target.unit == name)) for name in np.unique(target.unit)]
    assert all(len(set(block.group)) == 3 for block in blocks)
    assert all(b.time.min() - (a.time.max() + 8) >= 8 for a, b in pairwise(blocks))
    assert len(set(splits.holdout.time % 8)) == 8


def test_short_series_stay_the_units():
    assert split(panel(30, 40), context=8, horizon=6).summary.unit == "series"


def test_training_windows_are_distinct_even_and_shuffled():
    splits = split(panel(120, 300, ragged=60), context=8, horizon=4, samples=1200)
    drawn = splits.train.join(splits.spare)
    assert len(set(zip(drawn.group, drawn.time, strict=True))) == 2400
    assert set(np.unique(splits.train.group, return_counts=True)[1]) == {20}
    assert len(set(splits.train.group[:60])) > 30


def test_evaluation_shares_a_grid_and_visits_every_phase():
    holdout = split(panel(150, 1200), context=16, horizon=8).holdout
    assert 1500 < len(holdout) <= 2500
    assert set(np.unique(holdout.time, return_counts=True)[1]) == {30}
    assert len(set(holdout.time % 8)) == 8


def test_a_target_file_may_continue_the_source():
    frame = panel(110, 100)
    source, target = frame.filter(pl.col("t") < 80), frame.filter(pl.col("t") >= 80)
    splits = split(source, target, context=30, horizon=4)
    assert splits.train.time.max() + 4 <= 80 <= splits.validation.time.min()
    assert not set(splits.holdout.group) & set(splits.train.group)


def test_same_names_and_times_with_other_values_are_other_series():
    splits = split(panel(40, 60), panel(50, 60, seed=1))
    assert (splits.summary.source_units, splits.summary.target_units) == (40, 50)


def test_a_target_before_the_source_states_the_weaker_assumption():
    summary = split(panel(40, 60, start=500), panel(50, 60, prefix="old")).summary
    assert "later in time" in summary.assumption


def test_series_that_end_early_or_are_short_are_named():
    frame = pl.concat([panel(120, 100), panel(20, 40, prefix="ended"), panel(1, 5, prefix="stub")])
    splits = split(frame, context=8, horizon=4)
    notes = " ".join(splits.summary.notes)
    assert "the 12 unbroken values needed: 'stub000' has 5" in notes
    assert re.search("end too early for the holdout: .ended", notes)
    assert splits.summary.source_units + splits.summary.target_units == 140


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
        ({"context": 96, "horizon": 24}, r"has 100 values. --context \d+ --horizon \d+ would fit"),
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


def test_m4_hourly(public_data):
    summary = split(public_data / "m4_hourly/Hourly-train.csv").summary
    assert (summary.period, summary.context, summary.horizon) == (24, 96, 24)
    assert (summary.rows_read, summary.splits["holdout"].units) == (414, 83)


def test_exchange_rates(public_data):
    countries = ["Brazil", "Mexico", "India", "South Africa", "Thailand", "Malaysia"]
    path = public_data / "exchange_rates/monthly.csv"
    splits = split(path, target_where="Country=" + ",".join(countries))
    assert set(splits.holdout.group) == set(countries)
    assert not set(splits.train.group) & set(countries)
    assert max(splits.train.label) < min(splits.holdout.label)
    assert splits.summary.period is split(path).summary.period is None


def test_nyc_weather(public_data):
    path = public_data / "nyc_weather/weather.csv"
    splits = split(path, values="temp,dewp,humid", target_after="2013-07-01")
    assert max(splits.source_holdout.label) < "2013-07-01" <= min(splits.adapt.label)
    inferred = split(path).summary
    assert splits.summary.period == inferred.period == 24
    assert not {"year", "month", "day", "hour", "wind_gust"} & set(inferred.variables)
    assert {"temp", "precip", "pressure"} <= set(inferred.variables)


def test_dated_series_may_have_no_adapt_part():
    dated = panel(3, 300).with_columns(t=pl.col("t").cast(pl.Date))
    splits = split(dated, split="0/50/50")
    assert (len(splits.adapt), splits.summary.step) == (0, "1 day")
