"""Causal language models from Hugging Face: as they came, or fine-tuned here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iclgauge.core.protocols import Files, Predictor
from iclgauge.core.registry import register
from iclgauge.core.table import Predictions
from iclgauge.data.text import Row
from iclgauge.data.text.episodes import TextEpisodes
from iclgauge.data.text.matching import until
from iclgauge.data.text.mixing import as_saved
from iclgauge.errors import InputError, NotApplicableError
from iclgauge.learners.prompted import (
    ANSWER_TOKENS,
    PromptedModel,
    TextLearner,
    find_prompted,
    read_prompt,
)
from iclgauge.problems.text import (
    Reply,
    TextDevelopment,
    TextQueries,
    as_predictions,
    assumption_of,
)
from iclgauge.records.frozen_prompt import FrozenPrompt, ProbeRows
from iclgauge.run import folder
from iclgauge.settings.training import TrainingSettings
from iclgauge.stats.calibration import LabelCalibration

if TYPE_CHECKING:
    from torch import Tensor

    from iclgauge.fitting.language.fit import TextFitted
    from iclgauge.fitting.language.prompted import Prompted
    from iclgauge.fitting.language.setup import TextSetup
    from iclgauge.nets.language.tuning import TunableWeights

_PROBES_KEPT = 64
_TUNING_OPTIONS = {"reweight", "effort", "tuning", "rank"}
_PROMPT_OPTIONS = {"selection", "mix", "draws", "calibration", "shots"}


class LocalModel(PromptedModel):
    setup: TextSetup | None = None
    """None if nothing was chosen or fine-tuned."""
    fitted: Callable[[], TextFitted]
    """After loading from the cache, calling this does that work again."""

    def __init__(
        self, saved: FrozenPrompt, files: Files, tuning: TunableWeights, theta: Tensor
    ) -> None:
        from iclgauge.fitting.language.files import network_of

        super().__init__(saved, files)
        self.network, self.theta = network_of(saved, tuning), theta
        self.gives_probabilities = not saved.longest_answer
        self.batch_size = 512 if self.gives_probabilities else 8
        how = {"none": "", "lora": f", with LoRA of rank {saved.rank}", "full": ", tuned in full"}
        form = "a plain template" if saved.template else "its chat format"
        self.description = f"{tuning.model.name}{how[saved.tuning]}, in {form}"

    def predict(self, queries: TextQueries) -> Predictions:
        from iclgauge.nets.language.completing import AnswerWriter

        saved, asked = self.saved, queries.prompts(self.shown)
        learner, replies = self.network.trained(self.theta), list[Reply]()
        if isinstance(learner, AnswerWriter):
            stop = saved.stop or ["\n\n"] * bool(saved.template)
            for prompt in (self.network.prompter.prompt(*each) for each in asked):
                text, tokens, cut_off = learner.write(prompt, stop)
                used: Reply = {"shots": len(prompt.demonstrations), "shortened": prompt.shortened}
                text = until(text, stop) if saved.template else text
                replies.append({"text": text, "tokens": tokens, "cut_off": cut_off, **used})
            return as_predictions(replies)
        episodes = TextEpisodes.of([Row(text) for text, _ in asked], [own for _, own in asked])
        # Only format 1 kept a calibration with the model.
        found = learner.labelling(episodes, contextual=saved.calibration == "contextual")
        logs = found.log_probabilities
        logs = LabelCalibration(saved.scale, tuple(saved.offsets))(logs) if saved.scale else logs
        for own, shown, shortened in zip(logs, found.demonstrations, found.shortened, strict=True):
            label = saved.labels[own.argmax()]
            replies.append(
                Reply(
                    text=label, logprobs=own.tolist(), shots=len(shown), shortened=bool(shortened)
                )
            )
        return as_predictions(replies)


@register
class Language(TextLearner):
    names = ("hf",)
    _setup: TextSetup | None = None

    def fingerprint(self, data: Any) -> Sequence[object]:
        data, settings = self.require_text(data), self.settings
        self.refuse_options()
        self.assumption = assumption_of(
            settings.init or _source_run(self.argument), data.data, settings
        )
        if data.fixed_prompt:
            self.frozen, self._model = True, self._load_pretrained(data)
            return [self._model.saved, self._model.network.model.tokenizer.chat_template]
        from iclgauge.fitting.language.fit import fit_text
        from iclgauge.fitting.language.plan import make_plan
        from iclgauge.fitting.language.setup import set_up_text

        if settings.match and data.matcher.labels:
            raise InputError("A fine-tuned model scores the labels, and writes nothing to --match.")
        name = self.argument if settings.model else None
        self._setup = setup = set_up_text(
            data.data, settings, make_plan(settings)[0], name, self.chat
        )
        self._fitted, start = cache(lambda: fit_text(setup, settings)), setup.study.start
        options = {*TrainingSettings.model_fields, *_TUNING_OPTIONS, *_PROMPT_OPTIONS}
        recipe, weights = settings.model_dump(include=options), start is not None and start.numpy()
        chat = setup.network.model.tokenizer.chat_template
        return [setup.saved, chat, recipe, data.data.demonstrations, weights]

    def fit(self, data: TextDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        if self._setup is None:
            return self._model
        fitted = self._fitted()
        model = _from_fit(self._setup, fitted, fitted.predictor, tuned=fitted.study is not None)
        probes = ProbeRows(rows=as_saved(fitted.validation.rows[:_PROBES_KEPT]))
        model.files = {**model.files, folder.PROBE_ROWS: folder.record_bytes(probes)}
        model.setup, model.fitted = self._setup, self._fitted
        return model

    def load(self, files: Files, others: Mapping[str, Predictor]) -> Predictor:
        from iclgauge.fitting.language.files import load_tuning
        from iclgauge.training.hardware import device_for_weights

        saved, settings = read_prompt(files), self.settings
        moved_to = self.options.get("moved_to")
        weights = load_tuning(
            saved,
            files,
            moved_to,
            partial(device_for_weights, settings.device),
            settings.trust_remote_code,
        )
        model = LocalModel(saved, files, *weights)
        if self._setup:
            model.setup, model.fitted = self._setup, self._fitted
        return model

    def _load_pretrained(self, data: TextDevelopment) -> LocalModel:
        from iclgauge.fitting.language.files import describe
        from iclgauge.nets.language import load_language_model
        from iclgauge.nets.language.tuning import TunableWeights
        from iclgauge.training.hardware import device_for_weights

        settings, key = self.settings, f"hf:{self.argument}"
        if key not in data.shared:
            device, trust = partial(device_for_weights, settings.device), settings.trust_remote_code
            loaded = load_language_model(self.argument, device=device, trust_remote_code=trust)
            data.shared[key] = TunableWeights(loaded, "none")
        tuning = data.shared[key]
        saved = describe(tuning, self.chat, data.data, settings)
        own = data.data.demonstrations.saved if data.data.demonstrations else {}
        if settings.match or not saved.labels:
            own["longest_answer"] = settings.horizon or min(
                ANSWER_TOKENS, (saved.max_tokens or 0) // 4
            )
        return LocalModel(saved.model_copy(update=own), {}, tuning, tuning.initial(0))


@register
class Rejected(Language):
    """The fine-tuned or the original weights, whichever lost on validation, with one prompt."""

    names = ("fine_tuned", "untuned")  # type: ignore[assignment]
    combines = True

    def fingerprint(self, data: Any) -> Sequence[object]:
        if self.require_text(data).fixed_prompt or self.settings.steps == 0:
            raise NotApplicableError(f"{self.name} needs a model that is fine-tuned.")
        return ()

    def fit(self, data: TextDevelopment, others: Mapping[str, Predictor]) -> Predictor:
        tuned, model = self.kind == "fine_tuned", find_prompted(others, None)[1]
        if not (isinstance(model, LocalModel) and model.setup) or model.saved.fine_tuned == tuned:
            raise NotApplicableError("The model itself has these weights.")
        return _from_fit(model.setup, model.fitted(), model.fitted().rejected, tuned=tuned)


def _from_fit(
    setup: TextSetup, fitted: TextFitted, prompted: Prompted, *, tuned: bool
) -> LocalModel:
    from iclgauge.fitting.language.files import with_weights

    own = {"fine_tuned": tuned if fitted.fine_tuning else None, **prompted.demonstrations.saved}
    saved, files = setup.saved.model_copy(update=own), dict[str, bytes]()
    tuning, theta = setup.network.tuning, prompted.learner.theta
    if tuned or setup.study.start is not None:
        saved, files = with_weights(saved, tuning, theta)
    return LocalModel(saved, files, tuning, theta)


def _source_run(model: str) -> Path | None:
    """Return the run that this model's folder belongs to, if it is a run's fully tuned model."""
    run = Path(model).expanduser().resolve().parent
    inside = Path(model).expanduser().is_dir()
    return (
        run if inside and all((run / n).is_file() for n in (folder.PROMPT, folder.RESULT)) else None
    )
