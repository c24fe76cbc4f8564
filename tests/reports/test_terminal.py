import io

import pytest
from reports.example_records import audit, bare_audit, stability_of, troubled_audit
from rich.console import Console

from iclgauge.reports.answers import audit_answers
from iclgauge.reports.terminal import print_audit, print_stability


def printed(function, result, width=100):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    function(result, console)
    return console.file.getvalue()


def test_an_audit_takes_about_a_dozen_lines_with_warnings_first():
    lines = printed(print_audit, audit()).splitlines()
    assert len(lines) <= 14
    assert [line[0] for line in lines[1:4]] == ["!"] * 3
    assert "Retuning" in lines[-1]


def test_each_answer_is_printed_beside_its_kind():
    result = audit()
    lines = printed(print_audit, result, width=200).splitlines()
    for answer in audit_answers(result).values():
        [line] = [line for line in lines if answer.headline in line]
        assert line.endswith(answer.kind)


@pytest.mark.parametrize("width", [40, 200])
def test_users_text_is_neither_markup_nor_control_codes(width):
    result = troubled_audit()
    for text in (
        printed(print_audit, result, width),
        printed(print_stability, stability_of(result), width),
    ):
        assert "[red]a[/b]" in text
        assert ":smile:" in text
        assert not {"\x1b", "\u202e"} & set(text)


def test_stability_shows_every_part():
    text = " ".join(printed(print_stability, stability_of(audit())).split())
    for expected in [
        "0.0412 (0.0302 to 0.0522), a lower estimate",
        "Shortened twins: 200 steps on 1,600 samples",
        "200 0.0412 0.00206 0.11 0.2 0.013",
        "16 exact twins is 0.96",
        "harms H3, 2024-02-01 09:00 -0.000261",
        "this is not beta",
        "try --steps 1300",
    ]:
        assert expected in text


def test_stability_says_why_parts_are_absent():
    result = bare_audit().model_copy(update={"training": audit().training})
    text = printed(print_stability, stability_of(result))
    for key in ("stability", "influence", "demonstration_sensitivity"):
        assert f"Not measured: the reason for no {key}." in text
