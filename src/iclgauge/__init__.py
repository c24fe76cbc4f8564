"""Measure how far an in-context learner can be trusted on data unlike its training data.

The names below, and `iclgauge.theory.FORMULAS`, are the public interface. Each is imported on
first use, so that importing the package does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from iclgauge import theory as theory
    from iclgauge.api.auditing import audit as audit
    from iclgauge.api.auditing import demo as demo
    from iclgauge.api.calculating import bounds as bounds
    from iclgauge.api.certifying import certify as certify
    from iclgauge.api.predicting import predict as predict
    from iclgauge.api.probing import probe as probe
    from iclgauge.api.reporting import report as report
    from iclgauge.api.reproducing import reproduce as reproduce
    from iclgauge.api.retraining import stability as stability
    from iclgauge.api.sample_weights import sample_weights as sample_weights
    from iclgauge.api.scoring import score as score
    from iclgauge.api.sweeping import sweep as sweep
    from iclgauge.api.weighting import weights as weights
    from iclgauge.data.episodes import NumericEpisodes as NumericEpisodes
    from iclgauge.data.tasks.base import Task as Task
    from iclgauge.errors import DivergenceError as DivergenceError
    from iclgauge.errors import InputError as InputError
    from iclgauge.models.learner import Forecaster as Forecaster
    from iclgauge.records.audit import AuditResult as AuditResult
    from iclgauge.records.certification import CertifyResult as CertifyResult

_HOMES = {
    "audit": "api.auditing",
    "demo": "api.auditing",
    "bounds": "api.calculating",
    "certify": "api.certifying",
    "predict": "api.predicting",
    "probe": "api.probing",
    "report": "api.reporting",
    "reproduce": "api.reproducing",
    "stability": "api.retraining",
    "sample_weights": "api.sample_weights",
    "score": "api.scoring",
    "sweep": "api.sweeping",
    "weights": "api.weighting",
    "AuditResult": "records.audit",
    "CertifyResult": "records.certification",
    "Forecaster": "models.learner",
    "NumericEpisodes": "data.episodes",
    "Task": "data.tasks.base",
    "DivergenceError": "errors",
    "InputError": "errors",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "theory":
            return import_module("iclgauge.theory")
        if name not in _HOMES:
            raise AttributeError(f"module 'iclgauge' has no attribute {name!r}")
        return getattr(import_module(f"iclgauge.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
