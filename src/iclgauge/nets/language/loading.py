"""Loading a model by name or from a folder: safetensors only, and no remote code unless asked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import torch

from iclgauge.errors import InputError, missing_extra, out_of_memory
from iclgauge.nets.language.model import LanguageModel
from iclgauge.settings.text import DEFAULT_MODEL

Place = Callable[[int], str]
"""Chooses a device for weights of so many bytes."""


def load_language_model(
    name: str | Path, *, device: str | Place = "cpu", trust_remote_code: bool = False
) -> LanguageModel:
    """Load a causal language model in float32, in which packing changes no result."""
    try:
        import transformers
        from safetensors import SafetensorError
    except ImportError as error:
        raise missing_extra("Language models need", "text", error) from error
    place = _located(str(name))
    trust = {"trust_remote_code": trust_remote_code}
    try:
        with quietly():
            config = transformers.AutoConfig.from_pretrained(place, **trust)
            if config.is_encoder_decoder:
                raise _not_causal(name)
            if callable(device):
                quantised = getattr(config, "quantization_config", None)
                # The size is known before any weights are downloaded.
                with torch.device("meta"):
                    empty = transformers.AutoModelForCausalLM.from_config(deepcopy(config), **trust)
                device = device((1 if quantised else 4) * empty.num_parameters())
            # By default transformers may download and run kernels in place of the model's layers.
            safe = {"use_safetensors": True, "use_kernels": False}
            network, loading = transformers.AutoModelForCausalLM.from_pretrained(
                place, dtype=torch.float32, output_loading_info=True, **safe, **trust
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(place, **trust)
    except InputError:
        raise
    except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
        if out_of_memory(error):
            raise
        raise _explained(name, Path(place).is_dir(), error) from error

    if missing := sorted(loading["missing_keys"]):
        raise InputError(
            f"--model {name} lacks weights that a language model needs, such as {missing[0]}, so "
            f"its scores would be random. Give a causal language model, such as {DEFAULT_MODEL}."
        )
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise InputError(
            f"--model {name} has no tokenizer. Save one beside it with tokenizer.save_pretrained."
        )
    _fuse_gelu(network)
    with quietly():
        return LanguageModel(network.to(device), tokenizer, str(name))


def _located(name: str) -> str:
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    if name and path.is_dir():
        if not (path / "config.json").is_file():
            raise InputError(
                f"--model {name} is a folder without config.json. Give a folder written by "
                "save_pretrained, or a name on the Hugging Face Hub."
            )
        return str(path)
    if not name or path.is_absolute() or path.is_file() or name[0] == "." or len(path.parts) > 2:
        raise InputError(
            f"--model {name!r} is not a folder. Give a folder, or a name such as {DEFAULT_MODEL}."
        )
    return name


def _explained(name: str | Path, local: bool, error: Exception) -> InputError:
    message = str(error)
    said = message.strip().partition("\n")[0][:300].rstrip(". ")
    if "trust_remote_code" in message:
        return InputError(
            f"--model {name} needs to run Python code of its own. Read that code and, if you "
            "trust it, add --trust-remote-code."
        )
    if "Unrecognized configuration class" in message:
        return _not_causal(name)
    if isinstance(error, OSError) and "safetensors" in message:
        return InputError(
            f"--model {name} has no safetensors weights{'' if local else ' to download'}, and "
            "pickled ones are not loaded, since they can run code. Convert them with "
            "save_pretrained, or give another model."
        )
    if isinstance(error, OSError) and not local:
        return InputError(
            f"Cannot download --model {name}. Check its name and your connection, and that "
            "HF_HUB_OFFLINE is not set; for a gated or private model, run hf auth login. "
            f"Or give a folder that holds the model. ({said}.)"
        )
    return InputError(
        f"Cannot load --model {name}: {said}. Fetch it again, upgrade transformers, or give "
        "another model."
    )


def _not_causal(name: str | Path) -> InputError:
    return InputError(
        f"--model {name} is not a causal language model. Give one such as {DEFAULT_MODEL}."
    )


def _fuse_gelu(network: torch.nn.Module) -> None:
    """Replace GPT-2's activation, which takes eight tensor operations, with torch's one."""
    from transformers.activations import NewGELUActivation

    for name, module in list(network.named_modules()):
        if type(module) is NewGELUActivation:
            network.set_submodule(name, torch.nn.GELU(approximate="tanh"))


@contextmanager
def quietly() -> Iterator[None]:
    """Silence transformers' bars and warnings. Those that matter here are raised as errors."""
    from transformers import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
