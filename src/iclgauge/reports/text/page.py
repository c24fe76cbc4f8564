"""An audit on text as one offline HTML page."""

from pathlib import Path

from iclgauge.records.text_audit import TextAuditResult
from iclgauge.reports.answers import QUESTIONS
from iclgauge.reports.figures.catalogue import audit_figures
from iclgauge.reports.html import write_audit_page
from iclgauge.reports.text import answers
from iclgauge.reports.text.figures import text_figures

_FOR_NUMBERS = ("baselines-teacher-forced", "baselines-rollout", "horizon")


def write_text_report(result: TextAuditResult, folder: Path) -> Path:
    return write_audit_page(
        "text/report.html",
        answers.with_row_texts(result),
        audit_figures(result) | dict.fromkeys(_FOR_NUMBERS) | text_figures(result),
        folder,
        alerts=answers.text_alerts(result),
        answers=answers.text_answers(result),
        questions=QUESTIONS | {"horizon": "How many tokens of an answer can I trust?"},
        names=answers.BASELINE_NAMES,
        points=answers.points,
        rate=answers.rate,
        rate_bound=answers.rate_bound,
        rate_ends=answers.rate_ends,
    )
