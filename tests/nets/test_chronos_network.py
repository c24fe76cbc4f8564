"""Chronos as a network, against the library's own loss and against peft."""

import copy

import numpy as np
import pytest
import torch
from tiny_chronos import save_chronos

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.measure.alignment import _adam_denominator, rank_series
from iclgauge.nets import chronos as nets
from iclgauge.training.recipe import Recipe, Replica
from iclgauge.training.study import Study

chronos = pytest.importorskip("chronos")
pytestmark = pytest.mark.slow


def network_of(family, folder):
    model = chronos.BaseChronosPipeline.from_pretrained(save_chronos(family, folder)).model
    return nets.ChronosNetwork(model, family, "", targets=1)


def windows(count=6, variables=1, seed=0):
    """Random walks of 20 past values and 8 outputs. One is short, and one has a gap."""
    values = np.random.default_rng(seed).normal(size=(count, 28, variables)).cumsum(axis=1)
    values[0, :11] = values[1, 5] = np.nan
    names, ones = np.array([f"s{k // 2}" for k in range(count)]), np.ones((count, variables))
    about = {"unit": names, "group": names, "label": names, "time": ones[:, 0]}
    return NumericEpisodes(**about, values=values, centre=ones, scale=ones, prompt_len=20)


def loss_and_gradient(network, theta, episodes):
    theta = theta[None].clone().requires_grad_()
    loss = network.losses(theta, network.encode(episodes, theta)[None], episodes).mean()
    return loss.item(), network.layout.split(torch.autograd.grad(loss, theta)[0][0])


@pytest.mark.parametrize("most_kept", [2**24, 200])
def test_bolts_loss_and_gradient_are_its_own(most_kept, tmp_path, monkeypatch):
    monkeypatch.setattr(nets, "_MOST_KEPT", most_kept)
    network, episodes = network_of("bolt", tmp_path), windows()
    loss, gradient = loss_and_gradient(network, network.initial(0), episodes)

    model = copy.deepcopy(network.model).requires_grad_()
    rows = torch.tensor(episodes.values[..., 0], dtype=torch.float32)
    theirs = model(rows[:, :20], target=rows[:, 20:]).loss / 8  # Bolt sums over the steps.
    theirs.backward()
    assert loss == pytest.approx(theirs.item(), rel=1e-5)
    for name, weights in model.named_parameters():
        torch.testing.assert_close(gradient[name], weights.grad, atol=1e-5, rtol=1e-3)


def test_lora_on_chronos_2_is_pefts_with_a_known_covariate(tmp_path):
    peft = pytest.importorskip("peft")
    network, episodes = network_of("2", tmp_path), windows(variables=2)
    theta = 0.1 * torch.randn(network.size, generator=torch.Generator().manual_seed(0))
    loss, gradient = loss_and_gradient(network, theta, episodes)

    layers = [*(f"self_attention.{x}" for x in "qkvo"), "output_patch_embedding.output_layer"]
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=layers)
    model = peft.get_peft_model(copy.deepcopy(network.model), config).eval()
    adapters = {
        name.removeprefix("base_model.model.").replace("lora_", "weight ").split(".default")[0]: own
        for name, own in model.named_parameters()
        if own.requires_grad
    }
    assert adapters.keys() == gradient.keys()
    for name, values in network.layout.split(theta).items():
        adapters[name].data.copy_(values)
    rows = torch.tensor(episodes.values, dtype=torch.float32).mT.flatten(0, 1)
    known = rows[:, 20:].clone()
    known[::2] = np.nan
    given = {"future_target": rows[:, 20:], "future_covariates": known}
    # It sums over 11 levels, and counts a covariate's row as a loss of zero.
    theirs = model(rows[:, :20], group_ids=torch.arange(12) // 2, **given).loss * 2 / 11
    theirs.backward()
    assert loss == pytest.approx(theirs.item(), rel=1e-5)
    for name, weights in adapters.items():
        torch.testing.assert_close(gradient[name], weights.grad, atol=1e-5, rtol=1e-3)


def test_series_scores_are_inner_products_of_gradients(tmp_path):
    network, train, validation = network_of("bolt", tmp_path), windows(8), windows(seed=1)
    recipe, theta = Recipe(steps=1, batch_size=4, lr=1e-3), network.initial(0)
    study = Study(network=network, train=train, spare=train, recipe=recipe, replica=Replica())

    def gradient(episodes):
        return network.layout.join(loss_and_gradient(network, theta, episodes)[1])

    direction = gradient(validation) / _adam_denominator(study, theta)
    products = np.array([float(gradient(own) @ direction) for own in train.in_parts(2)])
    expected = (products - products.mean()) / np.abs(products - products.mean()).max()
    ranking = rank_series(study, validation, [theta])
    assert [each.series for each in ranking] == [f"s{k}" for k in products.argsort()]
    np.testing.assert_allclose([each.score for each in ranking], np.sort(expected), atol=0.02)
