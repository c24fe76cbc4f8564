"""What a model costs, and that nothing is paid for twice or served stale."""

import shutil
from functools import partial

import numpy as np
import pytest
import torch
from toy_data import NO_TWINS, TINY, WINDOW, long_table, repeat_season, seasonal_panel

import iclgauge
from iclgauge import InputError
from iclgauge.learners.identity import code_digest

pytestmark = pytest.mark.usefixtures("undrawn", "brief_searches")

PANEL = seasonal_panel(20)
TABLE = long_table(PANEL)
SAMPLES = 2 * 8
"""The calls by which a Python object shows what it is, in every run."""


def counting(calls, forecast=repeat_season):
    return lambda history: calls.append(1) or forecast(history)


def findings(result):
    return result.model_dump(exclude={"models": {"__all__": {"calls", "seconds"}}})


@pytest.mark.slow
@pytest.mark.parametrize("model", [[], ["ensemble"]], ids=["alone", "member"])
@pytest.mark.parametrize(("series", "cutoffs"), [(1, 1), (2, 1), (3, 1), (1, 8), (5, 2), (300, 2)])
def test_a_function_is_called_at_most_four_times_for_each_forecast(series, cutoffs, model):
    calls, wave = [], np.sin(np.arange(90) * np.pi / 3)
    panel = 5 + wave + np.random.default_rng(0).normal(0, 0.3, (series, 90))

    def knowing(history):
        return 5 + np.sin((len(history) + np.arange(6)) * np.pi / 3)

    options = {"model": model, "horizon": 6, "cutoffs": cutoffs}
    result = iclgauge.audit(panel, learner={"mine": counting(calls, knowing)}, **options)
    assert not model or "mine" in result.models["ensemble"].description
    assert series * cutoffs <= result.models["mine"].calls <= len(calls) <= 4 * series * cutoffs


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    options = TINY | WINDOW | {"model": ["transformer"]}
    result = iclgauge.audit(TABLE, learner={"first": counting([])}, out=run, **options)
    return run, options, result


@pytest.mark.slow
def test_a_large_backtest_asks_for_earlier_cutoffs_only_to_choose_an_ensemble():
    series = np.random.default_rng(0).normal(size=(200, 40))
    options = {"learner": {"mean": lambda past: [past.mean()] * 2}, "horizon": 2, "cutoffs": 6}
    alone, joined = (
        iclgauge.audit(series, model=more, diagnostics="off", **options)
        for more in ([], ["ensemble"])
    )
    assert [each.models["mean"].calls for each in (alone, joined)] == [1200, 1400]
    assert alone.forecasts.interval_coverage[90] == pytest.approx(0.9, abs=0.03)


def test_adding_a_model_calls_only_that_model_and_trains_nothing(finished, tmp_path, steps):
    (run, options, before), old, new = finished, [], []
    run = shutil.copytree(run, tmp_path / "run")
    learners = {"first": counting(old), "second": counting(new, lambda history: history[-12:])}
    after = iclgauge.audit(TABLE, learner=learners, out=run, **options)

    assert not steps
    assert len(old) == SAMPLES
    assert len(new) == SAMPLES + after.models["second"].calls
    assert {name for name, row in after.models.items() if row.calls} <= {
        *("second", "zero", "last_value", "seasonal")
    }
    assert after.stability == before.stability
    assert findings(after) == findings(iclgauge.audit(TABLE, learner=learners, **options))
    with pytest.raises(InputError, match="second, which this command would drop"):
        iclgauge.audit(TABLE, learner={"first": counting([])}, out=run, **options)


@pytest.mark.slow
def test_a_fit_is_not_reused_when_by_changes_which_columns_are_forecast(tmp_path):
    codes = np.random.default_rng(0).integers(3, size=(3, len(TABLE)))
    table = TABLE.select(TABLE.columns[:2]).with_columns(a=codes[0], b=codes[1], c=codes[2])
    options = WINDOW | {"model": "ridge", "period": 1}
    before = iclgauge.audit(table, by="b", out=tmp_path, **options)
    after = iclgauge.audit(table, by="c", out=tmp_path, overwrite=True, **options)
    assert (before.data.variables, after.data.variables) == (["a", "c"], ["a", "b"])
    assert findings(after) == findings(iclgauge.audit(table, by="c", **options))


@pytest.mark.slow
@pytest.mark.parametrize("share", [1, 2], ids=["every file", "every other file"])
def test_a_damaged_cache_is_harmless(finished, tmp_path, share):
    run, options, before = finished
    run = shutil.copytree(run, tmp_path / "run")
    files = sorted(run.glob(".iclgauge-cache/*.safetensors"))
    assert len(files) > 10
    for number, file in enumerate(files[::share]):
        content = file.read_bytes()
        flipped = content[:-50] + bytes([content[-50] ^ 1]) + content[-49:]
        file.write_bytes([b"", content[:-3], flipped][number % 3])
    again = iclgauge.audit(TABLE, learner={"first": counting([])}, out=run, **options)
    assert findings(again) == findings(before)


@pytest.mark.slow
def test_an_interrupted_run_keeps_the_forecasts_that_it_made(tmp_path):
    calls, limit = [], [np.inf]

    def mine(history):
        if len(calls) == limit[0]:
            raise KeyboardInterrupt
        calls.append(1)
        return repeat_season(history)

    whole = iclgauge.audit(TABLE, learner=mine, **WINDOW)
    limit[0] = (unbroken := len(calls)) + 100
    with pytest.raises(KeyboardInterrupt):
        iclgauge.audit(TABLE, learner=mine, out=tmp_path, **WINDOW)
    assert not (tmp_path / "result.json").exists()
    calls.clear()
    limit[0] = np.inf
    assert findings(iclgauge.audit(TABLE, learner=mine, out=tmp_path, **WINDOW)) == findings(whole)
    lost_batch = 16
    assert len(calls) <= unbroken - 100 + SAMPLES + lost_batch


@pytest.mark.slow
def test_a_function_that_differs_on_one_forecast_gets_no_stale_one(tmp_path):
    def capped(limit):
        return lambda history: np.minimum(history[-6:], limit)

    limit = PANEL[:, -9:-6].max() * 0.999
    options = WINDOW | {"out": tmp_path, "metric": "mae"}
    before = iclgauge.audit(TABLE, learner=capped(np.inf), **options)
    with pytest.raises(InputError, match="other weights, code or options"):
        iclgauge.audit(TABLE, learner=capped(limit), **options)
    after = iclgauge.audit(TABLE, learner=capped(limit), overwrite=True, **options)
    expected = np.abs(np.minimum(PANEL[:, -15:-6], limit) - PANEL[:, -9:]).mean()
    assert after.risk.rollout.mean == pytest.approx(expected, rel=1e-9)
    assert after.risk.rollout.mean != before.risk.rollout.mean


class Gated(torch.nn.Module):
    """Its output is zero until it is trained, whatever its gain."""

    def __init__(self, gain):
        super().__init__()
        self.gain, self.weight = gain, torch.nn.Parameter(torch.zeros(()))

    def forward(self, values):
        return self.weight * self.gain * values


@pytest.mark.slow
def test_a_changed_module_gets_no_stale_weights(tmp_path):
    options = NO_TWINS | WINDOW
    before = iclgauge.audit(TABLE, learner=Gated(1.0), out=tmp_path, **options)
    after = iclgauge.audit(TABLE, learner=Gated(9.0), out=tmp_path, overwrite=True, **options)
    assert findings(after) == findings(iclgauge.audit(TABLE, learner=Gated(9.0), **options))
    assert after.risk != before.risk


@pytest.mark.slow
def test_a_random_function_is_called_afresh_and_known_by_its_code(tmp_path):
    rng = np.random.default_rng(0)
    options = WINDOW | {"out": tmp_path, "overwrite": True}
    learner = lambda history: history[-6:] + rng.normal()  # noqa: E731
    first, second = (iclgauge.audit(TABLE, learner=learner, **options) for _ in range(2))
    assert first.risk != second.risk
    assert len(iclgauge.predict(tmp_path, TABLE, learner=learner).forecasts) == 60
    with pytest.raises(InputError, match="not the <lambda> that the run audited"):
        iclgauge.predict(tmp_path, TABLE, learner=lambda history: history[-6:] - rng.normal())


@pytest.mark.slow
def test_a_learner_that_cannot_load_its_files_is_fitted_again(tmp_path, own_registry):
    class Flat(iclgauge.Predictor):
        files = {"fit.txt": b"1"}

        def predict(self, queries):
            return iclgauge.Predictions(np.ones(queries.shape))

    @iclgauge.register
    class Forgetful(iclgauge.Learner):
        names = ("forgetful",)

        def fit(self, data, others):
            return Flat()

    audit = partial(iclgauge.audit, TABLE, model="forgetful", out=tmp_path, **WINDOW)
    assert findings(audit()) == findings(audit())
    with pytest.raises(InputError, match="cannot be used again"):
        iclgauge.predict(tmp_path, TABLE)


SOURCE = """
import functools
import numpy as np

LIMIT, WEIGHTS, CALLS, LOG = 10, np.array([0.25, 0.75]), 0, []

@functools.cache
def helper(size, offset=100):
    return size + offset

class Model:
    def __init__(self):
        self.power, self.calls = 2, 0

    def shrink(self, values):
        return values**self.power / 3

    def __call__(self, history):
        global CALLS
        CALLS, self.calls = CALLS + 1, self.calls + 1
        LOG.append(1)
        return min(self.shrink(history[-2:]) @ WEIGHTS, LIMIT, helper(len(history)))
"""


def defined(source):
    exec(compile(source, "mine.py", "exec"), space := {})
    return space["Model"]()


@pytest.mark.parametrize(
    "edit",
    [
        ("= 10,", "= 11,"),
        ("0.25", "0.5"),
        ("size + offset", "size - offset"),
        ("offset=100", "offset=101"),
        ("= 2, 0", "= 3, 0"),
        ("/ 3", "/ 4"),
        ("min(", "max("),
    ],
)
def test_an_edit_to_anything_that_the_code_reads_changes_its_identity(edit):
    assert code_digest(defined(SOURCE.replace(*edit))) != code_digest(defined(SOURCE))


def test_calls_comments_and_other_functions_leave_an_identity_alone():
    used = defined(f"# A comment.\ndef other(): return 1\nappend = 5\n{SOURCE}")
    used(np.ones(3))
    assert code_digest(used) == code_digest(defined(SOURCE))
