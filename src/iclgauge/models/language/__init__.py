"""Hugging Face causal language models as few-shot classifiers. transformers is imported late."""

from iclgauge.models.language.classifier import FewShotClassifier, Labelling
from iclgauge.models.language.forest import Request
from iclgauge.models.language.loading import load_language_model
from iclgauge.models.language.model import LanguageModel, Likelihoods
from iclgauge.models.language.prompts import Prompt, Prompter

__all__ = [
    "FewShotClassifier",
    "Labelling",
    "LanguageModel",
    "Likelihoods",
    "Prompt",
    "Prompter",
    "Request",
    "load_language_model",
]
