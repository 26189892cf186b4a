"""Worlds trained on what each explorer gathered, judged on unseen episodes of a task."""

import json
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.commands import worldsim
from benchmarks.exploration.watched import ACTORS, FRAMES
from benchmarks.kept import UNSEEN_SEED, kept
from benchmarks.table import Table
from worldsim.audit.metrics import decibels, squared_errors
from worldsim.audit.replayer import Replayer
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.collect import collect
from worldsim.data.corpus import load_corpus
from worldsim.model.replay import spread_windows
from worldsim.model.sampler import Sampling
from worldsim.model.transitions import Recordings
from worldsim.simulator.simulator import load_simulator

MINUTES, HORIZON, WINDOWS = 4, 10, 1024
ENVS: dict[str, tuple[str, dict[str, Any]]] = {
    "tabletop": (TABLETOP, {"terminate_on_success": False}),
    "pusht": ("gym_pusht:gym_pusht/PushT-v0", {"obs_type": "pixels_agent_pos"}),
}


def gathered(work: Path, name: str, method: str, seed: int) -> Path:
    """A folder that holds `data`, and the `seconds` that gathering it took."""
    env_id, kwargs = ENVS[name]

    def fill(folder: Path) -> None:
        started, out = time.monotonic(), folder / "data"
        if method in ACTORS:
            env = make_env(env_id, kwargs)
            actor = ACTORS[method](env.action_space, seed)
            collect(env, actor, out, frames=FRAMES, seed=seed, labels=False)
        else:
            words = "collect", env_id, "--env-kwargs", json.dumps(kwargs)
            worldsim(*words, explore=method, frames=FRAMES, seed=seed, out=out)
        (folder / "seconds").write_text(f"{time.monotonic() - started:.0f}")

    return kept(work / f"{name}-{method}-{seed}", fill)


def psnr(world: Path, judged_on: Path) -> float:
    simulator = load_simulator(world)
    corpus = load_corpus([judged_on], simulator.world.view)
    recordings = Recordings(corpus, torch.device("cpu"))
    replayer = Replayer(simulator.world.sampler, recordings, simulator.runner, 0)
    errors, last = [], range(HORIZON, HORIZON + 1)
    for rows in spread_windows(corpus.tracks, HORIZON, WINDOWS).split(128):
        guess = replayer.imagined(replayer.past(rows), rows, last, Sampling())
        errors.append(squared_errors(guess.canvases, replayer.recorded(rows + HORIZON).canvases))
    return decibels(float(np.concatenate(errors).mean()))


def score(args: Namespace, name: str, method: str, seed: int, judged_on: Path) -> float:
    folder = gathered(args.work, name, method, seed)
    world = kept(
        folder / "world",
        lambda out: worldsim("train", folder / "data", out=out, minutes=MINUTES, seed=seed),
    )
    return psnr(world, judged_on)


def compare(args: Namespace, name: str, judged_on: Path) -> Table:
    rows = []
    for method in args.methods or (*ACTORS, "auto"):
        scores = [score(args, name, method, seed, judged_on) for seed in args.seeds]
        folders = [gathered(args.work, name, method, seed) for seed in args.seeds]
        seconds = max(int((folder / "seconds").read_text()) for folder in folders)
        by_seed = ", ".join(f"{each:.2f}" for each in scores)
        rows.append([method, f"{np.mean(scores):.2f}", by_seed, str(seconds)])
    header = ["Gathered by", f"dB at {HORIZON} steps", "By seed", "Seconds to gather"]
    return Table(f"Worlds from {FRAMES:,} frames of {name}", header, rows)


def tabletop(args: Namespace) -> Table:
    def fill(out: Path) -> None:
        worldsim("collect", TABLETOP, policy="oracle", episodes=400, seed=UNSEEN_SEED, out=out)

    return compare(args, "tabletop", kept(args.work / "oracle", fill))


def pusht(args: Namespace) -> Table:
    if not args.data:
        raise SystemExit("Push-T has no oracle. Name its demonstrations with --data.")
    return compare(args, "pusht", args.data)
