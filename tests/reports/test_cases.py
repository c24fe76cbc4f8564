"""The map, the traces and the worst cases, against the same figures read off a dense array."""

import numpy as np
import pytest
from reports.shown import result_of
from toy_tables import panel, rows

from iclgauge.core.leaderboard import Entry
from iclgauge.core.table import Predictions
from iclgauge.reports.chart import SvgChart, SvgLine


def noisy(series, cutoffs, steps):
    """[series, cutoff, step] actual values, and predictions that miss some series by more."""
    rng = np.random.default_rng(0)
    actual = rng.normal(100, 10, (series, cutoffs, steps))
    return actual, actual + rng.normal(size=actual.shape) * rng.uniform(1, 5, (series, 1, 1))


@pytest.mark.parametrize(("metric", "power"), [("mae", 1), ("rmse", 2)])
def test_the_map_has_the_worst_series_and_pools_the_others_and_neighbouring_periods(metric, power):
    actual, point = noisy(30, 96, 2)
    found = result_of(panel(30, 96, 2, actual=actual.ravel()), point, metric).error_map
    cells = (abs(point - actual) ** power).reshape(30, 48, 4).mean(axis=2)
    order = np.argsort(-cells.mean(axis=1))
    assert found.series == [*map(str, order[:20]), "The other 10"]
    assert found.periods[:2] == ["0 to 1", "2 to 3"]
    expected = np.vstack([cells[order[:20]], cells[order[20:]].mean(axis=0)]) ** (1 / power)
    assert np.array(found.errors) == pytest.approx(expected)


def test_a_period_that_a_series_lacks_is_blank_on_the_map():
    table = panel(2, 3, 1).take(np.arange(1, 6))
    assert result_of(table, np.arange(5.0)).error_map.errors == [[2, 3, 4], [None, 0, 1]]


def test_traces_follow_the_median_and_the_worst_series_with_the_models_own_interval():
    actual, point = noisy(5, 6, 3)
    flat = point.ravel()
    own = Entry(Predictions(flat, flat[:, None] + [-2, 0, 3], (0.1, 0.5, 0.9)))
    traces = result_of(panel(5, 6, 3, actual=actual.ravel()), {"a": own}).traces
    order = np.argsort(abs(point - actual).mean(axis=(1, 2)))
    for trace, series in [(traces["typical"], order[2]), (traces["worst"], order[-1])]:
        assert (trace.name, trace.level) == (str(series), 80)
        assert trace.actual == actual[series].ravel().tolist()
        assert trace.point == point[series].ravel().tolist()
        assert np.array(trace.interval) - trace.point == pytest.approx(np.tile([[-2], [3]], 18))


def test_the_worst_cases_are_the_largest_errors_and_skip_failed_predictions():
    actual, point = noisy(10, 6, 3)
    point[0, 0, 0] = np.nan
    cases = result_of(panel(10, 6, 3, actual=actual.ravel()), point, "rmse").worst_cases
    errors = np.nan_to_num(abs(point - actual))
    assert [case.error for case in cases] == pytest.approx(np.sort(errors.ravel())[::-1][:50])
    for case in cases:
        at = int(case.name), int(case.cutoff), case.step - 1
        assert (case.actual, case.predicted) == (actual[at], point[at])


def test_rows_with_no_time_are_drawn_against_their_actual_values():
    actual = np.arange(1000.0)
    trace = result_of(rows(1000, actual=actual), 2 * actual).traces["typical"]
    assert (len(trace.actual), trace.actual[0], trace.actual[-1]) == (300, 0, 999)
    assert trace.point == [2 * value for value in trace.actual]


def test_a_value_is_drawn_level_with_its_label():
    chart = SvgChart([SvgLine("a", [0, 1, 2], [0, 50, 100])], {}, "", (0, 1000))
    heights = [y for _, y, _ in chart.marks(chart.lines[0])]
    assert heights == pytest.approx([100, 100 - 5000 / 107, 100 - 10000 / 107], abs=0.01)
    assert chart.levels[100] == "100"
    assert chart.y(100) == heights[-1]
