"""Table 5: measured Lipschitz and smoothness constants against depth, heads and width."""

import math
from collections.abc import Iterator
from functools import partial

import polars as pl

from iclgauge.arrays import Floats
from iclgauge.records.studies import Chart, ChartPanel
from iclgauge.settings.studies import ReproduceSettings, Scale
from iclgauge.studies.cells import Files, Point
from iclgauge.studies.evidence import Claim, estimate, log_slope
from iclgauge.studies.experiments import base
from iclgauge.studies.experiments.base import Experiment
from iclgauge.studies.table import SeedCurves, trace
from iclgauge.theory.architecture import param_lipschitz_printed

# The first value of each is the base.
_AXES: dict[Scale, dict[str, tuple[int, ...]]] = {
    "paper": {
        "layers": tuple(range(12, 97, 12)),
        "heads": (4, 8, 32),
        "width": (1216, 2504, 5712, 11044),
    },
    "quick": {"layers": (2, 4, 8, 16), "heads": (4, 8, 32), "width": (32, 64, 128)},
}
_CONSTANTS = {"gradient_norm": "Lipschitz constant", "smoothness": "smoothness"}
_HORIZON = 2
# The paper's own table has exponents of 0.3 and more.
_SMALLEST_RISE = 0.1


def _points(settings: ReproduceSettings, _files: Files) -> Iterator[Point]:
    axes = _AXES[settings.scale]
    fixed = {"measure": "constants", "steps": 0, "lags": 1, "horizon": _HORIZON, "samples": 32}
    fixed |= {"optimizer": "sgd", "probes": 3, "probe_inputs": False}
    for axis, values in axes.items():
        for value in values:
            size = {name: each[0] for name, each in axes.items()} | {axis: value}
            yield from base.points(
                "task:recurrence", fixed | size, {"axis": axis, **size}, base.seeds(settings)
            )


def _along(table: pl.DataFrame, metric: str, axis: str) -> SeedCurves:
    """Trace the metric over the sizes that fitted in memory."""
    return trace(table, metric, axis, axis=axis).present()


def _claims(table: pl.DataFrame) -> Iterator[Claim]:
    for metric, name in _CONSTANTS.items():
        for axis in ("layers", "heads", "width"):
            found = _along(table, metric, axis)
            yield Claim(
                f"The measured {name} rises with the {axis}",
                f"Exponent over {', '.join(map(str, found.x)) or 'no sizes'}",
                estimate(partial(log_slope, found.x), found),
                above=_SMALLEST_RISE,
            )
    deep = _along(table, "gradient_norm", "layers")
    shape = table.filter(axis="layers").row(0, named=True)

    def share(y: Floats) -> float:
        if len(y) < 2:
            return math.nan
        first, last = (_log10_eq8(deep.x[k], shape["heads"], shape["width"]) for k in (0, -1))
        return math.log10(y[-1] / y[0]) / (last - first)

    yield Claim(
        "It grows with depth as Eq. 8 does, so that the bound is tight",
        "Orders of magnitude gained, as a share of those that Eq. 8 gains at unit norms",
        estimate(share, deep),
        above=0.5,
    )


def _log10_eq8(layers: int, heads: int, width: int) -> float:
    norms = dict.fromkeys(("b_p", "b_c", "b_w1", "b_w2", "b_q", "b_k", "b_v", "b_o"), 1.0)
    bound = param_lipschitz_printed(
        n_layers=layers, n_heads=heads, width=width, n_examples=2, horizon=_HORIZON, **norms
    )
    return float(bound.log10)


def _chart(table: pl.DataFrame) -> Chart:
    rows = [
        [
            ChartPanel(
                title="",
                x_label=axis,
                y_label=label,
                curves=[_along(table, metric, axis).curve("model")],
                log_x=True,
            )
            for axis in ("layers", "heads", "width")
        ]
        for metric, label in _CONSTANTS.items()
    ]
    return Chart(name="table5", rows=rows)


def _departures(scale: Scale) -> list[str]:
    sizes = {
        "paper": "Widths 1218 and 2506 are rounded to 1216 and 2504, which the heads divide.",
        "quick": "The base is 2 layers, 4 heads and width 32, not 12, 4 and 1218. So narrow a "
        "model starts with nearly uniform attention, where the number of heads can hardly matter.",
    }
    return [
        sizes[scale],
        "The paper does not say whether its models were trained, or on what: these are GPT-2 as "
        f"initialised, probed on its i.i.d. task at horizon {_HORIZON}.",
        "The Lipschitz constant is the largest gradient norm in the parameters, and smoothness "
        "the largest Hessian eigenvalue, over a few episodes. Both are lower estimates.",
        "Eq. 8 is for the paper's own transformer, and no theorem extends it to GPT-2.",
    ]


EXPERIMENT = Experiment(_points, _claims, _chart, _departures)
