import base64
from html.parser import HTMLParser

import pytest
from reports.example_records import audit, bare_audit, troubled_audit

from iclgauge.errors import InputError
from iclgauge.reports.answers import QUESTIONS
from iclgauge.reports.html import write_report

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.folder, self.tags, self.links, self.text = path.parent, set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return Page(write_report(audit(), tmp_path_factory.mktemp("full")))


def test_the_page_embeds_every_figure_and_refers_to_nothing_else(full):
    prefix = "data:image/png;base64,"
    outward = [link for link in full.links if not link.startswith("#")]
    assert all(link.startswith(prefix) for link in outward)
    embedded = sorted(base64.b64decode(link.removeprefix(prefix)) for link in outward)
    assert embedded == sorted(path.read_bytes() for path in (full.folder / "figures").iterdir())
    assert len(embedded) == 18
    assert not full.tags & {"script", "link", "iframe"}


def test_warnings_come_first_then_the_answers_then_the_evidence(full):
    landmarks = ["not clearly", *QUESTIONS.values(), "Model's advantage"]
    positions = [full.text.index(landmark) for landmark in landmarks]
    assert positions == sorted(positions)


@pytest.mark.parametrize(
    "caveat",
    [
        "voids the certificate",
        "It bounds average error, not each forecast.",
        "Losses correlate at 0.14 across series",
        "Shortened twins: 200 steps",
        "so this is not beta",
        "They certify nothing.",
    ],
)
def test_the_page_carries_its_caveats(full, caveat):
    assert caveat in full.text


def test_users_text_stays_text(tmp_path):
    page = Page(write_report(troubled_audit(), tmp_path))
    assert "script" not in page.tags
    assert (
        r"<script>alert(1)</script> $x^{$ [red]a[/b] \x1b[2J\u202e :smile: {{ 7*7 }}" in page.text
    )
    assert not {"\x1b", "\u202e"} & set(page.text)
    assert "東京電力" in page.text


def test_absent_parts_say_why_and_leave_no_figure_from_an_earlier_run(tmp_path):
    figures = tmp_path / "figures"
    figures.mkdir()
    for name in ("beta.png", "mine.png"):
        (figures / name).write_bytes(b"old")
    result = bare_audit()
    page = Page(write_report(result, tmp_path))
    for reason in result.not_measured.values():
        assert f"Not measured: {reason}." in page.text
    assert "None" not in page.text
    assert {path.stem for path in figures.iterdir()} == {
        "baselines-teacher-forced",
        "horizon",
        "decomposition",
        "mine",
    }


def test_an_unwritable_folder_is_an_input_error(tmp_path):
    (tmp_path / "taken").write_text("a file")
    with pytest.raises(InputError, match="Cannot write"):
        write_report(bare_audit(), tmp_path / "taken")
