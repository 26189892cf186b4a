"""A Gymnasium vector env over any backend. It behaves like a `SyncVectorEnv` of `BackendEnv`s."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from worldsim_client import spaces
from worldsim_client.backend import Floats, Indices, Pixels, Start
from worldsim_client.episodes import (
    RENDER_MODES,
    Episodes,
    Mask,
    Observation,
    OpenBackend,
    Outcome,
    checked_integer,
    seeded_generator,
)
from worldsim_client.starts import OPTIONS, checked_options, checked_start, start_from_options

Infos = dict[str, Any]
Transitions = tuple[Observation, NDArray[np.float64], Mask, Mask, Infos]


class BackendVectorEnv(VectorEnv[Observation, Floats, NDArray[Any]]):
    def __init__(
        self,
        open_backend: OpenBackend,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        terminate_on_success: bool = True,
        render_mode: str | None = None,
        action_mode: str = "motor",
    ) -> None:
        self.autoreset_mode = _checked_autoreset_mode(autoreset_mode)
        self._episodes = Episodes(
            open_backend,
            num_envs,
            max_episode_steps,
            terminate_on_success,
            render_mode,
            action_mode,
        )
        self.num_envs = int(num_envs)
        self.world_spec, self.takes_words = self._episodes.spec, self._episodes.takes_words
        self.max_episode_steps = self._episodes.max_episode_steps
        self.single_observation_space = self._episodes.observation_space
        self.single_action_space = self._episodes.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = render_mode
        self.metadata = {
            "render_modes": RENDER_MODES,
            "render_fps": self.world_spec.fps,
            "autoreset_mode": self.autoreset_mode,
        }
        self._generators = [np.random.default_rng() for _ in range(num_envs)]
        self._ended = np.zeros(num_envs, np.bool_)
        self._everyone = np.ones(num_envs, np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, Infos]:
        options = checked_options(options, (*OPTIONS, "reset_mask"))
        mask = self._checked_mask(options.pop("reset_mask", None), "reset_mask")
        if not (mask | self._episodes.started).all():
            raise ValueError("The first reset must start every env. Leave `reset_mask` out.")
        envs = np.flatnonzero(mask)
        seeds = self._seeds(seed)
        generators = [
            self._generators[env] if seeds[env] is None else seeded_generator(seeds[env])
            for env in envs
        ]
        self._restart(envs, self._starts(envs, options), generators)
        return self._episodes.observe(), self._infos(mask, np.zeros_like(mask))

    def step(self, actions: Any) -> Transitions:
        act: Any = self._episodes.say if self._episodes.in_words else self._episodes.step
        if self._episodes.in_words:
            actions = np.array(spaces.checked_commands(actions, self.num_envs), object)
        else:
            actions = spaces.checked_actions(actions, self.world_spec, self.num_envs)
        waiting = self._ended.copy()
        if self.autoreset_mode is not AutoresetMode.SAME_STEP and not waiting.any():
            return self._without_resets(act(np.arange(self.num_envs), actions))
        if self.autoreset_mode is AutoresetMode.DISABLED:
            self._refuse_ended("autoreset is disabled")
        rewards, uncertainty = np.zeros(self.num_envs), np.zeros(self.num_envs)
        terminated, truncated, success = (np.zeros_like(waiting) for _ in range(3))

        # Stepping comes before any autoreset, since only the step can be refused.
        stepped, clips = ~waiting, np.full(self.num_envs, None, object)
        envs = np.flatnonzero(stepped)
        if len(envs):
            outcome = act(envs, actions[envs])
            rewards[envs], uncertainty[envs] = outcome.reward, outcome.uncertainty
            terminated[envs], truncated[envs] = outcome.terminated, outcome.truncated
            success[envs], clips[envs] = outcome.success, outcome.clips
        self._ended = terminated | truncated

        infos: Infos = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            ended = self._ended
            waiting |= ended
            final_obs = np.full(self.num_envs, None, object)
            for env in np.flatnonzero(ended).tolist():
                final_obs[env] = self._episodes.observe(env)
            final_info = self._infos(ended, success) | self._step_infos(ended, uncertainty, clips)
            infos = {"final_obs": final_obs, "_final_obs": ended.copy()}
            infos |= {"final_info": final_info, "_final_info": ended.copy()}
        if waiting.any():
            envs = np.flatnonzero(waiting)
            self._restart(envs, self._starts(envs, {}), [self._generators[env] for env in envs])
        infos |= self._infos(np.ones_like(waiting), success & ~waiting)
        infos |= self._step_infos(~waiting, uncertainty, clips)
        return self._episodes.observe(), rewards, terminated, truncated, infos

    def step_many(self, actions: Floats) -> list[Transitions]:
        """Takes (steps, num_envs, action_dim) in one call, and returns a result for each step.

        Nothing is reset on the way. An env that ends at any of the steps has ended afterwards.
        """
        plan = spaces.checked_plan(actions, self.world_spec, self.num_envs)
        self._refuse_ended("step_many resets nothing")
        outcomes = self._episodes.step_many(np.arange(self.num_envs), plan)
        return [self._without_resets(outcome) for outcome in outcomes]

    def snapshot(self, mask: Mask | None = None) -> list[bytes | None]:
        """A snapshot of each env, or with `mask` of some, and None for the rest."""
        envs = np.flatnonzero(self._checked_mask(mask, "mask"))
        taken = dict(zip(envs.tolist(), self._episodes.snapshot(envs), strict=True))
        return [taken.get(env) for env in range(self.num_envs)]

    def restore(self, snapshots: bytes | Sequence[bytes | None]) -> tuple[Observation, Infos]:
        """Puts one snapshot into every env, or each of a list into its own. None skips an env."""
        mask = self._everyone
        chosen: list[Any] = [snapshots]
        if isinstance(snapshots, list | tuple):
            given = [snapshot is not None for snapshot in snapshots]
            mask = np.array(self._one_for_each_env(given, "snapshots"))
            chosen = [snapshot for snapshot in snapshots if snapshot is not None]
            if not (mask | self._episodes.started).all():
                raise ValueError("No episode has started, so give a snapshot for every env.")
        success = np.zeros_like(mask)
        success[mask], self._ended[mask] = self._episodes.restore(np.flatnonzero(mask), chosen)
        return self._episodes.observe(), self._infos(mask, success)

    def render(self) -> tuple[Pixels | None, ...]:  # type: ignore[override]
        return tuple(
            self._episodes.render(env) if self.render_mode else None for env in range(self.num_envs)
        )

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_episodes"):  # Gymnasium 1.2 closes even an env that failed to build.
            self._episodes.close()

    def _without_resets(self, outcome: Outcome) -> Transitions:
        """The results of a step that every env took."""
        self._ended |= outcome.terminated | outcome.truncated
        infos = {
            "instruction": self._episodes.instructions.copy(),
            "is_success": outcome.success,
            "uncertainty": outcome.uncertainty.astype(float),
        }
        if outcome.clips is not None:
            infos["clip"] = outcome.clips
        infos |= {f"_{key}": self._everyone.copy() for key in infos}
        rewards = outcome.reward.astype(float)
        return self._episodes.observe(), rewards, outcome.terminated, outcome.truncated, infos

    def _refuse_ended(self, reason: str) -> None:
        if self._ended.any():
            raise ValueError(
                f"Envs {np.flatnonzero(self._ended).tolist()} have ended and {reason}. "
                "Call reset(options={'reset_mask': terminated | truncated}) first."
            )

    def _restart(
        self, envs: Indices, starts: Sequence[Start], generators: Sequence[np.random.Generator]
    ) -> None:
        self._episodes.reset(envs, starts, generators)
        self._ended[envs] = False
        for env, generator in zip(envs, generators, strict=True):
            self._generators[env] = generator

    def _starts(self, envs: Indices, options: dict[str, Any]) -> list[Start]:
        texts = options.get("instruction")
        if not isinstance(texts, list | tuple | np.ndarray):
            return [start_from_options(options, self.world_spec)] * len(envs)
        texts = self._one_for_each_env(texts, "instruction")
        shared = start_from_options(options | {"instruction": None}, self.world_spec)
        return [
            checked_start(replace(shared, instruction=texts[env]), self.world_spec) for env in envs
        ]

    def _seeds(self, seed: Any) -> list[Any]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, Sequence | np.ndarray):
            return self._one_for_each_env(seed, "seed")
        first = checked_integer(seed, "seed", 0)
        return list(range(first, first + self.num_envs))

    def _one_for_each_env(self, values: Any, name: str) -> list[Any]:
        entries = np.array(values, object)
        if entries.shape != (self.num_envs,):
            raise ValueError(
                f"A list for `{name}` needs one entry for each of the {self.num_envs} envs; "
                f"this one has shape {entries.shape}."
            )
        return entries.tolist()

    def _checked_mask(self, given: Any, name: str) -> Mask:
        if given is None:
            return self._everyone
        mask = np.asarray(given)
        if mask.dtype != np.bool_ or mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(
                f"`{name}` must be a boolean array of shape ({self.num_envs},), not all false."
            )
        return mask

    def _infos(self, mask: Mask, success: Mask) -> Infos:
        instructions = _info("instruction", self._episodes.instructions, mask)
        return instructions | _info("is_success", success, mask)

    def _step_infos(self, mask: Mask, uncertainty: NDArray[Any], clips: NDArray[Any]) -> Infos:
        said = mask & self._episodes.in_words
        return _info("uncertainty", uncertainty, mask) | _info("clip", clips, said)


def _info(key: str, values: NDArray[Any], mask: Mask) -> Infos:
    """One key in Gymnasium's batched form: blank outside its mask, and absent if no env has it."""
    if not mask.any():
        return {}
    batched = values.copy()
    batched[~mask] = None if values.dtype == object else 0
    return {key: batched, f"_{key}": mask.copy()}


def _checked_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        names = [known.value for known in AutoresetMode]
        raise ValueError(
            f"`autoreset_mode` must be an AutoresetMode or one of {names}, not {mode!r}."
        ) from None
