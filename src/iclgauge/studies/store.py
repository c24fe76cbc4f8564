"""Finished cells, one JSON file each. A file is whole or absent, so a sweep can stop anywhere."""

import json
from pathlib import Path

from pydantic import ValidationError

from iclgauge import progress
from iclgauge.errors import InputError
from iclgauge.files import write_atomically
from iclgauge.records.studies import STORE_VERSION, CellResult
from iclgauge.run.layout import check_format
from iclgauge.studies import own_code
from iclgauge.studies.cells import PLACEMENT, Cell

_CELLS = "cells"
_MARK = "store.json"


class Store:
    def __init__(self, out: Path) -> None:
        self.folder = out / _CELLS

    def exists(self) -> bool:
        return (self.folder / _MARK).is_file()

    def create(self) -> None:
        """Mark the folder as a store, to tell it from a user's own folder named cells."""
        if not self.exists():
            write_atomically(self.folder / _MARK, json.dumps({"format_version": STORE_VERSION}))

    def finished(self, cell: Cell) -> CellResult | None:
        """Return the cell's result, unless it is absent, failed, damaged or out of date."""
        result = self.read(cell.key)
        if result is None or result.error is not None:
            return None
        task = cell.source[0]
        if task.state and not (
            own_code.is_current(task.name, result.task, task.state)
            if result.task
            else own_code.is_older(task.name, task.state, than=self._path(cell.key))
        ):
            return None
        model, ran = cell.model, result.model
        if (
            model
            and model.state
            and not (ran and own_code.is_current(model.name, ran, model.state))
        ):
            return None
        # The key leaves defaults out, so a default that has since changed is caught here.
        wanted = cell.settings.model_dump(mode="json", exclude={*PLACEMENT, "task_option"})
        current = all(result.settings.get(name, value) == value for name, value in wanted.items())
        return result if current else None

    def read(self, key: str) -> CellResult | None:
        path = self._path(key)
        try:
            content = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(
                f"Cannot read {path}: {error.strerror}. Fix that, or choose another --out."
            ) from error
        except ValueError:
            content = None
        check_format(path, content, STORE_VERSION)
        try:
            result = CellResult.model_validate(content)
        except ValidationError:
            result = None
        if result is None or result.key != key:
            progress.note(f"{path} is damaged, so its cell runs again.")
            return None
        return result

    def save(self, result: CellResult) -> None:
        write_atomically(self._path(result.key), result.model_dump_json() + "\n")

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.json"
