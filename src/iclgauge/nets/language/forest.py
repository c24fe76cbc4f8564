"""Token sequences merged wherever they start alike, so that shared tokens are encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from iclgauge.arrays import Ints

Tokens = tuple[int, ...]
_ROOT = -1


@dataclass(frozen=True, slots=True)
class Request:
    """Asks how likely `answer` is to follow the context. Neither may be empty."""

    context: tuple[Tokens, ...]
    """In pieces, so that many requests can hold one copy of their demonstrations."""
    answer: Tokens

    @property
    def context_tokens(self) -> Tokens:
        return tuple(chain.from_iterable(self.context))

    @property
    def length(self) -> int:
        """Tokens that the model reads: the answer's last is only predicted."""
        return sum(map(len, self.context)) + len(self.answer) - 1


class Forest:
    """A prefix tree of the requests' tokens, with nodes in depth-first order.

    Node `j` is `i` or one of its ancestors exactly when `j <= i < ends[j]`.

    >>> forest = Forest([Request(((1, 2),), (3, 4)), Request(((1,), (2,)), (5, 6))])
    >>> forest.tokens.tolist(), forest.depths.tolist(), forest.ends.tolist()
    ([1, 2, 3, 5], [0, 1, 2, 2], [4, 4, 3, 4])
    """

    tokens: Ints
    depths: Ints
    """Each node's position in its own sequence."""
    ends: Ints
    readers: Ints
    """For each token of each answer in turn, the node whose output predicts it."""
    answers: Ints
    """Those tokens."""

    def __init__(self, requests: Sequence[Request]) -> None:
        nodes: dict[tuple[int, int], int] = {}
        walked: dict[tuple[int, Tokens], int] = {}
        readers = []
        for request in requests:
            node = _ROOT
            for piece in request.context:
                start = node, piece
                if start not in walked:
                    for token in piece:
                        node = nodes.setdefault((node, token), len(nodes))
                    walked[start] = node
                node = walked[start]
            readers.append(node)
            for token in request.answer[:-1]:
                node = nodes.setdefault((node, token), len(nodes))
                readers.append(node)

        places, depths, sizes = _depth_first([parent for parent, _ in nodes])
        order = np.argsort(places)
        self.tokens = np.array([token for _, token in nodes])[order]
        self.depths = depths[order]
        self.ends = (places + sizes)[order]
        self.readers = places[readers]
        self.answers = np.array([token for request in requests for token in request.answer])

    def __len__(self) -> int:
        return len(self.tokens)


def _depth_first(parents: list[int]) -> tuple[Ints, Ints, Ints]:
    """Return each node's place in depth-first order, depth and subtree size. Parents come first."""
    count = len(parents)
    # One more entry, at index -1, stands for the parent of all roots.
    sizes, depths, free = [1] * (count + 1), [-1] * (count + 1), [0] * (count + 1)
    for node in reversed(range(count)):
        sizes[parents[node]] += sizes[node]
    places = []
    for node, parent in enumerate(parents):
        places.append(free[parent])
        free[node] = free[parent] + 1
        free[parent] += sizes[node]
        depths[node] = depths[parent] + 1
    return np.array(places), np.array(depths[:-1]), np.array(sizes[:-1])
