"""Every command that writes, from the command line: no file is lost, and no damaged one is used."""

import errno
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from toy_data import long_table, seasonal_panel
from toy_sweeps import grid
from toy_text import reviews, saved_model

import iclgauge
from iclgauge.cli import main
from iclgauge.run import folder

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("brief_searches")]

NETWORK = "--width 8 --layers 1 --heads 1 --steps 2 --samples 32 --effort quick --device cpu"
SERIES = f"sales.csv --horizon 2 --context 8 {NETWORK}"
FOLDERS = {
    "series": f"audit {SERIES} --twins 0 --reweight off --cutoffs 2",
    "text": "audit reviews.csv --text text --label label --model ../lm --shots 1 --steps 6 "
    "--lr 0.01 --batch-size 6 --twins 0 --draws 1 --effort quick --device cpu",
    "certify": "certify losses.csv --loss loss --cap 1",
    "stability": f"stability {SERIES} --twins 2 --twin-seeds 1",
    "sweep": "sweep grid.toml --jobs 1 --device cpu",
}
TABLES = {
    "predict": "predict series sales.csv",
    "label": "predict text reviews.csv --device cpu",
    "weights": "weights losses.csv --target later.csv --features loss",
    "score": "score reviews.csv --demos demos.csv --model ../lm --shots 1 --device cpu",
}
FIGURE = "figures/horizon-2025.png"
MINE = ["model.safetensors", "samples.csv", "prompt.json", "plot-9.png", "models/9/a.json", FIGURE]


def run(command, *more):
    return main([*command.split(), *more])


def contents(home):
    files = (path.relative_to(home) for path in Path(home).rglob("*") if path.is_file())
    shown = (path for path in files if not path.parts[0].startswith("."))
    return {path.as_posix(): (home / path).read_bytes() for path in shown}


def put(home, names):
    for name in names:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text("mine")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The inputs, and a finished run of each command. Figures are not drawn, which is slow."""
    home = tmp_path_factory.mktemp("commands") / "finished"
    home.mkdir()
    saved_model(home.parent / "lm")
    long_table(seasonal_panel(series=12, length=48)).write_csv(home / "sales.csv")
    reviews("film", 60).write_csv(home / "reviews.csv")
    reviews("book", 8).write_csv(home / "demos.csv")
    for seed, name in enumerate(["losses.csv", "later.csv"]):
        pl.DataFrame({"loss": np.random.default_rng(seed).random(50)}).write_csv(home / name)
    grid(home, '[[plot]]\nx = "position"\ny = "target"\n', seeds=1)
    with pytest.MonkeyPatch.context() as patch:
        for owner, method in [(Figure, "savefig"), (FigureCanvasAgg, "print_png")]:
            patch.setattr(owner, method, lambda _, file, **__: file.write(b"figure"))
        patch.chdir(home)
        for name, command in FOLDERS.items():
            assert run(command, "--out", name) == 0
        yield home


@pytest.fixture(autouse=True)
def here(finished, tmp_path_factory, monkeypatch):
    copy = finished.with_name(tmp_path_factory.mktemp("copy").name)
    monkeypatch.chdir(shutil.copytree(finished, copy))
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(copy / "home"))


@pytest.mark.parametrize("kind", FOLDERS)
def test_the_users_files_outlive_overwrite_and_the_next_run(kind):
    written, out = contents(Path(kind)), Path("home/mine")
    mine = [name for name in MINE if name not in written]
    put(out, mine)
    assert run(FOLDERS[kind], "--out", "~/mine") == 2
    assert run(FOLDERS[kind], "--out", "~/mine", "--overwrite") == 0
    assert run(FOLDERS[kind], "--out", "~/mine") == 0
    if folder.RESULT in written:
        assert run("report ~/mine") == 0
    assert not Path("~").exists()
    found = contents(out)
    assert [found.pop(name) for name in mine] == [b"mine"] * len(mine)
    assert found.keys() == written.keys()
    listed = json.loads(found.pop(folder.MANIFEST))["files"]
    assert listed.keys() == {name for name in found if not name.startswith("cells/")}


@pytest.mark.parametrize(
    ("kind", "given", "name"),
    [
        ("series", "sales.csv", "episodes.csv"),
        ("text", "reviews.csv", "units.csv"),
        ("certify", "losses.csv", "steps.csv"),
        ("certify", "losses.csv", "periods.csv"),
        ("stability", "sales.csv", "samples.csv"),
    ],
)
def test_an_input_in_the_folder_is_never_written_to(kind, given, name, capsys):
    Path("mine").mkdir()
    shutil.copy(given, Path("mine", name))
    assert run(FOLDERS[kind].replace(given, f"mine/{name}"), "--out", "mine", "--overwrite") == 2
    assert "is an input" in capsys.readouterr().err
    assert contents(Path("mine")) == {name: Path(given).read_bytes()}


@pytest.mark.parametrize(
    "command",
    [
        f"{FOLDERS['series']} --init series --out series",
        f"{FOLDERS['text']} --out ../lm",
        f"{TABLES['predict']} --out sales.csv",
        f"{TABLES['predict']} --out series/steps.csv",
        f"{TABLES['label']} --out text/episodes.csv",
        f"{TABLES['weights']} --out later.csv",
        f"{TABLES['score']} --out demos.csv",
        f"{TABLES['score']} --out ../lm/model.safetensors",
    ],
)
def test_no_other_input_is_written_to(command, capsys):
    before = contents(Path()), contents(Path("../lm"))
    assert run(command, "--overwrite") == 2
    assert re.search(" input|is inside --out", capsys.readouterr().err)
    assert (contents(Path()), contents(Path("../lm"))) == before


@pytest.mark.parametrize(
    ("command", "out"),
    [("audit task:linear --samples 32", "linear"), ("audit sales.csv --horizon 2", "last_value")],
)
def test_a_folder_named_after_the_task_or_the_model_is_no_input(command, out):
    Path(out).mkdir()
    model = "zero" if out == "linear" else out
    assert run(command, "--model", model, "--effort", "quick", "--out", out) == 0


@pytest.mark.parametrize("kind", [*FOLDERS, "report", *TABLES])
def test_a_failed_rerun_leaves_the_old_result(kind, monkeypatch, capsys):
    """The last file cannot be put in place. test_folder.py makes every other step fail."""
    out = Path("series" if kind == "report" else kind if kind in FOLDERS else "tables")
    if kind in TABLES:
        put(out, ["out.csv"])
        command = f"{TABLES[kind]} --out tables/out.csv --overwrite"
    elif kind == "report":
        command = "report series"
    else:
        command = f"{FOLDERS[kind]} --seed 1 --out {kind} --overwrite"
    before, replace = contents(out), Path.replace
    last = "out.csv" if kind in TABLES else folder.MANIFEST

    def failing(source, target):
        if out / last in (source, target):
            raise PermissionError(errno.EACCES, "In use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    assert run(command) == 2
    assert "In use" in capsys.readouterr().err
    after = contents(out)
    assert before.items() <= after.items()
    assert all(name.startswith("cells/") for name in after.keys() - before.keys())


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("series/model.safetensors", TABLES["predict"]),
        ("series/model.json", TABLES["predict"]),
        ("series/models.json", TABLES["predict"]),
        ("series/intervals.safetensors", TABLES["predict"]),
        ("series/settings.json", TABLES["predict"]),
        ("series/result.json", "report series"),
        ("series/model.safetensors", f"{FOLDERS['series']} --init series --out next"),
        ("series/model.safetensors", "probe series"),
        ("series/probes.safetensors", "probe series"),
        ("series/settings.json", "bounds series"),
        ("text/prompt.json", TABLES["label"]),
        ("text/adapter/adapter_model.safetensors", TABLES["label"]),
    ],
)
@pytest.mark.parametrize("damage", ["changed", "cut", "gone"])
def test_a_damaged_file_is_refused_by_name(name, command, damage, capsys):
    path = Path(name)
    content = path.read_bytes()
    # A change still parses, as another run's file would.
    changed = content + b" " if path.suffix == ".json" else content[:-2] + b"\1\1"
    path.write_bytes(changed if damage == "changed" else content[:40])
    if damage == "gone":
        path.unlink()
    assert run(command, *["--out", "new.csv"] * command.startswith("predict")) == 2
    assert path.name in capsys.readouterr().err


@pytest.mark.parametrize("name", ["model.safetensors", "intervals.safetensors", "model.json"])
def test_a_cut_file_of_format_1_gets_a_message(name, capsys):
    old = shutil.copytree(Path(__file__).parents[1] / "fixtures/runs-format-1/series", Path("old"))
    (old / name).write_bytes((old / name).read_bytes()[:40])
    assert run("predict old sales.csv --out new.csv") == 2
    assert name in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["certify", "sweep", *TABLES])
def test_a_tilde_is_the_home_folder_and_litter_is_no_obstacle(kind):
    put(Path("home/out"), [".DS_Store"])
    out = "~/out" if kind in FOLDERS else "~/out/table.csv"
    assert run((FOLDERS | TABLES)[kind], "--out", out) == 0
    assert contents(Path("home/out"))
    assert not Path("~").exists()


def test_a_run_is_found_under_a_tilde():
    shutil.copytree("series", "home/run")
    assert iclgauge.report("~/run").chosen == iclgauge.predict("~/run", "sales.csv").model
    assert not Path("~").exists()


@pytest.mark.parametrize(("flags", "status"), [("--json", 0), ("--require-risk 0.01", 3)])
def test_a_reader_that_leaves_early_changes_nothing(flags, status):
    command = [sys.executable, "-m", "iclgauge", *f"{FOLDERS['certify']} {flags}".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        said = process.stderr.read().decode()
    assert (process.returncode, "Traceback" in said, "Broken" in said) == (status, False, False)
