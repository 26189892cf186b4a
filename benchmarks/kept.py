"""Recordings and worlds that are made once, and then found in the work folder."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from benchmarks.walls import WallActor
from worldsim.cli.actors import record
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.collect import collect
from worldsim.data.corpus import load_corpus
from worldsim.data.view import View
from worldsim.model.mixture import mix
from worldsim.model.train import TrainOptions, train_world
from worldsim.model.transitions import Transitions
from worldsim.storage.atomic import atomic_folder

UNSEEN_SEED = 900  # No training or tuning data was recorded with it.
PLAY_FRAMES = 100_000


def kept(folder: Path, fill: Callable[[Path], object]) -> Path:
    """`folder`, filled if it is not there. An interrupted run leaves nothing to be mistaken."""
    if not folder.exists():
        with atomic_folder(folder) as staged:
            fill(staged)
    return folder


def named(work: Path, name: str, *settings: object) -> Path:
    """A folder for these settings alone, so that changing one never finds an old result."""
    return work / f"{name}-{zlib.crc32(repr(settings).encode()):08x}"


def unseen(work: Path, policy: str, noise: float, steps: int, count: int) -> Path:
    """Tabletop episodes to judge on. `policy` is "walls", or one that `collect` knows."""

    def fill(out: Path) -> int:
        env = make_env(TABLETOP, {"terminate_on_success": False, "max_episode_steps": steps})
        if policy == "walls":
            return collect(env, WallActor(env), out, episodes=count, seed=UNSEEN_SEED)
        return record(env, policy, noise, UNSEEN_SEED, out=out, episodes=count)

    return kept(work / f"{policy}-{steps}x{count}", fill)


def play(work: Path, seed: int = 1, **how: Any) -> Path:
    """Tabletop play to train on. `how` is for `collect`."""
    return kept(
        named(work, "play", seed, how),
        lambda out: record(make_env(TABLETOP, {}), "play", 0, seed, out=out, **how),
    )


def training_play(work: Path) -> Path:
    """What timed models learn from. It is decoded now, so that the first of them does not pay."""
    folder = play(work, frames=PLAY_FRAMES)
    load_corpus([folder])
    return folder


def transitions(data: Path, device: str) -> tuple[View, Transitions]:
    """Set up as `worldsim train` does by default, with the same episodes held out."""
    corpus = load_corpus([data])
    torch.manual_seed(TrainOptions.seed)
    weights = mix(corpus, None, frozenset()).weights
    return corpus.view, Transitions(corpus, weights, torch.device(device))


def trained(work: Path, name: str, data: Sequence[Path], options: TrainOptions) -> Path:
    given = {key: value for key, value in asdict(options).items() if value is not None}
    return kept(
        named(work, name, [path.name for path in data], given),
        lambda out: train_world(data, out, options),
    )
