"""The situation to be bounded, and which of the theorems' hypotheses it meets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.errors import InputError
from iclgauge.settings.base import flag
from iclgauge.settings.bounds import WEIGHT_NORMS, BoundsSettings
from iclgauge.settings.training import check_batch
from iclgauge.theory.architecture import output_bound_sound

if TYPE_CHECKING:  # Building its record types would slow a question about settings alone.
    from iclgauge.records.audit import AuditResult

_RUN_DECIDES = {
    *("architecture", "width", "layers", "heads", "horizon", "shots", "step_risk", "max_norm"),
    *("optimizer", "samples", "steps", "batch_size", "lr", "alpha", *WEIGHT_NORMS),
}
_NOT_DEF_1_2 = "The architecture's constants describe only the Def. 1-2 transformer."
RELU = "ReLU makes the gradient jump, so no finite gamma exists."
_PINBALL = "It is trained on a pinball loss, not on one smooth loss that is also measured."
_GAUSSIAN = "The task's data is Gaussian, so it can exceed any bound."
_ADAMW = "Theorem 1 is about plain SGD, not Adam or AdamW."
SQUARED_ONLY = "This formula is for squared error, not for cross-entropy."
FRESH = "With --fresh every sample is drawn, so nothing but M bounds beta."
DEPENDENT = "Windows of series are not independent samples."
# A matrix or a data set of zeros still obeys any positive bound, and Assumption 1 needs one.
_TINY = 1e-30


@dataclass(frozen=True, kw_only=True, eq=False)
class RunFacts:
    """What the theorems need to know of a finished audit."""

    result: "AuditResult"
    values: Floats
    """[episode, position, variable]: scaled episodes that the run kept."""
    tokens: bool = False
    """The values are one-hot, and the loss is cross-entropy."""
    gaussian_inputs: bool = False
    gaussian_outputs: bool = False
    """True if they are known to be Gaussian, so that no stated bound can hold."""
    lr: float
    alpha: float
    warm_start: bool
    """Training began from another run's weights, which may have seen the same data."""
    steps_chosen: bool
    """The number of steps could have been cut short after a look at the trained model."""
    architecture: Literal["gpt2", "paper", "patch"] | None = None
    """None for a user's own learner. The fields below matter only for "paper"."""
    width: int = 1
    layers: int = 1
    heads: int = 1
    lags: int = 1
    max_norm: float | None = None
    """What the weights were projected to after each step; None if they were not."""
    norms: Mapping[str, float] = field(default_factory=dict)
    """b_w1, b_w2, b_q, b_k, b_v and b_o of the trained model."""

    @property
    def weighted(self) -> bool:
        return self.result.reweighting is not None and self.result.reweighting.chosen != "uniform"

    @property
    def step_risks(self) -> list[float]:
        """Teacher-forced, unless the model feeds nothing back."""
        steps = self.result.horizon.steps
        return [x.rollout if x.teacher_forced is None else x.teacher_forced for x in steps]


@dataclass(frozen=True, kw_only=True)
class BoundCase:
    """The formulas' inputs. Each `no_*` is None if the hypothesis under it holds, or why not."""

    subject: str
    inputs: dict[str, Any]
    step_risks: list[float]
    rollout_seen: float = 0.0
    """The rollout risk of the episodes that `step_risks` were measured on."""
    has_norms: bool
    """Eq. 7-12 can be evaluated, whether or not they describe the model."""
    data_bounded: bool
    no_constants: str | None
    """M, G and K hold for the trained model."""
    no_ball: str | None
    """They hold for every model that training could have produced."""
    no_training: str | None = None
    """There is a training run, with uniform weights."""
    no_stability: str | None = None
    """A sample that is never drawn cannot change the model."""
    no_gamma: str | None
    """The loss can be smooth."""
    no_sgd: str | None
    no_independence: str | None = None
    no_discrepancy: str | None = None
    no_feedback: str | None = None
    """Fed-back tokens stay where K holds."""
    assumptions: list[str]


def of_settings(settings: BoundsSettings) -> BoundCase:
    s, paper = settings, settings.architecture == "paper"
    check_batch(s.batch_size or 1, s.samples)
    b_p = s.b_p or 1.0
    inputs = {
        **{name: getattr(s, name) or s.max_norm for name in WEIGHT_NORMS},
        **_sizes(s.width, s.layers, s.heads),
        "b_p": b_p,
        "b_c": s.b_c or b_p,
        "horizon": s.horizon,
        "n_examples": s.shots,
        "prompt_len": s.shots * (s.horizon + 1) + 1,
        "n_samples": s.samples,
        "batch_size": s.batch_size or math.isqrt(s.samples),
        "n_steps": s.steps,
        "lr0": s.lr,
        "alpha": s.alpha,
    }
    model = "Def. 1-2 transformer" if paper else "GPT-2"
    assumptions = [
        "Samples are independent and weighted equally, each step draws its batch afresh, and "
        "nothing else about training depends on the data."
    ]
    if paper:
        assumptions.append(
            "The weights are projected to their norm bounds at the start and after every step. "
            f"{_data_bounds(inputs)} Fed-back tokens are projected to that norm too."
        )
    if s.epsilon is None:
        assumptions.append("The target has the same distribution as the samples.")
    return BoundCase(
        subject=_subject(f"{model} {s.width}/{s.layers}/{s.heads} (width/layers/heads)", s, inputs),
        inputs=inputs,
        step_risks=[s.step_risk] * s.horizon,
        has_norms=True,
        data_bounded=(paper and s.loss_max is None) or s.b_p is not None,
        no_constants=None if paper else _NOT_DEF_1_2,
        no_ball=None if paper else _NOT_DEF_1_2,
        no_gamma=RELU if paper else None,
        no_sgd=None if s.optimizer == "sgd" else _ADAMW,
        assumptions=assumptions,
    )


def of_run(settings: BoundsSettings, run: RunFacts) -> BoundCase:
    result, paper = run.result, run.architecture == "paper"
    data, model = result.data, result.model
    assert model is not None
    unbounded = _GAUSSIAN if run.gaussian_inputs else None
    _refuse_contradictions(settings, run)
    if run.tokens:  # They are bounded by construction.
        known = {"b_p": settings.b_p or run.lags**0.5, "b_c": settings.b_c or 1.0}
        settings = settings.model_copy(update=known)
    inputs: dict[str, Any] = {
        **_data_norms(settings, run),
        **({"vocabulary": run.values.shape[2]} if run.tokens else {}),
        "horizon": data.horizon,
        "n_examples": (data.context - 1) // (data.horizon + 1),
        "prompt_len": data.context,
        "n_samples": max(model.samples, 1),
        "batch_size": max(model.batch_size, 1),
        "n_steps": model.steps,
        "lr0": run.lr,
        "alpha": run.alpha,
    }
    no_constants = None if paper else _NOT_DEF_1_2
    no_ball = no_feedback = None
    assumptions = []
    if paper:
        inputs |= _sizes(run.width, run.layers, run.heads)
        inputs |= {name: max(run.norms[name], run.max_norm or _TINY) for name in WEIGHT_NORMS}
        if settings.b_p is None:
            no_constants = (
                "No bound on the data is known. Give --b-p for the constants within one; the "
                f"run's tokens reach {inputs['b_p']:.3g}."
            )
        elif unbounded:
            assumptions.append(
                f"M, G and K are only for tokens of norm up to {inputs['b_p']:g} and targets up "
                f"to {inputs['b_c']:g}, which the task's data can exceed."
            )
        else:
            assumptions.append(_data_bounds(inputs))
        if run.max_norm is None:
            no_ball = (
                "Norms measured after training describe this one model, not those that other "
                "data would give. Train with --max-norm."
            )
        # With lags, a token joins an output to values of the prompt that may fill the bound alone.
        escapes = run.lags > 1 or output_bound_sound(**inputs) > inputs["b_p"] * (1 + 1e-6)
        if data.horizon > 1 and escapes:
            no_feedback = "Fed-back tokens can leave the norm bound within which K holds."
        no_ball, no_feedback = unbounded or no_constants or no_ball, unbounded or no_feedback

    no_training = no_stability = None
    if model.optimizer is None:
        no_training = "The learner was not trained here."
    elif run.weighted:
        no_training = "The training weights were fitted to the data."
    if run.warm_start:
        no_stability = "Training began from a model that may have seen these samples."
    elif run.architecture is None and not settings.untrained:
        no_stability = (
            "Your module may have seen these samples before this run. If not, give --untrained."
        )
    elif model.fresh:
        no_stability = FRESH
    elif run.steps_chosen:
        no_stability = "The number of steps could depend on the data. Train with --steps."
    no_independence = None
    if data.origin != "task":
        no_independence = DEPENDENT
    elif data.assumption:
        no_independence = "The samples are not known to be independent."
    else:
        assumptions.append("The task draws its training episodes independently.")
    if settings.untrained and run.architecture is None:
        assumptions.append("The module's starting weights do not depend on the samples.")
    no_discrepancy = no_independence
    if data.target is not None and settings.epsilon is None:
        no_discrepancy = no_discrepancy or (
            "Training data cannot bound a shift to the target. Give --epsilon to assume one."
        )
    return BoundCase(
        subject=_subject(model.name, model, inputs) if model.optimizer else model.name,
        inputs=inputs,
        step_risks=run.step_risks,
        rollout_seen=float(np.mean([step.rollout for step in result.horizon.steps])),
        has_norms=paper,
        data_bounded=settings.b_p is not None and not unbounded and run.architecture != "patch",
        no_constants=no_constants,
        no_ball=no_ball or no_constants,
        no_training=no_training,
        no_stability=no_training or no_stability,
        no_gamma=RELU if paper else _PINBALL if run.architecture == "patch" else None,
        no_sgd=None if model.optimizer == "sgd" else _ADAMW,
        no_independence=no_independence,
        no_discrepancy=no_discrepancy,
        no_feedback=no_feedback,
        assumptions=assumptions,
    )


def _sizes(width: int, layers: int, heads: int) -> dict[str, int]:
    parameters = layers * (4 * heads + 2) * width**2
    return {"width": width, "n_layers": layers, "n_heads": heads, "n_params": parameters}


def _subject(model: str, training: Any, inputs: Mapping[str, Any]) -> str:
    optimizer = {"sgd": "Algorithm 1", "adam": "Adam"}.get(training.optimizer, "AdamW")
    return (
        f"{model}, trained by {optimizer} for {inputs['n_steps']:,} steps of "
        f"{inputs['batch_size']:,} on {inputs['n_samples']:,} samples"
    )


def _data_bounds(inputs: Mapping[str, Any]) -> str:
    return f"No target's norm can exceed {inputs['b_c']:g}, and no token's {inputs['b_p']:g}."


def _data_norms(settings: BoundsSettings, run: RunFacts) -> dict[str, float]:
    """Return the stated bounds on tokens and targets, or else the largest seen."""
    squares = np.nansum(np.square(run.values.astype(np.float64)), axis=-1)
    padded = np.pad(squares[:, :-1], ((0, 0), (run.lags - 1, 0)))
    tokens = np.lib.stride_tricks.sliding_window_view(padded, run.lags, axis=1).sum(axis=-1)
    seen = {"b_p": tokens.max() ** 0.5, "b_c": squares[:, -run.result.data.horizon :].max() ** 0.5}
    stated = {"b_p": settings.b_p, "b_c": settings.b_c or settings.b_p}
    for name, bound in stated.items():
        _refuse_below(name, bound, seen[name])
    return {name: stated[name] or max(float(seen[name]), _TINY) for name in seen}


def _refuse_contradictions(settings: BoundsSettings, run: RunFacts) -> None:
    if decided := sorted(_RUN_DECIDES & settings.model_fields_set):
        raise InputError(
            f"The run settles {flag(decided[0])}. Leave out the option, or leave out the run to "
            "ask about other settings."
        )
    if settings.untrained and run.warm_start:
        raise InputError("The run began from the model of its --init. Leave out --untrained.")
    if run.gaussian_outputs:
        for name in ("loss_max", "lipschitz", "smoothness"):
            if getattr(settings, name) is not None:
                raise InputError(
                    f"{flag(name)} cannot be a bound here: on the task's Gaussian data the loss "
                    "and its derivatives have none. Give --cap to bound a clipped loss."
                )
    worst_step = max(run.step_risks)
    _refuse_below("loss_max", settings.loss_max, worst_step)
    if run.result.theory:
        seen = run.result.theory.constants
        _refuse_below("loss_max", settings.loss_max, seen.loss_max)
        _refuse_below("lipschitz", settings.lipschitz, seen.gradient_norm)
        _refuse_below("smoothness", settings.smoothness, seen.smoothness)
        _refuse_below("input_lipschitz", settings.input_lipschitz, seen.input_lipschitz)


def _refuse_below(name: str, stated: float | None, seen: float | None) -> None:
    if stated is not None and seen is not None and stated * (1 + 1e-6) < seen:
        raise InputError(
            f"{flag(name)} {stated:g} is no bound: the run already shows {seen:.6g}. "
            "Give a value that cannot be exceeded, or leave the option out."
        )
