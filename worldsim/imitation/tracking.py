"""Finding a world's objects and its robot, cheaply enough to do in every imagined frame."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldsim.data.actors import SmoothRandomActor
from worldsim.grounding.parts import FAINT, Parts, is_flat
from worldsim_client.backend import Floats, Pixels
from worldsim_client.spaces import pixel_keys

STARTS, PLAY_STEPS = 128, 3
LONGEST_LESSON = 600.0  # Seconds. So long that the count of updates ends it, as a seed requires.


class Tracker(Parts):
    def masks(self, frame: Pixels) -> Tensor:
        """(PARTS, rows, columns): each part's share of each cell."""
        shares = self._shares(self._cells(torch.tensor(frame)[None]))[0, 1:]
        return (shares * (shares > FAINT)).unflatten(1, self.grid)


def film(envs: Any, actions: Floats, camera: str) -> Tensor:
    """(steps, envs, height, width, 3): what a world's camera sees after each step's actions."""
    key = pixel_keys(envs.world_spec.cameras)[camera]
    return torch.from_numpy(np.stack([seen[key] for seen, *_ in envs.step_many(actions)]))


def learn_tracker(envs: Any, camera: str, seed: int) -> Tracker:
    """From a little random play in a world's vector env."""
    actor, plays = SmoothRandomActor(envs.action_space, seed), []
    for first in range(seed, seed + STARTS, envs.num_envs):
        envs.reset(seed=first)
        plays.append(film(envs, np.stack([actor.act(None) for _ in range(PLAY_STEPS)]), camera))
    frames = torch.cat(plays, 1).transpose(0, 1).flatten(0, 1)
    if not is_flat(frames) or not (tracker := _learned(frames, seed)).movable().any():
        raise ValueError(
            f"No objects can be tracked in this world's camera {camera!r}. Planning needs a fixed "
            "view of a robot and of objects that each have a colour, on a plain ground."
        )
    return tracker


def _learned(frames: Tensor, seed: int) -> Tracker:
    rows = torch.arange(len(frames)).view(-1, PLAY_STEPS)[:, :-1].flatten()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        tracker = Tracker(*frames.shape[1:3])
        tracker.learn(frames, rows, LONGEST_LESSON)
    return tracker
