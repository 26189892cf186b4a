"""Whatever is scored: worlds, and the controls that they are read beside."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from worldsim.model.replay import replay
from worldsim.model.runners import fastest_runner
from worldsim.model.sampler import Sampling
from worldsim.model.transitions import Recordings
from worldsim.model.world import World

# From recordings, start rows and the rows to take actions from, to the frames at some horizons.
Model = Callable[[Recordings, Tensor, Tensor, Sequence[int]], Sequence[Tensor]]


def world_model(folder: str | Path, device: str, steps: int | None = None) -> Model:
    world = World.load(folder)
    runner = fastest_runner(world.sampler.dynamics, torch.device(device))
    sampling = Sampling(steps or world.steps)
    return lambda data, rows, action_rows, horizons: replay(
        world.sampler, data, rows, horizons, sampling, 0, action_rows, runner
    )


def copying(
    data: Recordings, rows: Tensor, action_rows: Tensor, horizons: Sequence[int]
) -> list[Tensor]:
    return [data.frames[rows]] * len(horizons)


def truth(
    data: Recordings, rows: Tensor, action_rows: Tensor, horizons: Sequence[int]
) -> list[Tensor]:
    return [data.frames[rows + step] for step in horizons]
