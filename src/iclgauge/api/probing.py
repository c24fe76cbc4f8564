"""Measured constants of a run's model."""

from pathlib import Path
from typing import Any

from iclgauge import progress
from iclgauge.measure.constants import measure_constants
from iclgauge.models.given import UserLearner
from iclgauge.pipeline import folder
from iclgauge.pipeline.model_files import load_learner, load_probes
from iclgauge.records.probes import Constants
from iclgauge.settings.runs import ProbeSettings


def probe(run: str | Path, *, learner: UserLearner | None = None, **options: Any) -> Constants:
    """Lower estimates of a model's gradient norm, smoothness and input sensitivity.

    Args:
        run: The folder of a finished audit, which keeps the episodes to probe.
        learner: The user's own torch module again, if the run audited one.
        options: `episodes`, `seed` and `device`.
    """
    settings, run = ProbeSettings.checked(options), Path(run)
    episodes = load_probes(run, folder.load_result(run).data)
    model = load_learner(run, learner, settings.device)
    with progress.task("Probing constants", 1):
        return measure_constants(model, episodes, samples=settings.episodes, seed=settings.seed)
