"""How a prompt's accuracy depends on its demonstrations: which, how many, in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from iclgauge import progress
from iclgauge.arrays import Floats, Ints
from iclgauge.core.audit import Audit
from iclgauge.core.leaderboard import Entry, assess, counted_losses, mean_loss
from iclgauge.core.protocols import Answer, Findings
from iclgauge.core.registry import register
from iclgauge.core.sections import FAILED
from iclgauge.core.table import Predictions
from iclgauge.data.tables import csv_bytes
from iclgauge.data.text import Row
from iclgauge.data.text.fields import values_of
from iclgauge.data.text.mixing import Demonstrations, mixed
from iclgauge.errors import InputError
from iclgauge.learners.prompted import CHANGE_BUDGETS, PromptedModel
from iclgauge.problems.text import TextProblem, replies_of
from iclgauge.records.audit import AuditResult
from iclgauge.records.text import Change
from iclgauge.reports.wording import number, rate, rate_bound, shortened, signed
from iclgauge.sections.replies import TextSection, accuracy_of, text_of
from iclgauge.stats.proportions import paired_share_gain
from iclgauge.words import counted

_TEMPLATE = """
{% set shown = result.text.prompts.demonstrations if result.text.quotes %}
{% call table(["Change", "Rows", "Accuracy", "Its own prompt on these rows", "Gain in points"]) %}
{% for each in result.text.changes %}
<tr>{{ row_name(each.name, section.bound(each)) }}<td>{{ each.rows }}</td>
  {{ cell(each.accuracy, true) }}{{ cell(each.own_accuracy, true) }}
  {{ gain_cell(section.in_points(each)) }}</tr>
{% endfor %}
{% endcall %}
{% if shown %}
{% call table(["Demonstration", "Text", "Label"]) %}
{% for each in shown %}
<tr>{{ row_name(each.place) }}
  <td class="words"><bdi>{{ each.text | shortened(200) }}</bdi></td>
  <td><bdi>{{ each.label | shortened(80) }}</bdi></td></tr>
{% endfor %}
{% endcall %}
{% endif %}
"""
# A prompt should need its labels, and some demonstrations, so only these changes count against it.
_MINOR_CHANGES = ("order", "draw", "left_out", "replaced")
# Friedman's test gets a strict level, since the intervals already use the usual 5%.
_TEST_LEVEL = 0.01
_FEWEST_ROWS, _MOST_NAMED = 8, 32


@dataclass(frozen=True)
class _Trial:
    kind: Any
    name: str
    shown: Demonstrations
    rows: Ints
    """Indices into the holdout, in rising order."""


@register
class Changes(TextSection):
    name, title, order = "demonstrations", "Do the demonstrations matter?", 20
    topic, template = "Demonstrations", _TEMPLATE
    diagnostic = True

    def measure(self, audit: Audit, model: str) -> Findings:
        (problem, text), predictor = text_of(audit), audit.runners[model].predictor
        if not (isinstance(predictor, PromptedModel) and predictor.reads_demonstrations):
            return Findings(not_measured={self.name: f"{model} reads no demonstrations."})
        settings, trials = problem.settings, _plan_trials(problem, predictor)
        if not trials:
            why = "The prompt has none. Try --shots 0,4,16."
            if predictor.chat.demonstrated_texts:
                why = "They are written into the prompt file. Give them as --demos to vary them."
            return Findings(not_measured={self.name: why})
        calls = sum(len(trial.rows) for trial in trials)
        progress.note(f"{model}: up to {calls:,} more calls, for {len(trials)} other prompts.")
        own = 1 - counted_losses(audit.table, audit.predictions[model], audit.metric)
        small: list[Floats] = []
        lost: dict[str, str] = {}
        failed = np.isnan(audit.predictions[model].point)
        served = _served_by(audit.predictions[model])
        # A calibration was fitted for one prompt, so a shorter one could not be shipped with it.
        level = settings.require_risk if predictor.saved.calibration == "none" else None
        counts, changes = [trial for trial in trials if trial.kind == "shots"], []
        # Split delta over the models, and over the prompts among which the shortest is chosen.
        delta = settings.delta / (len(counts) + 1) / len(audit.result.eligible)
        with (
            progress.task("Changing the demonstrations", calls) as advance,
            progress.watched_by(None),
        ):
            for trial in trials:
                some = problem.holdout.take(trial.rows).with_demonstrations(trial.shown)
                marked = some.rows(audit.predict(model, some))
                if (np.isnan(marked.point) & ~failed[trial.rows]).any():
                    lost[trial.name] = marked.error or ""
                    advance(len(trial.rows))
                    continue
                if new := _served_by(marked) - served:
                    raise InputError(
                        f"The server changed its model to {min(new)}, which would pass for an "
                        "effect. Audit it again with a new --out."
                    )
                losses, upper = np.nan_to_num(marked.point, nan=1), None
                if level and trial.kind == "shots":
                    found = assess(
                        some.table, Entry(Predictions(losses)), audit.metric, settings, delta=delta
                    )
                    upper = found.certificate.risk_upper
                changes.append(
                    Change(
                        kind=trial.kind,
                        name=trial.name,
                        shots=trial.shown.shots,
                        rows=len(losses),
                        accuracy=accuracy_of(mean_loss(some.table, losses, audit.metric)),
                        own_accuracy=accuracy_of(
                            mean_loss(some.table, 1 - own[trial.rows], audit.metric)
                        ),
                        difference=paired_share_gain(
                            1 - losses, own[trial.rows], 1 - 0.05 / len(trials)
                        ),
                        risk_upper=upper,
                    )
                )
                if trial.kind in _MINOR_CHANGES:
                    small = [*(small or [1 - own[trial.rows]]), losses]
                advance(len(losses))
        pairs = zip((each for each in trials if each.name not in lost), changes, strict=True)
        passing = []
        if level:
            bounds = ((trial.shown, change.risk_upper) for trial, change in pairs)
            passing = [shown for shown, upper in bounds if upper is not None and upper <= level]
            whole = assess(
                audit.table, Entry(audit.predictions[model]), audit.metric, settings, delta=delta
            )
            passing += [predictor.shown] * (whole.certificate.risk_upper <= level)
        best = min(passing, key=lambda shown: shown.shots, default=None)
        found_here: dict[str, Any] = {"changes": changes, "shortest": best and best.shots}
        found_here["changes_lost"] = lost
        if len(small) > 2 and np.ptp(small, axis=0).any():
            from scipy.stats import friedmanchisquare  # Slow to import.

            found_here["changes_p_value"] = float(friedmanchisquare(*small).pvalue)
        files = _prompt_files("shortest", predictor, best) if best else {}
        return Findings({"text": text.model_copy(update=found_here)}, files=files)

    def warnings(self, result: AuditResult) -> Iterator[str]:
        if (why := result.not_measured.get(self.name, "")).startswith(FAILED):
            yield f"The demonstrations were not compared.{why.removeprefix(FAILED)}"
        if result.text and (lost := result.text.changes_lost):
            yield (
                f"The prompt was not compared with {'; '.join(lost)}: a call failed, and would "
                f"pass for an effect. {next(iter(lost.values()))}"
            )

    def in_points(self, change: Change) -> Any:
        ends = change.difference.model_dump(exclude={"kind"})
        return change.difference.model_copy(update={k: 100 * end for k, end in ends.items()})

    def bound(self, change: Change) -> str:
        return "" if change.risk_upper is None else f"Error at most {rate_bound(change.risk_upper)}"

    def answer(self, result: AuditResult) -> Answer | None:
        if not (result.text and (changes := result.text.changes)):
            return None
        small = [each for each in changes if each.kind in _MINOR_CHANGES] or changes
        clear = [x for x in small if x.difference.surely_negative or x.difference.surely_positive]
        largest = max(clear or small, key=lambda each: abs(each.difference.mean))
        points, rows = self.in_points(largest), counted(largest.rows, "row")
        way = "falls" if points.mean < 0 else "rises"
        effect = (
            f"with {shortened(largest.name, 80)}, accuracy {way} "
            f"by {number(abs(points.mean))} points ({points.low:+.0f} to {points.high:+.0f})"
        )
        tried, p_value = counted(len(small), "change"), result.text.changes_p_value
        shown = clear or (p_value is not None and p_value <= _TEST_LEVEL)
        low, high = (rate(end(each.accuracy.mean for each in small)) for end in (min, max))
        headline = (
            f"{'They matter' if shown else 'No clear effect'}: over {tried}, accuracy runs from "
            f"{low} to {high} on {rows}, which {'is unlikely to' if shown else 'could'} be chance. "
            f"The largest effect: {effect}{_versus_own(largest)}."
        )
        if not points.mean:
            headline = f"None of {tried} moved the accuracy on {rows}."
        for each in (x for x in changes if x.kind == "shots" and x is not largest):
            own = self.in_points(each)
            headline += (
                f" With {each.name} it is {rate(each.accuracy.mean)}{_versus_own(each)}: a change "
                f"of {signed(round(own.mean))} points ({own.low:+.0f} to {own.high:+.0f})."
            )
        return Answer(
            headline,
            "Each difference is paired by row, and the 95% intervals hold for all changes "
            "together. Friedman's test can show that changes differ when no single one stands out. "
            "Rows that served as demonstrations are left out, and --effort thorough uses more. To "
            "choose a prompt, use --search: the best of this table is flattered by being picked.",
        )


@register
class Shipping(TextSection):
    name, title, order, topic = "shipping", "Prompts to ship", 25, "To ship"

    def measure(self, audit: Audit, model: str) -> Findings:
        if (search := text_of(audit)[1].search) is None:
            return Findings()
        predictor = audit.runners[search.model].predictor
        assert isinstance(predictor, PromptedModel)
        return Findings(files=_prompt_files("searched", predictor, predictor.shown))

    def answer(self, result: AuditResult) -> Answer | None:
        if (text := result.text) is None:
            return None
        ending, lines = "csv" if text.template else "json", []
        if search := text.search:
            right = 1 - result.models[search.model].risk.rollout.mean
            lines.append(
                f"searched.{ending} is the best of {search.candidates} prompts on "
                f"{counted(search.rows, 'row')}, and is {rate(right)} right on others."
            )
        if text.shortest is not None:
            retrieved = text.shortest and text.prompts and text.prompts.demonstrations is None
            file = "" if retrieved else f": shortest.{ending}"
            lines.append(
                f"The shortest prompt tried that meets --require-risk has "
                f"{counted(text.shortest, 'demonstration')}{file}."
            )
        return Answer(" ".join(lines)) if lines else None


def _prompt_files(name: str, model: PromptedModel, shown: Demonstrations) -> dict[str, bytes]:
    """Write the demonstrations as a table and, for a chat, as part of the whole prompt."""
    if shown.retrieved:
        return {}
    fields, rows = model.saved.fields, shown.shared
    columns = {key: [values_of(row.text, fields)[key] for row in rows] for key in fields}
    files = {f"{name}.csv": csv_bytes(columns | {"label": [row.label or "" for row in rows]})}
    if model.chat.messages:
        files[f"{name}.json"] = model.chat.with_demonstrations(rows).to_bytes()
    return files


def _versus_own(change: Change) -> str:
    """Word the unchanged prompt's accuracy on the rows that a change was scored on."""
    own = change.own_accuracy
    return f", from {rate(own.mean)} on the same {counted(change.rows, 'row')}" if own else ""


def _served_by(predicted: Predictions) -> set[str]:
    return {each.get("served_by", "") for each in replies_of(predicted) if each} - {""}


def _plan_trials(problem: TextProblem, model: PromptedModel) -> list[_Trial]:
    """List the changes to try. New demonstrations come from the holdout's end if need be."""
    settings, shown, rows = problem.settings, model.shown, problem.holdout.labelled
    used = {row.unit for row in shown.shared}
    pool = [row for row in problem.development.pool if row.unit not in used]
    multiple, most, repeats = CHANGE_BUDGETS[settings.effort]
    counts = settings.shot_counts
    if not counts and settings.require_risk and shown.shots:
        counts = sorted({0, shown.shots // 2})
    trials = []
    for count in counts:
        # The holdout is in random order. Rows are set aside whatever their labels.
        short = max(0, count - len(shown.shared)) if count > len(shown.shared) + len(pool) else 0
        kept = len(rows) - min(2 * short, max(short, len(rows) // 4))
        if kept < 2:
            raise InputError(f"--shots {count} needs more rows than the {len(rows):,} there are.")
        if count != shown.shots:
            resized = _resized(shown, count, [*pool, *rows[kept:]], settings.seed)
            trials.append(
                _Trial("shots", counted(count, "demonstration"), resized, np.arange(kept))
            )

    kept = len(rows) if len(pool) >= 2 * shown.shots else len(rows) - len(rows) // 3
    changed = list(_changes(shown, [*pool, *rows[kept:]], repeats, settings.seed))
    if shown.shots and 0 not in counts and "zero_shot" not in problem.baselines:
        changed.append(("shots", "no demonstrations", Demonstrations()))
    size = min(kept, most, max(_FEWEST_ROWS, multiple * len(rows) // max(len(changed), 1)))
    return [_Trial(*each, np.arange(size)) for each in changed] + trials


def _resized(shown: Demonstrations, count: int, pool: Sequence[Row], seed: int) -> Demonstrations:
    """Keep the prompt's last demonstrations, and put new ones before them up to `count`."""
    if shown.retrieved:
        known = [row for each in shown.retrieved for row in each.pool]
        return mixed(
            [(list({row.unit: row for row in [*known, *pool]}.values()), count)], "nearest", seed
        )
    own = list(shown.shared)[max(0, len(shown.shared) - count) :]
    return Demonstrations([*mixed([(pool, count - len(own))], "balanced", seed).shared, *own])


def _changes(
    shown: Demonstrations, pool: Sequence[Row], repeats: int, seed: int
) -> Iterator[tuple[str, str, Demonstrations]]:
    own, rng = list(shown.shared), np.random.default_rng(seed)
    drawn = (tuple(rng.permutation(len(own)).tolist()) for _ in range(20 * repeats))
    orders = dict.fromkeys([tuple(range(len(own))), tuple(range(len(own)))[::-1], *drawn])
    for order in islice(orders, 1, repeats + 2):
        name = ", ".join(str(k + 1) for k in order)
        yield "order", f"the order {name}", Demonstrations([own[k] for k in order])
    for draw in range(repeats if 0 < shown.shots <= len(pool) else 0):
        others = mixed([(pool, shown.shots)], "balanced", [seed, 1, draw])
        yield "draw", f"other demonstrations, draw {draw + 1}", others
    named = own if len(own) <= _MOST_NAMED else []
    for k, row in enumerate(named if len(own) > 1 else []):
        yield "left_out", f"{row.place} left out", Demonstrations(own[:k] + own[k + 1 :])
    for k, row in enumerate(named if pool else []):
        alike = [other for other in pool if other.label == row.label] or pool
        replaced = [*own[:k], alike[int(rng.integers(len(alike)))], *own[k + 1 :]]
        yield "replaced", f"{row.place} replaced", Demonstrations(replaced)
    if own and len(own) < len(pool):
        yield "retrieved", "the nearest rows retrieved", mixed([(pool, len(own))], "nearest", seed)
    if shown.retrieved or len({row.label for row in own}) > 1:
        yield "shuffled_labels", "their labels shuffled", shown.with_shuffled_labels(seed)
