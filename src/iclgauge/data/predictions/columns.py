"""Which column holds what. An option always wins over a telling header."""

import re
from dataclasses import dataclass

from iclgauge.data.tables import Table
from iclgauge.data.tables.cells import folded, listed
from iclgauge.errors import InputError
from iclgauge.settings.certify import CertifySettings

MAX_MODELS = 50

_HEADERS = {
    "unit": ("unique_id", "unit", "series", "series_id", "item_id"),
    "step": ("step", "steps_ahead", "horizon", "h"),
    "actual": ("y", "actual", "y_true", "label", "truth"),
    "predicted": ("predicted", "prediction", "pred", "y_pred", "y_hat", "forecast"),
    "loss": ("loss",),
    "time": ("ds",),
    "cutoff": ("cutoff",),
}
# Nixtla's intervals and quantiles, and the row numbers that pandas writes.
_NO_MODEL = re.compile(r"[-_](lo|hi|q|ql)[-_]?[0-9.]+$|^(index|level_0|unnamed: 0|1)$", re.I)
_IDENTIFIES = re.compile(
    r"(?i:(.*[\W_])?id|customer|client|user|patient|subject|speaker|account|store|shop|item|sku"
    r"|product|sensor|station|document|text|sentence|question|prompt)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Columns:
    unit: str | None
    step: str | None
    time: str | None
    cutoff: str | None
    actual: str | None
    """None when `models` hold losses."""
    models: list[str]

    def keys(self) -> dict[str, str]:
        """The columns that are not models, by role."""
        return {role: name for role, name in vars(self).items() if isinstance(name, str)}

    def notes(self, table: Table) -> list[str]:
        roles = [f"{role} {name!r}" for role, name in self.keys().items()]
        roles.append(f"{'predictions' if self.actual else 'losses'} {listed(self.models)}")
        used = {*self.keys().values(), *self.models}
        unused = [column for column in table.columns if column not in used]
        return [f"Columns: {'; '.join(roles)}."] + [f"Not used: {listed(unused)}."] * bool(unused)


def find_columns(table: Table, settings: CertifySettings) -> Columns:
    option = "--loss" if settings.loss else "--predicted"
    models = _several(table, settings.loss or settings.predicted, option)
    given = {
        role: table.find(name, f"--{role}")
        for role in ("unit", "step", "actual")
        if (name := getattr(settings, role)) is not None
    }
    named = [*given.values(), *models]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"Column {twice[0]!r} of {table.name} is named twice. Give it one role.")

    def column(role: str) -> str | None:
        if role in given:
            return given[role]
        headers = set(map(folded, _HEADERS[role]))
        found = [name for name in table.columns if folded(name) in headers and name not in named]
        if len(found) > 1:
            way_out = "Rename one." if role in ("time", "cutoff") else f"Give --{role} COL."
            raise InputError(f"Any of {listed(found)} in {table.name} may be the {role}. {way_out}")
        return found[0] if found else None

    unit, step, time, cutoff = map(column, ("unit", "step", "time", "cutoff"))
    actual = None if settings.loss else column("actual")
    if not models and actual and time and cutoff:
        models = [
            name
            for name in table.columns
            if name not in (unit, step, time, cutoff, actual)
            and table.kind(name) in (table.kind(actual), "empty")
            and not _NO_MODEL.search(name)
        ]
    elif not models and (only := column("predicted" if actual else "loss")):
        models = [only]
    if not models or (settings.predicted and not actual):
        raise InputError(
            f"Cannot tell which columns of {table.name} to score. It has {listed(table.columns)}. "
            "Give --actual COL and --predicted COL, or --loss COL."
        )
    if len(models) > MAX_MODELS:
        raise InputError(
            f"{table.name} has {len(models):,} models, and the limit is {MAX_MODELS}. "
            f"Choose some with {option}."
        )
    if cutoff and not (time or step):
        raise InputError(f"{table.name} has cutoffs but no column ds. Give --step COL.")
    if (step or cutoff) and not unit:
        raise InputError(
            f"{table.name} has steps ahead, and the rows of one forecast are not independent. "
            "Give --unit COL, the column that names each series."
        )
    return Columns(unit, step, time, cutoff, actual, models)


def possible_unit(table: Table, columns: Columns) -> str | None:
    """Where rows are the units: an unused identifier or text that several of them share."""
    if columns.unit:
        return None
    for name in table.columns:
        unused = name not in (*columns.keys().values(), *columns.models)
        if unused and _IDENTIFIES.fullmatch(name) and table.is_flat(name):
            names, codes = table.coded(name)
            if len(names) < (codes >= 0).sum():
                return name
    return None


def _several(table: Table, given: list[str], option: str) -> list[str]:
    """Commas separate names, unless the whole text is a header such as ARIMA(1,0,1)."""
    headers = set(map(folded, table.columns))
    names = [n for text in given for n in ([text] if folded(text) in headers else text.split(","))]
    return [table.find(name, option) for name in names]
