"""Running the sections of an audit, and adding what they find to its record."""

import json
from collections.abc import Callable, Mapping

from pydantic_core import to_json

from iclgauge import progress
from iclgauge.checkpoints import digest
from iclgauge.core import registry
from iclgauge.core.audit import Audit
from iclgauge.core.cache import Cache
from iclgauge.core.protocols import Files, Findings, Section
from iclgauge.errors import explain
from iclgauge.records.audit import AuditResult

FAILED = "Measuring it failed."
SKIPPED = "The diagnostics were turned off."
UNFINISHED = "The audit had not got this far. The same command finishes it."
_FINDINGS = "findings.json"
_LACKS = {
    "runs": "Saved predictions cannot be run again.",
    "stepwise": "The model does not predict step by step.",
    "trained": "The model was not trained here. To measure this, name one that is.",
    "tuned": "The model was not fine-tuned here.",
    "features": "The model exposes no features.",
    "prompted": "The model reads no prompt of text.",
}


def add_sections(
    audit: Audit,
    cache: Cache | None = None,
    keys: Mapping[str, str] | None = None,
    *,
    diagnostics: bool = True,
    before_diagnostics: Callable[[AuditResult, Files], None] | None = None,
) -> tuple[AuditResult, Files]:
    """Measure every section that applies. `keys` names each model's slow findings in `cache`.

    `before_diagnostics` gets what has been found by then, unless they would measure only baselines.
    """
    files: dict[str, bytes] = {}
    sections = sorted(registry.sections(), key=lambda section: section.diagnostic)
    sections += [section for section in sections if section.counts_calls]

    def applies(section: Section) -> bool:
        skipped = audit.problem and section.name in audit.problem.skipped
        return section.applies(audit) and not skipped

    for place, section in enumerate(sections):
        if not applies(section):
            continue
        model = _subject(section, audit)
        takes_time = model and section.diagnostic and audit.result.models[model].role == "model"
        if diagnostics and takes_time and before_diagnostics:
            later = (each for each in sections[place:] if each.diagnostic and applies(each))
            rest = (each for each in later if _subject(each, audit))
            waiting = Findings(not_measured={each.name: UNFINISHED for each in rest})
            before_diagnostics(_with_findings(audit.result, section, None, waiting), files)
            before_diagnostics = None
        if model is None:
            own = _capabilities(audit, audit.result.chosen)
            needs = section.needs if audit.runners else {"runs"}
            lacking = next(each for each in _LACKS if each in needs - own)
            found = Findings(not_measured={section.name: _LACKS[lacking]})
        elif section.diagnostic and not diagnostics:
            found = Findings(not_measured={section.name: SKIPPED})
        elif section.slow and cache and keys:
            # A prediction that failed last time may have been made since.
            key = digest([section.name, keys[model], audit.result.models[model].failed])
            found = _measure_once(section, audit, model, cache, key)
        else:
            found = _measure(section, audit, model)
        audit.result = _with_findings(audit.result, section, model, found)
        files |= found.files
    return audit.result, files


def _capabilities(audit: Audit, model: str | None) -> frozenset[str]:
    return audit.runners[model].capabilities if model and model in audit.runners else frozenset()


def _subject(section: Section, audit: Audit) -> str | None:
    result = audit.result
    named = [k for k in result.order if k in audit.named]
    trained = [k for k in named if {"trained", "tuned"} & _capabilities(audit, k)]
    able = [k for k in [result.chosen, *trained] if section.needs <= _capabilities(audit, k)]
    return min(able, key=lambda k: not section.prefers <= _capabilities(audit, k), default=None)


def _measure(section: Section, audit: Audit, model: str) -> Findings:
    """Run a section. If it raises, record why, and let the rest of the audit stand."""
    try:
        return section.measure(audit, model)
    except Exception as error:
        progress.note(f"The section {section.name!r} could not be measured. {explain(error)}")
        return Findings(not_measured={section.name: f"{FAILED} {explain(error)}"})


def _measure_once(section: Section, audit: Audit, model: str, cache: Cache, key: str) -> Findings:
    if saved := dict(cache.load_files(key) or {}):
        return Findings(**json.loads(saved.pop(_FINDINGS)), files=saved)
    found = _measure(section, audit, model)
    if not found.not_measured.get(section.name, "").startswith(FAILED):
        record = {"records": found.records, "not_measured": found.not_measured, "risk": found.risk}
        cache.save_files(key, {_FINDINGS: to_json(record), **found.files})
    return found


def _with_findings(
    result: AuditResult, section: Section, model: str | None, found: Findings
) -> AuditResult:
    fields, records = dict(result), dict(found.records)
    further = {k: records.pop(k) for k in found.records if k not in AuditResult.model_fields}
    fields |= records | {
        "sections": result.sections | json.loads(to_json(further)),
        "not_measured": result.not_measured | dict(found.not_measured),
    }
    if model is not None and found.records:
        fields["measured_on"] = result.measured_on | {section.name: model}
    if model is not None and found.risk:
        row = result.models[model]
        risk = row.risk.model_validate(dict(row.risk) | dict(found.risk))
        fields["models"] = result.models | {model: row.model_copy(update={"risk": risk})}
        fields["risk"] = risk if model == result.chosen else result.risk
    return AuditResult.model_validate(fields)
