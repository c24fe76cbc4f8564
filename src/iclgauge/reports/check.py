"""A check, in the terminal and as one offline page."""

from rich.console import Console

from iclgauge.records.check import CheckResult, Move, Period
from iclgauge.reports.console import new_table, plain, print_items, print_lines
from iclgauge.reports.page import Page
from iclgauge.reports.wording import noun, percent, scale_of, shortened
from iclgauge.words import counted, plural

_LATEST, _MOVES = 6, 3


def headline(result: CheckResult) -> str:
    scale, model = scale_of(result.metric), shortened(result.model, 48)
    if not result.periods:
        lacking = "row has been scored" if result.test == "units" else "period is complete"
        return f"Too early to tell for {model}: no new {lacking}."
    latest = result.periods[-1 if result.broke_at is None else result.broke_at]
    limit = _limit(result, latest)
    if result.test == "units":
        upto = result.periods[: None if result.broke_at is None else result.broke_at + 1]
        rows, shown = sum(each.rows for each in upto), "not " * (result.broke_at is None)
        return (
            f"{result.verdict.capitalize()}: on {counted(rows, 'new row')}, the {scale.name} of "
            f"{model} is {shown}shown to be above the certified {limit}. In the last "
            f"{latest.rows:,}, it was {scale.value(latest.loss)}."
        )
    error = f"the {scale.name} of {model} was {scale.value(latest.loss)}"
    if result.broke_at is not None:
        if latest.failed == latest.rows:
            return f"Broken: in the period {latest.name}, every prediction of {model} failed."
        bound = "the limit of" if result.test == "periods" else "the certified"
        return f"Broken: in the period {latest.name}, {error}, above {bound} {limit}."
    bounded = result.test == "periods" and latest.limit is not None
    text = (
        f"Holds after {counted(len(result.periods), 'new period')}: in the latest, {error}, "
        f"against {scale.value(result.old_loss)} in the run{f' and a limit of {limit}' * bounded}."
    )
    if (old := result.old_bound) and (over := sum(own.loss > old for own in result.periods)):
        text += (
            f" But the error was above {scale.bound(old)}, the run's bound on the next period, "
            f"in {over:,} of {counted(len(result.periods), 'period')}."
        )
    return text


def _limit(result: CheckResult, period: Period) -> str:
    """Format the limit. A certified bound is rounded up, as it was in the run's report."""
    scale = scale_of(result.metric)
    write = scale.cell if result.test == "periods" else scale.bound
    return "-" if period.limit is None else write(period.limit)


def meaning(result: CheckResult) -> str:
    """Say what the test can and cannot show."""
    chance = percent(result.delta)
    if result.test == "periods":
        return (
            f"Each limit follows from the run's {counted(len(result.old_periods), 'period')} and "
            "the new ones before it. A rise that stays under the limits is not caught. If nothing "
            f"has changed, about {chance} of runs get a false alarm in every {result.span} new "
            "periods, however often you check (an estimate)."
        )
    if result.test == "series":
        return (
            f"The run has only {counted(len(result.old_periods), 'period')}, so it promised "
            "nothing about later ones. This tests whether a period's error over independent series "
            "is above the bound for the run's dates. One bad period is enough for that, even if "
            "nothing has changed for good. To test for a change, make a run with 3 or more cutoffs."
        )
    return (
        f"If the new {plural(noun(result.unit))} are independent and their true error is within "
        f"the bound, the chance of any false alarm is at most {chance}, however often you check "
        f"({result.kind}). Evidence of 100% breaks the promise."
    )


def period_table(result: CheckResult) -> tuple[list[str], list[list[str]]]:
    scale, bet = scale_of(result.metric), result.test != "periods"
    headers = ["File" if result.test == "units" else "Period", "Rows", scale.label]
    headers += ["Certified", "Evidence"] if bet else ["Limit"]
    rows = []
    for place, each in enumerate(result.periods):
        marks = ["broke"] * (place == result.broke_at)
        marks += [f"{each.failed:,} failed"] * bool(each.failed)
        marks += [f"{each.missing_series:,} series missing"] * bool(each.missing_series)
        limit = _limit(result, each)
        cells = [shortened(each.name, 48), f"{each.rows:,}", scale.cell(each.loss), limit]
        evidence = each.evidence or 0
        # Only a broken promise may read as 100%.
        cells += ["100%" if evidence >= 1 else f"{min(evidence, 0.99):.0%}"] * bet
        rows.append([*cells, ", ".join(marks)])
    return [*headers, ""], rows


def print_check(result: CheckResult, console: Console) -> None:
    scale = scale_of(result.metric)

    def change(move: Move) -> str:
        old = "" if move.old is None else f"{scale.value(move.old)} to "
        return f"{shortened(move.name, 24)} ({old}{scale.value(move.new)})"

    def rose(move: Move) -> bool:
        return move.new > (result.old_loss if move.old is None else move.old)

    console.print(plain(headline(result), "bold"))
    if result.periods:
        headers, rows = period_table(result)
        table = new_table(map(plain, headers), labels=1)
        for row in rows[-_LATEST:]:
            table.add_row(*map(plain, row))
        console.print(table)
    rises = {
        column: [change(move) for move in moves if rose(move)][:_MOVES]
        for column, moves in result.moved.items()
    }
    print_items([(f"Rose by {k}:", ", ".join(own)) for k, own in rises.items() if own], console)
    print_lines([*result.notes, meaning(result)], console)


def check_page(result: CheckResult, template: str = "check.html") -> bytes:
    page = Page(
        result=result,
        scale=scale_of(result.metric),
        headline=headline(result),
        meaning=meaning(result),
        periods=period_table(result),
    )
    return page.render(template, content="check-body.html").encode()
