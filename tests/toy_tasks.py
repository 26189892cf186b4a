"""Small tasks with scripted demonstrations, each of which asks one thing of a policy."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from toy_envs import SIZE, Dot
from worldsim.data.collect import collect


class Demonstrator:
    def __init__(self, env):
        self.env = env

    def reset(self):
        pass

    def act(self, observation):
        return self.env.expert()


def demonstrate(env, folder, episodes):
    collect(env, Demonstrator(env), folder, episodes=episodes)
    return folder


def play(policy, env, seed, seen=lambda observation: observation):
    """The actions of one episode."""
    observation, _ = env.reset(seed=seed)
    policy.reset()
    actions = []
    for _ in range(env.steps):
        actions.append(policy.act(seen(observation)))
        observation = env.step(actions[-1])[0]
    return np.array(actions)


class Detour(Dot):
    """From the top to the bottom, round an obstacle. Demonstrations go left and right in turn."""

    side = 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.side, self.crashed = np.array([8.0, 3]), -self.side, False
        return self.observe(), {}

    def step(self, action):
        result = super().step(action)
        self.crashed |= bool(np.abs(self.place - 8).max() < 3)
        return result

    def expert(self):
        return np.array([self.side, 0.5]) if self.age < 2 else np.array([0, 1])

    def solved(self):
        return not self.crashed and self.place[1] > 11


class Told(Dot):
    """The square is to go where the words say."""

    steps = 2

    def __init__(self, ways):
        super().__init__()
        self.ways, self.turn = ways, 0

    def reset(self, *, seed=None, options=None):
        self.turn += 1
        self.text = list(self.ways)[self.turn % len(self.ways)]
        return super().reset(seed=seed)[0], {"instruction": self.text}

    def expert(self):
        return np.array(self.ways[self.text])


class Rig(gym.Env):
    """Two cameras, each with a square on a texture, and a dial that only the robot's state shows.

    The action is three targets: where each square is across its picture, and the dial.
    """

    metadata = {"render_fps": 10}  # noqa: RUF012
    steps = 3

    def __init__(self, offset=0.0):
        self.offset, self.action_space = offset, spaces.Box(-np.inf, np.inf, (3,))
        self.dots = {"front": Dot(), "wrist": Dot((12, SIZE))}
        rng = np.random.default_rng(0)
        self.textures = {k: rng.integers(0, 120, (*d.shape, 3)) for k, d in self.dots.items()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.values = 0, self.np_random.uniform(-1, 1, 3)
        return self.observe(), {}

    def step(self, action):
        self.age += 1
        return self.observe(), 0.0, False, self.age >= self.steps, {}

    def observe(self):
        observation = {"agent_pos": self.values[2:].astype(np.float32)}
        for (name, dot), value in zip(self.dots.items(), self.values, strict=False):
            dot.place = np.array([8 + 5 * value, 6])
            picture = np.maximum(dot.observe()["pixels"], self.textures[name])
            observation[f"pixels.{name}"] = picture.astype(np.uint8)
        return observation

    def expert(self):
        return self.values + self.offset
