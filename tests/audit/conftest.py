import pytest

from iclgauge.training.loop import Trainer


@pytest.fixture
def steps(monkeypatch):
    """A list that grows with each step of any training."""
    taken, step = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *given: taken.append(1) or step(*given))
    return taken
