"""A plan that a world draws from words, as the subgoals of a controller (after Du et al. 2023)."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from worldsim.data.view import join_canvas, split_canvas
from worldsim.simulator.session import Session
from worldsim_client.backend import Pixels, Start
from worldsim_client.clips import as_one_step

WORLD_FOLDER = "world"
REPLAN = 8  # Steps after which it draws again, from what has really happened.


class Sketcher:
    """A world that is asked only what a command would look like."""

    def __init__(self, world: Path) -> None:
        from worldsim.simulator.simulator import load_simulator  # Other policies need no diffusers.

        self.folder, self._engine = world.parent, load_simulator(world)

    def draw(self, canvases: Tensor, states: Tensor, commands: Sequence[str]) -> list[Pixels]:
        """The canvases that follow each of these."""
        cameras, envs = self._engine.spec.cameras, np.arange(len(commands))
        starts = [
            Start(0, command, split_canvas(canvas, cameras), state if state.size else None)
            for command, canvas, state in zip(
                commands, canvases.numpy()[:, None], states.numpy()[:, None], strict=True
            )
        ]
        with closing(Session(self._engine, len(envs))) as session:
            session.reset(envs, starts)
            keys = {name: f"pixels.{name}" for name in cameras}
            _, clips = as_one_step(session.say(envs, commands), keys)
        return [join_canvas({n: clip[key] for n, key in keys.items()}, cameras) for clip in clips]


class Subgoals:
    """Where a batch of episodes are in their plans."""

    def __init__(self, planner: Sketcher, ahead: int) -> None:
        self._planner, self._ahead = planner, ahead
        self._left: dict[int, list[Pixels]] = {}  # Each episode's subgoals to come.

    def next(
        self, canvases: Tensor, states: Tensor, commands: Sequence[str], starting: NDArray[np.bool_]
    ) -> Tensor:
        if not all(command.strip() for command in commands):
            raise ValueError(
                "This policy draws its plan from words. Give the observation an `instruction`, or "
                "have the policy `watch` a video."
            )
        if due := [env for env, new in enumerate(starting) if new or not self._left.get(env)]:
            clips = self._planner.draw(canvases[due], states[due], [commands[env] for env in due])
            for env, clip in zip(due, clips, strict=True):
                ahead = np.arange(min(REPLAN, len(clip))) + self._ahead - 1
                self._left[env] = list(clip[ahead.clip(max=len(clip) - 1)])
        return torch.from_numpy(np.stack([self._left[env].pop(0) for env in range(len(starting))]))
