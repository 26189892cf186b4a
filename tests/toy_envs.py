"""Small true environments, each of which asks one thing of a world model."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from worldsim.data.actors import RandomActor
from worldsim.data.collect import collect

SIZE = 16


class Dot(gym.Env):
    """A bright square that the action moves. Its place is also the robot's state."""

    metadata = {"render_fps": 10}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (2,))
    steps = 6

    def __init__(self, shape=(SIZE, SIZE), with_state=False):
        self.shape, self.with_state = shape, with_state
        parts = {"pixels": spaces.Box(0, 255, (*shape, 3), np.uint8)}
        if with_state:
            parts["agent_pos"] = spaces.Box(-np.inf, np.inf, (2,))
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.uniform(5, 11, 2), 0
        return self.observe(), {}

    def step(self, action):
        self.place = (self.place + self.motion(action)).clip(2, np.array(self.shape[::-1]) - 2)
        self.age += 1
        return self.observe(), 0.0, False, self.age >= self.steps, {}

    def motion(self, action):
        return 2 * np.asarray(action)

    def observe(self):
        x, y = (
            (2.5 - np.abs(np.arange(n) + 0.5 - p)).clip(0, 1)
            for n, p in zip(self.shape[::-1], self.place, strict=True)
        )
        pixels = (20 + 220 * np.outer(y, x)[..., None] * [1, 0.8, 0.4]).astype(np.uint8)
        return {"pixels": pixels} | (
            {"agent_pos": self.place.astype(np.float32)} if self.with_state else {}
        )


class Coin(Dot):
    """A hidden coin sends the square left or right, and it keeps going that way."""

    RIGHT = 0.7
    steps = 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place[0], self.way = 8, 1 if self.np_random.random() < self.RIGHT else -1
        return self.observe(), {}

    def motion(self, action):
        return np.array([3 * self.way, 0])


class Glide(Dot):
    """The square keeps a hidden velocity, which only earlier frames show."""

    steps = 4

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.velocity = self.np_random.uniform(-1.5, 1.5, 2)
        self.place -= 2 * self.velocity
        return self.observe(), {}

    def motion(self, action):
        return self.velocity


def record(env, folder, episodes, **options):
    collect(env, RandomActor(env.action_space, 0), folder, episodes=episodes, **options)
    return folder


def places(frames):
    """The (x, y) centre of the square in each frame."""
    weights = (frames[..., 0].astype(float) - 40).clip(0)
    profiles = weights.sum(-2), weights.sum(-1)
    return np.stack([p @ (np.arange(p.shape[-1]) + 0.5) / p.sum(-1) for p in profiles], -1)
