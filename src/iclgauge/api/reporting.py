"""Reading a run back."""

from pathlib import Path

from iclgauge.pipeline import folder
from iclgauge.records.audit import AuditResult
from iclgauge.reports.html import write_report


def report(run: str | Path) -> AuditResult:
    """Redraw a run's report and figures from its record, and return the record."""
    result = folder.load_result(Path(run))
    write_report(result, Path(run))
    return result
