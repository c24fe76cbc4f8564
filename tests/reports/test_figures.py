import pytest
from reports.example_records import audit, audit_fields, groups, troubled_audit

from iclgauge.records.audit import AuditResult
from iclgauge.reports.figures import canvas, error, reweighting, stability, theory
from iclgauge.reports.figures.catalogue import audit_figures

pytestmark = pytest.mark.filterwarnings("error")


def test_exploding_values_leave_the_scale_to_the_others():
    result = troubled_audit()
    baselines = error.against_baselines(result, "rolled out")
    assert 2 < baselines.get_xlim()[1] < 3
    assert "1e30" in [text.get_text() for text in baselines.texts]
    assert error.by_step(result.horizon).get_ylim()[1] < 7
    assert stability.training_curves(result.training).get_ylim()[1] < 0.2
    assert error.example(result.forecasts.examples[2]).get_ylim()[1] < 2000
    forecast = theory.rollout_forecast(result.theory.rollout)
    assert forecast.get_yscale() == "log"
    assert forecast.get_ylim()[1] < 1000


def test_a_whisker_crosses_the_models_line_only_when_the_gap_is_unclear():
    result = audit()
    axes = error.against_baselines(result, "rolled out")
    labels = [label.get_text() for label in axes.get_yticklabels()]
    crossing = [
        labels[line.get_ydata()[0]]
        for line in axes.lines
        if min(line.get_xdata()) < result.risk.rollout.mean < max(line.get_xdata())
    ]
    assert crossing == ["Pooled ridge"]


def test_the_certified_band_is_the_simultaneous_one():
    horizon = audit().horizon
    [band] = [one for one in error.by_step(horizon).patches if one.get_label() == "Certified band"]
    assert list(band.get_data().values) == [step.band for step in horizon.steps]


def test_the_waterfall_steps_back_for_a_negative_part_and_ends_at_the_rollout_risk():
    bars = error.decomposition(audit()).patches
    ends = [bar.get_x() + bar.get_width() for bar in bars]
    assert ends == pytest.approx([0.06, 0.074, 0.066, 0.268, 0.268])


def test_many_groups_show_the_largest_moves_each_way():
    found = audit({"reweighting.groups": groups(400)}).reweighting.groups
    moves = sorted((100 * (group.after - group.before) for group in found), reverse=True)
    widths = [bar.get_width() for bar in reweighting.largest_moves(found).patches]
    assert widths == pytest.approx(moves[:6] + moves[-6:])


def test_names_are_not_mathtext_and_never_empty_boxes():
    axes = reweighting.largest_moves(troubled_audit().reweighting.groups)
    assert canvas.to_png(axes).startswith(b"\x89PNG")  # Unbalanced mathtext would raise here.
    labels = [label.get_text() for label in axes.get_yticklabels()]
    assert labels == ["1. $x^{$ <b>", "2. (see table)"]


def scaled(fields, factor):
    if isinstance(fields, dict):
        return {key: scaled(value, factor) for key, value in fields.items()}
    if isinstance(fields, list):
        return [scaled(value, factor) for value in fields]
    return fields * factor if isinstance(fields, float) else fields


@pytest.mark.parametrize("factor", [0, 1e-6, 1e30])
def test_every_figure_has_a_proper_scale_at_any_magnitude(factor):
    result = AuditResult.model_validate(scaled(audit_fields(), factor))
    for axes in filter(None, audit_figures(result).values()):
        for low, high in (axes.get_xlim(), axes.get_ylim()):
            assert 0 < abs(high - low) < 1e35
