"""The prompted model at the top of a run folder."""

from pathlib import Path

from iclgauge.errors import InputError
from iclgauge.records.frozen_prompt import FrozenPrompt, TextLayout
from iclgauge.run import folder
from iclgauge.run.manifest import digest_of

LAYOUT = "text.json"


def top_files(run: Path) -> dict[str, bytes]:
    """Read `prompt.json` and the weights that it names, checking their hashes."""
    if folder.load_result(run).data.origin != "text":
        raise InputError(f"{run} is not an audit of text, so it holds no language model.")
    content = folder.read_file(run, folder.PROMPT)
    if not folder.has_file(run, LAYOUT):  # Format 1 has no manifest, but it has this hash.
        resolved = folder.read_json(run, folder.SETTINGS).get("resolved")
        expected = resolved.get("prompt_sha256") if isinstance(resolved, dict) else None
        if digest_of(content.replace(b"\r\n", b"\n")) != expected:
            raise folder.damaged(run / folder.PROMPT, "it has changed since it was certified")
    hashes = folder.parse_record(run / folder.PROMPT, content, FrozenPrompt).files
    files = folder.read_files(run, hashes)
    for name, each in files.items():
        if digest_of(each) != hashes[name]:
            raise folder.damaged(run / name, "it has changed since the audit")
    return {folder.PROMPT: content, **files}


def layout_of(run: Path) -> TextLayout:
    return folder.read_record(
        run, LAYOUT if folder.has_file(run, LAYOUT) else folder.PROMPT, TextLayout
    )
