"""What was sent to each endpoint, and whether its server did as it was asked."""

from collections.abc import Iterator

import numpy as np

from iclgauge.core.audit import Audit
from iclgauge.core.protocols import Answer, Findings
from iclgauge.core.registry import register
from iclgauge.errors import StoppedError
from iclgauge.learners.endpoint import EndpointModel
from iclgauge.problems.text import TextQueries, replies_of
from iclgauge.records.audit import AuditResult
from iclgauge.records.text import Usage
from iclgauge.reports.wording import listed, shortened
from iclgauge.sections.replies import TextSection, text_of
from iclgauge.words import counted


@register
class Endpoints(TextSection):
    name, title, order, topic = "endpoints", "Calls and tokens", 45, "Sent"
    counts_calls = True

    def measure(self, audit: Audit, model: str) -> Findings:
        usage, text = {}, text_of(audit)[1]
        for name, runner in audit.runners.items():
            if isinstance(served := runner.predictor, EndpointModel):
                rows = [k for k, v in audit.runners.items() if name in (k, *v.predictor.members)]
                replies = [each for k in rows for each in replies_of(audit.predictions[k]) if each]
                drops = _drops_demonstrations(audit, name, served)
                counts = any("prompt_tokens" in each for each in replies)
                usage[name] = Usage(
                    calls=served.spent["calls"],
                    prompt_tokens=served.spent["prompt"] if counts else None,
                    completion_tokens=served.spent["completion"] if counts else None,
                    served_by=sorted({each["served_by"] for each in replies} - {""}),
                    fingerprints=sorted({each["fingerprint"] for each in replies} - {""}),
                    drops_demonstrations=drops,
                )
        return Findings({"text": text.model_copy(update={"usage": usage})} if usage else {})

    def answer(self, result: AuditResult) -> Answer | None:
        lines = []
        for name, own in result.text.usage.items() if result.text else ():
            tokens = "whose server counts no tokens"
            if own.prompt_tokens is not None:
                tokens = f"with {own.prompt_tokens:,} tokens in and {own.completion_tokens:,} out"
            lines.append(
                f"This run made {counted(own.calls, 'call')} to {shortened(name, 48)}, {tokens}."
            )
        detail = "Replies that an earlier run saved are not counted."
        return Answer(" ".join(lines), detail, kind=None) if lines else None

    def warnings(self, result: AuditResult) -> Iterator[str]:
        for name, own in result.text.usage.items() if result.text else ():
            short = shortened(name, 48)
            if own.drops_demonstrations:
                yield (
                    f"The server of {short} drops demonstrations: a prompt with one fewer took as "
                    "many tokens. Raise its context length, or shorten the prompt."
                )
            if len(own.served_by) > 1:
                yield (
                    f"The server of {short} changed its model during the audit, between "
                    f"{listed(own.served_by)}. The figures are for that mixture, and for neither."
                )
            elif len(own.fingerprints) > 1:
                yield (
                    f"The server of {short} gave {len(own.fingerprints)} system fingerprints, so "
                    "its model or its settings may have changed during the audit."
                )


def _drops_demonstrations(audit: Audit, name: str, served: EndpointModel) -> bool | None:
    """True if the longest prompt takes no fewer tokens without its first demonstration."""
    asked = text_of(audit)[0].holdout.queries.prompts(served.shown)
    sizes = [len(text) + sum(len(row.text) for row in shown) for text, shown in asked]
    longest = int(np.argmax(sizes))
    (text, shown), whole = asked[longest], replies_of(audit.predictions[name])[longest] or {}
    if not shown or "prompt_tokens" not in whole:
        return None
    try:
        (fewer,) = replies_of(audit.runners[name].predict(TextQueries([text], [shown[1:]])))
    except StoppedError:
        return None
    if not fewer or "prompt_tokens" not in fewer:
        return None
    return bool(fewer["prompt_tokens"] >= whole["prompt_tokens"])
