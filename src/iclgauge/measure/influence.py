"""Which training samples help and harm validation risk: a screen of all, checked by twins."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from scipy.stats import spearmanr
from torch import Tensor

from iclgauge.arrays import Floats, Ints
from iclgauge.measure.risk import episode_losses
from iclgauge.nets.network import E, Network, Trained
from iclgauge.records.stability import Influence, SampleEffect
from iclgauge.stats.intervals import unit_means
from iclgauge.training.reverse import sample_effects
from iclgauge.training.sampling import independent_generator
from iclgauge.training.study import Study

Change = Literal["remove", "replace"]

TRUSTED_AGREEMENT = 0.8
# A random ranking reaches the trusted agreement on 6 random samples 3% of the time.
_FEWEST_RANDOM = 6
_LISTED = 10


@dataclass(frozen=True)
class Screened:
    record: Influence
    effects: Floats
    """The first-order effect of every sample."""


def why_unscreenable(network: Network[E]) -> str | None:
    if not network.has_second_derivatives:
        return f"{network.name} has no second derivatives."
    if network.projects:
        return "The screen does not differentiate through the norm projection."
    return None


def screen(study: Study[E], probes: E, change: Change) -> Floats:
    """Estimate the first-order change in the probes' risk from removing or replacing a sample."""
    return sample_effects(
        study.trainer,
        study.replica,
        lambda theta: risk_gradient(study.network.trained(theta), probes),
        study.replacements if change == "replace" else None,
    )


def exact_effects(study: Study[E], probes: E, change: Change, samples: Ints) -> Floats:
    """Measure the change that `screen` estimates, by retraining once for each of `samples`."""
    twins = [
        replace(study.replica, swaps={int(i): None if change == "remove" else int(j)})
        for i, j in zip(samples, study.replacements[samples], strict=True)
    ]
    risks = np.zeros(len(twins) + 1)

    def record(_step: int, position: int, theta: Tensor) -> None:
        losses = episode_losses(study.network.trained(theta), probes)
        risks[position] = unit_means(losses, probes.unit).mean()

    label = f"Checking the screen with {len(twins)} twins"
    study.trainer.watch(
        [study.replica, *twins], record, [study.recipe.steps], label, {"risks": risks}
    )
    return np.asarray(risks[1:] - risks[0])


def measure_influence(study: Study[E], probes: E, change: Change, confirm: int) -> Screened:
    """Screen every sample, then retrain for `confirm` of them: the extremes and a random few."""
    effects = screen(study, probes, change)
    if not np.isfinite(effects).all():
        # The adjoint overflowed. Zeros fail the agreement check, so the twins rank the samples.
        effects = np.zeros_like(effects)

    order = np.argsort(effects, kind="stable")
    confirm = min(confirm, len(order))
    each_end = max(0, min(confirm // 4, (confirm - _FEWEST_RANDOM) // 2))
    extreme = np.concatenate([order[:each_end], order[len(order) - each_end :]])
    rest = independent_generator(study.replica.seed).permutation(np.setdiff1d(order, extreme))
    # Samples that were never drawn agree trivially, so they go last and do not count.
    rest = rest[np.argsort(effects[rest] == 0, kind="stable")]
    random = rest[: confirm - len(extreme)]
    checked = np.concatenate([extreme, random])
    exact = exact_effects(study, probes, change, checked)

    drawn = effects[checked] != 0
    drawn_at_random = drawn & np.isin(checked, random)
    agreement, agreement_random = (
        rank_agreement(effects[checked][among], exact[among]) for among in (drawn, drawn_at_random)
    )
    # The extremes are easy to get right and dominate a correlation, so the rest must agree too.
    weakest = min(agreement or 0, agreement_random or 0)
    trusted = drawn_at_random.sum() >= _FEWEST_RANDOM and weakest >= TRUSTED_AGREEMENT
    known = dict(zip(checked.tolist(), exact.tolist(), strict=True))

    def described(samples: Ints) -> list[SampleEffect]:
        return [
            SampleEffect(
                index=i,
                group=study.train.group[i],
                label=study.train.label[i],
                screened=effects[i],
                exact=known.get(i),
            )
            for i in samples.tolist()
        ]

    ranked = order if trusted else checked[np.argsort(exact)]
    # Where a twin was trained, its sign overrides the screen's.
    signs = np.sign([known.get(i, effects[i]) for i in ranked.tolist()])
    agreed = signs == np.sign(effects[ranked]) if trusted else True
    record = Influence(
        change=change,
        samples=len(effects),
        steps=study.recipe.steps,
        shortened=study.shortened,
        confirmed=described(checked),
        agreement=agreement,
        agreement_random=agreement_random,
        ranked_by="screen" if trusted else "twins",
        helpful=described(ranked[(signs > 0) & agreed][::-1][:_LISTED]),
        harmful=described(ranked[(signs < 0) & agreed][:_LISTED]),
    )
    return Screened(record, effects)


def rank_agreement(screened: Floats, exact: Floats) -> float | None:
    if len(exact) < 3 or np.ptp(screened) == 0 or np.ptp(exact) == 0:
        return None
    return float(spearmanr(screened, exact).statistic)


@torch.enable_grad()
def risk_gradient(learner: Trained[E], probes: E) -> Tensor:
    """Return the gradient of the mean over units of the teacher-forced loss."""
    _, codes, counts = np.unique(probes.unit, return_inverse=True, return_counts=True)
    shares = torch.from_numpy(1 / (counts[codes] * len(counts))).to(learner.theta.dtype)
    theta = learner.theta[None].clone().requires_grad_()
    batches = learner.batches(probes)
    total = torch.zeros_like(learner.theta)
    for batch, share in zip(batches, shares.split([b.shape[1] for b in batches]), strict=True):
        loss = learner.network.losses(theta, batch, probes)[0].mean(dim=-1) @ share.to(theta.device)
        total += torch.autograd.grad(loss, theta)[0][0]
    return total
