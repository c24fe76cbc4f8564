"""Between a language model and its files: `prompt.json`, and the weights that it names."""

import hashlib
import tempfile
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from iclgauge.data.text import Template
from iclgauge.data.text.chat import Chat
from iclgauge.data.text.splitting import TextData
from iclgauge.errors import InputError
from iclgauge.nets.language import load_language_model
from iclgauge.nets.language.chat import Form, form_for, prompter_for
from iclgauge.nets.language.completing import AnswerNetwork
from iclgauge.nets.language.labelling import LabelNetwork
from iclgauge.nets.language.loading import Place
from iclgauge.nets.language.tuning import ADAPTER_WEIGHTS, TunableWeights
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.settings.text import TextSettings

_HOMES = {"lora": "adapter", "full": "model"}


def describe(
    tuning: TunableWeights, chat: Chat | None, data: TextData, settings: TextSettings
) -> FrozenPrompt:
    """Record the model before tuning, and how rows are formatted for it."""
    model, stop = tuning.model, settings.stop
    form = form_for(model, chat, data.layout.labels, settings)
    if isinstance(form, Template) and not stop:
        known = data.splits.train.join(data.splits.adapt).join(data.splits.validation).rows
        known += data.demonstrations.shared if data.demonstrations else []
        lines = any("\n" in (row.label or "") for row in known)
        stop = [form.closing + ("\n\n" if lines else "\n")]
    place = Path(model.name).expanduser()
    return FrozenPrompt(
        **dict(data.layout),
        model=str(place.resolve()) if place.is_dir() else model.name,
        model_sha256=tuning.fingerprint,
        rank=tuning.rank,
        messages=list(form.messages) if isinstance(form, Chat) else [],
        template=None if isinstance(form, Chat) else settings.template,
        scoring=settings.scoring,
        max_tokens=min(settings.max_tokens or model.context_length, model.context_length),
        stop=stop,
    )


def form_of(saved: FrozenPrompt) -> Form:
    if saved.template is None:
        return Chat(tuple(saved.messages), tuple(saved.fields))
    return Template.parse(saved.template, saved.scoring)


def network_of(
    saved: FrozenPrompt, tuning: TunableWeights, shots: int = 0
) -> LabelNetwork | AnswerNetwork:
    form, limit = form_of(saved), saved.max_tokens or tuning.model.context_length
    if saved.longest_answer:
        return AnswerNetwork(tuning, form, limit, shots, saved.longest_answer)
    return LabelNetwork(
        tuning, prompter_for(tuning.model.tokenizer, form, saved.labels, limit), shots
    )


def with_weights(
    saved: FrozenPrompt, tuning: TunableWeights, theta: Tensor
) -> tuple[FrozenPrompt, dict[str, bytes]]:
    files = {f"{_HOMES[tuning.method]}/{name}": own for name, own in tuning.files(theta).items()}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return saved.model_copy(update={"tuning": tuning.method, "files": hashes}), files


def load_tuning(
    saved: FrozenPrompt,
    files: Mapping[str, bytes],
    moved_to: str | None,
    device: Place,
    trust_remote_code: bool,
) -> tuple[TunableWeights, Tensor]:
    """Load the model and its tuned parameters. Refuse weights other than the audited ones."""
    place = moved_to or saved.model
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if saved.tuning == "full":
            place = scratch
            for name in saved.files:
                Path(scratch, Path(name).name).write_bytes(files[name])
        model = load_language_model(place, device=device, trust_remote_code=trust_remote_code)
    model.name = saved.model if saved.tuning == "full" else model.name
    tuning = TunableWeights(model, saved.tuning, saved.rank)
    if saved.tuning != "full" and tuning.fingerprint != saved.model_sha256:
        raise InputError(
            f"The weights of {place} are not those that were audited, so the certificate does "
            "not cover them. Give the audited model's folder with --model, or audit again."
        )
    if saved.tuning != "lora":
        return tuning, tuning.initial(0)
    theta = tuning.from_adapter(files[f"{_HOMES['lora']}/{ADAPTER_WEIGHTS}"])
    if theta is None:
        raise InputError(f"The run's adapter does not fit {model.name}. Run the audit again.")
    return tuning, theta
