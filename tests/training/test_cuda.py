import numpy as np
import pytest
import torch
from plain_training import DOUBLE, RECIPES, SAMPLES, network_named, random_episodes

from iclgauge.training import graphs
from iclgauge.training.hardware import Hardware
from iclgauge.training.loop import Trainer
from iclgauge.training.recipe import Replica
from iclgauge.training.reverse import sample_effects

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CUDA_DOUBLE = Hardware("cuda", torch.float64)
REPLICAS = [Replica(), Replica(seed=1), *(Replica(swaps={i: SAMPLES}) for i in range(5))]


def trainer(name, hardware, recipe="adamw"):
    pool = random_episodes(SAMPLES + 1)
    return Trainer(network_named(name), pool, RECIPES[recipe], samples=SAMPLES, hardware=hardware)


def trained(*arguments):
    return torch.stack(trainer(*arguments).train(REPLICAS)).cpu()


def test_replica_counts_are_padded_to_a_few_graphs(monkeypatch):
    captured = []

    def capture(compute, *inputs):
        captured.append(len(inputs[0]))
        return compute

    monkeypatch.setattr(graphs, "_captured", capture)
    replayed = graphs.Replayed(lambda a, b: (a + b, a * b))
    for count in range(1, 8):
        a = torch.arange(count)
        assert [part.tolist() for part in replayed(a, a)] == [(2 * a).tolist(), (a * a).tolist()]
    assert captured == [1, 2, 4, 8]


@needs_gpu
@pytest.mark.parametrize("name", ["gpt2", "paper"])
def test_graphs_train_what_the_cpu_does(name, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    torch.testing.assert_close(trained(name, CUDA_DOUBLE), trained(name, DOUBLE))
    assert len(replays) == RECIPES["adamw"].steps


@needs_gpu
@pytest.mark.parametrize("name", ["gpt2 dropout", "module"])
def test_dropout_repeats(name):
    torch.testing.assert_close(trained(name, CUDA_DOUBLE), trained(name, CUDA_DOUBLE))


@needs_gpu
def test_bf16_stays_near_float32():
    rough, exact = (
        trained("gpt2", Hardware("cuda", bf16=bf16), "sgd")[0] for bf16 in (True, False)
    )
    moved = (exact - network_named("gpt2").initial(0)).norm()
    assert 1e-4 * moved < (rough - exact).norm() < 0.05 * moved


@needs_gpu
def test_the_screen_finds_what_it_does_on_the_cpu():
    found, expected = (
        sample_effects(trainer("gpt2", hardware), Replica(), torch.cos, np.full(SAMPLES, SAMPLES))
        for hardware in (CUDA_DOUBLE, DOUBLE)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-8)
