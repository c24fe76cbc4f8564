"""Small whole audits of each kind of model. Each returns figures that no device may change."""

import numpy as np
import polars as pl
import torch
from tiny_chronos import save_chronos
from toy_data import TINY
from toy_shops import shops
from toy_text import DEMOS, PROMPT, reviews, saved_chat_model

import iclgauge

_BRIEF = {"steps": 3, "twins": 2, "twin_seeds": 1, "effort": "quick"}
_TASK = {"samples": 12, "batch_size": 6, "target_samples": 40, "horizon": 2}
_WINDOW = {"context": 6, "horizon": 2, "cutoffs": 2}
_CONSTANTS = ("gradient_norm", "smoothness", "input_lipschitz_sampled", "input_lipschitz")


def _series():
    rng = np.random.default_rng(0)
    return [20 + 5 * np.sin(np.arange(n) * np.pi / 3) + rng.normal(size=n) for n in (40, 57, 90)]


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.read_in, self.read_out = torch.nn.Linear(1, 4), torch.nn.Linear(4, 1)
        self.register_buffer("gains", torch.arange(4.0))

    def forward(self, values):
        return self.read_out((self.read_in(values) * self.gains).tanh().cumsum(dim=1))


class Noisy(Own):
    """Fails on a GPU, but only in training."""

    def forward(self, values):
        return super().forward(
            values + 0.1 * torch.randn(values.shape) if self.training else values
        )


class Tied(Own):
    """Always fails on a GPU."""

    def forward(self, values):
        return super().forward(values * torch.ones(1))


def _trained(source, learner=lambda: None, compared=_CONSTANTS, **options):
    """Train with twins and the screen, and then probe the saved model."""

    def audit(folder, device):
        torch.manual_seed(0)
        own = {"learner": learner(), "device": device}
        result = iclgauge.audit(source(), out=folder, **TINY | _BRIEF | options | own)
        constants = iclgauge.probe(folder, episodes=1, **own)
        screened = sorted(result.influence.confirmed, key=lambda each: each.index)
        return np.r_[
            result.models[result.measured_on["stability"]].risk.rollout.mean,
            result.stability.beta_max,
            [each.screened for each in screened],
            [getattr(constants, name) for name in compared],
            len(result.not_measured),
        ]

    return audit


def _chronos(family, data, **options):
    def audit(folder, device):
        model, out = save_chronos(family, folder / "model"), folder / "run"
        given = {"horizon": 4, "cutoffs": 2, "device": device, **options}
        result = iclgauge.audit(data(), model=model, out=out, **given)
        table = pl.read_parquet(out / "backtest.parquet")
        forecasts = [table[name].to_numpy() for name in (model, f"{model}-hi-80")]
        return np.r_[*forecasts, result.models[model].metrics["mase"]]

    return audit


def _tuned_chronos(family, data, **options):
    def audit(folder, device):
        model = save_chronos(family, folder / "model")
        given = {"horizon": 4, "cutoffs": 2, "context": 16, "device": device, "lr": 0.02}
        given |= {"steps": 2, "samples": 16, "batch_size": 8, "twins": 1, "twin_seeds": 1}
        result = iclgauge.audit(data(), model=model, effort="quick", **given | options)
        tuning = result.tuning
        return np.r_[
            [at.validation for own in tuning.weightings.values() for at in own.points],
            tuning.stability.beta_max,
            sorted(each.loss for each in tuning.influence.ranking),
            result.models[f"tuned:{model}"].metrics["mase"],
            len(result.not_measured),
        ]

    return audit


def _chat(folder, device):
    model, out = saved_chat_model(folder / "model"), folder / "run"
    iclgauge.audit(
        reviews("food", 12), model=model, prompt=PROMPT, demos=DEMOS, out=out, device=device
    )
    (row,) = iclgauge.predict(out, ["fine food"], device=device).rows
    return np.r_[pl.read_csv(out / "episodes.csv")["log_loss"], row.probability]


def _chat_replies(folder, device):
    model, out = saved_chat_model(folder / "model"), folder / "run"
    options = {"completion": "label", "horizon": 5, "device": device}
    iclgauge.audit(reviews("food", 3), model=model, prompt=PROMPT, out=out, **options)
    (row,) = iclgauge.predict(out, ["fine food"], device=device).rows
    return np.array([row.tokens, *row.reply.encode()])


def _tuned_chat(folder, device):
    options = {"steps": 2, "lr": 0.02, "twins": 1, "effort": "quick", "batch_size": 5}
    model, rows = saved_chat_model(folder / "model"), reviews("film", 30)
    result = iclgauge.audit(rows, model=model, prompt=PROMPT, demos=DEMOS, device=device, **options)
    tuning = result.text.fine_tuning
    return np.array([tuning.loss_before.mean, tuning.loss_after.mean])


AUDITS = {
    "gpt2": _trained(lambda: "task:recurrence", **_TASK),
    "paper": _trained(lambda: "task:recurrence", architecture="paper", width=12, **_TASK),
    # Rounding grows here under Adam's first steps, and in the search for the largest Jacobian.
    "patch": _trained(
        _series, compared=_CONSTANTS[:3], architecture="patch", optimizer="sgd", lr=0.1, **_WINDOW
    ),
    "module": _trained(_series, Own, **_WINDOW),
    "chronos-bolt": _chronos("bolt", _series, period=6),
    "chronos-2": _chronos("2", _series, period=6),
    "chronos-2 with covariates": _chronos("2", shops, values="sales", known="promo"),
    "tuned chronos-bolt": _tuned_chronos("bolt", _series, period=6),
    "tuned chronos-2": _tuned_chronos("2", _series, period=6),
    "chat": _chat,
    "chat replies": _chat_replies,
    "tuned chat": _tuned_chat,
}
CPU_ONLY = {module.__name__: _trained(_series, module, **_WINDOW) for module in (Noisy, Tied)}
