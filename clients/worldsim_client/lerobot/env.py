"""A server's envs as LeRobot's evaluator takes them. LeRobot loads this file for `make_env`."""

import re
from typing import Any, cast

import gymnasium
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorObservationWrapper
from gymnasium.vector.utils import batch_space

from worldsim_client.episodes import Observation
from worldsim_client.spaces import decode_instruction, observation_space, pixel_keys
from worldsim_client.vector import BackendVectorEnv

STATE = "observation.state"


def make_env(n_envs: int, use_async_envs: bool, cfg: Any) -> dict[str, dict[int, "LeRobotEnvs"]]:
    # Autoreset stays next-step. LeRobot scores one step past each ending, which is then an empty
    # one; with same-step autoreset it would add the next episode's first reward and success.
    batch = gymnasium.make_vec(
        "worldsim_client:worldsim/Remote-v0",
        n_envs,
        **{"address": cfg.address, "render_mode": "rgb_array", **cfg.kwargs},
    )
    envs = LeRobotEnvs(batch, cfg.instruction)
    cfg.describe(envs)
    return {"worldsim": {0: envs}}


class LeRobotEnvs(VectorObservationWrapper):
    """Observations are named as `worldsim export` names a dataset's columns."""

    single_observation_space: spaces.Dict

    def __init__(self, envs: VectorEnv[Any, Any, Any], instruction: str | None = None) -> None:
        super().__init__(envs)
        self._world = cast(BackendVectorEnv, envs.unwrapped)
        spec = self._world.world_spec
        self._options = {} if instruction is None else {"instruction": instruction}
        self._names = {
            key: "observation.images." + re.sub(r"[^\w.-]", "_", camera)
            for camera, key in pixel_keys(spec.cameras).items()
        }
        if spec.state_dim:
            self._names["agent_pos"] = STATE
        self._tasks = ("",) * self.num_envs
        self.single_observation_space = spaces.Dict(
            {name: observation_space(spec)[key] for key, name in self._names.items()}
        )
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        # LeRobot takes the rate from the unwrapped env, and writes no video if it is a float.
        whole_fps = max(1, round(spec.fps))
        self._world.metadata |= {"canonical_observations": True, "render_fps": whole_fps}

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        return super().reset(seed=seed, options=self._options | (options or {}))

    def observations(self, observations: Observation) -> Observation:
        self._tasks = tuple(decode_instruction(row) for row in observations["instruction"])
        return {name: observations[key] for key, name in self._names.items()}

    def call(self, name: str) -> Any:
        if name in ("task", "task_description"):
            return self._tasks
        if name == "_max_episode_steps":
            return (self._world.max_episode_steps,) * self.num_envs
        if name == "render":
            return self.render()
        raise AttributeError(name)

    get_attr = call
