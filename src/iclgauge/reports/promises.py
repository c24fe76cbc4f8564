"""What to expect of the chosen model, how far ahead that holds, and whether it is good enough."""

import re
from collections import defaultdict
from collections.abc import Iterator

from iclgauge.core.protocols import Answer
from iclgauge.records.audit import baseline_name
from iclgauge.records.certificate import Certificate, HorizonStep, UnitsWanted
from iclgauge.reports.standings import Standings
from iclgauge.reports.wording import (
    amount,
    capitalised,
    confidence,
    ends,
    listed,
    number,
    percent,
    rate,
    sentence,
    shortened,
)
from iclgauge.words import counted, plural

# A loss that is cut off at the cap cannot average more, so a bound near it is empty.
_NEARLY_THE_CAP = 0.95


def _subject(board: Standings) -> str:
    return f"the {board.scale.name} of {board.chosen.short}"


def _past_only(board: Standings) -> bool:
    """True for dated data that has no bound on the next period. Format 1 never had one."""
    data, bounds = board.result.data, board.bounds
    dated = bool(data.dated or data.cutoffs)
    return dated and not bounds.next_period and bounds.certificate.order_seed is None


def observed(board: Standings) -> Answer:
    """State the chosen model's error, in the data's own units where possible."""
    result, row, scale = board.result, board.chosen, board.scale
    errors = result.forecasts.errors if result.forecasts else []
    missed, mae = f"The predictions of {row.short} missed by", row.metrics.get("mae")
    if len(errors) > 1:
        misses = [f"{amount(each.mae)} for {shortened(each.variable, 30)}" for each in errors[:3]]
        return Answer(f"{missed} {listed(misses)} on average.", brief=f"off by {misses[0]}")
    mae = errors[0].mae if mae is None and errors else mae
    if mae is not None and "variable" not in result.breakdowns:
        # The two metrics may charge a missing prediction differently.
        wape = None if result.models[row.name].failed else row.metrics.get("wape")
        share = "" if wape is None else f", which is {rate(wape)} of the actual values"
        return Answer(f"{missed} {amount(mae)} on average{share}.", brief=f"off by {amount(mae)}")
    error, mean = scale.value(row.error), board.bounds.risk.rollout
    headline = (
        f"On {counted(board.bounds.certificate.units, board.unit)}, {_subject(board)} was {error}"
    )
    if scale.value(mean.mean) == error and mean.low is not None and mean.low != mean.high:
        headline += f" (95% interval {ends(mean, scale.value)})"
    brief = f"{error} wrong" if result.data.metric == "zero-one" else f"{scale.label} {error}"
    return Answer(f"{headline}.", brief=brief)


def _at_most(board: Standings, bound: float) -> str:
    limit = f"≤ {board.scale.bound(bound)}"
    labels = board.result.data.metric == "zero-one"
    return f"{limit} wrong" if labels else f"{board.scale.label} {limit}"


def next_period(board: Standings) -> Answer | None:
    if following := board.bounds.next_period:
        return Answer(
            f"Expect {_subject(board)} to be at most {board.scale.bound(following.upper)} in the "
            f"next period, with about 1 period in {number(1 / following.delta)} worse. So far it "
            f"is {board.scale.value(board.chosen.error)}.",
            f"A period is one cutoff over all series. The bound rests on the last "
            f"{counted(following.periods, 'period')}, and cannot foresee a new regime.",
            following.kind,
            _at_most(board, following.upper),
        )
    if not _past_only(board):
        return None
    return Answer(
        "There is no bound on the next period yet. It needs 3 past periods that do not overlap, "
        "each with some error. These figures speak of the backtest's dates only.",
        kind=None,
        brief="no bound",
    )


def certificate(board: Standings) -> Answer:
    own, scale, data = board.bounds.certificate, board.scale, board.result.data
    units, bound = counted(own.units, board.unit), scale.bound(own.risk_upper)
    if own.cap_observed and own.units == 1:
        return Answer(f"One {board.unit} is too few to bound the average {scale.name}.")
    if own.cap_observed and not own.cap:
        return Answer(
            f"{board.chosen.short} made no error on {units}, so nothing shows how large one could "
            f"be. A new {board.unit} has some error about 1 time in {own.units + 1:,} at most."
        )
    over = f"Over {plural(board.unit)} like the {own.units:,} scored"
    if own.order_seed is None and (data.dated or data.cutoffs):
        over += ", on the backtest's dates"
    headline = (
        f"{over}, {_subject(board)} is at most {bound}, with {confidence(board.result.delta)} "
        "confidence."
    )
    if not own.cap_observed and own.cap != scale.largest:
        headline += f" That counts no loss as more than {scale.bound(own.cap)}"
        if own.share_clipped:
            headline += (
                f", but {percent(own.share_clipped)} were larger, and the whole mean is "
                f"{scale.value(own.unclipped_mean)}"
            )
        headline += "."
    if own.too_few_units:
        headline += f" So few {plural(board.unit)} can miss worse ones, which would raise it."
    elif not own.cap_observed and own.risk_upper >= _NEARLY_THE_CAP * own.cap:
        headline += " Almost any model would meet that bound."
    detail = "The bound is on an average, and not on each prediction."
    if scale.value(own.unclipped_mean) != scale.value(board.chosen.error):
        mean = scale.value(own.unclipped_mean)
        detail += f" It counts each {board.unit} equally, which makes the observed figure {mean}."
    if not own.cap_observed:
        detail += f" Even a perfect model would get {scale.bound(own.best_possible)} from {units}."
    return Answer(headline, detail, own.kind, _at_most(board, own.risk_upper))


def assumptions(board: Standings) -> str:
    """State each assumption once: the chosen model's, then those that only others need."""
    own, others = _assumption_clauses(board.bounds.certificate, board), defaultdict(list)
    for row in board.rows:
        for part in _assumption_clauses(row.bounds.certificate, board) if row.bounds else []:
            if part not in own:
                others[part].append(row.short)
    found = [f"The bound assumes: {'; '.join(own)}."] if own else []
    found += [f"For {listed(names)}, the bound assumes: {part}." for part, names in others.items()]
    if board.result.data.origin == "text":
        found.append("The figures mean little if a model has met these texts before.")
    return " ".join(found)


def _assumption_clauses(own: Certificate, board: Standings) -> list[str]:
    text = re.sub(
        r"\b(no|one) (\w+) is", lambda x: f"{x[1]} {board.noun(x[2])} is", own.assumption or ""
    )
    text = text.replace(", as a new one is", ", although a new one is worse")
    parts = (part.removesuffix(".") for part in re.split(r"; |(?<=\.) (?=[A-Z])", text))
    # The certificate's own sentence says which dates it is about.
    return [
        re.sub(r"^(The|That|This|No|A|It|Its)\b", lambda word: word[0].lower(), part)
        for part in parts
        if part and not part.startswith("the bound is read")
    ]


def horizon(board: Standings) -> Answer | None:
    own, scale = board.bounds.horizon, board.scale
    steps, safe, level = own.steps, own.safe, own.tolerance
    word = board.step
    if len(steps) == 1 and (not own.tolerance_given or level == board.result.required_risk):
        return None
    if level is None or own.tolerance_origin == f"the error of {baseline_name(board.chosen.name)}":
        return Answer(
            f"From {word} 1 to {word} {len(steps):,}, {_subject(board)} goes from "
            f"{scale.value(steps[0].rollout)} to {scale.value(steps[-1].rollout)}. Give "
            f"--tolerance to test each {word}.",
            brief=f"{scale.value(steps[0].rollout)} to {scale.value(steps[-1].rollout)}",
        )
    limit = f"your tolerance of {scale.value(level)}"
    if not own.tolerance_given:
        origin = own.tolerance_origin.replace("rollout ", "").replace("predicting", "the baseline")
        if board.result.data.origin == "series":
            origin = origin.replace("the baseline zero", "forecasting the recent mean")
        limit = f"{scale.value(level)}, {origin.replace('units', plural(board.unit))}"
    claim = f"{_subject(board)} is {'shown' if safe else 'not shown'} to be within {limit}"
    if len(steps) == 1:
        headline = f"{capitalised(claim)}{'' if safe else _why_not_shown(board, steps[0])}."
    elif not safe:
        headline = f"At {word} 1, {claim}{_why_not_shown(board, steps[0])}."
    else:
        first = f"The first {safe:,}" if safe > 1 else "The first"
        which = f"{'All' if safe == len(steps) else f'{first} of'} {counted(len(steps), word)}"
        headline = f"For {which.lower()}, {claim}."
        if own.tolerance_given:
            headline = f"{which} {'is' if safe == 1 else 'are'} safe: {claim}."
        if safe < len(steps):
            headline += (
                f" That is not shown for {word} {safe + 1:,}{_why_not_shown(board, steps[safe])}."
            )
    if any(step.rollout > level * (1 + 1e-9) for step in steps[:safe]):
        # Format 1 judged a step by its clipped losses alone.
        headline += (
            f" That counts no loss as more than {scale.bound(board.bounds.certificate.cap)}."
        )
    if safe and _past_only(board):
        headline += " That speaks of the backtest's dates only."
    detail = [
        _more_data_needed(board, wanted)
        for wanted in board.bounds.units_wanted
        if wanted.step is not None
    ]
    if safe == len(steps) > 1:
        detail.append(f"Later {word}s were not tested.")
    brief = f"{safe:,} of {counted(len(steps), word)}" if len(steps) > 1 else "met"
    kind = own.kind if safe else "estimate"
    return Answer(headline, " ".join(filter(None, detail)), kind, brief if safe else "not shown")


def _why_not_shown(board: Standings, step: HorizonStep) -> str:
    """Say why a step did not pass, as the end of a sentence."""
    own, scale = board.bounds.horizon, board.scale
    if step.units == 0:
        return ", which has no predictions"
    following, level = step.next_period or 0, own.tolerance or 0
    facts = [f"observed {scale.value(step.rollout)}"]
    if step.upper > level:
        facts.append(f"bound {scale.bound(step.upper)}")
    elif following > level:
        facts.append(f"this step's bound in the next period {scale.bound(following)}")
    if step.gaps:
        facts.append(f"{counted(step.gaps, 'prediction')} missing")
    elif own.too_few_units and step.rollout <= level:
        facts.append(f"too few {plural(board.unit)}")
    return f" ({', '.join(facts)})"


def _more_data_needed(board: Standings, wanted: UnitsWanted) -> str:
    if wanted.more is None:
        return ""
    more = f"{wanted.more:,} more {board.unit if wanted.more == 1 else plural(board.unit)}"
    goal = f"bring the bound on the average within {board.scale.value(wanted.level)}"
    bounds = board.bounds
    upper = bounds.certificate.risk_upper
    if wanted.step is not None:
        upper = bounds.horizon.steps[wanted.step - 1].upper
    if upper <= wanted.level:
        goal = "be enough to rely on the bound on the average"
    if wanted.step is not None and len(board.bounds.horizon.steps) > 1:
        goal += f" at {board.step} {wanted.step:,}"
    return f"About {more} like these would {goal}."


def requirements(board: Standings) -> Iterator[str]:
    """Yield a sentence for each requirement that is not met, or one to say that all are."""
    result = board.result
    yield from map(sentence, result.unmet)
    asked = {"risk": result.required_risk, "horizon": result.required_horizon}
    flags = [f"--require-{name} {level:g}" for name, level in asked.items() if level is not None]
    if flags and not result.unmet:
        several = result.data.origin == "predictions" and len(result.eligible) > 1
        whom = "every model" if several else board.chosen.short
        yield f"{listed(flags)} {'is' if len(flags) == 1 else 'are'} met by {whom}."
    for wanted in board.bounds.units_wanted:
        if wanted.step is None and wanted.more is not None:
            yield f"{_more_data_needed(board, wanted)[:-1]} for {board.chosen.short}."
