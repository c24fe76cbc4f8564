"""The paper's experiments. Each is a grid, its chart, and the rules for its verdicts."""

from collections.abc import Sequence

from iclgauge.errors import InputError
from iclgauge.settings.studies import ReproduceSettings
from iclgauge.studies.experiments import drift, fig2, fig4, fig5, stability, table4, table5
from iclgauge.studies.experiments.base import Experiment

EXPERIMENTS: dict[str, Experiment] = {
    "fig2": fig2.EXPERIMENT,
    "fig4": fig4.EXPERIMENT,
    "fig5": fig5.EXPERIMENT,
    "table4": table4.EXPERIMENT,
    "table5": table5.EXPERIMENT,
    "stability": stability.EXPERIMENT,
    "drift": drift.EXPERIMENT,
}


def select_experiments(
    names: Sequence[str], settings: ReproduceSettings
) -> tuple[list[str], dict[str, str]]:
    """Return the experiments to run, and why any is left out."""
    for name in names:
        if name not in EXPERIMENTS:
            raise InputError(
                f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}."
            )
    if names or settings.data is not None:
        return list(dict.fromkeys(names or EXPERIMENTS)), {}
    return [name for name in EXPERIMENTS if name != "table4"], {"table4": table4.NEEDS_DATA}
