"""Chronos-Bolt and Chronos-2 as networks, so that the one training loop can fine-tune them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from iclgauge.arrays import Floats
from iclgauge.data.episodes import NumericEpisodes
from iclgauge.nets.language.tuning import Holder, saved_files
from iclgauge.nets.layout import Layout, Weights
from iclgauge.nets.network import SCORING, Network, Pass, Trained

T = TypeVar("T")

# The rank, scale and layers of Chronos-2's own `fit`.
RANK, _LORA_SCALE = 8, 2.0
_ADAPTED = (
    *(f"self_attention.{part}.weight" for part in "qkvo"),
    "output_patch_embedding.output_layer.weight",
)
# After a flat history any move is 1e5 standard deviations. A quantile loss has the same gradient
# however far off a value is, so this limit changes only the losses that are reported.
_FARTHEST = 100.0
_LARGEST_RESIDUAL = 10.0
_MOST_KEPT = 2**24
"""Beyond this `working_size` in a batch, activations are recomputed in parts rather than kept."""


class ChronosNetwork(Network[NumericEpisodes]):
    """All of Bolt's weights, or LoRA on Chronos-2. `model` is never changed, and has no dropout.

    An episode's variables are `targets` series to forecast and then covariates. NaN marks the time
    before a history, a gap, or a covariate's unknown future.
    """

    has_features = True
    has_second_derivatives = False

    def __init__(self, model: Any, name: str, weights_hash: str, targets: int) -> None:
        self.model = model.eval().requires_grad_(False)
        self.targets, self._hash = targets, weights_hash
        self._base, self._holder = dict(model.named_parameters()), Holder(model)
        self.lora = hasattr(model.chronos_config, "output_patch_size")
        self.name = name + (f", LoRA of rank {RANK}" if self.lora else ", tuned in full")
        shapes = {name: tuple(each.shape) for name, each in self._base.items()}
        self._adapted = [name for name in shapes if name.endswith(_ADAPTED)]
        if self.lora:
            down = {f"{name} A": (RANK, shapes[name][1]) for name in self._adapted}
            shapes = down | {f"{name} B": (shapes[name][0], RANK) for name in self._adapted}
        self.layout = Layout(shapes)

    @property
    def identity(self) -> str:
        return self._hash

    def initial(self, seed: int) -> Tensor:
        """Return the parameters that reproduce the pretrained model."""
        if not self.lora:
            return self.layout.join(self._base).cpu()
        theta, generator = torch.zeros(self.size), torch.Generator().manual_seed(seed)
        parts = self.layout.split(theta)
        for down in (parts[f"{name} A"] for name in self._adapted):
            bound = 1 / math.sqrt(down.shape[1])
            down.uniform_(-bound, bound, generator=generator)
        return theta

    def weights(self, theta: Tensor) -> Weights:
        """Return the model weights that `theta` changes, with LoRA merged in."""
        parts = self.layout.split(theta)
        if not self.lora:
            return parts
        return {
            name: self._base[name].addmm(parts[f"{name} B"], parts[f"{name} A"], alpha=_LORA_SCALE)
            for name in self._adapted
        }

    def run(self, theta: Tensor, work: Callable[[], T]) -> T:
        """Call `work` with the model's weights set to `theta`."""
        weights = {f"held.{name}": each for name, each in self.weights(theta).items()}
        done: T = torch.func.functional_call(self._holder, weights, (work,))
        return done

    def files(self, theta: Tensor) -> dict[str, bytes]:
        """Return the files that `save_pretrained` writes for the whole model, by name."""
        state = {
            name: each.cpu().clone() for name, each in (self._base | self.weights(theta)).items()
        }
        return saved_files(lambda folder: self.model.save_pretrained(folder, state_dict=state))

    def working_size(self, episodes: NumericEpisodes) -> int:
        patches = 2 + episodes.values.shape[1] // self.model.chronos_config.input_patch_size
        return int(
            episodes.dim * patches * self.model.config.d_model * self.model.config.num_layers
        )

    def encode(self, episodes: NumericEpisodes, like: Tensor) -> Tensor:
        return torch.as_tensor(episodes.values, dtype=like.dtype, device=like.device)

    def losses(
        self, theta: Tensor, batch: Tensor, episodes: NumericEpisodes, how: Pass = SCORING
    ) -> Tensor:
        """Return twice the mean quantile loss, in the units in which Chronos was trained."""

        def of_part(parameters: Tensor, values: Tensor) -> Tensor:
            misses = self.run(parameters, lambda: self.misses(values, episodes.prompt_len))
            levels = self.model.quantiles[:, None]
            return 2 * torch.maximum(levels * misses, (levels - 1) * misses).mean(dim=(1, 2))

        parts = batch[0].split(max(1, _MOST_KEPT // self.working_size(episodes)))
        recompute = len(parts) > 1 and torch.is_grad_enabled()
        run = partial(checkpoint, of_part, use_reentrant=False) if recompute else of_part
        parameters = theta.squeeze(0)
        return torch.cat([run(parameters, part) for part in parts])[None]

    def misses(self, values: Tensor, prompt_len: int) -> Tensor:
        """Return [episode, target, level, step] truth minus quantile, in Chronos's scale."""
        count, _, variables = values.shape
        rows = values.mT.flatten(0, 1)
        begins = int(rows.isfinite().any(dim=0).int().argmax())
        context, future = rows[:, begins:prompt_len], rows[:, prompt_len:]
        more = {}
        if self.lora:
            place = torch.arange(len(rows), device=rows.device)
            hidden = (place % variables < self.targets)[:, None]
            more = {
                "group_ids": place // variables,
                "future_covariates": future.masked_fill(hidden, math.nan),
                "num_output_patches": -(
                    -future.shape[1] // self.model.chronos_config.output_patch_size
                ),
            }
        quantiles = self.model(context, **more).quantile_preds[..., : future.shape[1]]
        scaling = self.model.instance_norm(context)[1]
        truth = self.model.instance_norm(future, scaling)[0].clamp(-_FARTHEST, _FARTHEST)
        scaled = self.model.instance_norm(quantiles.flatten(1), scaling)[0].view(quantiles.shape)
        misses: Tensor = (truth[:, None] - scaled).masked_fill(truth[:, None].isnan(), 0.0)
        return misses.view(count, variables, *misses.shape[1:])[:, : self.targets]

    def trained(self, theta: Tensor) -> "TrainedChronos":
        return TrainedChronos(self, theta)


class TrainedChronos(Trained[NumericEpisodes]):
    network: ChronosNetwork

    @torch.no_grad()
    def losses(self, episodes: NumericEpisodes, *, rollout: bool = False) -> Floats:
        """Ignore `rollout`, since the model predicts every step at once."""
        parts = (self.network.losses(self.theta[None], b, episodes) for b in self.batches(episodes))
        return torch.cat(list(parts), dim=1)[0].cpu().double().numpy()

    @torch.no_grad()
    def features(self, episodes: NumericEpisodes) -> tuple[Floats, Floats]:
        """Return the output block's input and the median's residuals, by episode and target."""
        network, read = self.network, list[Tensor]()
        middle = int((network.model.quantiles - 0.5).abs().argmin())
        head = network.model.output_patch_embedding
        with head.register_forward_pre_hook(lambda _, given: read.append(given[0].mean(dim=1))):
            misses = network.run(
                self.theta,
                lambda: [
                    network.misses(batch[0], episodes.prompt_len)[:, :, middle]
                    for batch in self.batches(episodes)
                ],
            )
        features = torch.cat(read).unflatten(0, (len(episodes), -1))[:, : network.targets]
        residuals = torch.cat(misses).clamp(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        return features.cpu().numpy(), residuals.cpu().numpy() / np.sqrt(episodes.horizon)
