"""The result of `certify` as one offline HTML page."""

from pathlib import Path

from markupsafe import Markup

from iclgauge.files import write_atomically
from iclgauge.records.certification import CertifyResult
from iclgauge.reports import certification
from iclgauge.reports.answers import QUESTIONS
from iclgauge.reports.figures.canvas import to_png
from iclgauge.reports.figures.error import by_step
from iclgauge.reports.html import render


def write_certification(result: CertifyResult, folder: Path) -> None:
    """Write `report.html`, and `figures/horizon-N.png` for the Nth model."""
    for stale in (folder / "figures").glob("horizon-[0-9]*.png"):
        stale.unlink()
    views, sections = certification.model_views(result), []
    for position, view in enumerate(views, 1):
        png = to_png(by_step(view.horizon))
        write_atomically(folder / "figures" / f"horizon-{position}.png", png)
        section = render(
            "certified.html",
            {"horizon": png},
            result=view,
            answers=view.answers,
            questions={key: QUESTIONS[key] for key in view.answers},
            anchor=f"-{position}",
        )
        sections.append(Markup(section))
    page = render(
        "certification.html",
        {},
        result=result,
        models=list(zip(views, sections, strict=True)),
        alerts=certification.table_alerts(result),
        ranking=certification.ranking_answer(result),
        limits_note=certification.limits_note(result),
        confidence_note=certification.confidence_note(result),
    )
    write_atomically(folder / "report.html", page)
