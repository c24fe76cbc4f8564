"""The weights of a language model that fine-tuning changes, as one flat vector."""

import hashlib
import math
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from iclgauge import progress
from iclgauge.checkpoints import Checkpoint, digest
from iclgauge.errors import InputError, missing_extra, out_of_memory
from iclgauge.nets.language.forest import Request
from iclgauge.nets.language.loading import quietly
from iclgauge.nets.language.model import LanguageModel, Likelihoods
from iclgauge.nets.layout import Layout
from iclgauge.progress import silent

T = TypeVar("T")
Method = Literal["none", "lora", "full"]

ADAPTER_WEIGHTS = "adapter_model.safetensors"
# Linear layers that LoRA cannot wrap: Mamba's kernels read the weights of this one directly, and
# Llama 4's router returns a pair.
_NOT_WRAPPED = {
    **dict.fromkeys(("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h"), "out_proj"),
    **dict.fromkeys(("llama4", "llama4_text"), "router"),
}


class Holder(nn.Module):
    """Lets `functional_call` swap the weights for a whole piece of work, not one call."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.held = network

    def forward(self, work: Callable[[], T]) -> T:
        return work()


class TunableWeights:
    """The tunable weights of `model`, to which LoRA adds layers in place. Dropout stays off."""

    def __init__(self, model: LanguageModel, method: Method, rank: int = 8) -> None:
        self.model, self.method, self.rank = model, method, rank
        self._base = dict(model.network.named_parameters())
        model.network.requires_grad_(method == "full")
        self._network = _with_lora(model, rank) if method == "lora" else model.network
        self._network.eval()
        self._holder = Holder(self._network)
        self._weights = {n: w for n, w in self._holder.named_parameters() if w.requires_grad}
        self._network.requires_grad_(False)
        self.layout = Layout({name: tuple(each.shape) for name, each in self._weights.items()})

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the weights as they were loaded, and of the vocabulary."""
        found = hashlib.sha256(repr(sorted(self.model.tokenizer.get_vocab().items())).encode())
        for weights in self._base.values():
            found.update(weights.detach().cpu().contiguous().numpy().data)
        return found.hexdigest()

    def initial(self, seed: int) -> Tensor:
        """Return the parameters that reproduce the pretrained model."""
        if self.method == "none":
            return torch.zeros(0)
        if self.method == "full":
            return self.layout.join(self._weights).detach().cpu()
        theta, generator = torch.zeros(self.layout.size), torch.Generator().manual_seed(seed)
        for name, part in self.layout.split(theta).items():
            if "lora_A" in name:
                bound = 1 / math.sqrt(part.shape[1])
                part.uniform_(-bound, bound, generator=generator)
        return theta

    def run(self, theta: Tensor, work: Callable[[], T]) -> T:
        """Call `work` with the model's weights set to `theta`."""
        if self.method == "none":
            return work()
        weights = self.layout.split(theta.to(self.model.network.device))
        done: T = torch.func.functional_call(self._holder, weights, (work,))
        return done

    def files(self, theta: Tensor) -> dict[str, bytes]:
        """Return the files that peft (an adapter) or transformers (a model) saves, by name."""
        parts = self.layout.split(theta.detach().cpu())
        state = {name.removeprefix("held."): part.clone() for name, part in parts.items()}

        def save(folder: str) -> None:
            if self.method == "lora":
                self._network.save_pretrained(folder, state_dict=state, save_embedding_layers=False)
            else:
                # Buffers are not among the parameters, and a tied weight is saved once.
                tied = dict(self._network.named_parameters(remove_duplicate=False))
                rest = {n: w for n, w in self._network.state_dict().items() if n not in tied}
                self._network.save_pretrained(folder, state_dict=state | rest)
                self.model.tokenizer.save_pretrained(folder)

        return saved_files(save)

    def from_adapter(self, content: bytes) -> Tensor | None:
        """Read an adapter's weights file. Return None if it does not fit this model."""
        stored = safetensors.torch.load(content)
        names = {n: n.removeprefix("held.").replace(".default", "") for n in self.layout.shapes}
        shapes = {names[name]: shape for name, shape in self.layout.shapes.items()}
        if {name: tuple(each.shape) for name, each in stored.items()} != shapes:
            return None
        return self.layout.join({ours: stored[theirs] for ours, theirs in names.items()})


class TunedModel:
    """The language model with parameters `theta`. Its scores are checkpointed."""

    def __init__(self, tuning: TunableWeights, theta: Tensor) -> None:
        self.name, self._tuning, self._theta = tuning.model.name, tuning, theta

    @cached_property
    def _identity(self) -> str:
        return digest([self._tuning.fingerprint, self._theta.cpu().numpy()])

    def score(
        self,
        requests: Sequence[Request],
        *,
        hidden: bool = False,
        advance: progress.Advance = silent,
    ) -> Likelihoods:
        model = self._tuning.model
        checkpoint = Checkpoint(lambda: [self._identity, hidden, *requests])
        if saved := checkpoint.load():
            advance(1)
            parts = {"hidden": None} | {name: torch.tensor(each) for name, each in saved.items()}
            return Likelihoods(**parts, plain_because=model.plain_because)  # type: ignore[arg-type]
        found = self._tuning.run(
            self._theta, lambda: model.score(requests, hidden=hidden, advance=advance)
        )
        tensors = {name: each for name, each in vars(found).items() if isinstance(each, Tensor)}
        checkpoint.offer(lambda: {name: t.cpu().numpy() for name, t in tensors.items()}, final=True)
        return found


def saved_files(save: Callable[[str], object]) -> dict[str, bytes]:
    """Return the files that `save` writes into a folder, by name."""
    try:
        with tempfile.TemporaryDirectory() as folder, quietly():
            save(folder)
            kept = (path for path in Path(folder).iterdir() if path.name != "README.md")
            return {path.name: path.read_bytes() for path in kept if path.is_file()}
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot write the weights in {tempfile.gettempdir()}: {error}. Free some space "
            "there, or set TMPDIR, and give the same command again."
        ) from error


def _with_lora(model: LanguageModel, rank: int) -> Any:
    try:
        import peft
        from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as KNOWN
    except ImportError as error:
        raise missing_extra("LoRA needs", "text", error) from error
    family = model.network.config.model_type
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=KNOWN.get(family, "all-linear"),
        exclude_modules=[_NOT_WRAPPED[family]] if family in _NOT_WRAPPED else None,
        task_type="CAUSAL_LM",
    )
    try:
        with warnings.catch_warnings(), torch.random.fork_rng([]), torch.no_grad():
            # peft notices by itself that GPT-2 stores its weights transposed.
            warnings.filterwarnings("ignore", "fan_in_fan_out")
            wrapped = peft.get_peft_model(model.network, config).eval()
            # peft also wraps layers that then fail when they are called.
            tokens = torch.zeros(1, 2, dtype=torch.long, device=model.network.device)
            model.network(tokens, attention_mask=torch.ones_like(tokens), use_cache=False)
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        if out_of_memory(error):
            raise
        raise InputError(
            f"Cannot add LoRA to {model.name}: {str(error).rstrip('.')}. "
            "Use --tuning full, or --steps 0."
        ) from error
    return wrapped
