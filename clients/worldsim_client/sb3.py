"""Stable-Baselines3's `VecEnv` over a Gymnasium vector env, so that all envs step in one call."""

import functools
import itertools
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from worldsim_client.backend import Floats
from worldsim_client.episodes import Observation
from worldsim_client.spaces import decode_instruction

INSTRUCTION_FEATURES = 512


def as_vec_env(envs: VectorEnv[Any, Any, Any]) -> VecEnv:
    """`envs`, imagined or true, as SB3 trains on them, with episodes' returns recorded."""
    return VecMonitor(BatchedVecEnv(envs))


class BatchedVecEnv(VecEnv):
    """Actions run from -1 to 1, where SB3's policies explore, and are scaled to the env's units."""

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError("This takes a Gymnasium vector env. Make one with gymnasium.make_vec.")
        if envs.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP:
            raise ValueError("The adapter resets ended envs itself. Leave out `autoreset_mode`.")
        seen, taken = envs.single_observation_space, envs.single_action_space
        if not (isinstance(seen, spaces.Dict) and isinstance(taken, spaces.Box)):
            raise ValueError("This takes Dict observations and Box actions, as a world has.")
        if not taken.is_bounded():
            raise ValueError(f"SB3 needs finite bounds on actions, and this env takes {taken}.")
        self.envs, self._units = envs, taken
        parts = {_module_name(key): space for key, space in seen.items()}
        if "instruction" in parts:
            parts["instruction"] = spaces.Box(0, 1, (INSTRUCTION_FEATURES,))
        super().__init__(envs.num_envs, spaces.Dict(parts), spaces.Box(-1, 1, taken.shape))

    def reset(self) -> Observation:
        seeds: Any = self._seeds
        shared = self._options[0]
        observations, infos = self.envs.reset(seed=seeds, options=dict(shared) or None)
        self.reset_infos = [_row(infos, env) for env in range(self.num_envs)]
        for env, options in enumerate(self._options):
            if options is not shared and (options or shared):
                observations = self._reset_some(np.arange(self.num_envs) == env, seeds, options)
        self._reset_seeds()
        self._reset_options()
        return _for_sb3(observations)

    def step_async(self, actions: NDArray[Any]) -> None:
        low, high = self._units.low, self._units.high
        share = (np.asarray(actions, np.float64) + 1) / 2
        self._actions = (low * (1 - share) + high * share).astype(self._units.dtype)

    def step_wait(self) -> VecEnvStepReturn:
        batch, rewards, terminated, truncated, batched_infos = self.envs.step(self._actions)
        observations, dones = _for_sb3(batch), terminated | truncated
        infos = [
            _row(batched_infos, env) | {"TimeLimit.truncated": bool(cut)}
            for env, cut in enumerate(truncated & ~terminated)
        ]
        if dones.any():
            for env in np.flatnonzero(dones):
                last = {key: values[env].copy() for key, values in observations.items()}
                infos[env]["terminal_observation"] = last
            observations = _for_sb3(self._reset_some(dones, None, {}))
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        frames: Any = self.envs.render()
        return frames

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """The envs are rows of one batch, and share its attributes."""
        return [getattr(self.envs, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("A batch has no envs of its own to change. Use `.envs`.")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("A batch has no envs of its own to call. Use `.envs`.")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _reset_some(
        self, mask: NDArray[np.bool_], seeds: Any, options: dict[str, Any]
    ) -> Observation:
        observations, infos = self.envs.reset(seed=seeds, options=options | {"reset_mask": mask})
        for env in np.flatnonzero(mask):
            self.reset_infos[env] = _row(infos, env)
        return observations


def _for_sb3(observations: Observation) -> Observation:
    batch = {_module_name(key): values for key, values in observations.items()}
    if "instruction" in batch:
        batch["instruction"] = np.stack(
            [_word_features(decode_instruction(row)) for row in batch["instruction"]]
        )
    return batch


def _module_name(key: str) -> str:
    """SB3 names a torch module after each key, and torch forbids dots there."""
    return key.replace(".", "_")


@functools.lru_cache(4096)
def _word_features(text: str) -> Floats:
    """Hashed words and pairs of words. Raw bytes, up to 255, would saturate SB3's networks."""
    words = re.findall(r"\w+", text.casefold())
    features = np.zeros(INSTRUCTION_FEATURES, np.float32)
    for term in (*words, *map(" ".join, itertools.pairwise(["", *words]))):
        features[zlib.crc32(term.encode()) % INSTRUCTION_FEATURES] = 1
    return features


def _row(infos: dict[str, Any], env: int | np.integer[Any]) -> dict[str, Any]:
    """One env's part of Gymnasium's batched infos."""
    return {
        key: _row(values, env) if isinstance(values, dict) else values[env]
        for key, values in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][env]
    }
