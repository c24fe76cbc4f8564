"""`score` for a local model, which scores every label or, under --match, writes its answer."""

import math
from functools import partial
from pathlib import Path

from iclgauge.api.score_replies import Labelled, Shown, ask
from iclgauge.data.text import Template
from iclgauge.data.text.chat import Chat
from iclgauge.learners.language import LocalModel
from iclgauge.learners.prompted import ANSWER_TOKENS
from iclgauge.nets.language import FewShotClassifier, LanguageModel, load_language_model
from iclgauge.nets.language.chat import form_for, prompter_for
from iclgauge.nets.language.tuning import TunableWeights
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.settings.text import ScoreSettings
from iclgauge.training.hardware import device_for_weights


def ask_local(
    model: str | Path | LanguageModel,
    chat: Chat | None,
    fields: list[str],
    labels: list[str],
    shown: Shown,
    settings: ScoreSettings,
) -> Labelled:
    if isinstance(model, str | Path):
        place = partial(device_for_weights, settings.device)
        model = load_language_model(
            model, device=place, trust_remote_code=settings.trust_remote_code
        )
    limit = min(settings.max_tokens or model.context_length, model.context_length)
    form = form_for(model, chat, labels, settings)
    template = settings.template if isinstance(form, Template) else None
    if settings.match:
        prompt = FrozenPrompt(
            model=model.name,
            text_columns=[],
            fields=fields,
            labels=labels,
            messages=list(form.messages) if isinstance(form, Chat) else [],
            template=template,
            max_tokens=limit,
            longest_answer=min(ANSWER_TOKENS, limit // 4),
        )
        tuning = TunableWeights(model, "none")
        writer = LocalModel(prompt, {}, tuning, tuning.initial(0))
        found, fitted = ask(writer, shown, settings), writer.network.prompter.prompt
        found.held = {text: fitted(text, rows).demonstrations for text, rows in shown.items()}
    else:
        prompter = prompter_for(model.tokenizer, form, labels, limit)
        calibrated = settings.calibration == "contextual"
        found = _scored(FewShotClassifier(model, prompter, shown.__getitem__, calibrated), shown)
    found.about |= {"model": model.name, "template": template, "max_tokens": limit}
    return found


def _scored(classifier: FewShotClassifier, shown: Shown) -> Labelled:
    labelling, labels = classifier(list(shown)), classifier.prompter.labels
    by_text = {
        text: {
            "predicted": labels[best],
            "probability": math.exp(labelling.log_probabilities[i, best]),
            "logprobs": dict(zip(labels, labelling.logprobs[i].tolist(), strict=True)),
            "shortened": bool(labelling.shortened[i]),
        }
        for i, (text, best) in enumerate(zip(shown, labelling.predicted, strict=True))
    }
    held = dict(zip(shown, labelling.demonstrations, strict=True))
    note = "One label starts another, so each was scored with the token that ends it."
    notes = [note] if classifier.prompter.ending else []
    return Labelled(by_text, held, {"plain_because": labelling.plain_because}, notes)
