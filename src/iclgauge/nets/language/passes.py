"""Two ways to run a network over a forest of tokens. Both are differentiable."""

import inspect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from iclgauge.arrays import Ints
from iclgauge.nets.language.forest import Forest
from iclgauge.progress import Advance


@dataclass(frozen=True)
class Call:
    """One call of the network, which covers the nodes from `start` to `stop`."""

    start: int
    stop: int
    inputs: dict[str, Any]


def plain_passes(network: Any, forest: Forest) -> Iterator[Call]:
    """Yield one call for each whole sequence, with the network's own masks and positions."""
    leaves = np.flatnonzero(forest.ends == np.arange(len(forest)) + 1)
    path, start = np.arange(0), 0
    for stop in (leaves + 1).tolist():
        path = np.r_[path[: forest.depths[start]], start:stop]
        ids = torch.as_tensor(forest.tokens[path], device=network.device)[None]
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "use_cache": False}
        yield Call(start, stop, inputs)
        start = stop


def packed_passes(network: Any, forest: Forest, size: int, reach: int | None) -> Iterator[Call]:
    """Yield packs of `size` nodes, in which each node has its position and sees its ancestors.

    Between packs, only the keys and values of the next node's ancestors are kept. Together with
    a pack they never number more than `reach`.
    """
    from transformers import DynamicCache

    def tensor(values: Any) -> Tensor:
        return torch.as_tensor(values, device=network.device)

    cache_argument = _cache_argument(network)
    cache, ancestors, start = DynamicCache(), np.arange(0), 0
    while start < len(forest):
        room = size if reach is None else min(size, reach - len(ancestors))
        stop = min(start + room, len(forest))
        nodes = np.arange(start, stop)
        seen = np.r_[ancestors, nodes]
        masked = (seen > nodes[:, None]) | (forest.ends[seen] <= nodes[:, None])
        mask = tensor(masked).to(network.dtype) * torch.finfo(network.dtype).min
        inputs = {
            "input_ids": tensor(forest.tokens[nodes])[None],
            "position_ids": tensor(forest.depths[nodes])[None],
            "attention_mask": mask[None, None],
            "use_cache": True,
            cache_argument: cache,
        }
        yield Call(start, stop, inputs)

        if cache.get_seq_length() != len(seen):
            raise NotImplementedError("the network did not fill the cache of keys and values")
        kept = np.flatnonzero(forest.ends[seen] > stop)
        index = tensor(kept)
        layers: list[Any] = cache.layers
        for layer in layers:
            layer.keys = layer.keys.index_select(-2, index)
            layer.values = layer.values.index_select(-2, index)
        ancestors, start = seen[kept], stop


def run(
    network: Any, forest: Forest, passes: Iterable[Call], wanted: Ints, advance: Advance
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each answer token's log-probability, the top token there, and the `wanted` states."""
    order = np.argsort(forest.readers, kind="stable")
    readers, keep = forest.readers[order], np.isin(order, wanted)
    logprobs, choices, states = [], [], []
    for step in passes:
        span = slice(*np.searchsorted(readers, [step.start, step.stop]))
        nodes, rows = np.unique(readers[span], return_inverse=True)
        logits, hidden = _outputs_at(network, nodes - step.stop, step.inputs)
        logprobs.append(logits.log_softmax(-1)[rows, forest.answers[order[span]]])
        choices.append(logits.argmax(-1)[rows])
        states.append(hidden[rows[keep[span]]])
        advance((step.stop - step.start) / len(forest))
    back, wanted_back = np.argsort(order), np.argsort(order[keep])
    return torch.cat(logprobs)[back], torch.cat(choices)[back], torch.cat(states)[wanted_back]


def _outputs_at(network: Any, from_end: Ints, inputs: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """Compute logits and last hidden states at some positions only.

    A hook selects the positions, so the network still caps or scales its logits afterwards.
    """
    chosen = []

    def choose(_layer: torch.nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        chosen.append(arguments[0][:, from_end])
        return chosen[-1], *arguments[1:]

    with network.get_output_embeddings().register_forward_pre_hook(choose):
        logits = network(**inputs, return_dict=True).logits[0]
    if len(chosen) != 1:
        raise NotImplementedError("the network does not call its output layer once")
    return logits.to(torch.promote_types(logits.dtype, torch.float32)), chosen[0][0]


def _cache_argument(network: Any) -> str:
    """Find the name of the cache argument, which transformers changed during version 5."""
    unwrapped = network.get_base_model() if hasattr(network, "get_base_model") else network
    parameters = inspect.signature(unwrapped.forward).parameters
    return "cache" if "cache" in parameters else "past_key_values"
