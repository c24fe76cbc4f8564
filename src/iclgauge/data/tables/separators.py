"""Which character separates the columns of a text file."""

import re
from collections import Counter

CANDIDATES = ("\t", ";", "|", ",")  # On equal evidence the one rarer in prose wins.
NO_SEPARATOR = "\x1f"
SAMPLE_SIZE = 1 << 18
QUOTED = re.compile(r'(?<![^\t;|, \n])"(?:[^"]|"")*+"(?![^\t;|, \n])')
NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?")
NUMBER_WITH_COMMA = re.compile(r"[+-]?\d[\d.]*(?:,\d+)?|[+-]?\d{1,3}(?:,\d{3})+\.\d+")


def detect_separator(data: bytes, suffix: str, decimal: str | None) -> str:
    """The separator, " " for runs of spaces, or NO_SEPARATOR for a single column."""
    sample = data[:SAMPLE_SIZE].decode(errors="ignore")
    # Stray quotes must not hide the tabs of a file that has as many on every line.
    tabs = {line.count("\t") for line in sample.split("\n")[:-1] if line}
    if len(tabs) == 1 and 0 not in tabs and not re.search("[,;]\t", sample.partition("\n")[0]):
        return "\t"
    lines = [line for line in QUOTED.sub("0", sample).split("\n") if line.strip()]
    if len(data) > SAMPLE_SIZE and len(lines) > 1:
        lines.pop()
    lines = [line for line in lines[:300] if not line.startswith("# ")] or lines
    if not lines:
        return NO_SEPARATOR
    # One column of decimal commas: its header, unlike that of two columns, has no comma.
    lone_header = "," not in lines[0] or decimal == ","
    if lone_header and all(NUMBER_WITH_COMMA.fullmatch(line.strip()) for line in lines[1:]):
        return NO_SEPARATOR
    scores = {mark: _score(lines, mark, suffix) for mark in CANDIDATES}
    best = max(CANDIDATES, key=scores.__getitem__)
    if scores[best] > 0:
        return best
    return " " if _aligned_numbers(lines) else NO_SEPARATOR


def _score(lines: list[str], mark: str, suffix: str) -> float:
    """How well the mark explains the lines; 0 if it is only punctuation."""
    if mark == ",":
        # Beside another separator, a comma between digits belongs to the number.
        lines = [re.sub(r"(?<=\d),(?=\d)", "", s) if re.search("[\t;|]", s) else s for s in lines]
    rows = [line.split(mark) for line in lines if mark in line]
    if not rows:
        return 0
    present = len(rows) / len(lines)
    regular = Counter(map(len, rows)).most_common(1)[0][1] / len(lines)
    cells = [cell.strip() for row in rows for cell in row[1:20] if cell.strip()]
    numeric = 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)
    named = (mark, suffix) in ((",", ".csv"), ("\t", ".tsv")) and mark in lines[0]
    after_titles = len(rows) > 1 and all(mark in line for line in lines[-len(rows) :])
    plausible = regular >= 0.7 or (present >= 0.5 and (numeric or named)) or after_titles
    return present + regular / 2 if plausible else 0


def _aligned_numbers(lines: list[str]) -> bool:
    rows = [line.split() for line in lines]
    regular = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1 and len(rows) > 1
    return regular and all(NUMBER.fullmatch(row[-1]) for row in rows[1:])
