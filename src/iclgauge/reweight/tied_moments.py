"""The two passes over the data that a step of the Eq. 5 solver makes."""

import numpy as np

from iclgauge.arrays import Floats, Ints
from iclgauge.measure.heads import blocks, members_of, packed_moments, second_moments, unpacked

_STORED_BYTES = 600e6
_STORED_FROM_ROWS = 6  # rows per set at which reading stored moments beats recomputing them


class TiedMoments:
    """Lifted episodes in sets that share a weight. Memory is linear in the number of episodes."""

    def __init__(self, lifted: Floats, codes: Ints) -> None:
        self.codes = codes
        self.sizes: Floats = np.bincount(codes).astype(float)
        self._lifted = lifted
        episodes, steps, self._size = lifted.shape
        sets = len(self.sizes)
        store = (
            episodes * steps >= _STORED_FROM_ROWS * sets
            and 4 * sets * self._size * (self._size + 1) <= _STORED_BYTES
        )
        self._packed = packed_moments(lifted, members_of(codes)) if store else None

    def mean(self, values: Floats) -> Floats:
        """Average a value per episode within each set."""
        return np.bincount(self.codes, values) / self.sizes

    def losses(self, form: Floats) -> Floats:
        """Average z' form z within each set."""
        if self._packed is not None:
            doubled = 2 * form - np.diag(np.diag(form))
            return np.asarray(self._packed @ doubled[np.triu_indices(self._size)])
        episodes, steps, size = self._lifted.shape
        totals = np.empty(episodes)
        for part in blocks(episodes, steps):
            rows = self._lifted[part]
            mapped = rows.reshape(-1, size) @ form
            totals[part] = np.vecdot(mapped.reshape(len(rows), -1), rows.reshape(len(rows), -1))
        return self.mean(totals / steps)

    def moments(self, q: Floats) -> Floats:
        """Return the second moments when each episode of set k has weight q[k]."""
        if self._packed is not None:
            return unpacked((q * self.sizes) @ self._packed, self._size)
        return second_moments(self._lifted, q[self.codes])
