"""How files are read, and how data becomes episodes and splits."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from iclgauge.settings.base import Settings, with_commas


class ReadSettings(Settings):
    """Needed only where a file is ambiguous; the error then names the option."""

    separator: str | None = None
    """Column separator, such as ';' or 'tab'. Detected by default."""
    encoding: str | None = None
    """Text encoding, such as cp1251. UTF-8, UTF-16 and Windows-1252 are detected."""
    decimal: Literal[".", ","] | None = None
    """Decimal mark. Settled from the values by default."""
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    """How to read dates such as 01/02/2024. Settled from the whole column by default."""
    sheet: str | None = None
    """Worksheet of an xlsx file."""
    header_line: int | None = Field(None, ge=0)
    """Line that holds the column names, or 0 if there is none. Detected by default."""
    empty_rows: Literal["keep", "skip"] | None = None
    """Empty rows as missing values, or as spacing. Kept by default in a table of only numbers."""
    missing: str | None = None
    """Further marks of a missing value, separated by commas, such as x,-999."""
    dash: Literal["zero", "missing"] | None = None
    """What a lone dash means among numbers. It is missing by default in a column that has a 0."""

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str | None) -> str | None:
        if text is None:
            return None
        names = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
        mark = names.get(text.lower(), text)
        if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
            raise ValueError("give one punctuation mark, 'tab' or 'space'")
        return mark

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError("give an encoding such as utf-8, cp1251 or shift_jis") from None
        return name


class LayoutSettings(ReadSettings):
    series: str | None = None
    """Column that names each series, by header or 1-based position. Use commas where it takes
    several, or none if no column does. Inferred if obvious."""
    time: str | None = None
    """Column of dates or step numbers; several, such as date,hour or year,month; or none for the
    order of the rows. Inferred if obvious."""
    values: str | None = None
    """Columns to forecast, separated by commas. Inferred if obvious."""
    layout: Literal["long", "wide-rows", "wide-columns"] | None = None
    """One observation a row, one series a row, or one series a column. Inferred if obvious."""

    _join_values = field_validator("series", "time", "values", mode="before")(with_commas)


class DataSettings(LayoutSettings):
    known: str | None = None
    """Columns whose future values are known, such as a promotion, separated by commas."""
    past: str | None = None
    """Columns that are known only up to each cutoff, such as the weather."""
    context: int | None = Field(None, ge=2)
    """The most past values that a model sees. By default a pretrained model or a function gets
    all of them, and a model that is fitted here gets about four seasons."""
    cutoffs: int | None = Field(None, ge=1)
    """Holdout cutoffs in each series, a horizon apart. By default 12, or more if series are few,
    within the last third of a series."""
    period: int | None = Field(None, ge=1)
    """Steps in a season, or 1 for none. Inferred by default."""
    horizon: int | None = Field(None, ge=1)
    """How many steps ahead to forecast. By default it follows from the data or the task."""
    target_where: str | None = None
    """Take the target from the source's rows, as COL=A,B."""
    target_after: str | None = None
    """Take the target from this date or step on."""
    split: str = "25/25/50"
    """Shares of the target for adapt, validation and holdout."""
    split_seed: int = Field(0, ge=0)
    """Seed of the splits, and of a task's samples."""
    samples: int | None = Field(None, ge=2)
    """Training episodes: drawn from a task, or sampled among the windows of series."""
    target_samples: int = Field(2000, ge=8)
    """Target episodes to draw from a task, before they are split."""
    shots: int | None = Field(None, ge=0)
    """Demonstrations in a prompt. An audit of text can compare several numbers, as 0,4,16."""
    task_option: list[str] = Field(default_factory=list)
    """A setting of a task as NAME=VALUE, such as dim=20 or shift=orthants. Repeats."""
    fresh: bool = False
    """Draw a task's episodes anew at every step. Twins and reweighting are then not measured."""
    curriculum_dims: str | None = None
    """With --fresh, the inputs' dimensions as START+RISE, such as 5+1; the others are zero."""
    curriculum_shots: str | None = None
    """With --fresh, the demonstrations as START+RISE, such as 10+2."""
    curriculum_steps: int = Field(2000, ge=0)
    """Steps between two rises of the curriculum; 0 turns it off."""

    _join_covariates = field_validator("known", "past", mode="before")(with_commas)

    @field_validator("curriculum_dims", "curriculum_shots")
    @classmethod
    def _check_ramp(cls, text: str | None) -> str | None:
        if text is not None:
            start_and_rise(text)
        return text

    @model_validator(mode="after")
    def _check_fresh(self) -> Self:
        if self.fresh and self.samples is not None:
            raise ValueError(
                "--samples fixes a training set, and --fresh draws new episodes at every step. "
                "Keep one."
            )
        curriculum = self.curriculum_steps and (self.curriculum_dims or self.curriculum_shots)
        if curriculum and not self.fresh:
            raise ValueError(
                "A curriculum changes the episodes as training goes on: add --fresh, or turn it "
                "off with --curriculum-steps 0."
            )
        return self

    @field_validator("split")
    @classmethod
    def _check_split(cls, text: str) -> str:
        _shares(text)
        return text

    @property
    def target_shares(self) -> dict[str, float]:
        return _shares(self.split)


def start_and_rise(text: str) -> tuple[int, int]:
    """
    >>> start_and_rise("10+2")
    (10, 2)
    """
    match = re.fullmatch(r"([1-9]\d{0,8}) ?\+ ?([1-9]\d{0,8})", text)
    if not match:
        raise ValueError("give a start and a rise of 1 or more, such as 5+1")
    return int(match[1]), int(match[2])


def _shares(text: str) -> dict[str, float]:
    rule = "give adapt/validation/holdout shares such as 25/25/50; only the first may be 0"
    try:
        adapt, validation, holdout = map(float, text.replace(",", "/").split("/"))
    except ValueError:
        raise ValueError(rule) from None
    total = adapt + validation + holdout
    if not (adapt >= 0 and validation > 0 and holdout > 0 and total < float("inf")):
        raise ValueError(rule)
    return {"adapt": adapt / total, "validation": validation / total, "holdout": holdout / total}
