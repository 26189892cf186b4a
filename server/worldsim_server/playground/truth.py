"""The true env beside the world. It has no snapshots, so it rewinds by replay from its seed."""

from typing import Any

import gymnasium
import numpy as np

from worldsim.audit.clips import side_by_side
from worldsim.data.observations import start_like
from worldsim_client.backend import Spec
from worldsim_server.playground.timeline import Action, Real


class Truth:
    def __init__(self, env: gymnasium.Env[Any, Any], spec: Spec) -> None:
        if env.metadata.get("render_fps", spec.fps) != spec.fps:
            raise ValueError(
                f"The world runs at {spec.fps:g} Hz and that env does not. Drop --env."
            )
        if env.action_space.shape != (len(spec.action_low),):
            raise ValueError(
                f"The world takes {len(spec.action_low)} action values, but that env takes "
                f"{env.action_space}. Name the env that it was trained on."
            )
        self._env, self._spec = env, spec
        self._seed: int | None = None
        self._taken: list[Action] = []

    def begin(self, seed: int) -> tuple[Real, dict[str, Any]]:
        """Also returns the reset options that start the world at the same place."""
        self._seed, self._taken = seed, []
        observation, _ = self._env.reset(seed=seed)
        self._observation, self._success, self._ended = observation, False, False
        return self._seen(), start_like(observation, self._spec)

    def after(self, seed: int, actions: list[Action]) -> Real:
        """Where these actions lead. Once its episode has ended, the env stays as it is."""
        if seed != self._seed or actions[: len(self._taken)] != self._taken:
            self.begin(seed)
        for action in actions[len(self._taken) :]:
            if not self._ended:
                self._step(action)
            self._taken.append(action)
        return self._seen()

    def _step(self, action: Action) -> None:
        taken = np.array(action, self._env.action_space.dtype)
        self._observation, _, terminated, truncated, info = self._env.step(taken)
        self._success, self._ended = bool(info.get("is_success")), bool(terminated or truncated)

    def _seen(self) -> Real:
        frame = side_by_side(start_like(self._observation, self._spec)["pixels"])
        return Real(frame, self._success, self._ended)
