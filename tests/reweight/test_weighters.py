from dataclasses import replace

import numpy as np
import pytest
from head_samples import draw

from iclgauge.errors import InputError
from iclgauge.measure.heads import HeadInputs
from iclgauge.reweight.eq5 import Eq5
from iclgauge.reweight.rivals import Classifier, Recency, Uniform
from iclgauge.reweight.weighting import SourceAndTarget


def shift_of(source, target, **options):
    n, m = len(source), len(target)
    return SourceAndTarget(
        source, target, np.arange(n), n + np.arange(m), np.arange(float(n)), **options
    )


def awkward_shifts():
    rng = np.random.default_rng(0)
    plain = draw(rng, 40)
    flat = HeadInputs(np.full((40, 2, 3), 0.1), np.zeros((40, 2, 2)))
    return {
        "no overlap": shift_of(plain, draw(rng, 20, mean=50)),
        "one target episode": shift_of(plain, draw(rng, 1)),
        "one source episode": shift_of(draw(rng, 1), plain),
        "constant, with no error": shift_of(flat, flat),
        "one enormous loss": shift_of(draw(rng, 40, noise=[1e8] + [1] * 39), plain),
        "more features than rows": shift_of(*(draw(rng, 6, features=30) for _ in range(2))),
        "one group": shift_of(plain, draw(rng, 20, mean=1), ties=np.zeros(40, dtype=int)),
    }


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", awkward_shifts())
@pytest.mark.parametrize("weighter", [Uniform(), Eq5(), Classifier(), Recency()], ids=repr)
def test_weights_are_always_usable(weighter, case):
    shift = awkward_shifts()[case]
    result = weighter(shift)
    assert result.q.shape == (len(shift.source),)
    assert result.q.min() >= 0
    assert result.q.sum() == pytest.approx(1)
    assert result.effective_size >= 0.4999 * len(shift.source)
    assert result.solve is None or result.solve.converged


@pytest.mark.parametrize("weighter", [Eq5(), Classifier(), Recency()], ids=repr)
def test_tied_episodes_share_a_weight(weighter):
    rng = np.random.default_rng(1)
    group = np.repeat([0, 1, 2], [50, 30, 40])
    q = weighter(shift_of(draw(rng, 120, mean=group), draw(rng, 60, mean=2), ties=group)).q
    levels = [np.unique(q[group == k]).item() for k in range(3)]
    assert levels[0] <= levels[1] < levels[2]


def test_classifier_odds_follow_the_true_density_ratio():
    rng = np.random.default_rng(2)
    shape = {"steps": 1, "features": 1}
    source, target = draw(rng, 3000, **shape), draw(rng, 3000, mean=0.7, **shape)
    ratio = np.exp(0.7 * source.features.ravel())
    q = Classifier(0.1)(shift_of(source, target)).q
    assert np.abs(q - ratio / ratio.sum()).sum() < 0.1
    assert Classifier(0.9)(shift_of(source, target)).effective_size == pytest.approx(2700)


def test_recency_is_geometric_in_time_and_needs_times():
    rng = np.random.default_rng(3)
    shift = shift_of(draw(rng, 100), draw(rng, 5))
    result = Recency(0.3)(replace(shift, times=1.7e9 + shift.times))
    growth = result.q[1:] / result.q[:-1]
    assert growth[0] > 1
    np.testing.assert_allclose(growth, growth[0])
    assert result.effective_size == pytest.approx(30)
    with pytest.raises(InputError, match="needs a time"):
        Recency()(replace(shift, times=np.full(100, np.nan)))
