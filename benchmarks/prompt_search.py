"""--search beside the drawn prompt and DSPy's random search, at the same number of calls.

    python benchmarks/prompt_search.py DATA results.jsonl [DRAWS]

It needs dspy. Each draw takes four demonstrations and splits the rows anew. Both searches see the
same rows and the same scorer. Finished draws are kept in the results file, and are not run again.
"""

import json
import logging
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import dspy
import numpy as np
import polars as pl
from prompts import MODEL, PROMPT, sentences

from iclgauge.api.text_runs import text_learners, text_problem
from iclgauge.core.cache import Cache, PredictionCache
from iclgauge.core.line_up import choose_line_up
from iclgauge.core.runner import Runner
from iclgauge.data.text import Row
from iclgauge.problems.text import TextQueries
from iclgauge.settings.audit import AuditSettings

SETS, SHOTS, CANDIDATES = ("yelp", "amazon_cells"), 4, 8
ROWS, SPLIT = 128, "32/32/64"


class Scorer(dspy.Adapter):
    """Answers DSPy's calls with the audited model, in the audited prompt."""

    def __init__(self, runner, compared):
        super().__init__()
        self.runner, self.compared, self.calls = runner, compared, 0

    def __call__(self, lm, lm_kwargs, signature, demos, inputs):
        self.calls += 1
        # Scoring all the compared rows at once changes no label, and is far quicker.
        texts = self.compared if inputs["text"] in self.compared else [inputs["text"]]
        shown = [Row(each["text"], each["label"]) for each in demos]
        found = self.runner.predict(TextQueries(texts, [shown] * len(texts)))
        return [{"label": found.replies[texts.index(inputs["text"]), 0, 0]["text"]}]


def dspy_search(runner, pool, validation, calls):
    """Bootstrapping takes about four calls a candidate, and the rest go to comparing them."""
    compared = validation[: round((calls - 4 * (CANDIDATES - 2)) / CANDIDATES)]
    scorer = Scorer(runner, [row.text for row in compared])
    train, checked = (
        [dspy.Example(text=row.text, label=row.label).with_inputs("text") for row in rows]
        for rows in (pool, compared)
    )
    search = dspy.BootstrapFewShotWithRandomSearch(
        metric=lambda example, predicted, trace=None: example.label == predicted.label,
        max_bootstrapped_demos=SHOTS,
        max_labeled_demos=SHOTS,
        num_candidate_programs=CANDIDATES - 3,  # It adds three of its own.
        num_threads=1,
    )
    quiet = StringIO()
    with (
        dspy.context(lm=dspy.utils.DummyLM([]), adapter=scorer),
        redirect_stdout(quiet),
        redirect_stderr(quiet),
    ):
        best = search.compile(dspy.Predict("text -> label"), trainset=train, valset=checked)
    return [Row(each["text"], each["label"]) for each in best.demos], scorer.calls


def one_draw(data, name, draw, shared):
    rows = sentences(data, name).sample(fraction=1, shuffle=True, seed=draw)
    demos = rows[ROWS:].filter(pl.int_range(pl.len()).over("label") < SHOTS // 2)
    options = {"model": MODEL, "prompt": PROMPT, "search": CANDIDATES, "split": SPLIT, "seed": draw}
    problem = text_problem(rows[:ROWS], None, demos, None, AuditSettings.checked(options))
    development = problem.development
    development.shared.update(shared)
    base, searching = text_learners(problem, None)
    choose_line_up(problem, [base, searching])
    shared.update(development.shared)
    model = base.fit(development, {})
    runner = Runner(base.name, model, PredictionCache(Cache(None), "", costly=True))
    searched = searching.fit(development, {base.name: runner})
    pool, calls = [*model.shown.shared, *development.pool], searched.search.calls
    theirs, their_calls = dspy_search(runner, pool, development.validation.labelled, calls)

    found = {"set": name, "draw": draw, "calls": calls, "dspy_calls": their_calls}
    for key, shown in {
        "drawn": model.shown,
        "searched": searched.shown,
        "dspy": lambda _: theirs,
    }.items():
        holdout = problem.holdout.with_demonstrations(shown)
        found[key] = 1 - holdout.rows(runner.predict(holdout.queries)).point.mean()
    return found


def main(data, results, draws=10):
    logging.disable(logging.INFO)
    (results := Path(results)).touch()
    done, shared = [json.loads(line) for line in results.read_text().splitlines()], {}
    for draw in range(int(draws)):
        for name in SETS:
            if not any((each["set"], each["draw"]) == (name, draw) for each in done):
                done.append(one_draw(data, name, draw, shared))
                results.write_text("".join(f"{json.dumps(each)}\n" for each in done))
    print(
        "| Set | Draws | Prompt | Median | Lowest | In the drawn prompts' worst quarter | Calls |"
    )
    for name in SETS:
        own = pl.DataFrame([each for each in done if each["set"] == name])
        for key, calls in {"drawn": None, "searched": "calls", "dspy": "dspy_calls"}.items():
            worst = (own[key] < np.quantile(own["drawn"], 0.25)).sum()
            cells = [
                name,
                len(own),
                key,
                f"{own[key].median():.1%}",
                f"{own[key].min():.1%}",
                worst,
            ]
            print(f"| {' | '.join(map(str, cells))} | {own[calls].mean() if calls else 0:.0f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
