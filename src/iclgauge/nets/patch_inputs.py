"""What the patch transformer reads of a history, and the simple forecasts that it mixes.

Nothing at a patch depends on a later value, on the series' level or on its unit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_SEASONS = 7
# The unit adds this share of the one-step change, so that a perfect season cannot make it 0.
_FLOOR = 0.01


class PatchInputs(NamedTuple):
    tokens: Tensor
    """[sequence, patch, feature]."""
    unit: Tensor
    """[sequence, asked]: the typical change over a season so far; 0 until the series moves."""
    anchors: Tensor
    """[sequence, asked, anchor, step]: forecasts from the ends of the last patches."""
    available: Tensor
    """Like `anchors`: 1 where the values that one is made from were observed, and otherwise 0."""


@dataclass(frozen=True)
class Patches:
    context: int
    length: int
    period: int
    """1 if there is no season."""
    horizon: int

    @property
    def count(self) -> int:
        return -(-self.context // self.length)

    @property
    def seasons(self) -> int:
        return min(_SEASONS, self.context // self.period)

    @property
    def features(self) -> int:
        return 3 * self.length + 3 * self.seasons + 3

    @property
    def anchors(self) -> int:
        return 2 * self.seasons + 4

    def read(self, history: Tensor, asked: int) -> PatchInputs:
        """Build the inputs from a [sequence, position] history, in which NaN is missing."""
        size, back = self.count * self.length, self.seasons * self.period
        history = history[:, -self.context :]
        history = functional.pad(history, (size + back - history.shape[1], 0), value=torch.nan)
        known = ~history.isnan()
        places = torch.arange(size + back, device=history.device)
        latest = (places * known).cummax(dim=1).values
        values, seen = torch.where(known, history, 0).gather(1, latest), known.to(history.dtype)

        def by_patch(whole: Tensor, lag: int = 0) -> Tensor:
            return torch.unflatten(whole[:, back - lag : back - lag + size], 1, (self.count, -1))

        def by_season(whole: Tensor) -> Tensor:
            """Return [sequence, season, patch, value], lagged by 1 to `seasons` periods."""
            lags = range(self.period, back + 1, self.period)
            return torch.stack([by_patch(whole, lag) for lag in lags], dim=1)

        def mean_so_far(totals: Tensor, counts: Tensor) -> Tensor:
            return totals.sum(dim=-1).cumsum(dim=1) / counts.sum(dim=-1).cumsum(dim=1).clamp(min=1)

        own, mask = by_patch(values), by_patch(seen)
        paired = by_season(seen) * mask[:, None]
        changes = (own[:, None] - by_season(values)) * paired
        follows = mask * by_patch(seen.cummax(dim=1).values, 1)
        steps = (own - by_patch(values, 1)).abs() * follows
        stepwise, sizes = mean_so_far(steps, follows), changes.abs()
        seasonal = paired[:, 0].sum(dim=-1).cumsum(dim=1) > 0
        unit = mean_so_far(sizes[:, 0], paired[:, 0]) + torch.where(seasonal, _FLOOR, 1) * stepwise

        last = own[..., -1]
        centred = (own - last[..., None]) * mask
        recent = centred.sum(dim=-1) / mask.sum(dim=-1).clamp(min=1)
        overall = mean_so_far(own * mask, mask) - last
        # The median of a series that is mostly zero.
        lowest = torch.where(mask > 0, own, torch.inf).amin(dim=-1).cummin(dim=1).values
        lowest = torch.minimum(lowest, last) - last
        pairs = paired.sum(dim=-1).clamp(min=1)
        levels = torch.stack([overall, lowest, steps.mean(dim=-1)], dim=-1)
        parts = [centred, changes[:, 0], (sizes.sum(-1) / pairs).mT, (changes.sum(-1) / pairs).mT]
        inverse = (unit > 0) / unit.clamp(min=torch.finfo(unit.dtype).tiny ** 0.5)
        measured = (torch.cat([*parts, levels], dim=-1) * inverse[..., None]).asinh()
        tokens = torch.cat([measured, 1 - mask, 1 - paired.mean(dim=-1).mT], dim=-1)

        # The same step in each earlier season, as it was and moved to meet the latest value.
        ends = places[back + self.length - 1 :: self.length][-asked:, None, None] + 1
        starts = ends - self.period * torch.arange(1, self.seasons + 1, device=ends.device)[:, None]
        index = (starts + torch.arange(self.horizon, device=ends.device) % self.period).flatten()
        shape = len(values), asked, self.seasons, self.horizon
        earlier, there = (each.index_select(1, index).view(shape) for each in (values, seen))
        shift, meets = (each[:, :, -asked:, -1:].transpose(1, 2) for each in (changes, paired))
        flat = torch.stack([0 * last, recent, overall, lowest], dim=-1) + last[..., None]
        flat = flat[:, -asked:, :, None].expand(-1, -1, -1, self.horizon)
        anchors = torch.cat([earlier, earlier + shift, flat], dim=2)
        available = torch.cat([there, there * meets, torch.ones_like(flat)], dim=2)
        return PatchInputs(tokens, unit[:, -asked:], anchors, available)
