"""A trained model and some sample episodes, as the files of a run."""

from pathlib import Path
from typing import get_args

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError
from torch import Tensor

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes, TrainedOn
from iclgauge.errors import InputError
from iclgauge.nets.network import NumericNetwork, TrainedForecaster
from iclgauge.nets.spec import ModelSpec
from iclgauge.records.data import DataSummary
from iclgauge.run import folder


def weights_bytes(model: TrainedForecaster) -> bytes:
    weights = model.network.layout.split(model.theta.cpu())
    return _saved({name: each.numpy() for name, each in weights.items()})


def weights_from(content: bytes, network: NumericNetwork) -> Tensor:
    weights = arrays_from(content, folder.WEIGHTS)
    if {name: each.shape for name, each in weights.items()} != network.layout.shapes:
        raise InputError(
            f"The run's weights do not fit {network.name}. Give the kind of model that the run "
            "was made with."
        )
    return network.layout.join({name: torch.tensor(each) for name, each in weights.items()})


def load_model(run: Path) -> tuple[ModelSpec, Tensor]:
    """Load the description and parameters of a run's built-in transformer."""
    result = folder.load_result(run)
    if not folder.has_file(run, folder.MODEL):
        raise InputError(
            f"{run} holds no built-in transformer: it audited {result.chosen or 'text'}. "
            "Give a run that was made with --model transformer."
        )
    spec = folder.read_record(run, folder.MODEL, ModelSpec)
    return spec, weights_from(folder.read_file(run, folder.WEIGHTS), spec.build())


def probes_bytes(probes: NumericEpisodes) -> bytes:
    layout = get_args(TrainedOn).index(probes.trained_on), probes.loss_unit
    form = np.array([probes.segment_len or 0, probes.tokens], dtype=np.float64)
    arrays = {"values": probes.values, "centre": probes.centre, "scale": probes.scale}
    return _saved(arrays | {"layout": np.array(layout, dtype=np.float64), "form": form})


def has_labels(probes: bytes) -> bool:
    code = arrays_from(probes, folder.PROBES).get("layout", [0])[0]
    return bool(get_args(TrainedOn)[int(code)] == "every label")


def probes_from(content: bytes, summary: DataSummary) -> NumericEpisodes:
    """Read the validation episodes that a run keeps so that it can be probed without its data."""
    arrays = arrays_from(content, folder.PROBES)
    names = np.arange(len(arrays["values"])).astype(str)
    is_task = summary.origin == "task"
    code, loss_unit = arrays.get("layout", (0, 1.0))
    trained_on = get_args(TrainedOn)[int(code)]
    usual = summary.horizon + 1 if is_task and trained_on != "every value" else 0
    segment_len, tokens = arrays.get("form", (usual, False))
    return NumericEpisodes(
        unit=names,
        group=names,
        label=names,
        time=np.full(len(names), np.nan),
        values=arrays["values"],
        centre=arrays["centre"],
        scale=arrays["scale"],
        prompt_len=arrays["values"].shape[1] - summary.horizon,
        segment_len=int(segment_len) or None,
        reduction="sum" if is_task else "mean",
        loss_unit=float(loss_unit),
        trained_on=trained_on,
        tokens=bool(tokens),
    )


def arrays_from(content: bytes, name: str) -> dict[str, Floats]:
    try:
        return dict(safetensors.numpy.load(content))
    except SafetensorError as error:
        raise folder.damaged(Path(name), str(error)) from error


def _saved(arrays: dict[str, Floats]) -> bytes:
    return safetensors.numpy.save({k: np.asarray(each, order="C") for k, each in arrays.items()})
