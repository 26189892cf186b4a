"""How well a model follows the tabletop, read from the pixels of unseen episodes."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from worldsim.audit.metrics import psnr, ssim
from worldsim.cli.collect import record
from worldsim.cli.envs import TABLETOP, make_env
from worldsim.data.corpus import load_corpus
from worldsim.model.pipeline import Sampling
from worldsim.model.replay import replay
from worldsim.model.runners import fastest_runner
from worldsim.model.transitions import Recordings
from worldsim.model.world import World
from worldsim.tabletop.scoring import block_positions, intact

SEED = 900  # No training or tuning data was recorded with it.
HORIZONS = (1, 5, 10, 20, 40, 500)
MOVED = 1.0  # Pixels, from the start, for a block's position error to count.

# From recordings, start rows and the rows to take actions from, to the frames that follow.
Model = Callable[[Recordings, Tensor, Tensor], Iterator[Tensor]]


class Episodes:
    def __init__(self, work: Path, policy: str, noise: float, steps: int, count: int) -> None:
        folder = work / f"{policy}-{steps}x{count}"
        if not folder.exists():
            env = make_env(TABLETOP, {"terminate_on_success": False, "max_episode_steps": steps})
            record(env, policy, noise, SEED, out=folder, episodes=count)
        corpus = load_corpus([folder])
        self.steps, self.data = steps, Recordings(corpus, torch.device("cpu"))
        self.rows = torch.tensor([track.rows.start for track in corpus.tracks])

    def score(self, model: Model, shuffled: bool = False) -> dict[int, dict[str, float]]:
        frames = model(self.data, self.rows, self.rows.roll(1) if shuffled else self.rows)
        steps = enumerate(itertools.islice(frames, self.steps), 1)
        return {step: self._compare(guess, step) for step, guess in steps if step in HORIZONS}

    def _compare(self, guess: Tensor, step: int) -> dict[str, float]:
        clips = (
            guess.numpy(),
            self.data.frames[self.rows + step].numpy(),
            self.data.frames[self.rows].numpy(),
        )
        imagined, true, first = (
            np.array([block_positions(frame) for frame in clip]) for clip in clips
        )
        errors = np.abs(imagined - true)[np.abs(true - first) > MOVED]
        return {
            "psnr": psnr(clips[0], clips[1]),
            "gain": psnr(clips[0], clips[1]) - psnr(clips[2], clips[1]),
            "ssim": ssim(clips[0], clips[1]),
            "error": float(np.median(errors)) if len(errors) else np.nan,
            "intact": float(np.mean([intact(frame) for frame in clips[0]])),
        }


def world_model(folder: str | Path, device: str, steps: int | None = None) -> Model:
    world = World.load(folder)
    runner = fastest_runner(world.pipeline.dynamics, torch.device(device))
    sampling = Sampling(steps or world.steps)
    return lambda data, rows, action_rows: replay(
        world.pipeline, data, rows, sampling, 0, action_rows, runner
    )


def copying(data: Recordings, rows: Tensor, action_rows: Tensor) -> Iterator[Tensor]:
    return itertools.repeat(data.frames[rows])


def truth(data: Recordings, rows: Tensor, action_rows: Tensor) -> Iterator[Tensor]:
    return (data.frames[rows + step] for step in itertools.count(1))


def fidelity_rows(world: str | Path, device: str, work: Path) -> list[list[str]]:
    model = world_model(world, device)
    short, long = Episodes(work, "oracle", 0.3, 40, 256), Episodes(work, "play", 0, 500, 32)
    ours, shuffled, copied, true = (
        short.score(*how) for how in ((model,), (model, True), (copying,), (truth,))
    )
    rows = [
        [
            str(step),
            *(
                f"{run[step]['psnr']:.1f} / {run[step]['ssim']:.3f}"
                for run in (ours, copied, shuffled)
            ),
            f"{score['gain']:+.1f}",
            f"{score['error']:.2f}",
            f"{score['intact']:.1%} ({true[step]['intact']:.0%})",
        ]
        for step, score in ours.items()
    ]
    return [
        *rows,
        [
            "500, under play",
            "",
            "",
            "",
            "",
            "",
            f"{long.score(model)[500]['intact']:.1%} ({long.score(truth)[500]['intact']:.0%})",
        ],
    ]
