"""Go-Explore's env, and the way by which it got to where it is."""

from typing import Any

from worldsim.exploration.archive import Way, cell_of
from worldsim.exploration.site import Watched


class Trip:
    way: Way
    observation: Any
    over: bool

    def __init__(self, env: Watched) -> None:
        self.env = env

    def start(self, seed: int) -> None:
        self.observation, self.over = self.env.reset(seed=seed)[0], False
        self.way = Way(seed, cell_of(self.observation))

    def resume(self, way: Way, observation: Any, info: dict[str, Any]) -> None:
        if self.env.has_wrapper_attr("_elapsed_steps"):  # A time limit knows nothing of a restore.
            self.env.set_wrapper_attr("_elapsed_steps", way.steps)
        self.way, self.observation, self.over = way, self.env.begin(observation, info)[0], False

    def step(self, action: Any) -> None:
        self.observation, reward, terminated, truncated, _ = self.env.step(action)
        self.way = self.way.then(action, cell_of(self.observation), float(reward))
        self.over = terminated or truncated
