"""A Gymnasium env over any backend."""

import inspect
from typing import Any

import gymnasium
import numpy as np

from worldsim_client import spaces
from worldsim_client.backend import Floats
from worldsim_client.episodes import (
    RENDER_MODES,
    Episodes,
    Observation,
    OpenBackend,
    seeded_generator,
)
from worldsim_client.starts import checked_options, start_from_options

_ONLY_ENV = np.zeros(1, np.int64)


class BackendEnv(gymnasium.Env[Observation, Floats]):
    metadata: dict[str, Any] = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(
        self,
        open_backend: OpenBackend,
        *,
        max_episode_steps: int | None = None,
        terminate_on_success: bool = True,
        render_mode: str | None = None,
    ) -> None:
        if max_episode_steps is None:
            max_episode_steps = _limit_given_to_make(self)
        self._episodes = Episodes(
            open_backend, 1, max_episode_steps, terminate_on_success, render_mode
        )
        self.world_spec = self._episodes.spec
        self.max_episode_steps = self._episodes.max_episode_steps
        self.observation_space = self._episodes.observation_space  # type: ignore[assignment]
        self.action_space = spaces.action_space(self.world_spec)  # type: ignore[assignment]
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": self.world_spec.fps}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        start = start_from_options(checked_options(options), self.world_spec)
        generator = self.np_random if seed is None else seeded_generator(seed)
        self._episodes.reset(_ONLY_ENV, [start], [generator])
        if seed is not None:  # `super().reset` would reseed even when the reset is refused.
            self._np_random, self._np_random_seed = generator, int(seed)
        return self._episodes.observe(0), self._info(success=False)

    def step(self, action: Floats) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        actions = spaces.checked_actions(action, self.world_spec)[None]
        outcome = self._episodes.step(_ONLY_ENV, actions)
        return (
            self._episodes.observe(0),
            float(outcome.reward[0]),
            bool(outcome.terminated[0]),
            bool(outcome.truncated[0]),
            self._info(bool(outcome.success[0])) | {"uncertainty": float(outcome.uncertainty[0])},
        )

    def render(self) -> Any:
        return self._episodes.render(0) if self.render_mode else None

    def close(self) -> None:
        self._episodes.close()

    def _info(self, success: bool) -> dict[str, Any]:
        return {"instruction": self._episodes.instructions[0], "is_success": success}


def _limit_given_to_make(env: BackendEnv) -> int | None:
    """The time limit of the `gymnasium.make` call that is constructing `env`, if there is one.

    `make` keeps that argument for its TimeLimit wrapper and tells the env nothing, so the world's
    own limit would cut longer episodes short. That limit cannot be registered instead: it is
    unknown until the world is open. Hence this look at the caller.
    """
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame and frame.f_code.co_name == "__init__" and frame.f_locals.get("self") is env:
        frame = frame.f_back
    if frame is None or frame.f_code is not gymnasium.make.__code__:
        return None
    arguments = frame.f_locals
    if arguments["max_episode_steps"] is not None:
        return arguments["max_episode_steps"]
    return getattr(arguments["id"], "max_episode_steps", None)  # `id` may be an EnvSpec.
