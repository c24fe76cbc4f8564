from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reports.example_records import audit, bare_audit, baseline, interval

from iclgauge.reports.alerts import audit_alerts
from iclgauge.reports.answers import QUESTIONS, audit_answers
from iclgauge.reports.wording import number, upper_bound

CLEAN = {
    "baselines.ridge.rollout_gain": interval(0.006, 0.002),
    "certificate.kind": "guarantee",
    "certificate.assumption": None,
    "horizon.kind": "guarantee",
    "horizon.too_few_units": False,
}


def alerts(changes):
    return [alert.headline for alert in audit_alerts(audit(CLEAN | changes))]


def answer(key, changes):
    return audit_answers(audit(CLEAN | changes))[key]


def test_a_clean_audit_has_no_warnings_and_seven_answers_with_their_kinds():
    answers = audit_answers(audit(CLEAN))
    assert alerts({}) == []
    assert list(answers) == list(QUESTIONS)
    assert [key for key in answers if answers[key].kind == "guarantee"] == ["promise", "horizon"]


@pytest.mark.parametrize("field", ["target_gain", "rollout_gain"])
@pytest.mark.parametrize(
    ("gain", "warning"),
    [
        (interval(0.01, 0.009), None),
        (interval(0.01, 0.01), "not clearly ahead of pooled ridge"),
        (interval(-0.01, 0.02), "does better than the model"),
        ({"mean": 5, "low": None, "high": None}, "not clearly ahead of pooled ridge"),
        ({"mean": -5, "low": None, "high": None}, "if not clearly"),
        (interval(-0.01, 0.009), "pooled ridge beats the model"),
    ],
)
def test_nothing_beats_anything_unless_the_paired_interval_excludes_zero(field, gain, warning):
    changes = {f"baselines.ridge.{field}": gain}
    assert ("beats every baseline" in answer("context", changes).headline) == (warning is None)
    if warning:
        [found] = alerts(changes)
        assert warning in found
        assert found.startswith("Rolled out" if field == "rollout_gain" else "Teacher-forced")
    else:
        assert alerts(changes) == []


def test_losing_to_bayes_is_no_warning():
    changes = {"baselines.bayes": baseline("Knows the law", 0.02, 0.1)}
    assert alerts(changes) == []
    assert "Bayes" not in answer("context", changes).detail


def test_learning_from_context_is_claimed_only_if_the_control_is_clearly_worse():
    unclear = {"context_control.gain": interval(0.1, 0.2)}
    assert answer("context", unclear).headline.startswith("Not shown")
    assert answer("context", {}).headline.startswith("Yes")


def test_too_few_units_is_not_called_unsafe_nor_excused_when_the_error_is_high():
    few = {"certificate.units": 3, "horizon.safe": 0, "horizon.too_few_units": True}
    [within] = alerts(few)
    [above] = alerts(few | {"horizon.steps.0.rollout_clipped": 1.0})
    assert "3 held out, 22 needed" in within
    assert 'does not mean "unsafe"' in within
    assert "above the tolerance" in above
    assert "unsafe" not in above
    assert "too few" in answer("horizon", few).headline
    assert "above" in answer("horizon", few | {"horizon.steps.0.rollout_clipped": 1.0}).headline


def test_a_bound_at_the_cap_promises_nothing():
    changes = {"certificate.risk_upper": 2.1}
    [found] = alerts(changes)
    assert "says nothing" in found
    assert "at most" not in answer("promise", changes).headline


def test_the_promise_says_clipped_beside_the_unclipped_mean_and_share():
    assert answer("promise", {}).headline == (
        "Mean clipped error at most 0.335; unclipped mean 0.268, 0.9% clipped."
    )


def test_clipping_is_a_warning_when_common_or_when_it_hides_a_large_mean():
    [common] = alerts({"certificate.share_clipped": 0.2})
    [rare] = alerts({"certificate.share_clipped": 0.001, "certificate.unclipped_mean": 1e30})
    assert "20%" in common
    assert "(1e30) is above the bound" in rare


def test_a_conditional_certificate_names_its_assumption():
    [found] = alerts({"certificate.kind": "conditional", "certificate.assumption": "no drift"})
    assert "no drift" in found


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        (interval(0.005, 0.001), "Yes"),
        (interval(0.005, 0.006), "Unconfirmed"),
        (interval(-0.005, 0.001), "No"),
    ],
)
def test_reweighting_helps_only_if_the_holdout_agrees(gain, verdict):
    changes = {"reweighting.candidates.discrepancy.target_gain": gain}
    assert answer("reweighting", changes).headline.startswith(f"{verdict}:")


def test_shortened_twins_are_labelled():
    assert "shortened" in answer("stability", {}).headline
    assert "shortened" not in answer("stability", {"stability.shortened": False}).headline


def test_what_was_not_measured_has_a_reason_and_no_kind():
    answers = audit_answers(bare_audit())
    assert answers["stability"].headline == "Not measured: the reason for no stability."
    assert answers["stability"].kind is answers["reweighting"].kind is None


@given(st.floats(1e-9, 1e30))
def test_a_bound_is_never_shown_below_its_value(value):
    def read(text):
        return Decimal(text.replace(",", "")) / Decimal(value)

    assert 1 - 1e-11 <= read(upper_bound(value)) <= 1.0101
    assert 0.995 <= read(number(value)) <= 1.0051


def test_a_certain_but_tiny_gain_from_the_context_is_no_plain_yes():
    tiny = {
        "context_control.swapped": interval(0.16, 0.01),
        "context_control.gain": interval(0.002, 0.001),
    }
    assert answer("context", tiny).headline.startswith("Only slightly")


def test_only_the_parts_that_are_negative_are_called_so():
    means = {"training": 0.17, "overfitting": -0.025, "shift": 0.014, "feedback": 0.003}
    parts = {f"decomposition.{name}": interval(mean, 0.001) for name, mean in means.items()}
    found = answer("sources", parts | {"risk.rollout": interval(0.162, 0.01)})
    assert found.headline.endswith("0.17 of 0.162; overfitting is negative.")


def test_a_tolerance_that_any_model_would_meet_is_a_warning():
    zero = {"baselines.zero": baseline("always zero", 1.0, 1.2)}
    assert alerts(zero | {"horizon.tolerance": 1.2}) == []
    [found] = alerts(zero | {"horizon.tolerance": 25})
    assert "tolerance of 25 is far above the error of predicting zero (1.2)" in found
