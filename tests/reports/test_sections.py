"""The words and figures of the built-in sections."""

import numpy as np
import pytest
from reports.example_records import (
    audit,
    audit_fields,
    bare_audit,
    baseline,
    groups,
    interval,
    stability_of,
    troubled_audit,
    with_leaderboard,
)
from reports.shown import backtest, printed, result_of, said
from toy_tables import panel

from iclgauge.core.periods import pool_cutoffs
from iclgauge.core.table import Groups
from iclgauge.reports import figures
from iclgauge.reports.outline import Outline
from iclgauge.reports.stability import print_stability
from iclgauge.reports.standings import Standings

pytestmark = pytest.mark.filterwarnings("error")


def parts(result):
    outline = Outline(result)
    return {part.name: part for part in outline.findings + outline.diagnostics}


def headline(name, changes):
    return parts(audit(changes))[name].answer.headline


def test_failures_name_the_planted_series_cutoff_and_group():
    table = panel(100, 20, 1)
    region = Groups.of(np.where(table.series.codes < 50, "north", "south"))
    table = panel(100, 20, 1, groups={"region": region})
    errors = 1 + 100.0 * (table.series.codes == 77) + 10.0 * (table.period.codes == 4)
    assert parts(result_of(table, errors))["failures"].answer.headline == (
        'The MAE of a is 2.5 overall, and worst for region "south" (3.5), series "77" (102) and '
        'cutoff "4" (12).'
    )


def test_equal_errors_have_no_worst_part_and_no_errors_have_no_section():
    even = parts(result_of(panel(3, 3, 2), np.ones(18)))["failures"].answer.headline
    assert even.endswith("no series, cutoff or step stands out.")
    assert "failures" not in parts(result_of(panel(3, 3, 2), np.zeros(18)))


def test_a_season_that_only_repeats_the_steps_is_not_blamed():
    step = panel(3, 3, 2).step
    table = panel(3, 3, 2, groups={"season": Groups.of(np.where(step, "Mon", "Sun"))})
    assert parts(result_of(table, 1.0 + step))["failures"].answer.headline.endswith("step 2 (2).")


def test_the_error_over_time_has_the_next_periods_bound_drawn_in():
    result = backtest(5, 8, {"b": 2, "a": 1})
    own, rival, bound = figures.over_time(Standings(result)).lines
    assert (own.label, rival.label) == ("a", "b")
    assert own.y == [each.errors["a"] for each in result.breakdowns["cutoff"].slices]
    assert set(bound.y) == {result.next_period.upper}


def test_a_long_backtest_draws_its_latest_periods():
    errors = np.arange(500.0)[::-1]
    chart = figures.over_time(Standings(result_of(panel(1, 500, 1), errors)))
    assert chart.lines[0].y == errors[-400:].tolist()


def test_use_of_the_context_is_claimed_only_if_the_control_is_clearly_and_notably_worse():
    tiny = {
        "context_control.swapped": interval(0.16, 0.01),
        "context_control.gain": interval(0.002, 0.001),
    }
    assert headline("context", {}).startswith("Yes")
    assert "0.066 with its own context, and 0.94 with" in headline("context", {})
    assert headline("context", tiny).startswith("Only slightly")
    assert headline("context", {"context_control.gain": interval(0.1, 0.2)}).startswith("Not shown")


def test_the_largest_part_of_the_error_is_named_in_plain_words():
    assert headline("decomposition", {}) == (
        "Of its scaled MSE of 0.268, the largest part is what feeding its own outputs back in "
        "adds: 0.202."
    )


@pytest.mark.parametrize("spread", [0.001, 0.5])
def test_a_part_that_exceeds_the_whole_error_is_explained(spread):
    means = {"training": 0.223, "overfitting": 0.01, "shift": -0.038, "feedback": 0.003}
    changes = {f"decomposition.{name}": interval(mean, spread) for name, mean in means.items()}
    doubt = ", though not clearly above 0" if spread > 0.223 else ""
    assert headline("decomposition", changes) == (
        f"The largest part of its scaled MSE is the error on training data: 0.223{doubt}. The "
        "total is only 0.198, because the error is 0.038 lower on the target than on the source."
    )


def test_the_cutoffs_of_undated_series_are_named_in_plain_words():
    names = pool_cutoffs(np.zeros(3, int), np.arange(3), None, 1)[0].names
    board = Standings(result_of(panel(2, 3, 1), np.ones(6)))
    assert [board.slice_name("cutoff", name) for name in names] == [
        "the cutoff 2 before the last",
        "the cutoff 1 before the last",
        "the last cutoff",
    ]
    assert board.slice_name("region", "the last") == 'region "the last"'
    table = panel(2, 3, 1, period=Groups(names, panel(2, 3, 1).period.codes))
    answer = parts(result_of(table, 1.0 + 3 * (table.period.codes == 2)))["failures"].answer
    assert answer.headline.endswith("worst for the last cutoff (4).")
    assert answer.brief == "the last cutoff"


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        (interval(0.005, 0.001), "Yes"),
        (interval(0.005, 0.006), "Not shown"),
        (interval(-0.005, 0.001), "No"),
    ],
)
def test_reweighting_helps_only_if_the_holdout_agrees(gain, verdict):
    changes = {"reweighting.candidates.discrepancy.target_gain": gain}
    assert headline("reweighting", changes).startswith(f"{verdict}:")


def test_many_groups_show_the_largest_moves_each_way():
    result = audit({"reweighting.groups": groups(400)})
    moves = sorted((each.after - each.before for each in result.reweighting.groups), reverse=True)
    shown = parts(result)["reweighting"].section.moved_most(result.reweighting.groups)
    assert [each.after - each.before for each in shown] == moves[:6] + moves[-6:]


def test_shortened_twins_are_labelled():
    assert "shortened" in headline("stability", {})
    assert "shortened" not in headline("stability", {"stability.shortened": False})


def test_advice_from_validation_data_cannot_contradict_the_holdout():
    stale = "Consider pooled ridge instead: on validation data it beats the model."
    assert headline("advice", {"advice": [stale, "Try --steps 40."]}) == "Try --steps 40."
    assert "advice" not in parts(audit({"advice": [stale]}))


def test_diagnostics_say_which_model_they_measured():
    assert "Diagnostics of other Uses context" in said(audit({"measured_on": {"context": "other"}}))


@pytest.mark.parametrize(
    ("gain", "opening"),
    [
        (interval(0.01, 0.009), "Use transformer: its lead over every other model is unlikely"),
        (interval(0.01, 0.01), "Use transformer for now: its lead over ridge could be chance."),
        (interval(-0.01, 0.02), "Use the baseline ridge for now: its lead over transformer could"),
        ({"mean": -5, "low": None, "high": None}, "Use the baseline ridge for now"),
        (interval(-0.01, 0.009), "Use the baseline ridge: its lead over transformer is unlikely"),
    ],
)
def test_a_baseline_without_a_row_of_its_own_is_judged_by_its_paired_interval(gain, opening):
    result = audit({"baselines.ridge.rollout_gain": gain})
    assert Outline(result).choice.headline.startswith(opening)


def test_a_tolerance_that_any_model_would_meet_is_a_warning():
    zero = {"baselines.zero": baseline("always zero", 1.0, 1.2)}
    assert Outline(audit(zero | {"horizon.tolerance": 1.2})).warnings == []
    [found] = Outline(audit(zero | {"horizon.tolerance": 25})).warnings
    assert "tolerance of 25 asks very little" in found


@pytest.mark.slow
def test_exploding_values_leave_the_scale_to_the_others():
    result = troubled_audit()
    board, own = Standings(result), parts(result)
    steps = figures.by_step(board)
    assert steps.span[1] < 40
    assert [arrow for _, y, arrow in steps.marks(steps.lines[0]) if y == 0] == ["▲"] * 13
    assert own["stability"].figures()["training"].get_ylim()[1] < 0.2
    assert figures.forecast(result.forecasts.examples[2]).span[1] < 2000
    forecast = own["theory"].figures()["rollout-forecast"]
    assert forecast.get_yscale() == "log"
    assert forecast.get_ylim()[1] < 1000


@pytest.mark.slow
def test_the_waterfall_steps_back_for_a_negative_part_and_ends_at_the_whole_error():
    bars = parts(audit())["decomposition"].figures()["decomposition"].patches
    ends = [bar.get_x() + bar.get_width() for bar in bars]
    assert ends == pytest.approx([0.06, 0.074, 0.066, 0.268, 0.268])


@pytest.mark.slow
def test_a_forecast_with_gaps_is_drawn_with_gaps():
    gaps = {f"forecasts.examples.1.{key}.3": None for key in ("context", "actual", "rollout")}
    chart = figures.forecast(audit(gaps).forecasts.examples[1])
    assert [chart.path(line).count("M") for line in chart.lines] == [2, 2]
    assert 400 < chart.span[0] < chart.span[1] < 1000


def scaled(fields, factor):
    if isinstance(fields, dict):
        return {key: scaled(value, factor) for key, value in fields.items()}
    if isinstance(fields, list):
        return [scaled(value, factor) for value in fields]
    return fields * factor if isinstance(fields, float) else fields


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0, 1e-6, 1e30])
def test_every_figure_has_a_proper_scale_at_any_magnitude(factor):
    result = with_leaderboard(scaled(audit_fields(), factor))
    for chart in [
        figures.by_step(Standings(result)),
        figures.forecast(result.forecasts.examples[1]),
    ]:
        assert 0 < chart.span[1] - chart.span[0] < 1e35
        assert 2 <= len(set(chart.levels.values())) == len(chart.levels) <= 6
    drawn = [part.figures() for part in parts(result).values()]
    for axes in (axes for each in drawn for axes in each.values()):
        for low, high in (axes.get_xlim(), axes.get_ylim()):
            assert 0 < abs(high - low) < 1e35


@pytest.mark.parametrize("width", [40, 200])
def test_users_text_is_neither_markup_nor_control_codes_in_the_terminal(width):
    result = troubled_audit()
    for text in (printed(result, width), printed(stability_of(result), width, print_stability)):
        assert "[red]a[/b]" in text
        assert ":smile:" in text
        assert not {"\x1b", "\u202e"} & set(text)


def test_a_stability_study_shows_every_part():
    text = " ".join(printed(stability_of(audit()), show=print_stability).split())
    for expected in [
        "0.0412 (0.0302 to 0.0522), a lower estimate",
        "Shortened twins: 200 steps on 1,600 samples",
        "200 0.0412 0.00206 0.11 0.2 0.013",
        "16 exact twins is 0.96",
        "harms H3, 2024-02-01 09:00 -0.000261",
        "this is not beta",
        "try --steps 1300",
    ]:
        assert expected in text


def test_a_stability_study_says_why_parts_are_absent():
    result = bare_audit().model_copy(update={"training": audit().training})
    text = printed(stability_of(result), show=print_stability)
    for key in ("stability", "influence", "demonstration_sensitivity"):
        assert f"Not measured: the reason for no {key}." in text
