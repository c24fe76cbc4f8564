"""Hugging Face causal language models as few-shot classifiers. transformers is imported late."""

from iclgauge.nets.language.classifier import FewShotClassifier
from iclgauge.nets.language.forest import Request
from iclgauge.nets.language.loading import load_language_model
from iclgauge.nets.language.model import LanguageModel
from iclgauge.nets.language.prompts import Prompter

__all__ = ["FewShotClassifier", "LanguageModel", "Prompter", "Request", "load_language_model"]
