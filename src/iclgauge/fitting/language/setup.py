"""From settings to a language model that is ready to be fine-tuned and prompted."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from iclgauge.data.splits import Splits
from iclgauge.data.text.chat import Chat
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.mixing import Demonstrations, mixed
from iclgauge.data.text.splitting import TextData
from iclgauge.errors import InputError
from iclgauge.fitting.language.files import describe, form_of, load_tuning, network_of
from iclgauge.fitting.language.plan import TextPlan, scale_to_lengths
from iclgauge.fitting.setup import recipe_for
from iclgauge.nets.language import load_language_model
from iclgauge.nets.language.completing import AnswerTokens
from iclgauge.nets.language.network import TextNetwork
from iclgauge.nets.language.tuning import TunableWeights
from iclgauge.records.frozen_prompt import FrozenPrompt
from iclgauge.run import folder
from iclgauge.run.prompts import top_files
from iclgauge.settings.audit import StabilitySettings
from iclgauge.settings.text import DEFAULT_SHOTS, Selection
from iclgauge.settings.training import check_batch
from iclgauge.training.hardware import device_for_weights, hardware_for
from iclgauge.training.recipe import Replica
from iclgauge.training.study import Study

_DEFAULT_LR = {
    ("lora", "adamw"): 1e-3,
    ("lora", "adam"): 1e-3,
    ("lora", "sgd"): 1.0,
    ("full", "adamw"): 5e-5,
    ("full", "adam"): 5e-5,
    ("full", "sgd"): 0.05,
}
_ROWS_A_STEP = 16
# Room for held-out answers that are longer than any seen before.
_ANSWER_ROOM = 1.25


@dataclass(frozen=True)
class TextSetup:
    data: TextData
    network: TextNetwork
    study: Study[TextEpisodes]
    """Its recipe has no steps if the model is audited as it is."""
    splits: Splits[TextEpisodes]
    """Every split except the holdout has the default demonstrations attached."""
    demonstrations: Demonstrations
    """The default ones, which every measurement of training uses."""
    selection: Selection
    plan: TextPlan
    saved: FrozenPrompt
    """The model before tuning, with no demonstrations."""


def set_up_text(
    data: TextData, settings: StabilitySettings, plan: TextPlan, name: str | None, chat: Chat | None
) -> TextSetup:
    splits, labels = data.splits, data.layout.labels
    asked, rows = settings.shots, len(splits.train)
    asked = data.demonstrations.shots if data.demonstrations else asked
    if asked is not None and asked >= rows:
        raise InputError(
            f"--shots {asked} needs more than the {rows:,} source rows that are not held out. "
            f"Give more rows, or --shots {rows - 1}."
        )
    shots = min(DEFAULT_SHOTS, rows - 1) if asked is None else asked
    selection = settings.selection or ("nearest" if len(labels) > shots > 0 else "balanced")
    whole_prompts = (shots + 1) * max(1, round(_ROWS_A_STEP / (shots + 1)))
    recipe = recipe_for(
        settings,
        plan.steps,
        usual_batch=min(whole_prompts, len(splits.train)),
        usual_lr=_DEFAULT_LR[settings.tuning, settings.optimizer],
    )
    check_batch(recipe.batch_size, len(splits.train))

    tuning, start = _tuning(settings, name, trains=plan.steps > 0)
    saved, longest = describe(tuning, chat, data, settings), None
    if not labels:
        tokens = AnswerTokens(tuning.model.tokenizer, form_of(saved))
        seen = splits.train.join(splits.adapt).join(splits.validation).rows
        longest = int(np.ceil(_ANSWER_ROOM * max(len(tokens(row)) for row in seen)))
        longest = settings.horizon or min(longest, (saved.max_tokens or 0) // 2)
    saved = saved.model_copy(update={"longest_answer": longest})
    network = network_of(saved, tuning, shots)

    shown = data.demonstrations or mixed([(splits.train.rows, shots)], selection, settings.seed)
    # The holdout is only ever read by a predictor, which brings its own demonstrations.
    prompted = ("train", "spare", "source_holdout", "adapt", "validation")
    parts = {name: getattr(splits, name).with_demonstrations(shown) for name in prompted}
    splits = replace(splits, **parts)
    study = Study(
        network=network,
        train=splits.train,
        spare=splits.spare,
        recipe=recipe,
        replica=Replica(seed=settings.seed),
        start=start,
        hardware=hardware_for(settings, tuning.model.network.device.type),
    )
    plan = scale_to_lengths(plan, network, splits.validation)
    return TextSetup(data, network, study, splits, shown, selection, plan, saved)


def _tuning(
    settings: StabilitySettings, name: str | None, *, trains: bool
) -> tuple[TunableWeights, Tensor | None]:
    trust = settings.trust_remote_code
    device = partial(device_for_weights, settings.device)
    if trains:
        device = partial(device, training=settings, in_full=settings.tuning == "full")
    if settings.init is None:
        model = load_language_model(
            name or settings.default_model, device=device, trust_remote_code=trust
        )
        return TunableWeights(model, settings.tuning if trains else "none", settings.rank), None
    files = top_files(settings.init)
    frozen = folder.parse_record(folder.PROMPT, files[folder.PROMPT], FrozenPrompt)
    if frozen.tuning != settings.tuning:
        way_out = "Leave out --init" if frozen.tuning == "none" else f"Add --tuning {frozen.tuning}"
        raise InputError(f"--init {settings.init} has no {settings.tuning} weights. {way_out}.")
    return load_tuning(frozen, files, name, device, trust)
