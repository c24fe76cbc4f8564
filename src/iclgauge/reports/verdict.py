"""Which model to use, how sure that is, and what a reader must know before acting on it."""

from collections.abc import Iterator

from iclgauge.core.protocols import Answer
from iclgauge.reports.standings import Pair, Standings
from iclgauge.reports.wording import confidence, ends, listed, percent, sentence, shortened
from iclgauge.words import counted, plural

_LAX = 3  # Warn of a tolerance that is this many times the error of the baseline zero.


def choice(board: Standings) -> Answer:
    """Say which model to use, with the evidence as the detail. It opens every summary."""
    leader, chosen = board.leader, board.chosen
    others = [row for row in board.rivals if row is not leader]
    if not others:
        return _only_model(board)
    use = f"Use {'the baseline ' * (leader.role == 'baseline')}{leader.short}"
    if leader.role == "baseline" and leader.name == "zero" and board.result.data.origin == "series":
        use += " (the mean of the latest values)"
    notes = []
    if chosen is not leader:
        notes.append(f"The figures below are for {chosen.short}.")
        if leader.bounds and board.result.data.origin == "series":
            notes.append(f"To forecast with the leader, give predict --model {leader.short}.")
        if leader.bounds and board.result.data.origin == "text":
            notes.append(f"To use the leader, give predict --model {leader.short}.")
    if above := [row.short for row in board.rivals[: board.rivals.index(leader)]]:
        notes.insert(0, f"Missing predictions rule out {listed(above)}.")
    below = board.rivals[len(above) + 1 :]
    if not below:
        return Answer(f"{use}: every other model has missing predictions.", " ".join(notes))

    # The rival is the model that the user named if that lost, or else the closest one in doubt.
    in_doubt = [row for row in below if not ((own := board.pair(leader, row)) and own.shown)]
    rival = chosen if chosen in below else (in_doubt or below)[0]
    pair, opening = board.pair(leader, rival), "Its"
    assert pair is not None
    if pair.lead and not pair.lead.mean:
        headline = f"{use}, or {rival.short}: their {board.scale.name} is the same."
    elif len(below) > 1 and not (above or in_doubt):
        headline = f"{use}: its lead over every other model is unlikely to be chance."
        opening = f"Against {rival.short}, its"
    elif pair.shown:
        headline = f"{use}: its lead over {rival.short} is unlikely to be chance."
    elif leader.incomplete:
        headline = f"{use} for now: its missing predictions could undo its lead over {rival.short}."
    elif periods := pair.too_few_periods:
        opening = "On those dates, its"
        headline = (
            f"{use} for now: it led {rival.short} over {counted(periods, 'period')}, which is too "
            "early to tell."
        )
        if periods < (board.result.data.cutoffs or 0):
            notes.insert(0, "Cutoffs that overlap count as one period.")
    else:
        headline = f"{use} for now: its lead over {rival.short} could be chance."
    return Answer(headline, " ".join([_evidence(board, pair, opening), *notes]))


def _only_model(board: Standings) -> Answer:
    row, scale, certificate = board.leader, board.scale, board.bounds.certificate
    headline = f"The {scale.name} of {row.short} is {scale.value(row.error)}"
    mean, detail = board.bounds.risk.rollout, "There is no other model to compare it with."
    if mean.low is None or mean.low == mean.high:
        return Answer(f"{headline}.", detail)
    exact = "exact " * (certificate.method == "Clopper-Pearson")
    span = f"{exact}95% interval {ends(mean, scale.value)}"
    if scale.value(mean.mean) == scale.value(row.error):
        return Answer(f"{headline} ({span}).", detail)
    equally = f"With each {board.unit} counting equally, it is {scale.value(mean.mean)} ({span})."
    return Answer(f"{headline}.", f"{equally} {detail}")


def _evidence(board: Standings, pair: Pair, opening: str) -> str:
    scale, found = board.scale, pair.comparison
    if pair.lead is None:  # Format 1's certify kept no differences.
        limit = scale.bound(board.bounds.certificate.cap)
        return f"They were compared with no loss counted as more than {limit}."
    gap = scale.gap(pair.lead, board.result.delta if found else 0.05)
    text = f"{opening} {scale.name} {'is lower' if pair.lead.mean else 'differs'} by {gap}"
    if found is None:
        return f"{text}."
    units = counted(board.bounds.certificate.units, board.unit)
    text += f", with a win rate of {percent(found.win_rate)} over {units}"
    text += " (ties count half)." if scale.largest == 1 else "."
    if not pair.shown and found.more_needed:
        what = "period" if found.periods is not None else board.noun(found.across)
        more = f"{found.more_needed:,} more {what if found.more_needed == 1 else plural(what)}"
        text += f" If the lead is real, about {more} would show it."
    return text


def method_note(board: Standings) -> str:
    """Say how the differences' intervals and the win rates were computed."""
    if not (pairs := board.result.comparisons):
        return ""
    sample = counted(pairs[0].units, board.noun(pairs[0].across))
    together = f", for all {len(pairs):,} pairs of models together" * (len(pairs) > 1)
    return (
        f"Differences are paired, with intervals across {sample} at "
        f"{confidence(board.result.delta)}{together}. A win rate is the share of "
        f"{plural(board.unit)} on which the model has the lower error, and a tie counts half."
    )


def distance_to_floor(board: Standings) -> Answer | None:
    floor = next((row for row in board.rows if row.role == "floor"), None)
    pair = floor and board.pair(floor, board.chosen)
    if not (floor and pair and pair.lead):
        return None
    scale, delta = board.scale, board.result.delta if board.result.comparisons else 0.05
    return Answer(
        f"The Bayes predictor, which knows the task's law, scores {scale.value(floor.error)}. The "
        f"distance of {board.chosen.short} from it is {scale.gap(pair.lead, delta)}."
    )


def warnings(board: Standings) -> Iterator[str]:
    result, scale = board.result, board.scale
    for name, why in result.failures.items():
        yield f"{shortened(name, 48)} failed, and is left out. {sentence(shortened(why, 240))}"
    if gaps := [f"{row.failed:,} of {row.short}" for row in board.rows if row.failed]:
        certificate = board.bounds.certificate
        worth, size = "that model's worst error", scale.bound(certificate.cap)
        if not certificate.cap_observed:
            worth = f"the largest error, {size}"
            if certificate.cap != scale.largest:
                worth = f"your limit of {size}, or a rival's larger error, and may have been worse"
        yield f"Predictions are missing: {listed(gaps)}. Each counts as {worth}."
    data = result.data
    if data.origin == "predictions" and data.rows_dropped:
        yield f"No figure covers the {counted(data.rows_dropped, 'row')} left out of the table."
    horizon, zero = board.bounds.horizon, result.baselines.get("zero")
    if zero and horizon.tolerance_given and 0 < _LAX * zero.rollout.mean < (horizon.tolerance or 0):
        yield (
            f"The tolerance of {scale.value(horizon.tolerance)} asks very little, as even the "
            f"baseline zero scores {scale.value(zero.rollout.mean)}. It is read as a {scale.name}."
        )
