"""Changing the files that a folder lists, and no file of the user's."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path

from iclgauge import progress
from iclgauge.errors import InputError
from iclgauge.run import layout, manifest
from iclgauge.run.swap import inside, locked, swap


def replace_files(
    run: Path,
    listed: Mapping[str, str],
    files: Mapping[str, bytes],
    dropped: Collection[str],
    *,
    overwrite: bool,
    inputs: Collection[Path] = (),
) -> None:
    """Write `files`, delete the listed files in `dropped`, and list what is then iclgauge's.

    A file that is not listed, or that was edited since, is the user's. It is never deleted, and
    is replaced only with `overwrite`. The caller holds the lock.
    """
    hashes = {manifest.plain_name(name): manifest.digest_of(each) for name, each in files.items()}
    kept = {name: digest for name, digest in listed.items() if name not in dropped}
    deleted = [
        name
        for name, digest in listed.items()
        if name in dropped and name not in files
        if inside(run, name) and manifest.intact(run, name, digest)
    ]
    check_inputs(run, [*files, *deleted], inputs)
    for name in files:
        _check_place(run, name)
        ours = (manifest.intact(run, name, each) for each in (listed.get(name, ""), hashes[name]))
        if not overwrite and os.path.lexists(run / name) and not any(ours):
            raise in_the_way(run, name, edited=name in listed)
    _check_place(run, layout.MANIFEST)
    listing = manifest.Manifest(files=dict(sorted((kept | hashes).items())))
    swap(run, {**files, layout.MANIFEST: layout.record_bytes(listing)}, deleted)


def update(run: str | Path, files: Mapping[str, bytes], *, replacing: str | None = None) -> None:
    """Replace or add files in a finished run, and drop others whose names start with `replacing`.

    A listed file that the user has edited is kept under another name.
    """
    run = Path(run).expanduser()
    if not (run / layout.RESULT).is_file():
        raise InputError(f"{run} has no {layout.RESULT}. Give the --out folder of a finished run.")
    with locked(run):
        update_held(run, files, replacing)


def update_held(run: Path, files: Mapping[str, bytes], replacing: str | None = None) -> None:
    """Do as `update` does, for a caller that holds the lock."""
    listed, has_manifest = manifest.listed(run), (run / layout.MANIFEST).exists()
    for name, content in files.items():
        _check_place(run, manifest.plain_name(name))
        digests = listed.get(name, ""), manifest.digest_of(content)
        if (run / name).exists() and not any(manifest.intact(run, name, d) for d in digests):
            if has_manifest and name not in listed:
                raise InputError(f"{run / name} is not the run's, and is in the way. Move it.")
            _set_aside(run / name)
    if manifest.is_missing(run):
        swap(run, files, ())  # A new manifest would vouch for files that nothing has checked.
        return
    dropped = [name for name in listed if replacing is not None and name.startswith(replacing)]
    replace_files(run, listed, files, dropped, overwrite=False)


def _set_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.yours-{n}") for n in count(1))
    aside = next(name for name in names if not os.path.lexists(name))
    try:
        path.rename(aside)
    except OSError as error:
        raise InputError(f"Cannot move {path}: {error.strerror}. Move it yourself.") from error
    progress.note(f"{path} is not as iclgauge wrote it, so it was kept as {aside.name}.")


def check_unedited(run: Path, listed: Mapping[str, str]) -> None:
    for name, digest in listed.items():
        if (run / name).exists() and not manifest.intact(run, name, digest):
            raise in_the_way(run, name, edited=True)


def in_the_way(run: Path, name: str, *, edited: bool) -> InputError:
    what = "has changed since iclgauge wrote it" if edited else "was not written by iclgauge"
    return InputError(
        f"{run / name} {what}, and would be replaced. Move it, choose another --out, or add "
        "--overwrite."
    )


def _check_place(run: Path, name: str) -> None:
    path = run / name
    blocked = [run / each for each in Path(name).parents[:-1] if (run / each).is_file()]
    if path.is_dir() or blocked:
        raise InputError(
            f"{blocked[0] if blocked else path} is in the way of the file {name}. Move it, or "
            "choose another --out."
        )
    if not inside(run, name):
        raise InputError(f"{path.parent} is a link that leads out of {run}. Choose another --out.")


def paths_among(inputs: Iterable[object]) -> Iterator[Path]:
    """Yield the files and folders that exist among whatever the user gave."""
    for each in inputs:
        if isinstance(each, Mapping):
            yield from paths_among(each.values())
        elif isinstance(each, list | tuple):
            yield from paths_among(each)
        elif isinstance(each, str | os.PathLike):
            given = os.fsdecode(each)
            names = map(
                os.path.expanduser, (given, re.sub(r"(?i)^(tuned:)?(hf:|chronos:)?", "", given))
            )
            yield from map(Path, filter(os.path.exists, names))


def check_inputs(run: Path, names: Iterable[str], inputs: Collection[Path]) -> None:
    """Refuse if writing or deleting these names would touch an input, which may be a folder."""
    touched = {part: name for name in names for part in (Path(name), *Path(name).parents)}
    for part, name in touched.items():
        for given in inputs:
            if (run / part).exists() and given.samefile(run / part):
                raise InputError(
                    f"{given} is an input, and this run would write to it ({name} in {run}). "
                    "Choose another --out."
                )
