"""From a text file's bytes to UTF-8 with plain line feeds."""

import codecs
import re

from iclgauge.errors import InputError

# UTF-32 comes first because its mark starts with UTF-16's.
BYTE_ORDER_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "UTF-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "UTF-16"),
    ((codecs.BOM_UTF8,), "UTF-8"),
)
SAMPLE_SIZE = 1 << 16


def to_utf8(raw: bytes, encoding: str | None, name: str) -> tuple[bytes, list[str]]:
    """The text as UTF-8, and a note if it was found to be in another encoding."""
    guess = encoding or _detect(raw, name)
    try:
        if guess == "UTF-8" and raw.isascii():
            data, sample = raw, raw[:SAMPLE_SIZE].decode()
        else:
            text = raw.decode(guess)
            data, sample = text.encode(), text[:SAMPLE_SIZE]
            del text
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{name}, line {line} is not valid {guess} text. "
            "Save the file as UTF-8, or name its encoding with --encoding."
        ) from None
    if b"\0" in data or len(re.findall("[\x01-\x08\x0e-\x19]", sample)) > 1 + len(sample) / 100:
        raise _not_text(name)
    # Western text has few accented letters; other alphabets read as Western are nothing else.
    if encoding is None and guess == "Windows-1252" and re.search("[\xc0-\xff]{5}", sample):
        raise InputError(
            f"{name} is neither UTF-8 nor Western European text. Name its encoding, such as "
            "--encoding cp1251, or save it as UTF-8."
        )
    data = data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
        if data.count(b"\r") >= data.count(b"\n"):
            data = data.replace(b"\r", b"\n")
    return data, [] if encoding or guess == "UTF-8" else [f"The text was read as {guess}."]


def _detect(raw: bytes, name: str) -> str:
    for marks, encoding in BYTE_ORDER_MARKS:
        if raw.startswith(marks):
            return encoding
    sample = raw[:SAMPLE_SIZE]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > max(len(sample) / 8, 4 * min(even, odd)):
        return "UTF-16-BE" if even > odd else "UTF-16-LE"
    if even or odd:
        raise _not_text(name)
    if raw.isascii():
        return "UTF-8"
    try:
        raw.decode()
    except UnicodeDecodeError:
        # Mostly UTF-8 with a damaged spot: reading it as Windows-1252 would garble the rest.
        text = raw.decode(errors="replace")
        damaged = text.count("\ufffd")
        sound = len(text) - len(text.encode("ascii", errors="ignore")) - damaged
        return "UTF-8" if sound >= damaged else "Windows-1252"
    return "UTF-8"


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} holds binary data that is not a table. "
        "Save it as CSV, TSV, JSON Lines, JSON, Parquet or xlsx."
    )
