import numpy as np
import pytest

import iclgauge

QUICK = {"effort": "quick", "twins": 0, "width": 8, "samples": 200}
WAVES = np.sin(np.arange(60) / 2 + np.arange(60)[:, None])


def test_training_that_spoils_a_model_shows_before_and_after(tmp_path):
    iclgauge.audit(WAVES, out=tmp_path, context=12, horizon=2, steps=80, **QUICK)
    result = iclgauge.audit(WAVES, init=tmp_path, steps=5, lr=1, **QUICK)
    assert result.baselines["untuned"].target_gain.surely_negative
    assert "Keep the starting model" in " ".join(result.advice)
    assert "voids" not in result.certificate.assumption


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_rollout_that_explodes_is_certified_as_unsafe():
    result = iclgauge.audit(WAVES, learner=lambda past: np.exp(9 + past[-1]), context=12, horizon=4)
    assert result.horizon.safe == 0
    assert result.horizon.steps[-1].rollout_clipped == pytest.approx(result.certificate.cap)
    assert result.certificate.unclipped_mean > 1e30


@pytest.mark.parametrize(
    ("options", "words"),
    [({"width": 16384, "layers": 8}, "parameters"), ({"shots": 5000, "samples": 4}, "limit is")],
)
def test_sizes_past_the_limits_are_refused(options, words):
    with pytest.raises(iclgauge.InputError, match=words):
        iclgauge.audit("task:recurrence", target_samples=8, **options)
