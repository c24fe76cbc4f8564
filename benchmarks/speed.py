"""Time audits, training, twins and rollouts, each beside its peer. See README.md here."""

import compileall
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import audit_speed
import numpy as np
import torch
from workloads import (
    TWINS,
    median_seconds,
    paper_study,
    parser_for,
    print_table,
    scaled_windows,
    with_twins,
)

import iclgauge
from iclgauge.measure.influence import screen
from iclgauge.nets.gpt2 import GPT2
from iclgauge.training.hardware import Hardware

PEER_MODELS = 2


def study_on(device, size, **task):
    study, validation = paper_study(size, **task)
    return replace(study, hardware=Hardware(device)), validation


def peer_training(study):
    import peer  # Late, so that the memory row's process does not load transformers.

    net, values = study.network, torch.tensor(study.train.values, dtype=torch.float32)
    model = peer.Peer(study.train.dim, net.positions, net.width, net.layers, net.heads)
    device = study.hardware.device
    peer.train(model.to(device), values.to(device), study.train.prompt_len, study.recipe)


def our_training(study, replicas=None):
    """From a fresh trainer, so that set-up is timed as it is for the peer."""
    replace(study).trainer.train(replicas or [study.replica])


def described(study):
    net = study.network
    return (
        f"{net.width}/{net.layers}/{net.heads}, batch {study.recipe.batch_size}, "
        f"N_c {study.train.horizon}, N {len(study.train)}, {study.recipe.steps} steps"
    )


def warm_up(study):
    peer_training(study.with_steps(2))
    our_training(study.with_steps(2))


def twins(count, task, target, device, repeats):
    study, _ = study_on(device, **task)
    replicas = with_twins(study, count)
    warm_up(study)
    ours, theirs = median_seconds(
        [
            lambda: our_training(study, replicas),
            lambda: [peer_training(study) for _ in range(PEER_MODELS)],
        ],
        repeats,
    )
    theirs *= len(replicas) / PEER_MODELS
    work = f"{count} twins and their original, {described(study)}"
    yield work, f"{ours:.1f} s", f"{theirs:.0f} s", f"{theirs / ours:.1f} x", target


def one_model(device, repeats):
    steps, side = (10, 2048) if device == "cpu" else (200, 8192)
    study, _ = study_on(device, (256, 12, 8), batch=40, horizon=9, samples=1600, steps=steps)
    square = torch.randn(side, side, device=device)
    warm_up(study)
    ours, theirs, products = median_seconds(
        [
            lambda: our_training(study),
            lambda: peer_training(study),
            lambda: [square @ square for _ in range(3)],
        ],
        repeats,
    )
    # The blocks' linear maps as we compute them: 6 operations per weight and token.
    net = study.network
    per_episode = (12 * net.layers - 9) * net.positions + 9 * study.train.horizon
    rate = 6 * net.width**2 * per_episode * study.recipe.batch_size * study.recipe.steps / ours
    peak = 3 * 2 * len(square) ** 3 / products
    result = f"{theirs / ours:.2f} x; {rate / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
    yield f"one model, {described(study)}", f"{ours:.1f} s", f"{theirs:.1f} s", result, "1 x"


def rollout(device, repeats):
    import peer

    episodes = scaled_windows(np.random.default_rng(0).normal(size=(128, 120)), context=96)
    network = GPT2(dim=1, positions=119, width=48, layers=2, heads=4)
    learner = network.trained(network.initial(0).to(device))
    model = peer.Peer(1, 119, 48, 2, 4).to(device).eval()
    prompts = torch.tensor(episodes.prompts, device=device)
    sides = [
        lambda: learner.forecast(episodes, rollout=True),
        lambda: peer.roll_out(model, prompts, 24),
    ]
    median_seconds(sides, 1)
    ours, theirs = median_seconds(sides, repeats)
    work = "rollout of 24 steps behind 96, 48/2/4, 128 episodes"
    yield work, f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.1f} x", "1 x"


def screen_time(device, repeats):
    study, validation = study_on(device, (32, 2, 4), batch=40, horizon=4, samples=1600)
    screen(study.with_steps(2), validation, "replace")
    changes = ["remove", "replace"]
    screens = [partial(screen, study, validation, change) for change in changes]
    training, *seconds = median_seconds([lambda: our_training(study), *screens], repeats)
    for change, taken in zip(changes, seconds, strict=True):
        work, result = f"screen ({change}), {described(study)}", f"{taken / training:.1f} trainings"
        yield work, f"{taken:.1f} s", "", result, "at most 6"


def _screen_large_model():
    import resource

    study, validation = paper_study((256, 12, 8), batch=10, horizon=2, samples=100)
    (seconds,) = median_seconds([lambda: screen(study, validation, "remove")], 1)
    return described(study), seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def screen_memory(device, _repeats):
    """The peak resident size of a fresh process, as Linux reports it."""
    if device != "cpu":
        return
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        work, seconds, peak = child.submit(_screen_large_model).result()
    yield f"screen (remove), {work}", f"{seconds:.0f} s", "", f"{peak / 1e9:.2f} GB", "under 4 GB"


ROWS = {
    # First, because Linux starts a child's peak at its parent's size.
    "screen-memory": screen_memory,
    "twins-small": partial(twins, *TWINS["twins-small"], "12 x"),
    "twins-medium": partial(twins, *TWINS["twins-medium"], "4 x"),
    "one-model": one_model,
    "rollout": rollout,
    "screen-time": screen_time,
}


def rows_of(options, scratch):
    given = options.data, Path(scratch), options.repeats, options.fev, options.small
    commands = audit_speed.Commands(*given)
    for name in options.rows:
        if name in ROWS:
            yield from ROWS[name](options.device, options.repeats)
        else:
            yield from audit_speed.ROWS[name](commands)


if __name__ == "__main__":
    parser = parser_for(audit_speed.ROWS | ROWS, __doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder that holds m4_hourly/")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--fev", default=sys.executable, help="a Python that has fev")
    parser.add_argument("--small", action="store_true", help="audit little data, as a trial")
    parser.set_defaults(rows=None)
    options = parser.parse_args()
    header = ["Work", "iclgauge", "Peer", "Result", "Target"]
    if options.device == "cuda":
        print(torch.cuda.get_device_name())
        header.pop()  # the targets are for a CPU
    usual = [*audit_speed.ROWS, *ROWS] if options.device == "cpu" else ROWS
    options.rows = options.rows or [name for name in usual if name != "screen-memory"]
    if options.data is None and (lacking := audit_speed.NEED_DATA & set(options.rows)):
        parser.error(f"Give the folder of public data, or leave out {', '.join(sorted(lacking))}.")
    compileall.compile_dir(Path(iclgauge.__file__).parent, quiet=2)  # as pip does on installing
    with TemporaryDirectory() as scratch:
        print_table(header, (row[: len(header)] for row in rows_of(options, scratch)))
