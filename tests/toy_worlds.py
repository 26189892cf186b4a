"""A small world with two cameras and robot state, trained once for all the tests that audit it."""

from functools import cache

import numpy as np
from gymnasium import spaces

from toy_envs import Dot, record
from worldsim.model.train import TrainOptions, train_world

WRIST = "<i>wrist"  # Markup, which the page must show as text.
CAMERAS = {"top": (16, 16), WRIST: (7, 8)}


class TwoCameras(Dot):
    def __init__(self):
        super().__init__(with_state=True)
        parts = {f"pixels.{n}": spaces.Box(0, 255, (*s, 3), np.uint8) for n, s in CAMERAS.items()}
        parts["agent_pos"] = self.observation_space["agent_pos"]
        self.observation_space = spaces.Dict(parts)

    def observe(self):
        seen = super().observe()
        top = seen.pop("pixels")
        return {"pixels.top": top, f"pixels.{WRIST}": top[2::2, ::2].copy(), **seen}


@cache
def two_camera_world(folder):
    """Its `data` lies beside it."""
    data = record(TwoCameras(), folder / "two-cameras" / "data", 80)
    options = TrainOptions(updates=120, preset="tiny", device="cpu")
    train_world([data], data.parent / "world", options)
    return data.parent / "world"
