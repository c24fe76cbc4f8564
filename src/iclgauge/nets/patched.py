"""GPT-2 on patches of a series, which gives the quantiles of the whole horizon at once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from iclgauge.arrays import Floats
from iclgauge.core.table import DECILES
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.nets.gpt2 import GPT2
from iclgauge.nets.layout import Layout
from iclgauge.nets.network import SCORING, Pass, TrainedForecaster
from iclgauge.nets.patch_inputs import Patches, PatchInputs
from iclgauge.nets.stacked_ops import Dropout, Operations
from iclgauge.nets.taped_ops import Taped

_TRAINED_PATCHES = 8
_MIDDLE = len(DECILES) // 2
# The pinball loss is rounded within this many units of 0, as the screen needs its curvature.
_ROUNDING = 0.05
_ABSENT = 1e4
_FORECAST_AT_ONCE = 2**23


class PatchTransformer(GPT2):
    """Forecasts each variable from its own past, as a mix of simple forecasts plus a correction.

    For each step ahead, the read-out gives the shares of the mix, the correction, the gaps between
    the deciles, and how far the mean lies from the median. It learns from forecasts at the ends of
    several patches of each window.

    Args:
        power: 1 makes the median the point and the absolute error the loss; 2 the mean and the
            squared error.
    """

    feeds_back = False

    def __init__(
        self, patches: Patches, *, power: int, width: int, layers: int, heads: int, dropout: float
    ) -> None:
        super().__init__(
            dim=patches.features,
            positions=patches.count,
            width=width,
            layers=layers,
            heads=heads,
            dropout=dropout,
        )
        self.patches, self.power = patches, power
        self.outputs = (patches.anchors + len(DECILES) + 1) * patches.horizon
        read_out = {"read_out.weight": (width, self.outputs), "read_out.bias": (1, self.outputs)}
        self.layout = Layout(self.layout.shapes | read_out)
        per_token = (
            layers * (16 * width + heads * patches.count) + 4 * patches.seasons * patches.length
        )
        self.per_variable = patches.count * per_token + _TRAINED_PATCHES * self.outputs
        self.name = (
            f"GPT-2 {width}/{layers}/{heads} (width/layers/heads) on patches of the last "
            f"{patches.context:,} values"
        )

    @property
    def identity(self) -> str:
        return f"{self.name}, {self.patches}, power {self.power}"

    def initial(self, seed: int) -> Tensor:
        """Start near the seasonal naive forecast or, without a season, the last value."""
        theta = super().initial(seed)
        weights = self.layout.split(theta)
        weights["read_out.weight"].zero_()
        bias = weights["read_out.bias"].view(-1, self.patches.horizon)
        bias[0], bias[self.patches.anchors + 2 :] = 3.0, -1.0
        return theta

    def working_size(self, episodes: NumericEpisodes) -> int:
        return episodes.dim * self.per_variable

    def quantiles(
        self, theta: Tensor, prompts: Tensor, how: Pass = SCORING
    ) -> tuple[Tensor, Tensor]:
        """Return points [replica, episode, step, variable], and the deciles on a further axis."""
        run = self._operations(theta, how)
        inputs, states = self._states(run, prompts, 1)
        point, deciles = self._forecasts(inputs, run.linear("read_out", states))
        shape = *prompts.shape[:2], prompts.shape[3], -1, self.patches.horizon
        return point.view(shape)[..., 0, :].mT, deciles.view(shape).permute(0, 1, 4, 2, 3)

    def predict(
        self, theta: Tensor, values: Tensor, prompt_len: int, how: Pass = SCORING
    ) -> Tensor:
        return self.quantiles(theta, values[:, :, :prompt_len], how)[0]

    def roll_out(self, theta: Tensor, prompts: Tensor, steps: int) -> Tensor:
        return self.quantiles(theta, prompts)[0][:, :, :steps]

    def features(self, theta: Tensor, values: Tensor, prompt_len: int) -> Tensor:
        """Repeat the final state for every step, averaged over the variables."""
        states = self._states(self._operations(theta, SCORING), values[:, :, :prompt_len], 1)[1]
        states = torch.unflatten(states, 1, (values.shape[1], -1)).mean(dim=2)
        return states.expand(-1, -1, self.patches.horizon, -1)

    def trained(self, theta: Tensor) -> "QuantileForecaster":
        return QuantileForecaster(self, theta)

    def losses(
        self, theta: Tensor, batch: Tensor, episodes: NumericEpisodes, how: Pass = SCORING
    ) -> Tensor:
        start = episodes.prompt_len
        errors = self.predict(theta, batch, start, how) - batch[:, :, start:]
        return errors.abs().pow(self.power).sum(dim=-1) * episodes.loss_factor

    def training_losses(
        self, theta: Tensor, batch: Tensor, episodes: NumericEpisodes, how: Pass = SCORING
    ) -> Tensor:
        run = self._operations(theta, how)
        inputs, states = self._states(run, batch[:, :, : episodes.prompt_len], _TRAINED_PATCHES)
        return self._pinball(inputs, run.linear("read_out", states), batch)[..., None]

    def losses_and_gradient(
        self,
        theta: Tensor,
        batch: Tensor,
        episodes: NumericEpisodes,
        coefficients: Tensor,
        dropout_seeds: Sequence[int] | None,
    ) -> tuple[Tensor, Tensor]:
        gradient = theta.new_empty(theta.shape)
        masks = Dropout(self.dropout, dropout_seeds, theta.device)
        with torch.no_grad():
            run = Taped(self.layout.split(theta), self.layout.split(gradient), self.heads, masks)
            inputs, states = self._states(run, batch[:, :, : episodes.prompt_len], _TRAINED_PATCHES)
            outputs = run.linear("read_out", states).detach().requires_grad_()
            with torch.enable_grad():
                losses = self._pinball(inputs, outputs, batch)
            run.pull_back(torch.autograd.grad(losses, outputs, coefficients)[0])
        return losses.detach(), gradient

    def _states(self, run: Operations, prompts: Tensor, asked: int) -> tuple[PatchInputs, Tensor]:
        """Return the inputs, and the last patches' [replica, episode * variable, patch, width]."""
        asked = min(asked, self.positions)
        inputs = self.patches.read(prompts.mT.flatten(0, 2), asked)
        return inputs, self._hidden(run, inputs.tokens.unflatten(0, (len(prompts), -1)), asked)

    def _forecasts(self, inputs: PatchInputs, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the point and the deciles, each as [sequence, patch, level, step]."""
        outputs = outputs.flatten(0, 1).unflatten(2, (-1, self.patches.horizon))
        outputs, unit = outputs.to(inputs.unit.dtype), inputs.unit[..., None, None]
        logits, correction, skew, gaps = outputs.split([self.patches.anchors, 1, 1, 2 * _MIDDLE], 2)
        shares = (logits + _ABSENT * (inputs.available - 1)).softmax(dim=2)
        median = (shares * inputs.anchors).sum(dim=2, keepdim=True) + unit * correction
        # Positive gaps, summed outward from the median, so that no two deciles cross.
        below, above = (unit * functional.softplus(gaps)).split(_MIDDLE, dim=2)
        deciles = [median - below.cumsum(dim=2).flip(2), median, median + above.cumsum(dim=2)]
        return median if self.power == 1 else median + unit * skew, torch.cat(deciles, dim=2)

    def _pinball(self, inputs: PatchInputs, outputs: Tensor, batch: Tensor) -> Tensor:
        """Return twice the mean pinball loss, plus any squared error of the mean, by episode."""
        point, deciles = self._forecasts(inputs, outputs)
        horizon, length, asked = self.patches.horizon, self.patches.length, point.shape[1]
        truth = batch.mT.flatten(0, 2)
        truth = functional.pad(
            truth, (horizon + (asked - 1) * length - truth.shape[1], 0), value=torch.nan
        )
        truth, unit = truth.unfold(1, horizon, length)[:, :, None], inputs.unit[..., None, None]
        # Until a series has moved, no parameter changes its forecast.
        counts, truth = ~truth.isnan() & (unit > 0), truth.nan_to_num()
        misses, tilts = truth - deciles, 2 * truth.new_tensor(DECILES)[:, None] - 1
        rounding = (_ROUNDING * unit).square().clamp(min=torch.finfo(unit.dtype).tiny ** 0.5)
        losses = ((misses.square() + rounding).sqrt() + tilts * misses).mean(dim=2, keepdim=True)
        if self.power == 2:
            losses = unit * losses + (truth - point).square()
        return (losses * counts).view(*batch.shape[:2], -1).mean(dim=2)


class QuantileForecaster(TrainedForecaster):
    network: PatchTransformer

    @torch.no_grad()
    def quantiles(self, prompts: Floats) -> tuple[Floats, Floats]:
        """Return scaled points [episode, step, variable], and the deciles on a further axis."""
        size = max(1, _FORECAST_AT_ONCE // (prompts.shape[2] * self.network.per_variable))
        batches = torch.from_numpy(prompts).to(self.theta)[None].split(size, dim=1)
        parts = zip(
            *(self.network.quantiles(self.theta[None], each) for each in batches), strict=True
        )
        point, deciles = (torch.cat(each, dim=1)[0].cpu().numpy() for each in parts)
        return point, deciles

    def losses(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        errors = np.abs(self.forecast(episodes).astype(np.float64) - episodes.outputs)
        return np.asarray((errors**self.network.power).sum(axis=-1) * episodes.loss_factor)

    def features(self, episodes: NumericEpisodes) -> tuple[Floats, Floats]:
        features, residuals = super().features(episodes)
        if self.network.power == 1:  # Their squares must be the loss.
            residuals = np.sign(residuals) * np.sqrt(np.abs(residuals) * episodes.loss_factor**0.5)
        return features, residuals
