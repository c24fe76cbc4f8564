"""What an audit keeps so that it never pays twice: predictions by query, and finished fits."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclgauge import checkpoints
from iclgauge.core.protocols import Files
from iclgauge.core.table import Predictions
from iclgauge.files import write_atomically

_SECONDS_BETWEEN_SAVES = 2.0


class Cache:
    """A folder of safetensors files, or nothing at all. A damaged file counts as absent."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def load_files(self, key: str) -> Files | None:
        arrays = self.folder and checkpoints.read_checked(self.folder / f"{key}.safetensors")
        return {name: array.tobytes() for name, array in arrays.items()} if arrays else None

    def save_files(self, key: str, files: Files) -> None:
        self.save_arrays(key, {name: np.frombuffer(data, np.uint8) for name, data in files.items()})

    def save_arrays(self, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        if self.folder and arrays:
            write_atomically(self.folder / f"{key}.safetensors", checkpoints.checked_bytes(arrays))


class PredictionCache:
    """One model's predictions, by the keys of their queries. Failed ones are not kept."""

    def __init__(self, cache: Cache, model: str, *, costly: bool = False) -> None:
        self._costly = costly
        self._cache, self._model, self._saved_at = cache, model, monotonic()
        self._unsaved: list[tuple[list[bytes], Predictions]] = []
        self._found: dict[bytes, tuple[Predictions, int]] = {}
        for path in sorted(cache.folder.glob(f"{model}-*.safetensors")) if cache.folder else ():
            if stored := checkpoints.read_checked(path):
                levels = tuple(stored["levels"].tolist())
                point, replies = stored["point"], None
                if "replies" in stored:
                    replies = np.array(json.loads(stored["replies"].tobytes()), dtype=object)
                batch = Predictions(point, stored.get("quantiles"), levels, replies=replies)
                self._found |= {key.tobytes(): (batch, k) for k, key in enumerate(stored["keys"])}

    def get(self, key: bytes) -> tuple[Predictions, int] | None:
        """A stored batch, and the query's place in it."""
        return self._found.get(key)

    def add(self, keys: list[bytes], batch: Predictions) -> None:
        good = np.flatnonzero(~np.isnan(batch.point).reshape(len(keys), -1).any(axis=1))
        if len(good):
            self._unsaved.append(([keys[k] for k in good], batch.take(good)))
        if self._costly:
            made = replace(batch, error=None)
            self._found |= {keys[k]: (made, int(k)) for k in good}
        if self._costly or monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        """Write what was added. It must have one shape, so save after each set of queries."""
        unsaved, self._unsaved, self._saved_at = self._unsaved, [], monotonic()
        if not unsaved:
            return
        keys = b"".join(key for own, _ in unsaved for key in own)
        batches = [batch for _, batch in unsaved]
        arrays: dict[str, NDArray[Any]] = {
            "keys": np.frombuffer(keys, np.uint8).reshape(-1, 16),
            "levels": np.array(batches[0].levels),
            "point": np.concatenate([batch.point for batch in batches]),
        }
        if quantiles := [batch.quantiles for batch in batches if batch.quantiles is not None]:
            arrays["quantiles"] = np.concatenate(quantiles)
        if replies := [batch.replies for batch in batches if batch.replies is not None]:
            written = json.dumps(np.concatenate(replies).tolist()).encode()
            arrays["replies"] = np.frombuffer(written, np.uint8)
        self._cache.save_arrays(
            f"{self._model}-{checkpoints.digest([arrays['keys']])[:16]}", arrays
        )
