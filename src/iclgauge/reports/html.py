"""The audit as one offline HTML page."""

import base64
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from iclgauge import words
from iclgauge.files import write_atomically
from iclgauge.records.audit import AuditResult, baseline_name
from iclgauge.reports import answers, findings, wording
from iclgauge.reports.alerts import audit_alerts
from iclgauge.reports.figures.canvas import to_png
from iclgauge.reports.figures.catalogue import MAX_EXAMPLES, audit_figures

_FILTERS = (
    baseline_name,
    wording.capitalised,
    wording.confidence,
    wording.ends,
    wording.number,
    wording.percent,
    wording.sentence,
    wording.shortened,
    wording.signed,
    wording.spaced,
    wording.upper_bound,
    wording.why_absent,
    wording.with_ends,
    words.counted,
    words.plural,
    findings.moved_most,
    findings.standing,
    answers.sample_name,
    answers.screen_note,
    answers.twins_note,
)


def write_report(result: AuditResult, folder: Path) -> Path:
    """Write `report.html` and `figures/*.png` into `folder`, and return the page's path.

    The page embeds its figures and has no scripts, so it can be sent on by itself.
    """
    return write_audit_page(
        "report.html",
        result,
        audit_figures(result),
        folder,
        alerts=audit_alerts(result),
        answers=answers.audit_answers(result),
        questions=answers.QUESTIONS,
        floor=findings.FLOOR,
        max_examples=MAX_EXAMPLES,
    )


def write_audit_page(
    template: str,
    result: AuditResult,
    drawn: dict[str, Axes | None],
    folder: Path,
    /,
    **values: object,
) -> Path:
    figures = {name: to_png(axes) for name, axes in drawn.items() if axes}
    page = render(
        template,
        figures,
        result=result,
        error_parts=findings.error_parts(result),
        feeds_back=findings.feeds_back(result),
        total_name=findings.total_name(result),
        **values,
    )
    for name in drawn:
        path = folder / "figures" / f"{name}.png"
        if name in figures:
            write_atomically(path, figures[name])
        elif path.is_file():
            path.unlink()  # Left by an earlier run, it would pass for part of this one.
    report = folder / "report.html"
    write_atomically(report, page)
    return report


def render(template: str, figures: dict[str, bytes], /, **values: object) -> str:
    """Fill a template, escaping all that it prints and embedding the PNG `figures`."""
    environment = Environment(
        loader=PackageLoader("iclgauge.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_displayed,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({function.__name__: function for function in _FILTERS})
    embedded = {name: base64.b64encode(png).decode() for name, png in figures.items()}
    environment.globals.update(values, retuning=answers.RETUNING, figures=embedded)
    return environment.get_template(template).render()


def _displayed(value: object) -> object:
    """Applied to every value that the templates print, before it is escaped."""
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, str) and not isinstance(value, Markup):
        return words.printable(value)
    return value
