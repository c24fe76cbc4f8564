"""Work that a test may skip if it does not judge the result."""

from contextlib import contextmanager

import pytest

from iclgauge.measure.curvature import largest_eigenvalue


@contextmanager
def brief_searches():
    """The searches for the largest Jacobian and eigenvalue, and for a penalty, try less."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("iclgauge.measure.sensitivity._ASCENT_STEPS", 2)
        patch.setitem(largest_eigenvalue.__kwdefaults__, "steps", 3)
        patch.setattr("iclgauge.learners.classical._IN_CONTEXT_PENALTIES", [0.01, 10.0])
        yield
