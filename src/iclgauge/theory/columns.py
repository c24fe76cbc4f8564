"""The chain of bounds, worked through once as printed and once soundly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from iclgauge.records.bounds import Status
from iclgauge.settings.bounds import BoundsSettings
from iclgauge.theory import architecture, generalisation, rollout, stability
from iclgauge.theory.case import SQUARED_ONLY, BoundCase
from iclgauge.theory.formula import Formula
from iclgauge.theory.magnitude import Magnitude

_REFUTED = (
    "The holdout's rollout risk is above what this K allows: K is too small, or the learner "
    "does not roll out one step at a time."
)


@dataclass(frozen=True)
class Term:
    """A value, or why there is none. A printed value that does not apply has both."""

    size: Magnitude | None = None
    formula: Formula | None = None
    objection: str | None = None
    status: Status | None = None
    """The worst status of its formula and of the formulas of its inputs."""


def _evaluate(
    formula: Formula, inputs: Mapping[str, Any], *objections: str | None, **terms: Term
) -> Term:
    """Evaluate the formula, unless there is an objection or one of its terms has no value."""
    absent = (term.objection for term in terms.values() if term.size is None)
    if objection := next(filter(None, (*objections, *absent)), None):
        return Term(None, formula, objection)
    size = formula(**{**inputs, **{name: term.size for name, term in terms.items()}})
    statuses = [formula.status, *(term.status for term in terms.values() if term.status)]
    return Term(size, formula, status=max(statuses, key=("valid", "unproved", "invalid").index))


def _least(*terms: Term) -> Term:
    """Take the least bound. They are fixed before the data is seen, so delta is not split."""
    sized = [(term.size, term) for term in terms if term.size is not None]
    return min(sized, key=lambda pair: pair[0])[1] if sized else terms[0]


def _given(value: float | None, otherwise: Term) -> Term:
    return otherwise if value is None else Term(Magnitude.of(value))


def _uniform_weights(inputs: Mapping[str, Any], delta: float) -> dict[str, Any]:
    return {**inputs, "q_l2": Magnitude.of(inputs["n_samples"]) ** -0.5, "delta": delta}


def printed(
    case: BoundCase, settings: BoundsSettings, measured: Mapping[str, float]
) -> dict[str, Term]:
    """Evaluate the chain as printed, from `measured` where Eq. 7-12 have no inputs."""
    inputs = _uniform_weights(case.inputs, settings.delta)
    unfit = _not_squared(case) if case.has_norms else case.no_constants
    terms, used = {}, {}
    for name, formula in (
        ("loss_max", architecture.loss_max_printed),
        ("lipschitz", architecture.param_lipschitz_printed),
        ("smoothness", architecture.smoothness_printed),
        ("input_lipschitz", architecture.last_token_lipschitz_printed),
    ):
        derived = replace(_evaluate(formula, inputs, unfit), objection=unfit or case.no_constants)
        terms[name] = _given(getattr(settings, name), derived)
        used[name] = terms[name] if terms[name].size else _given(measured.get(name), derived)
    M, G, gamma, K = used.values()

    constant_step = None if inputs["alpha"] else "Theorem 1 divides by alpha, which is 0."
    beta = _evaluate(
        stability.beta_eq4_printed,
        inputs,
        case.no_training,
        constant_step,
        loss_max=M,
        lipschitz=G,
        smoothness=gamma,
    )
    if settings.epsilon is None:
        disc = _evaluate(generalisation.disc_iid_printed, inputs, beta=beta)
    else:
        radius = _evaluate(architecture.output_bound_sound, inputs, unfit)
        disc = _evaluate(
            generalisation.disc_shift_printed,
            inputs | _shift(settings),
            loss_max=M,
            input_lipschitz=K,
            output_radius=Term(max(radius.size, Magnitude.of(inputs["b_c"])))
            if radius.size
            else radius,
        )
    overfitting = _evaluate(generalisation.gap_printed, inputs, beta=beta, loss_max=M)
    gap = _plus(overfitting, disc)
    fed_back = _evaluate(
        rollout.rollout_printed,
        {"step_risks": case.step_risks},
        _not_squared(case),
        input_lipschitz=K,
    )

    def doubted(term: Term, *objections: str | None) -> Term:
        return replace(term, objection=next(filter(None, (term.objection, *objections)), None))

    unstable = (M.objection, G.objection, case.no_stability, case.no_gamma, case.no_sgd)
    shifted = (M.objection, K.objection) if settings.epsilon is not None else unstable
    return terms | {
        "smoothness": doubted(terms["smoothness"], case.no_gamma),
        "beta": doubted(beta, *unstable),
        "discrepancy": doubted(disc, case.no_discrepancy, *shifted),
        "overfitting": doubted(overfitting, *unstable),
        "gap": doubted(gap, case.no_discrepancy, *unstable),
        "rollout": doubted(fed_back, K.objection),
    }


def sound_constants(case: BoundCase, settings: BoundsSettings) -> dict[str, Term]:
    """Bound the trained model's constants, and `loss_range`: the M that later bounds use."""

    def constant(formula: Formula, given: float | None, objection: str | None) -> Term:
        return _given(given, _evaluate(formula, case.inputs, objection))

    s, M = settings, architecture.loss_max_sound
    throughout = constant(M, s.loss_max, case.no_ball)
    if throughout.size is None:
        throughout = Term(objection=f"{throughout.objection} Give --cap to bound a clipped loss.")
    unknown = Term(objection=case.no_gamma or "No gamma is known for this model.")
    return {
        "loss_max": constant(M, s.loss_max, case.no_constants),
        "lipschitz": constant(architecture.param_lipschitz_sound, s.lipschitz, case.no_constants),
        "smoothness": unknown if case.no_gamma else _given(s.smoothness, unknown),
        "input_lipschitz": constant(
            architecture.input_lipschitz_sound, s.input_lipschitz, case.no_constants
        ),
        "loss_range": _least(throughout, _given(s.cap, throughout)),
    }


def sound_training(
    case: BoundCase, settings: BoundsSettings, constants: Mapping[str, Term], **changed: int
) -> dict[str, Term]:
    """Evaluate the sound bounds from beta to the gap. `changed` overrides the case's inputs."""
    # Under a shift two events must hold together, one for each part of the gap.
    delta = settings.delta / (2 if settings.weight_distance else 1)
    inputs = _uniform_weights(case.inputs | changed, delta)
    M, gamma = constants["loss_range"], constants["smoothness"]
    G = (
        constants["lipschitz"]
        if settings.lipschitz or not case.no_ball
        else Term(objection=case.no_ball)
    )
    radius = _evaluate(architecture.param_radius_sound, inputs, case.no_ball)
    ball = {"loss_max": M, "lipschitz": G, "param_radius": radius}

    beta = _least(
        _evaluate(stability.beta_hit_sound, inputs, case.no_stability, loss_max=M),
        _evaluate(
            stability.beta_sound,
            inputs,
            case.no_stability,
            case.no_sgd,
            loss_max=M,
            lipschitz=G,
            smoothness=gamma,
        ),
    )
    if case.no_discrepancy:
        disc = Term(objection=case.no_discrepancy)
    elif settings.weight_distance:
        shift = inputs | _shift(settings)
        disc = _evaluate(generalisation.disc_shift_sound, shift, case.no_training, **ball)
    elif settings.epsilon is not None and case.no_training:
        disc = Term(objection=case.no_training)
    else:
        disc = Term(Magnitude.of(settings.epsilon or 0))

    dependent = case.no_independence
    overfitting = _least(
        _evaluate(generalisation.gap_single_run_sound, inputs, dependent, loss_max=M, beta=beta),
        # U(q) holds under dependence too, but for conditional risks, which no run measures.
        _evaluate(generalisation.gap_uniform_sound, inputs, dependent, case.no_training, **ball),
    )
    return {
        "beta": beta,
        "discrepancy": disc,
        "overfitting_mean": Term(objection=dependent) if dependent else beta,
        "overfitting_seed_averaged": _evaluate(
            generalisation.gap_seed_averaged_sound, inputs, dependent, loss_max=M, beta=beta
        ),
        "overfitting": overfitting,
        "gap": _plus(overfitting, disc),
    }


def sound_rollout(case: BoundCase, settings: BoundsSettings, K: Term) -> Term:
    escapes = None if settings.input_lipschitz else case.no_feedback
    risks = {"step_risks": case.step_risks}
    objections = _not_squared(case), K.objection, escapes
    bound = _evaluate(rollout.rollout_joint_sound, risks, *objections, input_lipschitz=K)
    # The bound is exact for sample means, so a holdout above it disproves a hypothesis.
    if bound.size is not None and bound.size * (1 + 1e-4) < case.rollout_seen:
        return Term(None, bound.formula, _REFUTED)
    return bound


def _not_squared(case: BoundCase) -> str | None:
    return SQUARED_ONLY if "vocabulary" in case.inputs else None


def _shift(settings: BoundsSettings) -> dict[str, Any]:
    s = settings
    return {"epsilon": s.epsilon, "sup_term": s.sup_term or 0.0, "qv_l2": s.weight_distance}


def _plus(overfitting: Term, disc: Term) -> Term:
    if overfitting.size is None or disc.size is None:
        return Term(None, overfitting.formula, overfitting.objection or disc.objection)
    return replace(overfitting, size=overfitting.size + disc.size)
