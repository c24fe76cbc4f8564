"""Work that a test may skip if it does not judge the result."""

from contextlib import contextmanager

import pytest

from iclgauge.measure.curvature import largest_eigenvalue


@contextmanager
def brief_searches(*, every_penalty=False):
    """Shorten the searches for the largest Jacobian and eigenvalue, and ridge_in_context's grid."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("iclgauge.measure.sensitivity._ASCENT_STEPS", 2)
        patch.setitem(largest_eigenvalue.__kwdefaults__, "steps", 3)
        if not every_penalty:
            patch.setattr("iclgauge.learners.classical._IN_CONTEXT_PENALTIES", [0.01, 10.0])
        yield
