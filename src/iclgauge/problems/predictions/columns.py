"""The role of each column. An option always wins over a recognised header."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import folded, listed
from iclgauge.errors import InputError
from iclgauge.problems.predictions.models import ModelColumns, group_models
from iclgauge.settings.certify import CertifySettings

MAX_MODELS = 50

_HEADERS = {
    "unit": ("unique_id", "unit", "series", "series_id", "item_id"),
    "step": ("step", "steps_ahead", "horizon", "h"),
    "time": ("ds",),
    "cutoff": ("cutoff", "cutoff_date", "cutoff_time"),
    "actual": ("y", "actual", "y_true", "label", "truth"),
    "predicted": ("predicted", "prediction", "pred", "y_pred", "y_hat", "forecast"),
    "loss": ("loss",),
}
_COUNTERS = re.compile(
    r"(?i)index|level_0|unnamed: 0|__index_level_[0-9]+__|1|fold|split|window|horizon|h|step"
)
_THINGS = "customer|client|user|patient|subject|speaker|account|store|shop|item|sku|product|sensor"
_NAMES_SERIES = re.compile(rf"(?i)({_THINGS}|station|dept|region)[\W_]?(id|nbr|no|code|name)?")
_IDENTIFIES = re.compile(
    rf"(?i:(.*[\W_])?id|{_THINGS}|station|document|text|sentence|question|prompt)|.*[a-z](Id|ID)"
)
_SCORE = re.compile(
    r"(?:^|[\W_])(?:exact[\W_]?match|em|acc|accuracy|top_?[0-9]|f1|(?:is_?)?correct|score|reward"
    r"|pass(?:ed)?|success|win|hit|precision|recall|auc|auroc|mrr|ndcg|r2|iou|bleu|chrf|rouge\w?)"
    r"(?:$|[\W_])"
)
_JUDGE = re.compile(r"(?i)(?:^|[\W_])(?:judge|model[\W_]graded|llm[\W_]rubric)(?:$|[\W_])")
_LOSS = re.compile(r"loss|err|wrong|fail|miss|brier|interval|winkler|crps|not[\W_]")


@dataclass(frozen=True, kw_only=True)
class Columns:
    unit: list[str]
    step: str | None
    time: str | None
    cutoff: str | None
    actual: str | None
    """None unless the models' columns hold predictions."""
    by: list[str]
    holds: Literal["predictions", "losses", "scores"]
    models: dict[str, ModelColumns]
    opinion: bool = False
    """True if the scores are a judge's, with no true label."""

    @property
    def judges(self) -> dict[str, str]:
        return {name: model.judge for name, model in self.models.items() if model.judge}

    @property
    def scored(self) -> list[str]:
        """The columns of all models."""
        each = ((model.point, *model.quantiles.values()) for model in self.models.values())
        return list(dict.fromkeys(name for names in each for name in names))

    def unused(self, table: Table) -> list[str]:
        """List the columns that have no role, or appear only in --by."""
        used = {*self.unit, self.step, self.time, self.cutoff, self.actual, *self.scored}
        used |= set(self.judges.values())
        return [column for column in table.columns if column not in used]

    def notes(self, table: Table) -> list[str]:
        keys = {role: getattr(self, role) for role in ("step", "time", "cutoff", "actual")}
        roles = {"id": self.unit} | {role: [name] for role, name in keys.items() if name}
        roles[self.holds] = [model.point for model in self.models.values()]
        roles["quantiles"] = [name for name in self.scored if name not in roles[self.holds]]
        roles["judge"] = list(self.judges.values())
        found = "; ".join(f"{role} {listed(names)}" for role, names in roles.items() if names)
        unused = [column for column in self.unused(table) if column not in self.by]
        return [f"Columns: {found}."] + [f"Not used: {listed(unused)}."] * bool(unused)


def find_columns(table: Table, settings: CertifySettings) -> Columns:
    labelled = settings.loss or settings.score or settings.predicted or settings.actual
    if settings.judge and not labelled:
        alone = settings.model_copy(update={"score": settings.judge, "judge": []})
        return replace(find_columns(table, alone), opinion=True)
    judges = _find_all(table, settings.judge, "--judge")
    option = "--loss" if settings.loss else "--score" if settings.score else "--predicted"
    numbers = [name for name in table.columns if table.kind(name) in ("number", "empty")]
    chosen = _named_models(table, settings, option, numbers)
    given = {
        role: table.find(name, f"--{role}")
        for role in ("step", "time", "cutoff", "actual")
        if (name := getattr(settings, role)) is not None
    }
    unit = _find_all(table, [settings.unit] if settings.unit else [], "--unit")
    named = [*unit, *given.values(), *chosen, *judges]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"Column {twice[0]!r} of {table.name} is named twice. Give it one role.")

    def column(role: str, *others: str) -> str | None:
        """Find the column that an option names, or with a usual header, or in `others`."""
        if role in given:
            return given[role]
        for headers in (set(map(folded, _HEADERS[role])), others):
            found = [c for c in table.columns if folded(c) in headers and c not in named]
            if len(found) > 1:
                raise InputError(
                    f"Any of {listed(found)} in {table.name} may be the {role}. Give --{role} COL."
                )
            if found:
                return found[0]
        return None

    unit = unit or [name for name in [column("unit")] if name]
    step, cutoff = column("step"), column("cutoff")
    time = column("time", *["timestamp"] * bool(cutoff))
    if not (time or settings.independent_rows):
        time = _sole_date_column(table, [*named, *unit, step, cutoff])
    if step and time and cutoff and not settings.step:
        # Such a column may hold a length of time, or the whole forecast's length.
        counts = table.kind(step) == "number"
        if not counts or repeats(table, [cutoff, step]) > repeats(table, [cutoff, time]):
            step = None
    actual = None if settings.loss or settings.score else column("actual", "target")
    by = _find_all(table, settings.by, "--by")
    taken = (*unit, step, time, cutoff, actual, *by, *judges)
    free = [name for name in table.columns if name not in taken]
    if not chosen and actual:
        nixtla = list(map(folded, [*unit, time or "", actual])) == ["uniqueid", "ds", "y"]
        candidates = [
            name
            for name in free
            if table.kind(name) in (table.kind(actual), "empty")
            and not any(p.fullmatch(name) for p in (_COUNTERS, _NAMES_SERIES, _IDENTIFIES))
        ]
        found = group_models(candidates)
        if time and cutoff:
            chosen = list(found)
        elif only := column("predicted"):
            chosen = [only]
        else:
            chosen = [name for name, model in found.items() if nixtla or model.quantiles]
    if not chosen and (only := column("loss")):
        chosen, actual = [only], None
    if not chosen or (settings.predicted and not actual):
        raise InputError(
            f"Cannot tell which columns of {table.name} to score. It has {listed(table.columns)}. "
            "Give --actual COL and --predicted COL, or --loss COL, or --score COL."
        )
    if len(chosen) > MAX_MODELS:
        raise InputError(
            f"{table.name} has {len(chosen):,} models, and the limit is {MAX_MODELS}. "
            f"Choose some with {option}."
        )
    grouped = group_models([name for name in free if name in numbers]) if actual else {}
    known = {model.point: model for model in grouped.values()} | grouped
    models = {name: known.get(name, ModelColumns(name)) for name in chosen}
    if judges and len(judges) != len(models):
        raise InputError(f"Give one --judge for each of {listed(list(models))}, in that order.")
    for name, judge in zip(list(models), judges, strict=False):
        models[name] = replace(models[name], judge=judge)
    columns = Columns(
        unit=unit,
        step=step,
        time=time,
        cutoff=cutoff,
        actual=actual,
        by=by,
        holds="predictions" if actual else "scores" if settings.score else "losses",
        models=models,
        opinion=bool(settings.score) and any(map(_JUDGE.search, models)),
    )
    return _checked(table, _with_further_keys(table, columns, settings), settings)


def possible_unit(table: Table, columns: Columns) -> str | None:
    """Find an unused column of identifiers or texts that several rows share."""
    for name in columns.unused(table):
        if _IDENTIFIES.fullmatch(name) and table.is_flat(name):
            names, codes = table.coded(name)
            if len(names) < (codes >= 0).sum():
                return name
    return None


def repeats(table: Table, keys: list[str | None]) -> int:
    """Count the rows that have the keys of an earlier one."""
    codes = pl.DataFrame({name: table.coded(name).codes for name in keys if name})
    return table.height - codes.n_unique()


def _sole_date_column(table: Table, taken: list[str | None]) -> str | None:
    """Return the only column of dates that has no other role, if it has no blank."""
    dates = [name for name in table.columns if name not in taken and table.kind(name) == "time"]
    return dates[0] if len(dates) == 1 and (table.coded(dates[0]).codes >= 0).all() else None


def _with_further_keys(table: Table, columns: Columns, settings: CertifySettings) -> Columns:
    """Add to a backtest's unit the columns that plainly name series, such as a store's."""
    if settings.unit or not columns.cutoff:
        return columns
    clock, unit = [columns.cutoff, columns.step or columns.time], columns.unit
    for name in filter(_NAMES_SERIES.fullmatch, filter(table.is_flat, columns.unused(table))):
        if not unit or repeats(table, [*unit, *clock, name]) < repeats(table, [*unit, *clock]):
            unit = sorted([*unit, name], key=table.columns.index)
    return replace(columns, unit=unit)


def _checked(table: Table, columns: Columns, settings: CertifySettings) -> Columns:
    if columns.cutoff and not (columns.time or columns.step):
        raise InputError(
            f"{table.name} has cutoffs, but nothing says what each row forecasts. "
            "Give --time COL or --step COL."
        )
    if columns.step and not (columns.unit or columns.cutoff):
        raise InputError(
            f"{table.name} has steps ahead, and the rows of one forecast are not independent. "
            "Give --unit COL, the column that names each series, or --cutoff COL."
        )
    if settings.independent_rows and (key := next(iter(columns.unit), columns.cutoff)):
        raise InputError(
            f"Rows of {table.name} that share a value of {key!r} are not independent. "
            "Leave --independent-rows out."
        )
    for name in columns.models if columns.holds == "losses" else ():
        if _SCORE.search(name.lower()) and not _LOSS.search(name.lower()):
            raise InputError(
                f"Column {name!r} is named like a score, where higher is better, so as a loss it "
                "would rank the worst model first. Give it as --score or, if lower is better, "
                "put 'loss' in its header."
            )
    return columns


def _named_models(
    table: Table, settings: CertifySettings, option: str, numbers: list[str]
) -> list[str]:
    """Find the models that options name. One with only quantiles has no column of its name."""
    known = list(group_models(numbers)) if settings.predicted else []
    return _find_all(table, settings.loss or settings.score or settings.predicted, option, *known)


def _find_all(table: Table, given: list[str], option: str, *known: str) -> list[str]:
    """Find comma-separated columns, unless the whole text is a header such as ARIMA(1,0,1)."""
    headers = set(map(folded, [*table.columns, *known]))
    names = [n for text in given for n in ([text] if folded(text) in headers else text.split(","))]
    return [name if name in known else table.find(name, option) for name in names]
