"""`audit` and `predict` where the data is text: its options, its models and its files."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from iclgauge import progress
from iclgauge.api.models import by_name
from iclgauge.api.saved_models import RunModels
from iclgauge.core import registry
from iclgauge.core.protocols import Learner
from iclgauge.core.requirements import check_limits
from iclgauge.core.runner import Runner
from iclgauge.data.sources import as_sources
from iclgauge.data.tables import read_table, write_table
from iclgauge.data.text import Template
from iclgauge.data.text.answers import read_unlabelled
from iclgauge.data.text.chat import Chat
from iclgauge.data.text.fields import values_of
from iclgauge.data.text.files import as_table
from iclgauge.data.text.matching import Matcher
from iclgauge.data.text.splitting import text_splits
from iclgauge.errors import InputError
from iclgauge.files import check_out
from iclgauge.learners.chronos import Chronos
from iclgauge.learners.custom import Custom
from iclgauge.learners.endpoint import Endpoint
from iclgauge.learners.language import Language
from iclgauge.learners.prompted import TextLearner
from iclgauge.learners.text_function import TextFunction
from iclgauge.learners.variants import PromptVariant
from iclgauge.problems.text import TextProblem, TextQueries, answer_of, matcher_for, replies_of
from iclgauge.records.audit import AuditResult
from iclgauge.records.frozen_prompt import PredictedRow, TextPrediction
from iclgauge.run import folder
from iclgauge.run.prompts import layout_of
from iclgauge.run.requests import request_in
from iclgauge.settings.audit import AuditSettings, StabilitySettings
from iclgauge.settings.base import flag
from iclgauge.settings.check import CheckSettings
from iclgauge.settings.runs import PredictSettings
from iclgauge.words import counted

_FOR_SERIES = ("metric", "cutoffs", "period")
_FOR_FINE_TUNING = ("lr", "batch_size", "tuning", "rank", "mix", "draws", "twins", "twin_steps")
_LABEL_COLUMNS = ("text", "predicted", "probability", "shots", "shortened")
_ANSWER_COLUMNS = ("text", "predicted", "tokens", "beyond_safe_length", "shots", "shortened")


def text_problem(
    source: Any, target: Any, demos: Any, given: Any, settings: AuditSettings
) -> TextProblem:
    for name in _FOR_SERIES:
        if getattr(settings, name):
            raise InputError(f"{flag(name)} applies to series, not to text. Remove it.")
    check_limits(registry.metric("zero-one"), settings)
    kinds = set(map(_kind_of, settings.model))
    for name in ("base_url", "max_calls"):
        if getattr(settings, name) is not None and Endpoint not in kinds:
            raise InputError(f"{flag(name)} is for an endpoint. Name it as --model openai:NAME.")
    demos = [] if demos is None else as_sources(demos)
    shipped = settings.prompt or demos or given is not None or kinds - {Language} or settings.search
    fixed_prompt = bool(shipped) and not (settings.steps or settings.init)
    for name in _FOR_FINE_TUNING * fixed_prompt:
        if name in settings.model_fields_set and getattr(settings, name):
            raise InputError(
                f"{flag(name)} has no use when a prompt is audited as it is. Leave it out, or "
                "give --steps to fine-tune."
            )
    chooses = bool(not fixed_prompt or settings.search or settings.calibration == "fitted")
    data = text_splits(
        as_sources(source),
        as_sources(target),
        settings,
        demos,
        fixed_prompt=fixed_prompt,
        chooses=chooses,
        by=settings.by,
    )
    gated = settings.require_risk or settings.require_horizon
    if gated and data.coverage.unlabelled and settings.completion and not settings.drop_unmapped:
        raise InputError(
            f"The answer is blank in {counted(data.coverage.unlabelled, 'row')}, and a requirement "
            "needs to know why. Give --no-answer TEXT if the model should decline there, or "
            "--drop-unmapped if they are not labelled."
        )
    return TextProblem(data, settings, fixed_prompt=fixed_prompt)


def check_text_options(settings: StabilitySettings, out: str | Path | None) -> None:
    """Refuse bad options before any file or model is read."""
    settings.check_for_text()
    Template.parse(settings.template, settings.scoring)
    for name in settings.model:
        model = Path(name.removeprefix("hf:")).expanduser().resolve()
        run = Path(out or "").expanduser().resolve()
        if out and (model / "config.json").is_file() and model.is_relative_to(run):
            raise InputError(
                f"--model {name} is inside --out, where this run might replace it. Choose "
                "another --out."
            )


def text_learners(problem: TextProblem, given: Any) -> list[Learner]:
    """Make a learner for each model and prompt, and for each calibration or search of those."""
    settings, chats, objects = problem.settings, problem.data.chats, by_name(given)
    names = list(dict.fromkeys(settings.model))
    if not (names or objects):
        names = [str(settings.init or settings.default_model)]
    prompts: Sequence[Chat | None] = [*chats] or [None]
    options, learners = settings.options_by_model(names), list[Learner]()
    for name in [*names, *objects]:
        for chat in prompts:
            if name in objects and name not in names:
                taken = " (yours)" * (name in problem.baselines)
                learner: Learner = TextFunction.of(objects[name], name + taken, settings)
            else:
                learner = (_kind_of(name) if settings.model else Language)(
                    name, settings, options[name]
                )
            if isinstance(learner, Language):
                learner.address = f"hf:{learner.argument}"
            if isinstance(learner, TextLearner):
                learner.chat = chat
            learner.name += f" with {chat.name}" if chat and len(chats) > 1 else ""
            learners.append(learner)
    wanted = {"calibrated": settings.calibration not in (None, "none"), "searched": settings.search}
    for base in list(learners):
        for kind in filter(wanted.get, wanted):
            if kind == "calibrated" and not isinstance(base, Language):
                continue
            learners.append(varied := PromptVariant(kind, settings, {}))
            varied.base = base.name
            varied.name = f"{base.name} + {'search' if kind == 'searched' else 'calibration'}"
    if wanted["calibrated"] and not any(isinstance(each, Language) for each in learners):
        raise InputError(
            "--calibration needs a local model, which gives the labels' probabilities."
        )
    return learners


def _kind_of(name: str) -> type[Learner]:
    try:
        kind = registry.learner_class(name)
    except InputError:  # A few models on the hub, such as gpt2, have no owner in their name.
        return Language
    if kind is Chronos and not name.lower().startswith("chronos:"):
        return Language
    if kind.__module__.startswith("iclgauge.") and not issubclass(kind, TextLearner | Custom):
        raise InputError(f"--model {name} is not for text. Give a language model or openai:NAME.")
    return TextFunction if kind is Custom else kind


def run_model(
    run: Path, result: AuditResult, given: Any, settings: PredictSettings | CheckSettings
) -> tuple[Runner, Matcher]:
    """Load the chosen model, or the row that --model names. A folder there is moved weights."""
    typed = settings.model
    moved = (
        typed not in result.models
        and bool(typed)
        and ("/" in str(typed) or Path(str(typed)).is_dir())
    )
    models = RunModels(
        run,
        result,
        given,
        device=settings.device,
        typed=typed,
        trust_code=settings.trust_remote_code,
        more=settings.model_dump(include={"base_url", "max_calls"}),
        moved_to=typed if moved else None,
    )
    matcher = matcher_for(layout_of(run).labels, request_in(run).get("settings", {}))
    return models[(None if moved else typed) or result.chosen or ""], matcher


def changed_model(result: AuditResult, replies: Sequence[Mapping[str, Any] | None]) -> str | None:
    """Return a warning if an endpoint answered with a model that the audit never met."""
    usage = result.text.usage.values() if result.text else ()
    known = {name for each in usage for name in each.served_by}
    if new := {each.get("served_by") or "" for each in replies if each} - known - {""}:
        return f"The server now answers as {min(new)}, which the run did not audit."
    return None


def predict_text(
    run: Path,
    result: AuditResult,
    file: Any,
    out: str | Path | None,
    given: Any,
    overwrite: bool,
    settings: PredictSettings,
) -> TextPrediction:
    layout = layout_of(run)
    columns = _LABEL_COLUMNS if layout.labels else _ANSWER_COLUMNS
    check_out(out, [file, *folder.paths_of(run)], columns, overwrite=overwrite, more_columns=True)
    texts = read_unlabelled(file, settings.text, settings, layout.text_columns, layout.fields)
    if not (asked := list(dict.fromkeys(row.text for row in texts.rows if row.text))):
        raise InputError(f"Every text in {texts.name} is blank. Check --text.")
    progress.note(*texts.notes)
    model, matcher = run_model(run, result, given, settings)
    if (limit := settings.max_calls) is not None and limit < len(asked):
        raise InputError(f"These texts take {len(asked):,} calls, and --max-calls is {limit:,}.")
    made, row = model.predict(TextQueries(asked)), result.models[model.name]
    replies, notes = dict(zip(asked, replies_of(made), strict=True)), list(texts.notes)
    if changed := changed_model(result, list(replies.values())):
        raise InputError(f"{changed} Audit it before relying on it.")
    if failed := sum(reply is None for reply in replies.values()):
        if failed == len(asked):
            raise InputError(f"{model.name} gave no reply. {made.error}")
        notes.append(f"{counted(failed, 'call')} failed, and the rows are blank. {made.error}")
        progress.note(notes[-1])

    def predicted(text: str) -> PredictedRow:
        reply = replies.get(text) or {}
        tokens, measured = reply.get("tokens"), result.text and result.text.answers
        return PredictedRow(
            text=values_of(text, layout.fields)[layout.fields[0]],
            predicted=answer_of(replies.get(text), matcher),
            probability=math.exp(max(reply["logprobs"])) if "logprobs" in reply else None,
            beyond_safe_length=tokens > row.horizon.safe if tokens and measured else None,
            reply=None if "logprobs" in reply else reply.get("text"),
            **{key: reply.get(key) for key in ("tokens", "shots", "shortened")},
        )

    rows = [predicted(each.text) for each in texts.rows]
    if out is not None:
        written = (*columns, "reply") if any(each.reply for each in rows) else columns
        own = {name: [getattr(each, name) for each in rows] for name in written}
        table = read_table(as_table(file), settings)
        for name in filter(table.is_flat, table.columns):
            if (name, texts.text_column) != ("text", "text"):
                own[f"input_{name}" if name in own else name] = table.text(name).to_list()
        write_table(out, own)
    bound = row.certificate
    return TextPrediction(
        kind=bound.kind,
        error_upper=bound.risk_upper,
        delta=result.delta,
        labels=layout.labels,
        rows=rows,
        notes=notes,
    )
