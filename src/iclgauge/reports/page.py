"""A result as one offline HTML page, or as its first screen in a notebook."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from iclgauge import words
from iclgauge.errors import explain
from iclgauge.records.audit import AuditResult
from iclgauge.reports import figures, verdict, wording
from iclgauge.reports.chart import SvgChart
from iclgauge.reports.outline import Outline, Part

_FILTERS = (
    wording.amount,
    wording.capitalised,
    wording.ends,
    wording.loss_name,
    wording.noun,
    wording.number,
    wording.percent,
    wording.rate,
    wording.sample_name,
    wording.sentence,
    wording.shortened,
    wording.signed,
    wording.spaced,
    wording.standing,
    wording.training_loss,
    wording.upper_bound,
    wording.with_ends,
    words.counted,
    words.plural,
    verdict.method_note,
)
_MACROS = '{% from "macros.html" import cell, fact, figure, gain_cell, row_name, table %}'
_compiled: dict[tuple[Any, ...], Any] = {}


class _Templates(Environment):
    """Compiles each template once in a process, since pages differ only in their globals."""

    def compile(self, *source: Any) -> Any:
        if source not in _compiled:
            _compiled[source] = super().compile(*source)
        return _compiled[source]


class Page:
    """The templates, and the figures that they have drawn."""

    def __init__(self, **shown: Any) -> None:
        self.files: dict[str, bytes] = {}
        self._pngs: dict[str, str] = {}
        self._templates = _Templates(
            loader=PackageLoader("iclgauge.reports"),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=_displayed,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters.update({function.__name__: function for function in _FILTERS})
        self._templates.filters["breakable"] = _breakable
        script = files("iclgauge.reports").joinpath("templates/tables.js").read_text("utf-8")
        self._templates.globals.update(
            shown,
            charts=figures,
            figures=self._pngs,
            draw=self._draw,
            evidence=self._evidence,
            script=Markup(script),
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        )

    @classmethod
    def of(cls, result: AuditResult) -> "Page":
        outline = Outline(result)
        return cls(result=result, outline=outline, board=outline.board, scale=outline.board.scale)

    def render(self, template: str, **more: Any) -> str:
        return self._templates.get_template(template).render(more)

    def _draw(self, name: str, title: str, chart: SvgChart) -> Markup:
        """Render a chart for the page, and keep it as a file of its own too, for slides."""
        macros: Any = self._templates.get_template("chart.html").module
        plot = macros.plot(chart)
        self.files[f"figures/{name}.svg"] = str(macros.as_file(chart, plot, title)).encode()
        return Markup(macros.on_page(chart, plot, title))

    def _evidence(self, part: Part) -> Markup:
        """Render a section's template, and then any figures that the template did not place."""
        try:
            own = {}
            for name, axes in part.figures().items():
                from iclgauge.reports.canvas import to_png  # Loads matplotlib.

                own[name] = to_png(axes)
                self._pngs[name] = b64encode(own[name]).decode()
            source = part.template and _MACROS + part.template
            html = source and self._templates.from_string(source).render(section=part.section)
        except Exception as error:  # A fault in one section must not cost the whole report.
            return Markup("<p>This could not be shown. {}</p>").format(_displayed(explain(error)))
        self.files |= {f"figures/{name}.png": png for name, png in own.items()}
        image = Markup('<img src="data:image/png;base64,{}" alt="Chart: {}">')
        rest = (image.format(self._pngs[k], k) for k in own if self._pngs[k] not in html)
        return Markup(html) + Markup().join(rest)


def report_files(result: AuditResult) -> dict[str, bytes]:
    """Draw `report.html`, which embeds all that it needs, and `figures/`, by their paths."""
    page = Page.of(result)
    return {"report.html": page.render("page.html").encode()} | page.files


def _breakable(name: str) -> Markup:
    """Let a model's name wrap after its colon or slash, and not within a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[:/])", words.printable(name)))


def _displayed(value: object) -> object:
    """Format a value that a template prints, before it is escaped."""
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, str) and not isinstance(value, Markup):
        return words.printable(value)
    return value
