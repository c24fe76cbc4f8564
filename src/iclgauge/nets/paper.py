"""The transformer of the paper's Definitions 1 and 2, to which its constants apply."""

import torch
from torch import Tensor
from torch.nn import functional

from iclgauge.data.episodes import NumericEpisodes
from iclgauge.errors import InputError
from iclgauge.nets.layout import Layout
from iclgauge.nets.network import SCORING, NumericNetwork, Pass
from iclgauge.nets.tokens import as_values, lagged


class PaperTransformer(NumericNetwork):
    """Per layer, A = sum_m softmax(H Q_m K_m H') H V_m O_m and H <- ReLU(A W1) W2.

    There is no residual, normalisation, bias, scaling, mask or position code. Tokens are padded
    with zeros to `width`, and the prediction is the first `dim` entries of the last row.

    Args:
        lags: Values in each token. With 1 the model is blind to the order of its context.
        labels: Predict one number, the label of the latest input.
        max_norm: Clip every matrix's singular values to this, at the start and after each step.
    """

    stacks = True
    has_features = True

    def __init__(
        self,
        *,
        dim: int,
        width: int,
        layers: int,
        heads: int,
        lags: int = 1,
        labels: bool = False,
        max_norm: float | None = None,
    ) -> None:
        if dim * lags > width:
            raise InputError(
                f"A token of {lags} values of {dim} variables does not fit --width {width}. "
                f"Use --width {dim * lags} or fewer --lags."
            )
        self.dim, self.width, self.layers, self.heads = dim, width, layers, heads
        self.outputs = 1 if labels else dim
        self.lags, self.max_norm, self.projects = lags, max_norm, max_norm is not None
        self.name = f"Def. 1-2 transformer {width}/{layers}/{heads} (width/layers/heads)"
        self.layout = Layout(
            dict.fromkeys(("q", "k", "v", "o"), (layers, heads, width, width))
            | dict.fromkeys(("w1", "w2"), (layers, width, width))
        )

    def initial(self, seed: int) -> Tensor:
        generator = torch.Generator().manual_seed(seed)
        theta = torch.randn(self.size, generator=generator) * self.width**-0.5
        weights = self.layout.split(theta)
        # With no residual path, each layer must keep the size of its input.
        weights["o"].mul_(self.heads**-0.5)
        weights["w1"].mul_(2**0.5)
        return self.project(theta[None])[0]

    def project(self, theta: Tensor) -> Tensor:
        if self.max_norm is None:
            return theta
        return _clip_spectrum(theta.view(-1, self.width, self.width), self.max_norm).view_as(theta)

    def norms(self, theta: Tensor) -> dict[str, float]:
        """Return the largest spectral norm of each kind of matrix in [parameter] values."""
        return {
            f"b_{name}": float(torch.linalg.matrix_norm(matrices, ord=2).max())
            for name, matrices in self.layout.split(theta).items()
        }

    def working_size(self, episodes: NumericEpisodes) -> int:
        tokens = episodes.values.shape[1]
        per_token = self.heads * (3 * self.width + 2 * tokens)
        return int(episodes.horizon * tokens * self.layers * per_token)

    def predict(
        self, theta: Tensor, values: Tensor, prompt_len: int, how: Pass = SCORING
    ) -> Tensor:
        read_out = self.layout.split(theta)["w2"][:, None, -1, :, : self.outputs]
        return as_values(self.features(theta, values, prompt_len) @ read_out, self.dim)

    def features(self, theta: Tensor, values: Tensor, prompt_len: int) -> Tensor:
        weights = self.layout.split(theta)
        tokens = lagged(values[:, :, :-1], self.lags)
        tokens = functional.pad(tokens, (0, self.width - tokens.shape[-1]))
        score_maps, value_maps = weights["q"] @ weights["k"], weights["v"] @ weights["o"]

        last_rows = []
        # Attention has no mask, so each prefix needs a pass of its own.
        for length in range(prompt_len, values.shape[2]):
            rows = tokens[:, :, :length]
            for layer in range(self.layers):
                final = layer == self.layers - 1
                asking = rows[:, :, -1:] if final else rows
                queries = torch.einsum("rbid,rmde->rbmie", asking, score_maps[:, layer])
                attention = torch.einsum("rbmie,rbje->rbmij", queries, rows).softmax(dim=-1)
                averages = torch.einsum("rbmij,rbjd->rbmid", attention, rows)
                mixed = torch.einsum("rbmid,rmde->rbie", averages, value_maps[:, layer])
                rows = torch.einsum("rbid,rde->rbie", mixed, weights["w1"][:, layer]).relu()
                if not final:
                    rows = torch.einsum("rbid,rde->rbie", rows, weights["w2"][:, layer])
            last_rows.append(rows)
        return torch.cat(last_rows, dim=2)


def _clip_spectrum(matrices: Tensor, limit: float) -> Tensor:
    # A diverged matrix would make the decomposition fail before the loop can say why.
    left, singular, right = torch.linalg.svd(matrices.nan_to_num(0, 0, 0))
    clipped: Tensor = (left * singular.clamp(max=limit)[:, None]) @ right
    outside = (singular[:, :1, None] > limit) & matrices.isfinite()
    return torch.where(outside, clipped, matrices)
