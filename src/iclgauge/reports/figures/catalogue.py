"""Which figures an audit's record can support, and their names."""

from matplotlib.axes import Axes

from iclgauge.records.audit import AuditResult
from iclgauge.reports.figures import error, reweighting, shots, stability, theory
from iclgauge.reports.findings import NAMED_GROUPS, feeds_back, modes

MAX_EXAMPLES = 6


def audit_figures(result: AuditResult) -> dict[str, Axes | None]:
    """Every figure that a report can have, by name; None where this record has nothing to draw."""
    twins, weights, checks = result.stability, result.reweighting, result.theory
    curve, screen = result.training, result.influence
    swaps, by_shots = result.demonstration_sensitivity, result.error_by_shots
    examples = result.forecasts.examples if result.forecasts else []
    rolls_out = "rolled out" in modes(result)
    retrained = screen and any(sample.exact is not None for sample in screen.confirmed)
    return {
        "baselines-teacher-forced": error.against_baselines(result, "teacher-forced"),
        "baselines-rollout": error.against_baselines(result, "rolled out") if rolls_out else None,
        "error-by-shots": shots.error_by_shots(by_shots) if by_shots else None,
        "horizon": error.by_step(result.horizon) if feeds_back(result) else None,
        "decomposition": error.decomposition(result),
        **{
            f"example-{index + 1}": error.example(examples[index])
            if index < len(examples)
            else None
            for index in range(MAX_EXAMPLES)
        },
        "training": stability.training_curves(curve) if curve and curve.points else None,
        "beta": stability.beta(twins) if twins.over_steps else None,
        "twin-divergence": stability.divergence(twins) if twins.over_steps else None,
        "gap": stability.gap(twins) if twins.over_steps else None,
        "screen": stability.screen_against_twins(screen) if screen and retrained else None,
        "demonstrations": stability.demonstrations(swaps)
        if swaps and len(swaps.by_position) > 1
        else None,
        "candidates": reweighting.candidate_gains(weights) if len(weights.candidates) > 1 else None,
        "groups": reweighting.largest_moves(weights.groups) if weights.groups else None,
        "groups-all": reweighting.all_moves(weights.groups)
        if len(weights.groups) > NAMED_GROUPS
        else None,
        "gap-terms": theory.gap_terms(checks.gap) if checks else None,
        "rollout-forecast": theory.rollout_forecast(checks.rollout)
        if checks and checks.rollout
        else None,
    }
