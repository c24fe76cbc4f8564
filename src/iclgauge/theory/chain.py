"""constants -> beta -> discrepancy -> gap -> rollout: printed, sound and measured."""

import math

from iclgauge.errors import InputError
from iclgauge.records.base import Kind
from iclgauge.records.bounds import BoundsResult, Figure, Inversion, Link, Stage
from iclgauge.records.probes import NOT_FED_BACK
from iclgauge.settings.base import flag
from iclgauge.settings.bounds import BoundsSettings
from iclgauge.stats.bounds import units_needed
from iclgauge.stats.intervals import difference_interval
from iclgauge.theory import columns
from iclgauge.theory.case import BoundCase, RunFacts, of_run, of_settings
from iclgauge.theory.columns import Term
from iclgauge.theory.inversion import invert_gap
from iclgauge.theory.magnitude import Magnitude, format_log10

__all__ = ["RunFacts", "bound_chain"]

_CONSTANTS = ("loss_max", "lipschitz", "smoothness", "input_lipschitz")
_LINKS: dict[str, tuple[Stage, str, str]] = {
    "loss_max": ("constants", "M, loss", "Eq. 7"),
    "lipschitz": ("constants", "G, gradient", "Eq. 8"),
    "smoothness": ("constants", "gamma", "Eq. 9"),
    "input_lipschitz": ("constants", "K, input", "Eq. 12"),
    "loss_range": ("constants", "M once clipped", ""),
    "beta": ("stability", "beta", "Thm 1"),
    "discrepancy": ("discrepancy", "Discrepancy", "Thm 2-3"),
    "overfitting_mean": ("gap", "Overfitting, mean", ""),
    "overfitting_seed_averaged": ("gap", "  seed-averaged", ""),
    "overfitting": ("gap", "  one run", "Thm 4"),
    "gap": ("gap", "Gap", "Thm 4"),
    "rollout": ("rollout", "Rollout", "Thm 5"),
}
# A bound this close to the loss's whole range says as little as one above it.
_VACUOUS_SHARE = 0.99
_LEAST_SHARE = 1e-12

Ceiling = tuple[Magnitude, str]


def bound_chain(settings: BoundsSettings, run: RunFacts | None = None) -> BoundsResult:
    """Evaluate the theorems for the settings, or for a run with what the settings add to it."""
    case = of_run(settings, run) if run else of_settings(settings)
    measured = _measured(run) if run else {}
    seen = {key: figure.value for key, figure in measured.items() if figure.value}
    printed = columns.printed(case, settings, seen)
    constants = columns.sound_constants(case, settings)
    sound = constants | columns.sound_training(case, settings, constants)
    sound["rollout"] = columns.sound_rollout(case, settings, constants["input_lipschitz"])
    if run and run.architecture == "patch":
        printed["rollout"] = sound["rollout"] = Term(objection=NOT_FED_BACK)

    largest_seen = None
    if "loss_max" in seen:
        largest_seen = Magnitude.of(seen["loss_max"]), "the measured M that it was fed"
    links = {}
    for key, (stage, name, place) in _LINKS.items():
        if key == "loss_range" and settings.cap is None:
            continue
        as_printed = as_sound = None
        if stage != "constants":
            # Rollout risk is bounded unclipped.
            sound_range = constants["loss_max" if key == "rollout" else "loss_range"].size
            as_printed = _ceiling(case, printed["loss_max"].size) or largest_seen
            as_sound = _ceiling(case, sound_range)
        links[key] = Link(
            stage=stage,
            name=name,
            place=place,
            printed=_figure(printed[key], "printed", as_printed) if key in printed else None,
            sound=_figure(sound[key], "conditional", as_sound),
            measured=measured.get(key),
        )
    if run:
        certificate = run.result.certificate
        links["certificate"] = Link(
            stage="rollout",
            name="  certified" if certificate.cap_observed else "  clipped, certified",
            place="",
            sound=_figure(
                Term(Magnitude.of(certificate.risk_upper)),
                certificate.kind,
                (Magnitude.of(certificate.cap), "the cap"),
            ),
            measured=_number(certificate.clipped_mean, "estimate"),
        )

    inversions = invert_gap(case, settings, constants, settings.gap) if settings.gap else {}
    if settings.risk:
        cap = settings.cap or (run.result.certificate.cap if run else None)
        inversions["units"] = _units(settings.risk, cap, settings.delta)
    return BoundsResult(
        subject=case.subject,
        delta=settings.delta,
        inputs=case.inputs,
        links=links,
        inversions=inversions,
        assumptions=case.assumptions + _stated(settings, run),
        notes=_notes(case, settings, run),
    )


def _measured(run: RunFacts) -> dict[str, Figure]:
    result, risk = run.result, run.result.risk
    train, source, target = risk.teacher_forced
    largest = {"beta": result.stability.beta_max}
    if result.theory:
        seen = result.theory.constants
        K = seen.input_lipschitz or seen.input_lipschitz_sampled
        constants = seen.loss_max, seen.gradient_norm, seen.smoothness, K
        largest |= zip(_CONSTANTS, constants, strict=True)
    # Twins estimate the mean overfitting only of a full run on independent, equal samples.
    comparable = (
        result.data.origin == "task" and not run.weighted and not result.stability.shortened
    )
    means = {
        "discrepancy": difference_interval(target, source),
        "overfitting_mean": result.stability.expected_gap if comparable else None,
        "overfitting": difference_interval(source, train),
        "gap": difference_interval(target, train),
        "rollout": risk.rollout,
    }
    return {key: _number(x, "estimate") for key, x in largest.items() if x is not None} | {
        key: _number(mean.mean, "estimate").model_copy(update={"low": mean.low, "high": mean.high})
        for key, mean in means.items()
        if mean
    }


def _ceiling(case: BoundCase, loss_range: Magnitude | None) -> Ceiling | None:
    """Return the trivial bound: the loss's range, or the worst loss of a trivial model."""
    options = [] if loss_range is None else [(loss_range, "the loss's whole range")]
    if vocabulary := case.inputs.get("vocabulary"):
        options.append((Magnitude.of(math.log(vocabulary)), "the loss of a uniform guess"))
    elif case.data_bounded:
        clipping = (2 * Magnitude.of(case.inputs["b_c"])) ** 2
        options.append((clipping, "the worst loss of any prediction within the targets' norm"))
    return min(options, key=lambda option: option[0], default=None)


def _figure(term: Term, kind: Kind, ceiling: Ceiling | None) -> Figure:
    reason, vacuous = term.objection, False
    if term.size is None:
        figure = Figure(kind=kind, text="n/a")
    else:
        figure = _number(term.size, kind)
        if ceiling and term.size > ceiling[0] * _VACUOUS_SHARE:
            vacuous = True
            reason = reason or f"It is about {ceiling[0]} or more, which is {ceiling[1]}."
    source = {"formula": term.formula and term.formula.name, "status": term.status}
    marks = {"applies": term.objection is None, "vacuous": vacuous, "reason": reason}
    return figure.model_copy(update=source | marks)


def _number(number: Magnitude | float, kind: Kind) -> Figure:
    size = number if isinstance(number, Magnitude) else Magnitude.of(abs(number))
    value = number.value if isinstance(number, Magnitude) else number
    text = format_log10(size.log10, round_up=kind in ("guarantee", "conditional"))
    return Figure(
        kind=kind,
        text="-" + text if value < 0 else text,
        value=value if abs(size.log10) < 300 or size.log10 == -math.inf else None,
        log10=size.log10 if value >= 0 and math.isfinite(size.log10) else None,
    )


def _units(risk: float, cap: float | None, delta: float) -> Inversion:
    if cap is None or cap <= risk:
        raise InputError(f"--risk {risk:g} needs a --cap above it. Try --cap {4 * risk:g}.")
    if risk / cap < _LEAST_SHARE:
        raise InputError(f"--risk {risk:g} is too far below --cap {cap:g} to count. Raise --risk.")
    units = units_needed(risk, cap, delta)
    return Inversion(
        kind="guarantee",
        goal=risk,
        answer="at least",
        count=units,
        log10=math.log10(units),
        reason=f"That is with losses clipped at {cap:g} and all zero; real losses need more.",
    )


def _stated(settings: BoundsSettings, run: RunFacts | None) -> list[str]:
    names = (*_CONSTANTS, "epsilon", "sup_term")
    given = [flag(name) for name in names if getattr(settings, name) is not None]
    stated = [f"What you gave holds for any training data: {', '.join(given)}."] if given else []
    if settings.weight_distance:
        stated.append("The weights v were fixed before the data was seen.")
    if settings.cap:
        stated.append(
            f"From beta to the gap, the loss is clipped at {settings.cap:g}, a cap fixed before "
            "the data was seen."
        )
    if run and run.result.certificate.assumption:
        stated.append(f"For the certificate: {run.result.certificate.assumption}")
    return stated


def _notes(case: BoundCase, settings: BoundsSettings, run: RunFacts | None) -> list[str]:
    if run is None:
        notes = [
            f"Rollout risk starts from a teacher-forced risk of {settings.step_risk:g} a step."
        ]
        if settings.architecture == "paper":
            notes.append("The paper's experiments train GPT-2 instead: see --architecture gpt2.")
        return notes
    certificate = run.result.certificate
    notes = [
        "Measured constants and beta are the largest values seen, so lower estimates. beta is "
        "a mean over few seeds, and their noise can lift it above a sound bound.",
        NOT_FED_BACK
        if run.architecture == "patch"
        else "Rollout bounds start from the holdout's teacher-forced risks, and hold for it.",
        f"Every figure is in the loss that training lowers. The certificate is at delta "
        f"{certificate.delta:.3g}, for losses up to {certificate.cap:.3g}"
        + (
            ", the worst seen."
            if certificate.cap_observed
            else ". The other figures are unclipped."
        ),
    ]
    if "horizon" in run.result.not_measured:
        notes.append("Nothing is fed back here, so the rollout rows are of the query alone.")
    if run.tokens:
        notes.append("The loss is cross-entropy, so a bound above a uniform guess's is vacuous.")
    if not case.has_norms or run.tokens:
        notes.append("The printed theorems are fed with the measured constants.")
    elif settings.b_p is None:
        notes.append("The printed constants use the largest token and target seen.")
    if case.has_norms and not case.no_constants and run.max_norm is None:
        notes.append("Sound M, G and K hold within the trained model's norms only.")
    if run.result.stability.shortened:
        notes.append("beta was measured on a shortened training.")
    return notes
