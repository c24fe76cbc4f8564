"""How many further forecasts each diagnostic may ask of a model, and on which examples."""

import numpy as np

from iclgauge.arrays import Flags, Ints
from iclgauge.core.audit import Audit
from iclgauge.core.protocols import Examples

TOO_FEW = "The holdout has too few forecasts for this diagnostic. Give more --cutoffs."
_SHARE, _FEWEST, _MOST = 0.1, 200, 4000
_FOR_QUICK_MODELS = 2000
_FOR_CONTEXT = 24
_FACTORS = {"quick": 0.5, "standard": 1, "thorough": 4}


def forecasts_for(audit: Audit, model: str, section: str) -> int:
    """Return the section's share of the extra forecasts: a tenth of the holdout's, or 200."""
    assert audit.problem is not None
    data, count = audit.problem.development, len(audit.problem.holdout.queries)
    # However small the audit, a model is called at most four times for each holdout forecast.
    spent = count + 2 * len(data.samples) + (len(data.validation.queries) if data.validation else 0)
    total = min(max(_SHARE * count, _FEWEST), _MOST, max(4 * count - spent, 0))
    can = audit.runners[model].capabilities
    if "stepwise" in can and ("trained" in can or audit.result.models[model].role != "model"):
        total = max(total, _FOR_QUICK_MODELS)
    total *= _FACTORS[audit.problem.settings.effort]
    if audit.result.data.origin != "series":
        return int(total)
    context = int(min(count, total, max(total / 6, _FOR_CONTEXT)))
    if section == "context":
        return context
    weights = {"sensitivity": 2, "history": 2, "shift": 2 * (audit.result.data.target is not None)}
    weights["accumulation"] = int(fed_back_after(audit, model) is not None)
    return int((total - context) * weights[section] / sum(weights.values()))


def fed_back_after(audit: Audit, model: str) -> int | None:
    """Return the steps after which the model reads its own forecasts, if within the horizon."""
    steps = audit.runners[model].predictor.steps_at_once()
    return steps if steps and steps < audit.result.data.horizon else None


def representative(
    audit: Audit, model: str, examples: Examples, count: int, usable: Flags | None = None
) -> Ints:
    """Pick queries that the model has answered, in rising order and always the same ones.

    One is drawn from each slice of the queries in order of loss, so that a small sample has about
    the error of the whole.
    """
    answered = ~np.isnan(audit.predict(model, examples).point).any(axis=(1, 2))
    places = np.flatnonzero(answered if usable is None else answered & usable)
    if count >= len(places):
        return places
    losses = np.bincount(examples.query, audit.losses(model, examples))
    rng, edges = np.random.default_rng(0), np.linspace(0, len(places), count + 1).astype(int)
    order = places[np.lexsort((rng.random(len(places)), losses[places]))]
    return np.sort(order[rng.integers(edges[:-1], edges[1:])])
