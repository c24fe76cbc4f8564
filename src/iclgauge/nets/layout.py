"""Named weights as views of one flat parameter vector."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

Weights = dict[str, Tensor]


class Layout:
    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        self._sizes = [math.prod(shape) for shape in shapes.values()]
        self.size = sum(self._sizes)

    def split(self, theta: Tensor) -> Weights:
        """Split [..., parameter] values into named views, which keep the leading axes."""
        parts = theta.split(self._sizes, dim=-1)
        return {
            name: part.view((*theta.shape[:-1], *shape))
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def join(self, weights: Mapping[str, Tensor]) -> Tensor:
        """Flatten one replica's weights into a [parameter] vector."""
        return torch.cat([weights[name].reshape(-1) for name in self.shapes])
