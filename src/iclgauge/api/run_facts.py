"""What the theorems need to know, read from a run folder."""

from pathlib import Path
from typing import Any

import numpy as np

from iclgauge.data.tasks.fingerprint import OWN_CODE
from iclgauge.errors import InputError
from iclgauge.fitting.model_files import load_model, probes_from
from iclgauge.nets.paper import PaperTransformer
from iclgauge.records.audit import AuditResult
from iclgauge.run import folder
from iclgauge.theory.chain import RunFacts

_OF_THE_MODEL = {"architecture", "width", "layers", "heads", "lags", "max_norm"}


def facts_of(run: Path) -> RunFacts:
    result = folder.load_result(run)
    if result.data.origin == "text":
        raise InputError(
            f"{run} audited a language model, and the theorems are for inputs that are numbers. "
            "Its report has Theorem 4's terms, and `iclgauge probe` measures its constants."
        )
    if result.theory is None:
        raise InputError(
            f"The theorems are about a network that is trained, and {run} diagnosed none. Audit "
            "with --model transformer, or with a torch module of your own."
        )
    model: dict[str, Any] = {}
    if folder.has_file(run, folder.MODEL):
        spec, theta = load_model(run)
        model = spec.model_dump(include=_OF_THE_MODEL)
        if isinstance(network := spec.build(), PaperTransformer):
            model["norms"] = network.norms(theta)
    saved = folder.read_json(run, folder.SETTINGS)
    try:
        asked = saved["request"]["settings"]
        # A learner that came trained has no recipe, and no bound reads these then.
        recipe = saved["resolved"]["recipe"] or {"lr": 1.0, "alpha": 1.0}
        training = {
            "lr": recipe["lr"],
            "alpha": recipe["alpha"],
            "warm_start": asked["init"] is not None,
            "steps_chosen": asked["steps"] is None,
        }
    except (KeyError, TypeError) as error:
        raise folder.damaged(run / folder.SETTINGS, f"it lacks {error}") from error
    probes = probes_from(folder.read_file(run, folder.PROBES), result.data)
    built_in = result.data.origin == "task" and OWN_CODE not in result.data.hashes
    data: dict[str, Any] = {
        "values": probes.values,
        "tokens": probes.tokens,
        "gaussian_inputs": built_in or probes.labelled,
        "gaussian_outputs": built_in and not (np.abs(probes.outputs) == 1).all(),
    }
    return RunFacts(result=_in_training_loss(result), **data, **training, **model)


def _in_training_loss(result: AuditResult) -> AuditResult:
    """Put the trained model at the record's top level, in the loss that the theorems are for."""
    assert result.theory is not None
    row = result.theory.in_training_loss or result.models[result.measured_on["theory"]]
    return result.model_copy(
        update={k: getattr(row, k) for k in ("risk", "certificate", "horizon")}
    )
