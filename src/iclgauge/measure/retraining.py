"""The stage that retrains: twins, the all-sample screen, and swapped demonstrations."""

from dataclasses import dataclass, field
from typing import Any

from iclgauge.arrays import Floats
from iclgauge.data.episodes import Episodes
from iclgauge.errors import DivergenceError, first_line, out_of_memory
from iclgauge.measure.detail import FINE, Detail
from iclgauge.measure.influence import measure_influence, why_unscreenable
from iclgauge.measure.risk import demonstration_sensitivity, worst_fitted
from iclgauge.measure.twins import measure_stability
from iclgauge.nets.learner import EpisodeModel
from iclgauge.nets.network import E
from iclgauge.records.stability import DemonstrationSensitivity, Influence, SampleLoss, Stability
from iclgauge.run.layout import SAMPLES
from iclgauge.run.tables import samples_csv
from iclgauge.settings.audit import StabilitySettings
from iclgauge.training.study import Study


@dataclass
class Retrained:
    stability: Stability = field(default_factory=Stability)
    influence: Influence | None = None
    worst_fitted: list[SampleLoss] = field(default_factory=list)
    sensitivity: DemonstrationSensitivity | None = None
    screened: tuple[Episodes, Floats] | None = None
    """The samples that were screened, and the effect of each."""
    not_measured: dict[str, str] = field(default_factory=dict)

    @property
    def findings(self) -> dict[str, Any]:
        """The results, as fields of an audit's or the stability command's record."""
        return {
            "stability": self.stability,
            "influence": self.influence,
            "worst_fitted": self.worst_fitted,
            "demonstration_sensitivity": self.sensitivity,
        }

    @property
    def files(self) -> dict[str, bytes]:
        """Every screened sample's effect, for the run folder, if the screen ran."""
        if not (self.screened and self.influence):
            return {}
        return {SAMPLES: samples_csv(*self.screened, self.influence.ranked_by == "screen")}


def retrain(
    learner: EpisodeModel[E],
    study: Study[E] | None,
    validation: E,
    settings: StabilitySettings,
    most_steps: int,
    detail: Detail = FINE,
) -> Retrained:
    found = Retrained()
    if validation.shots:
        found.sensitivity = demonstration_sensitivity(
            learner, validation.at_most(detail.sensitivity_episodes)
        )
    else:
        found.not_measured["demonstration_sensitivity"] = "The prompts have no demonstrations."

    if study is not None:
        found.worst_fitted = worst_fitted(learner, study.train)

    twins = settings.budget.twins if settings.twins is None else settings.twins
    if study is None or not study.recipe.steps or not twins:
        why = "--twins 0 skips it." if not twins else "The learner was not trained here."
        found.not_measured |= {"stability": why, "influence": why}
        return found

    study = study.within(most_steps)
    seeds = settings.twin_seeds or settings.budget.twin_seeds
    found.stability = measure_stability(study, validation, twins=twins, seeds=seeds, detail=detail)
    if settings.screen == "off":
        found.not_measured["influence"] = "--screen off skips it."
    elif obstacle := why_unscreenable(study.network):
        found.not_measured["influence"] = obstacle
    else:
        confirm = max(twins, detail.fewest_confirmed)
        probes = validation.at_most(detail.screen_probes)
        try:
            screened = measure_influence(study, probes, settings.screen, confirm)
        except RuntimeError as error:
            # Training has worked, so what fails here is the second derivative of some operation.
            if isinstance(error, DivergenceError) or out_of_memory(error):
                raise
            why = f"The screen needs second derivatives, and {study.network.name} has none"
            found.not_measured["influence"] = f"{why} ({first_line(error)})."
        else:
            found.influence, found.screened = screened.record, (study.train, screened.effects)
    return found
