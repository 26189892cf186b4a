"""A Gymnasium env over any backend."""

import gc
import inspect
import weakref
from functools import cached_property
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
    Outcome,
    seeded_generator,
)
from worldsim_client.starts import checked_options, start_from_options

Transition = tuple[Observation, float, bool, bool, dict[str, Any]]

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
        action_mode: str = "motor",
    ) -> None:
        self._limit_of_wrapper = _limit_given_to_make(self)
        if max_episode_steps is None:
            max_episode_steps = self._limit_of_wrapper
        self._episodes = Episodes(
            open_backend, 1, max_episode_steps, terminate_on_success, render_mode, action_mode
        )
        self.world_spec, self.takes_words = self._episodes.spec, self._episodes.takes_words
        self.max_episode_steps = self._episodes.max_episode_steps
        self.observation_space = self._episodes.observation_space  # type: ignore[assignment]
        self.action_space = self._episodes.action_space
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

    def step(self, action: Floats | str) -> Transition:
        if self._episodes.in_words:
            return self.say(action)
        actions = spaces.checked_actions(action, self.world_spec)[None]
        return self._transition(self._episodes.step(_ONLY_ENV, actions))

    def say(self, command: Any) -> Transition:
        """A step by words, in either action mode. `info["clip"]` holds the frames on the way."""
        commands = spaces.checked_commands([command], 1)
        return self._transition(self._episodes.say(_ONLY_ENV, commands))

    def step_many(self, actions: Floats) -> list[Transition]:
        """What `step` would return for each action in turn, in one call. No ending stops it."""
        plan = spaces.checked_plan(actions, self.world_spec)[:, None]
        return [self._transition(each) for each in self._episodes.step_many(_ONLY_ENV, plan)]

    def snapshot(self) -> bytes:
        """The episode as it stands, for `restore` in any env of the same world."""
        return self._episodes.snapshot(_ONLY_ENV)[0]

    def restore(self, snapshot: bytes) -> tuple[Observation, dict[str, Any]]:
        """Continues from `snapshot`, and returns its observation and info as `reset` would."""
        success, _ = self._episodes.restore(_ONLY_ENV, [snapshot])
        for wrapper in self._time_limits:
            wrapper._elapsed_steps = int(self._episodes.elapsed[0])
        return self._episodes.observe(0), self._info(bool(success[0]))

    def render(self) -> Any:
        return self._episodes.render(0) if self.render_mode else None

    def close(self) -> None:
        self._episodes.close()

    @cached_property
    def _time_limits(self) -> weakref.WeakSet[Any]:
        """The TimeLimit that `gymnasium.make` put round this env, whose count a restore must move.

        Gymnasium gives an env no way to its wrappers, so this searches for it, once.
        """
        candidates = gc.get_objects() if self._limit_of_wrapper else []
        limits = (each for each in candidates if type(each) is gymnasium.wrappers.TimeLimit)
        return weakref.WeakSet(limit for limit in limits if limit.unwrapped is self)

    def _transition(self, outcome: Outcome) -> Transition:
        info = self._info(bool(outcome.success[0])) | {"uncertainty": float(outcome.uncertainty[0])}
        if outcome.clips is not None:
            info["clip"] = outcome.clips[0]
        return (
            self._episodes.observe(0),
            float(outcome.reward[0]),
            bool(outcome.terminated[0]),
            bool(outcome.truncated[0]),
            info,
        )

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
