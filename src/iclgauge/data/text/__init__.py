"""Labelled text: reading it, writing it as examples, and choosing demonstrations from it."""

from iclgauge.data.text.demonstrations import Chooser, choose_demonstrations
from iclgauge.data.text.files import TextFile
from iclgauge.data.text.reading import read_source, read_target
from iclgauge.data.text.rows import Row, deal_rows, normalise_text
from iclgauge.data.text.templates import Template

__all__ = [
    "Chooser",
    "Row",
    "Template",
    "TextFile",
    "choose_demonstrations",
    "deal_rows",
    "normalise_text",
    "read_source",
    "read_target",
]
