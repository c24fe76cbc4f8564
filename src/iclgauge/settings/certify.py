"""Settings of the `certify` command."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from iclgauge.settings.base import as_list
from iclgauge.settings.data import ReadSettings

Metric = Literal["squared", "absolute", "zero-one"]


class CertifySettings(ReadSettings):
    unit: str | None = None
    """Column that names what is independent, such as a series or a customer. Without one, every
    row is assumed to be independent of the others."""
    step: str | None = None
    """Column of steps ahead, from 1. Not needed with ds and cutoff."""
    actual: str | None = None
    """Column of true values or labels."""
    predicted: list[str] = Field(default_factory=list)
    """Column of a model's predictions. Repeat it, or use commas, for several models."""
    loss: list[str] = Field(default_factory=list)
    """Column of a model's losses, instead of --actual and --predicted. Repeats."""
    metric: Metric | None = None
    """The loss. By default squared for numbers, and zero-one for text."""
    horizon: int | None = Field(None, ge=1)
    """Certify steps up to this one only. By default, all that the table has."""
    tolerance: float | None = Field(None, gt=0)
    """The largest acceptable mean loss at a step, in the data's own units. For squared error
    this is an MSE, not an RMSE: give 25 for an RMSE of 5."""
    cap: float | None = Field(None, gt=0)
    """Where each loss is clipped, on the scale of --tolerance. If either is left out, 20% of
    the units are set aside to choose it, unless the metric is zero-one."""
    delta: float = Field(0.05, gt=0, lt=1)
    """The chance that a certificate is wrong. Several models share it."""
    require_horizon: int | None = Field(None, ge=1)
    """Exit with status 3 unless every model has this many certified steps."""
    require_risk: float | None = Field(None, gt=0)
    """Exit with status 3 unless every model's bound is at most this, on the scale of
    --tolerance."""
    seed: int = Field(0, ge=0)
    """Seed of the units set aside, and of the order in which the bound meets the rest."""

    _one_or_many = field_validator("predicted", "loss", mode="before")(as_list)

    @model_validator(mode="after")
    def _losses_or_predictions(self) -> Self:
        if self.loss and (self.actual or self.predicted):
            raise ValueError("Give either --loss, or --actual and --predicted, not both.")
        return self
