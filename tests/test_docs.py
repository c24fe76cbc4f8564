"""The docs are true: their links lead somewhere, and their examples print what they show."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from mock_endpoint import serving

from iclgauge import InputError
from iclgauge.cli import _config_in, main
from iclgauge.cli.base import app
from iclgauge.fitting.language.plan import PLANS
from iclgauge.learners import hub
from iclgauge.settings.audit import EFFORTS

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/ref*/*.md"))]
OTHERS = [*sorted(ROOT.glob("docs/paper/*.md")), ROOT / "benchmarks/README.md"]
PAGES = [*MANUAL, *OTHERS, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
ENDPOINT, SCHEDULER = "http://127.0.0.1:8080/v1", "tcp://10.0.0.5:8786"
NUMBER = r"(?<![\w.-])(-?\d+\.\d+)"


def blocks(page):
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text().replace("\\\n", " "), re.DOTALL)


def examples(page):
    """Yield each command or program with the output that the page shows for it."""
    found = blocks(page)
    for (kind, text), (next_kind, shown) in zip(found, [*found[1:], ("", "")], strict=False):
        if kind == "console":
            yield from (("$", *each.split("\n", 1)) for each in re.split(r"(?m)^\$ ", text)[1:])
        elif kind == "python" and next_kind == "output":
            yield "python", text, shown
        else:
            needs_cluster = "dask_" in text
            assert kind != "python" or needs_cluster, f"{page.name} shows no output for {text}"
            assert not re.search(r"(?m)^(\$ )?iclgauge ", text), (
                f"{page.name} shows no output for {text}"
            )


def matches(shown, printed):
    """Line breaks do not count, "..." skips text, and a last decimal may differ by 1."""
    parts = [re.split(NUMBER, " ".join(part.split())) for part in shown.split("...")]
    pattern = ".*?".join(NUMBER.join(map(re.escape, part[::2])) for part in parts)
    wanted = [
        pytest.approx(float(number), abs=1.01 * 10.0 ** -len(number.partition(".")[2]))
        for part in parts
        for number in part[1::2]
    ]
    found = re.fullmatch(pattern, " ".join(printed.split()))
    return bool(found) and [*map(float, found.groups())] == wanted


def test_the_comparison_of_outputs_can_fail():
    printed = "Use a.\nIts error is 0.770\nWrote it"
    assert matches("Use a. Its error\nis 0.771\n...", printed)
    assert not any(matches(shown, printed) for shown in ("Use b...", "...is 0.777...", "Use a."))


def fetch_models(text):
    for name in set(re.findall(r"--model ((?:amazon|HuggingFaceTB)/\S+)", text)):
        try:
            hub.fetch(name)
        except InputError as error:
            if "Cannot download" not in str(error):
                raise
            pytest.skip(f"needs to download {name}")


@pytest.mark.slow
@pytest.mark.first
@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize("page", [x for x in MANUAL if [*examples(x)]], ids=lambda page: page.name)
def test_examples_print_what_the_manual_shows(page, tmp_path, monkeypatch, capsys, request):
    found = list(examples(page))
    fetch_models(text := " ".join(code for _, code, _ in found))
    scheduler = request.getfixturevalue("cluster")[0] if SCHEDULER in text else SCHEDULER
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "96")
    shutil.copytree(ROOT / "examples", "examples")
    runpy.run_path(ROOT / "examples/make_files.py", run_name="__main__")
    names, wrong = {}, []
    with serving() as server:
        for kind, code, shown in found:
            if kind == "python":
                exec(code, names)
            else:
                local = code.replace(ENDPOINT, server.url).replace(SCHEDULER, scheduler)
                program, *words = shlex.split(local)
                assert (program, main(words)) == ("iclgauge", 0), code
            if not matches(shown, printed := capsys.readouterr().out):
                wrong.append(f"{code}\n{printed}")
    assert not wrong, "\n".join(wrong)


def commands_in(page):
    lines = (line for kind, text in blocks(page) if kind == "sh" for line in text.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("iclgauge ")]


@pytest.mark.slow
@pytest.mark.parametrize("words", [w for page in OTHERS for w in commands_in(page)], ids=" ".join)
def test_the_long_experiments_commands_are_understood(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(app, "config", _config_in(words))
    command, *_ = app.parse_args(words, print_error=False, exit_on_error=False)
    assert command.__name__ == words[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(file, anchor):
        target = page.parent / file if file else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_every_option_that_the_manual_names_exists(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    for command in [name for name in app if not name.startswith("-")]:
        main([command, "--help"])
    known = set(re.findall(r"--[a-z\d-]+", capsys.readouterr().out))
    prose = re.sub(r"(?s)```.*?```", "", "".join(page.read_text() for page in MANUAL))
    assert set(re.findall(r"`(--[a-z\d-]+)[` ]", prose)) - known == {"--target-", "--require"}


def test_the_readmes_figures_are_the_benchmarks():
    rows = re.findall(r"\(benchmarks/README.md#.*?\) \|(.*)", MANUAL[0].read_text())
    measured = re.findall(r"\d+\.\d+", OTHERS[-1].read_text())
    rounded = {f"{float(each):.{digits}f}" for each in measured for digits in (1, 3)}
    assert {"0.774"} < set(re.findall(r"\d+\.\d+", " ".join(rows))) <= rounded


@pytest.mark.parametrize("name", EFFORTS)
def test_effort_table_is_true(name):
    effort = EFFORTS[name]
    counts = effort.cutoffs, effort.steps, effort.twins, effort.twin_seeds, effort.twin_steps
    counts += (effort.probes,)
    row = " | ".join([f"`{name}`", *map(str, counts), ", ".join(effort.candidates)])
    assert row in (ROOT / "docs/reference/audit.md").read_text()


@pytest.mark.parametrize("name", PLANS)
def test_text_effort_table_is_true(name):
    plan = PLANS[name]
    counts = plan.steps, plan.mixes, plan.draws, plan.rows
    counts += plan.twins, plan.twin_seeds, plan.twin_steps
    row = " | ".join([f"`{name}`", *map(str, counts), ", ".join(plan.candidates)])
    assert row in (ROOT / "docs/reference/text.md").read_text()
