"""Measured constants of a run's model."""

from pathlib import Path
from typing import Any

from iclgauge.api.saved_models import RunModels
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import as_rows
from iclgauge.errors import InputError
from iclgauge.fitting.model_files import probes_from
from iclgauge.learners.episodic import EpisodePredictor
from iclgauge.learners.language import LocalModel
from iclgauge.measure.constants import measure_constants
from iclgauge.records.frozen_prompt import ProbeRows
from iclgauge.records.probes import Constants
from iclgauge.run import folder
from iclgauge.settings.runs import ProbeSettings


def probe(run: str | Path, *, learner: Any = None, **options: Any) -> Constants:
    """Lower estimates of a model's gradient norm, smoothness and input sensitivity.

    Args:
        run: The folder of a finished audit, which keeps the episodes to probe.
        learner: The user's own torch module again, if the run audited one.
        options: `episodes`, `seed`, `device` and `trust_remote_code`.
    """
    settings, run = ProbeSettings.checked(options), Path(run).expanduser()
    result = folder.load_result(run)
    models = RunModels(
        run, result, learner, device=settings.device, trust_code=settings.trust_remote_code
    )
    found = models[models.at_top].predictor if models.at_top else None
    if isinstance(found, LocalModel) and folder.has_file(run, folder.PROBE_ROWS):
        rows = as_rows(folder.read_record(run, folder.PROBE_ROWS, ProbeRows).rows)
        model, prompted = (
            found.network.trained(found.theta),
            TextEpisodes.of(rows).with_demonstrations(found.shown),
        )
        return measure_constants(
            model, prompted, samples=settings.episodes or 4, seed=settings.seed
        )
    if not isinstance(found, EpisodePredictor):
        raise InputError(
            f"{run} holds no network that was trained here, so there is nothing to probe. Audit "
            "with --model transformer, or with a torch module of your own."
        )
    probes = probes_from(folder.read_file(run, folder.PROBES), result.data)
    samples = settings.episodes or 64
    return measure_constants(found.model, probes, samples=samples, seed=settings.seed)
