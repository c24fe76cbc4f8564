"""GPT-2 with a linear read-in and read-out, computed for many replicas at once."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.nets.layout import Layout
from iclgauge.nets.network import SCORING, LocalLoss, NumericNetwork, Pass, TrainedForecaster
from iclgauge.nets.stacked_ops import Dropout, KeyValueCache, Operations
from iclgauge.nets.subspace import restricted
from iclgauge.nets.taped_ops import Taped
from iclgauge.nets.tokens import as_values, lagged

# A cached step computes one token per episode, so it needs many episodes to hide call overhead.
_ROLLED_OUT_AT_ONCE = 2**24


class GPT2(NumericNetwork):
    """The blocks of Hugging Face's `GPT2Model`, under its weight names.

    Args:
        dim: Variables per value.
        positions: Most tokens in a sequence.
        lags: Values in each token.
        skip: Leading values that get no token of their own and appear only as lags.
        predicts_change: Add the read-out to the latest value.
        labels: Read out one number, the label of the latest input.
        dropout: Rate on the embeddings and on both branches of each block.
    """

    stacks = True
    has_features = True

    def __init__(
        self,
        *,
        dim: int,
        positions: int,
        width: int,
        layers: int,
        heads: int,
        lags: int = 1,
        skip: int = 0,
        predicts_change: bool = False,
        labels: bool = False,
        dropout: float = 0.0,
    ) -> None:
        if width % heads:
            raise InputError(
                f"--width {width} must be a multiple of --heads {heads}. "
                f"Try --width {-(-width // heads) * heads}."
            )
        self.positions, self.width, self.layers, self.heads = positions, width, layers, heads
        self.lags, self.skip, self.predicts_change = lags, skip, predicts_change
        self.dropout, self.has_dropout = dropout, dropout > 0
        held = "1 value" if lags == 1 else f"{lags} values"
        self.name = f"GPT-2 {width}/{layers}/{heads} (width/layers/heads), {held} a token"

        maps = {"read_in": (dim * lags, width)}
        for layer in range(layers):
            maps |= {
                f"h.{layer}.ln_1": (1, width),
                f"h.{layer}.attn.c_attn": (width, 3 * width),
                f"h.{layer}.attn.c_proj": (width, width),
                f"h.{layer}.ln_2": (1, width),
                f"h.{layer}.mlp.c_fc": (width, 4 * width),
                f"h.{layer}.mlp.c_proj": (4 * width, width),
            }
        maps |= {"ln_f": (1, width), "read_out": (width, 1 if labels else dim)}
        shapes = {"wpe.weight": (positions, width)}
        for name, shape in maps.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": (1, shape[1])}
        self.layout = Layout(shapes)

    def initial(self, seed: int) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        theta = torch.zeros(self.size)
        for name, weight in self.layout.split(theta).items():
            if name.endswith("bias"):
                continue
            if "ln_" in name:
                weight.fill_(1)
            elif name.startswith("read_in"):
                bound = weight.shape[0] ** -0.5
                weight.uniform_(-bound, bound, generator=generator)
            else:
                # GPT-2 shrinks the maps that write into the residual stream.
                shrink = (2 * self.layers) ** -0.5 if "c_proj" in name else 1
                weight.normal_(0, 0.02 * shrink, generator=generator)
        return theta

    def working_size(self, episodes: NumericEpisodes) -> int:
        tokens = episodes.values.shape[1] - self.skip
        per_token = 16 * self.width + self.heads * tokens
        return int(tokens * (self.layers * per_token + episodes.dim * self.lags))

    def predict(
        self, theta: Tensor, values: Tensor, prompt_len: int, how: Pass = SCORING
    ) -> Tensor:
        outputs = values.shape[2] - prompt_len
        predicted = self._successors(self._operations(theta, how), values[:, :, :-1], outputs)
        return as_values(predicted, values.shape[3])

    def features(self, theta: Tensor, values: Tensor, prompt_len: int) -> Tensor:
        outputs = values.shape[2] - prompt_len
        return self._hidden(self._operations(theta, SCORING), values[:, :, :-1], outputs)

    def roll_out(self, theta: Tensor, prompts: Tensor, steps: int) -> Tensor:
        run, values = self._operations(theta, SCORING), prompts
        run.cache = KeyValueCache(prompts.shape[2] - self.skip + steps - 1)
        for _ in range(steps):
            values = torch.cat([values, self._successors(run, values, 1)], dim=2)
        return values[:, :, prompts.shape[2] :]

    def trained(self, theta: Tensor) -> TrainedForecaster:
        return _CachedForecaster(self, theta)

    def local_loss(self, theta: Tensor, batch: Tensor, episode: NumericEpisodes) -> LocalLoss:
        whole = super().local_loss(theta, batch, episode)
        return restricted(partial(whole.at, theta), self.layout.split(theta))

    def losses_and_gradient(
        self,
        theta: Tensor,
        batch: Tensor,
        episodes: NumericEpisodes,
        coefficients: Tensor,
        dropout_seeds: Sequence[int] | None,
    ) -> tuple[Tensor, Tensor]:
        """Return [replica, episode] losses, and the gradient of their weighted sum.

        This equals autograd on `training_losses`, and is quicker on a CPU.
        """
        gradient = theta.new_empty(theta.shape)
        masks = Dropout(self.dropout, dropout_seeds, theta.device)
        wanted = episodes.trained_positions
        factor = episodes.loss_factor / batch[:, :, wanted].shape[2]
        with torch.inference_mode():
            run = Taped(self.layout.split(theta), self.layout.split(gradient), self.heads, masks)
            predicted = self._successors(run, batch[:, :, :-1], batch.shape[2] - wanted.start)
            errors = predicted - batch[:, :, wanted.start :, : predicted.shape[3]]
            if episodes.labelled:
                errors[:, :, 1::2] = 0  # an input is not predicted
            run.pull_back(errors * (2 * factor * coefficients)[:, :, None, None])
        return errors.square().sum(dim=(2, 3)) * factor, gradient

    def _operations(self, theta: Tensor, how: Pass) -> Operations:
        masks = Dropout(self.dropout, how.dropout_seeds, theta.device)
        fused = not how.twice_differentiable
        return how.operations(self.layout.split(theta), self.heads, masks, fused)

    def _successors(self, run: Operations, values: Tensor, outputs: int) -> Tensor:
        """Predict the value after each of the last `outputs` values."""
        output = run.linear("read_out", self._hidden(run, values, outputs))
        return output + values[:, :, -outputs:] if self.predicts_change else output

    def _hidden(self, run: Operations, values: Tensor, outputs: int) -> Tensor:
        """Return the final [replica, episode, output, width] states of the last tokens."""
        past = run.cache.length if run.cache else 0
        tokens = lagged(values, self.lags, self.skip + past)
        length = tokens.shape[2]
        if past + length > self.positions:
            raise InputError(
                f"The model holds {self.positions} tokens, but these episodes need "
                f"{past + length}. Use the --context and --horizon that it was trained with."
            )
        rows = run.dropout(run.embed(tokens, past))
        for layer in range(self.layers):
            # Nothing reads the last block's result at the other positions.
            asked = outputs if layer == self.layers - 1 else length
            rows = run.residual(rows, partial(_attention, run, f"h.{layer}", asked))
            rows = run.residual(rows, partial(_feed_forward, run, f"h.{layer}"))
        if run.cache:
            run.cache.length += length
        return run.norm("ln_f", rows)


class _CachedForecaster(TrainedForecaster):
    @torch.inference_mode()
    def forecast(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        if not rollout or episodes.labelled or episodes.tokens:
            return super().forecast(episodes, rollout=rollout)
        size = max(1, _ROLLED_OUT_AT_ONCE // self.network.working_size(episodes))
        prompts = self.network.encode(episodes, self.theta)[None, :, : episodes.prompt_len]
        parts = (
            self.network.roll_out(self.theta[None], part, episodes.horizon)
            for part in prompts.split(size, dim=1)
        )
        return np.concatenate([part[0].cpu().numpy() for part in parts])


def _attention(run: Operations, block: str, asked: int, rows: Tensor) -> Tensor:
    mixed = run.linear(f"{block}.attn.c_attn", run.norm(f"{block}.ln_1", rows))
    return run.linear(f"{block}.attn.c_proj", run.attend(block, mixed, asked))


def _feed_forward(run: Operations, block: str, rows: Tensor) -> Tensor:
    inner = run.linear(f"{block}.mlp.c_fc", run.norm(f"{block}.ln_2", rows))
    return run.linear(f"{block}.mlp.c_proj", run.gelu(inner))
