"""An audit on text as one offline HTML page."""

from pathlib import Path

from iclgauge.files import write_atomically
from iclgauge.records.text_audit import TextAuditResult
from iclgauge.reports import findings
from iclgauge.reports.answers import QUESTIONS
from iclgauge.reports.figures.canvas import to_png
from iclgauge.reports.figures.catalogue import audit_figures
from iclgauge.reports.html import render
from iclgauge.reports.text import answers
from iclgauge.reports.text.figures import text_figures

_FOR_NUMBERS = ("baselines-teacher-forced", "baselines-rollout", "horizon")


def write_text_report(result: TextAuditResult, folder: Path) -> Path:
    drawn = audit_figures(result) | dict.fromkeys(_FOR_NUMBERS) | text_figures(result)
    figures = {name: to_png(axes) for name, axes in drawn.items() if axes}
    shown = answers.with_row_texts(result)
    page = render(
        "text/report.html",
        figures,
        result=shown,
        alerts=answers.text_alerts(result),
        answers=answers.text_answers(result),
        questions=QUESTIONS | {"horizon": "How many tokens of an answer can I trust?"},
        error_parts=findings.error_parts(result),
        feeds_back=findings.feeds_back(result),
        total_name=findings.total_name(result),
        names=answers.BASELINE_NAMES,
        rate=answers.rate,
        rate_bound=answers.rate_bound,
        rate_ends=answers.rate_ends,
    )
    for name in drawn:
        path = folder / "figures" / f"{name}.png"
        if name in figures:
            write_atomically(path, figures[name])
        else:
            path.unlink(missing_ok=True)
    write_atomically(folder / "report.html", page)
    return folder / "report.html"
