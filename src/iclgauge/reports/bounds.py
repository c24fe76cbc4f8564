"""The chain of bounds and the measured constants, for a terminal."""

import math

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from iclgauge.records.bounds import BoundsResult, Figure, Inversion
from iclgauge.records.probes import Constants
from iclgauge.reports.console import plain, print_heading, print_items
from iclgauge.reports.wording import confidence, number
from iclgauge.words import counted

_LAGS_SHOWN = 6
_MARKS: dict[str | None, str] = {"invalid": " !", "unproved": " ?"}
_VACUOUS = (
    "A vacuous bound is no better than the M behind it, or than the worst loss of a prediction "
    "within the targets' norm."
)
_WITH_INTERVALS = {
    "discrepancy": "Discrepancy",
    "overfitting_mean": "Overfitting, mean",
    "overfitting": "Overfitting, one run",
    "gap": "Gap",
    "rollout": "Rollout",
}
_INVERTED_SETTINGS = {"samples": "Samples", "steps": "Steps", "batch_size": "Batch size"}


def print_bounds(result: BoundsResult, console: Console) -> None:
    links = list(result.links.values())
    any_measured = any(link.measured for link in links)
    table = _table("", "Printed", "Sound", *["Measured"] * any_measured)
    reasons: dict[str, str] = {}

    def cell(figure: Figure | None) -> Text:
        if figure is None:
            return Text("")
        text = figure.text
        if figure.kind == "printed" and text != "n/a":
            text += _MARKS.get(figure.status, "")
        if figure.vacuous:
            text += " vacuous"
        if figure.reason and not figure.applies:
            text += " " + reasons.setdefault(figure.reason, f"[{len(reasons) + 1}]")
        return Text(text, style="dim" if figure.reason else "")

    for link, following in zip(links, [*links[1:], links[-1]], strict=True):
        figures = [link.printed, link.sound, *[link.measured] * any_measured]
        last = link.stage != following.stage
        name = Text.assemble(link.name, (f" ({link.place})" if link.place else "", "dim"))
        table.add_row(name, *map(cell, figures), end_section=last)

    console.print(plain(result.subject, "bold"))
    console.print(Padding(table, (1, 0), expand=False))
    legend = [("!", "The formula, or one that feeds it, is invalid: this is no guarantee.")]
    if any(link.printed and link.printed.status == "unproved" for link in links):
        legend.append(("?", "The printed formula is unproved."))
    legend += [(mark, f"Does not apply. {reason}") for reason, mark in reasons.items()]
    print_items(legend, console)
    cells = (figure for link in links for figure in (link.printed, link.sound) if figure)
    if any(figure.vacuous for figure in cells):
        console.print(Text(_VACUOUS))

    intervals = [
        f"{label}: {number(figure.low)} to {number(figure.high)}"
        for key, label in _WITH_INTERVALS.items()
        if (figure := result.links[key].measured) and figure.low is not None
    ]
    _print_section("95% intervals of the measured means", intervals, console)
    _print_inversions(result, console)
    level = confidence(result.delta)
    holds = f"Sound bounds on overfitting and the gap each hold with probability {level}."
    overfitting = result.links["overfitting"].sound
    shown = overfitting is not None and overfitting.applies
    _print_section("Sound figures assume", result.assumptions, console)
    _print_section("Notes", [*[holds] * shown, *result.notes], console)


def _print_inversions(result: BoundsResult, console: Console) -> None:
    found = result.inversions
    if "samples" in found:
        title = f"For a sound gap of {found['samples'].goal:g}, changing one setting"
        answers = [f"{label}: {_answer(found[key])}" for key, label in _INVERTED_SETTINGS.items()]
        _print_section(title, answers, console)
    if "units" in found:
        title = f"To certify a risk of {found['units'].goal:g}"
        _print_section(title, [f"Held-out units: {_answer(found['units'])}"], console)


def _answer(inversion: Inversion) -> str:
    words: str = inversion.answer
    if inversion.count is not None:
        words += f" {inversion.count:,}"
    elif inversion.log10 is not None:
        # Rounded to the side on which the goal is still met.
        rounding = math.ceil if inversion.answer == "at least" else math.floor
        words += f" 10^{rounding(10 * inversion.log10) / 10:.1f}"
    return f"{words}. {inversion.reason or ''}".rstrip()


def print_constants(constants: Constants, console: Console) -> None:
    c = constants
    table = _table("", "At least", "")
    lanczos = ""
    if c.curvature:
        ended = "converged" if c.curvature.converged else "NOT converged"
        sign = "negative, " if c.curvature.eigenvalue < 0 else ""
        lanczos = f"{sign}{ended}, residual {number(c.curvature.residual)}"
    rows = {
        "loss_max": ("M, largest loss", "of one step"),
        "gradient_norm": ("G, gradient norm", "of one episode's loss"),
        "smoothness": ("gamma, Hessian eigenvalue", lanczos),
        "input_lipschitz_sampled": ("K, input Jacobian norm", "on the episodes"),
        "input_lipschitz": ("  after ascent", "within the data's norm"),
    }
    for key, (name, remark) in rows.items():
        value = getattr(c, key)
        table.add_row(name, *(("not measured", "") if value is None else (number(value), remark)))
    console.print(Text(f"Lower estimates, from {counted(c.episodes, 'episode')}", style="bold"))
    console.print(Padding(table, (1, 0), expand=False))

    notes = list(dict.fromkeys(c.not_measured.values()))
    if c.unconverged:
        notes.append(f"Lanczos stopped early on {counted(c.unconverged, 'episode')}.")
    if c.lag_gains:
        gains = _table("Response to the output", "Largest", "Typical")
        pairs = list(zip(c.lag_gains, c.lag_gains_typical, strict=True))
        for lag, pair in enumerate(pairs[:_LAGS_SHOWN], start=1):
            gains.add_row(f"{counted(lag, 'step')} back", *map(number, pair))
        totals = sum(c.lag_gains), sum(c.lag_gains_typical)
        gains.add_row(f"Sum over {counted(len(pairs), 'lag')}", *map(number, totals))
        console.print(Padding(gains, (0, 0, 1, 0), expand=False))
        notes.append("Above a sum of 1, rollout errors can grow geometrically; they need not.")
    notes.append("The true constants can be larger, so these certify nothing.")
    print_items([("-", note) for note in notes], console)


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        table.add_column(header, overflow="fold")
    return table


def _print_section(title: str, lines: list[str], console: Console) -> None:
    if lines:
        print_heading(title, console)
        print_items([("-", line) for line in lines], console)
