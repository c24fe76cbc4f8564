"""Holdout values change the reported figures and nothing else, and no model can reach one."""

import dataclasses
import json

import numpy as np
import polars as pl
import pytest
import shortcuts
from toy_data import NO_TWINS, TINY, UNDIAGNOSED, WINDOW, Recurrent, long_table, seasonal_panel

import iclgauge
from iclgauge.problems import inputs

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("undrawn", "brief_searches")]

MODELS = ["transformer", "ensemble"]


@pytest.fixture(scope="module")
def brief_searches():
    """A leak shows only if it changes a choice, which a fine grid of penalties makes likelier."""
    with shortcuts.brief_searches(every_penalty=True):
        yield


def fitted(result, run):
    saved = json.loads((run / "models.json").read_text())["models"]
    files = {
        (name, file): (run / (model["home"] + file)).read_bytes()
        for name, model in saved.items()
        for file in model["files"]
    }
    assert {("transformer", "model.safetensors"), ("ensemble", "members.json")} <= set(files)
    return {
        "files": files,
        "chosen": result.reweighting.chosen,
        "candidates": {name: c.validation for name, c in result.reweighting.candidates.items()},
        "descriptions": {name: each.description for name, each in result.models.items()},
        "data": (result.data.period, result.data.context, result.data.horizon),
        **result.model_dump(include={"advice", "training", "stability", "influence", "model"}),
    }


@pytest.mark.parametrize("dated", [True, False], ids=["dated", "undated"])
@pytest.mark.parametrize("has_target", [False, True], ids=["alone", "target"])
def test_the_holdout_of_series_steers_nothing(dated, has_target, tmp_path):
    source, target = long_table(seasonal_panel(10, 72)), long_table(seasonal_panel(8, 72, 1), "t")
    if not dated:
        source, target = source.drop("date"), target.drop("date")
    options = TINY | {"model": MODELS, "horizon": 3, "cutoffs": 3}
    if dated and not has_target:  # Here validation chooses the step count too.
        options |= {"steps": None, "twins": 0, "samples": 16, "lr": 0.03}

    def audit(scored, name):
        data = {"source": source, "target": scored} if has_target else {"source": scored}
        result = iclgauge.audit(**data, out=tmp_path / name, **options)
        return result, fitted(result, tmp_path / name)

    scored = target if has_target else source
    before, first = audit(scored, "a")
    assert (len(before.reweighting.candidates) > 1) == has_target
    noise = pl.Series(np.random.default_rng(0).normal(0, 1e4, len(scored)))
    held = pl.read_parquet(tmp_path / "a" / "backtest.parquet")["y"].drop_nulls()
    changed = pl.when(pl.col("sales").is_in(held.implode())).then(noise).otherwise("sales")
    after, second = audit(scored.with_columns(sales=changed), "b")

    assert second == first
    for name, row in before.models.items():
        assert after.models[name].metrics["mae"] > 3 * row.metrics["mae"]


def test_no_value_after_the_first_holdout_date_of_another_series_is_fitted(tmp_path):
    table = long_table(seasonal_panel(8, 90))
    table = table.filter((pl.col("shop") != "s000") | (pl.col("date") < "2024-03-16"))
    later = pl.when(pl.col("date") >= "2024-03-07").then(-pl.col("sales")).otherwise("sales")
    options, found = NO_TWINS | WINDOW | {"model": MODELS}, []
    for name, data in {"a": table, "b": table.with_columns(sales=later)}.items():
        found.append(fitted(iclgauge.audit(data, out=tmp_path / name, **options), tmp_path / name))
    assert found[0] == found[1]


def test_neither_holdout_of_a_task_steers_anything(tmp_path, monkeypatch):
    options, draw = TINY | {"target_samples": 160, "model": MODELS}, inputs.task_splits
    before = iclgauge.audit("task:signed-recurrence", out=tmp_path / "a", **options)

    def tripled(*arguments, **keywords):
        splits = draw(*arguments, **keywords)
        for part in (splits.holdout, splits.source_holdout):
            part.values[:] *= 3
        return splits

    monkeypatch.setattr(inputs, "task_splits", tripled)
    after = iclgauge.audit("task:signed-recurrence", out=tmp_path / "b", **options)

    assert fitted(after, tmp_path / "b") == fitted(before, tmp_path / "a")
    old, new = (each.models["transformer"].risk for each in (before, after))
    assert new.source.mean > 2 * old.source.mean
    assert new.target.mean > 2 * old.target.mean


def numbers_in(given):
    """Every number that can be reached through fields, lists and the bases of arrays."""
    if isinstance(given, np.ndarray):
        own = given.ravel() if given.dtype.kind == "f" else []
        return np.concatenate([own, numbers_in(given.base)])
    if dataclasses.is_dataclass(given):
        given = list(vars(given).values())
    parts = given if isinstance(given, list | tuple) else []
    return np.concatenate([[], *map(numbers_in, parts)])


def test_no_model_of_series_can_reach_an_answer(own_registry):
    panel, checked = seasonal_panel(6), []

    def check(kind, given, latest):
        """Nothing in `given` follows the values `latest` in their series."""
        found = numbers_in(given)
        for value in latest:
            series, time = np.unravel_index(np.abs(panel - value).argmin(), panel.shape)
            assert not np.isin(panel[series, time + 1 :], found).any()
        checked.append(kind)

    def function(history):
        check("function", history, history[-1:])
        return history[-3:]

    class Episodic(iclgauge.Forecaster):
        def forecast(self, episodes, *, rollout):
            assert episodes.values.base is None
            assert not episodes.outputs[:, 0 if rollout else -1 :].any()
            assert len(set(episodes.group)) == len(episodes)
            checked.append(f"rollout={rollout}")
            return np.zeros(episodes.outputs.shape)

    class Batched(iclgauge.Predictor):
        batch_size = None

        def predict(self, queries):
            check("predictor", queries, [each[-1, 0] for each in queries.histories])
            return iclgauge.Predictions(np.zeros(queries.shape))

    @iclgauge.register
    class Fitted(iclgauge.Learner):
        names = ("fitted",)

        def fit(self, data, others):
            check("learner", [data, data.windows()], panel[:, -10])
            assert numbers_in(data.windows().holdout).size == 0
            return Batched()

    learners = {"function": function, "episodic": Episodic(), "batched": Batched()}
    result = iclgauge.audit(long_table(panel), learner=learners, model="fitted", **WINDOW)
    assert not result.failures
    assert not any(row.failed for row in result.models.values())
    assert set(checked) == {"function", "rollout=True", "rollout=False", "predictor", "learner"}


@pytest.mark.parametrize("split", ["0/50/50", "25/25/50"])
def test_no_model_of_a_task_can_reach_an_answer(split, own_registry, monkeypatch):
    drawn, seen, draw = [], [], inputs.task_splits
    monkeypatch.setattr(
        inputs, "task_splits", lambda *a, **k: drawn.append(draw(*a, **k)) or drawn[0]
    )

    class Batched(iclgauge.Predictor):
        def predict(self, queries):
            seen.append([queries, queries.histories, queries.episodes()])
            return iclgauge.Predictions(np.zeros(queries.shape))

    class Episodic(iclgauge.Forecaster):
        def forecast(self, episodes, *, rollout):
            seen.extend([episodes] * rollout)
            return np.zeros(episodes.outputs.shape)

    @iclgauge.register
    class Fitted(iclgauge.Learner):
        names = ("fitted",)

        def fit(self, data, others):
            seen.append([data, data.windows()])
            return Batched()

    learners = {"f": lambda history: seen.append(history) or np.ones((9, 1)) * history[-1]}
    options = {"model": "fitted", "split": split, "target_samples": 12, "samples": 12}
    result = iclgauge.audit("task:recurrence", learner=learners | {"e": Episodic()}, **options)
    assert not result.failures
    # A single float32 can turn up by chance, but never a whole answer.
    reached = np.isin(drawn[0].holdout.outputs, numbers_in(seen))
    assert not reached.all(axis=2).any()
    assert np.isin(drawn[0].holdout.prompts, numbers_in(seen)).all()


@pytest.mark.parametrize("source", [seasonal_panel(5), "task:linear", "task:linear-dynamics"])
def test_no_forecast_changes_with_its_batch(source, own_registry):
    differences = {}

    @iclgauge.register
    class Alone(iclgauge.Section):
        name, title, order = "alone", "Alone", 1

        def measure(self, audit, model):
            queries = audit.problem.holdout.queries
            for name, runner in audit.runners.items():
                alone = [queries.take(np.array([k])) for k in range(len(queries))]
                point = np.concatenate([runner.predictor.predict(one).point for one in alone])
                together = runner.predict(queries).point
                differences[name] = np.abs(point - together).max() / (1 + np.abs(together).max())
            return iclgauge.Findings()

    series = not isinstance(source, str)
    options = WINDOW | {"learner": Recurrent()} if series else {"target_samples": 16, "shots": 4}
    result = iclgauge.audit(source, model=MODELS, **UNDIAGNOSED | options)
    assert set(differences) == set(result.models) >= {*MODELS, "zero"}
    assert max(differences.values()) < 1e-5


def test_init_keeps_its_window_and_says_when_it_has_seen_the_holdout(tmp_path):
    table, options = long_table(seasonal_panel(8)), UNDIAGNOSED | WINDOW | {"steps": 1}
    iclgauge.audit(table, out=tmp_path, **options)

    def audit(source, **changes):
        return iclgauge.audit(source, init=tmp_path, **options | {"steps": 0} | changes)

    assert "voids" in audit(table, cutoffs=5).certificate.assumption
    assert "voids" not in audit(table).certificate.assumption
    other = audit(long_table(seasonal_panel(8, seed=1)), context=None, horizon=None)
    assert (other.data.context, other.data.horizon) == (12, 3)
    assert "voids" not in other.certificate.assumption
