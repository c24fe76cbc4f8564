"""The situation that `bounds` evaluates the theorems for."""

import re
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from iclgauge.settings.base import Settings

WEIGHT_NORMS = ("b_w1", "b_w2", "b_q", "b_k", "b_v", "b_o")
_SCIENTIFIC = re.compile(r"[0-9]+(\.[0-9]+)?e\+?[0-9]{1,3}")


class BoundsSettings(Settings):
    """The defaults are the sizes of the paper's largest experiment, on the model it analyses."""

    architecture: Literal["gpt2", "paper"] = "paper"
    """The paper's Def. 1-2 transformer, or GPT-2, to which its constants do not apply."""
    width: int = Field(256, ge=1)
    """Size of a token's state. The paper does not state its own."""
    layers: int = Field(12, ge=1, le=1000)
    """Transformer blocks."""
    heads: int = Field(8, ge=1)
    """Attention heads in each block."""
    horizon: int = Field(9, ge=1, le=1000)
    """Outputs in an episode."""
    shots: int = Field(2, ge=0)
    """Demonstrations in a prompt."""

    optimizer: Literal["adamw", "sgd"] = "sgd"
    """AdamW, or the paper's Algorithm 1."""
    samples: int = Field(1600, ge=1)
    """Training episodes, N. 1e6 is read as a million."""
    steps: int = Field(200, ge=0, le=10**9)
    """Training steps, Q."""
    batch_size: int | None = Field(None, ge=1)
    """Episodes per step: the square root of --samples by default."""
    lr: float = Field(1.0, gt=0)
    """Algorithm 1's first step size."""
    alpha: float = Field(1.0, ge=0)
    """Algorithm 1's step size at step t is lr / t^alpha."""

    max_norm: float = Field(1.0, gt=0)
    """Spectral norm that every weight matrix is kept within, unless it has a bound of its own."""
    b_w1: float | None = Field(None, gt=0)
    """Bound on the first feed-forward matrix."""
    b_w2: float | None = Field(None, gt=0)
    """Bound on the second feed-forward matrix."""
    b_q: float | None = Field(None, gt=0)
    """Bound on the query matrices."""
    b_k: float | None = Field(None, gt=0)
    """Bound on the key matrices."""
    b_v: float | None = Field(None, gt=0)
    """Bound on the value matrices."""
    b_o: float | None = Field(None, gt=0)
    """Bound on the attention's output matrices."""
    b_p: float | None = Field(None, gt=0)
    """Norm that no token can exceed, lags included: 1 by default, and unknown for a run."""
    b_c: float | None = Field(None, gt=0)
    """Norm that no target can exceed: that of --b-p by default."""

    loss_max: float | None = Field(None, gt=0)
    """M, a bound on the loss that you vouch for, in place of the architecture's."""
    lipschitz: float | None = Field(None, gt=0)
    """G, likewise: the loss's Lipschitz constant in the parameters."""
    smoothness: float | None = Field(None, gt=0)
    """gamma, likewise: the Lipschitz constant of the loss's gradient."""
    input_lipschitz: float | None = Field(None, gt=0)
    """K, likewise: a prediction's Lipschitz constant in its context."""
    cap: float | None = Field(None, gt=0)
    """Bound the loss clipped at this value, which gives any model an M."""
    untrained: bool = False
    """Vouch that the run's own torch module started from weights that saw none of its samples."""
    step_risk: float = Field(0.1, ge=0)
    """Teacher-forced risk at every step, from which rollout risk is bounded."""

    epsilon: float | None = Field(None, ge=0)
    """Declares a shift: how far target risk can exceed source risk under the best weights v."""
    weight_distance: float = Field(0.0, ge=0, le=1)
    """Euclidean distance from the uniform training weights to v."""
    sup_term: float | None = Field(None, ge=0)
    """Theorem 3's supremum: the most that weighting by v raises any model's training risk."""

    delta: float = Field(0.05, gt=0, lt=1)
    """Probability that a bound is wrong."""
    gap: float | None = Field(None, gt=0)
    """Find the samples, steps and batch size at which a sound bound reaches this gap."""
    risk: float | None = Field(None, gt=0)
    """Find the held-out units needed to certify this risk, clipped at --cap."""

    @field_validator("samples", "steps", "batch_size", mode="before")
    @classmethod
    def _read_powers_of_ten(cls, count: Any) -> Any:
        """Accept counts such as 2e50, which sound bounds need."""
        if isinstance(count, str | float) and _SCIENTIFIC.fullmatch(str(count)):
            return f"{Decimal(str(count)):f}"
        return count

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.weight_distance and (self.epsilon is None or self.sup_term is None):
            raise ValueError("--weight-distance needs --epsilon and --sup-term as well.")
        if self.sup_term and not self.weight_distance:
            raise ValueError("--sup-term is 0 unless v differs from q: give --weight-distance.")
        return self
