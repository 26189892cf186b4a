"""What the env and the vector env share: seeds, the time limit and the latest observations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from worldsim_client import spaces
from worldsim_client.backend import (
    Backend,
    Floats,
    Indices,
    Observations,
    Pixels,
    ResetResult,
    Start,
    StepResult,
)
from worldsim_client.clips import NO_WORDS, as_one_step
from worldsim_client.starts import SEED_LIMIT

Observation = dict[str, NDArray[Any]]
Mask = NDArray[np.bool_]
OpenBackend = Callable[[int], Backend]  # Takes the number of envs.

RENDER_MODES = ["rgb_array"]
ACTION_MODES = ("motor", "language")
NO_TIME_LIMIT = -1  # As in `gymnasium.make`.


@dataclass(frozen=True)
class Outcome:
    """One step's results, in the order of the envs that took it."""

    reward: Floats
    terminated: Mask
    truncated: Mask
    success: Mask
    uncertainty: Floats
    clips: NDArray[np.object_] | None = None  # After commands: a `Clip` for each env.


def checked_integer(value: Any, name: str, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"`{name}` must be an integer of at least {least}, not {value!r}.")
    return int(value)


def seeded_generator(seed: Any) -> np.random.Generator:
    """The same stream as Gymnasium's seeding gives."""
    return np.random.default_rng(checked_integer(seed, "seed", 0))


class Episodes:
    """The client's record of a backend's episodes. It changes only after the backend agrees.

    Wherever it takes `envs`, they are in ascending order.
    """

    def __init__(
        self,
        open_backend: OpenBackend,
        count: int,
        max_episode_steps: int | None,
        terminate_on_success: bool,
        render_mode: str | None,
        action_mode: str,
    ) -> None:
        count = checked_integer(count, "num_envs", 1)
        if max_episode_steps not in (None, NO_TIME_LIMIT):
            checked_integer(max_episode_steps, "max_episode_steps", 1)
        if render_mode not in (None, *RENDER_MODES):
            raise ValueError(f"`render_mode` must be 'rgb_array' or None, not {render_mode!r}.")
        if action_mode not in ACTION_MODES:
            raise ValueError(f"`action_mode` must be 'motor' or 'language', not {action_mode!r}.")
        self._backend = open_backend(count)
        self.spec, self.takes_words = self._backend.spec, self._backend.takes_words
        self.in_words = action_mode == "language"
        if self.in_words and not self.takes_words:
            self._backend.close()
            raise ValueError(NO_WORDS)
        self.action_space: Any = (
            spaces.command_space() if self.in_words else spaces.action_space(self.spec)
        )
        self.max_episode_steps = max_episode_steps or self.spec.max_episode_steps
        self.observation_space = spaces.observation_space(self.spec)
        self.instructions = np.full(count, None, object)
        self.started = np.zeros(count, np.bool_)
        self._terminate_on_success = terminate_on_success
        self.elapsed = np.zeros(count, np.int64)
        self._pixel_keys = spaces.pixel_keys(self.spec.cameras)
        self._latest: Observation = {
            key: np.zeros((count, *(space.shape or ())), space.dtype)
            for key, space in self.observation_space.items()
        }

    def reset(
        self, envs: Indices, starts: Sequence[Start], generators: Sequence[np.random.Generator]
    ) -> None:
        """Seeds each start from its generator. A failure leaves the generators where they were."""
        states = [generator.bit_generator.state for generator in generators]
        try:
            seeded = [
                replace(start, seed=int(generator.integers(SEED_LIMIT)))
                for start, generator in zip(starts, generators, strict=True)
            ]
            result = self._backend.reset(envs, seeded)
        except BaseException:
            for generator, state in zip(generators, states, strict=True):
                generator.bit_generator.state = state
            raise
        self._begin(envs, result, 0)

    def step(self, envs: Indices, actions: Floats) -> Outcome:
        return self._advance(envs, self._backend.step(envs, actions))

    def step_many(self, envs: Indices, plan: Floats) -> Iterator[Outcome]:
        """The record follows the iterator, so that each step can be observed. Exhaust it."""
        return (self._advance(envs, result) for result in self._backend.step_many(envs, plan))

    def say(self, envs: Indices, commands: Sequence[str]) -> Outcome:
        result, clips = as_one_step(self._backend.say(envs, commands), self._pixel_keys)
        return replace(self._advance(envs, result), clips=clips)

    def snapshot(self, envs: Indices) -> Sequence[bytes]:
        return self._backend.snapshot(envs)

    def restore(self, envs: Indices, snapshots: Sequence[Any]) -> tuple[Mask, Mask]:
        """Whether each episode was solved at its last step, and whether it had ended there."""
        for snapshot in snapshots:
            if not isinstance(snapshot, bytes | bytearray | memoryview):
                raise ValueError(
                    f"A snapshot is the bytes from snapshot(), not {type(snapshot).__name__}."
                )
        result = self._backend.restore(envs, [bytes(snapshot) for snapshot in snapshots])
        self._begin(envs, result, result.steps)
        terminated, truncated = self._endings(result.success, result.steps)
        return result.success, terminated | truncated

    def observe(self, env: int | slice = slice(None)) -> Observation:
        """A copy of one env's latest observation, or by default the batch of all."""
        return {key: values[env].copy() for key, values in self._latest.items()}

    def render(self, env: int) -> Pixels:
        """The cameras side by side, padded below to the tallest."""
        if not self.started[env]:
            raise ValueError("There is nothing to draw yet. Call reset() before render().")
        frames = [self._latest[key][env] for key in self._pixel_keys.values()]
        height = max(len(frame) for frame in frames)
        return np.hstack([np.pad(f, [(0, height - len(f)), (0, 0), (0, 0)]) for f in frames])

    def close(self) -> None:
        self._backend.close()

    def _begin(self, envs: Indices, result: ResetResult, elapsed: Indices | int) -> None:
        self._record(envs, result.observations)
        for env, text in zip(envs, result.instructions, strict=True):
            self.instructions[env] = text
            self._latest["instruction"][env] = spaces.encode_instruction(text)
        self.elapsed[envs] = elapsed
        self.started[envs] = True

    def _advance(self, envs: Indices, result: StepResult) -> Outcome:
        self._record(envs, result.observations)
        self.elapsed[envs] = elapsed = self.elapsed[envs] + 1
        terminated, truncated = self._endings(result.success, elapsed)
        return Outcome(result.reward, terminated, truncated, result.success, result.uncertainty)

    def _endings(self, success: Mask, elapsed: Indices) -> tuple[Mask, Mask]:
        limit = np.inf if self.max_episode_steps == NO_TIME_LIMIT else self.max_episode_steps
        return success & bool(self._terminate_on_success), elapsed >= limit

    def _record(self, envs: Indices, observations: Observations) -> None:
        parts: dict[str, Any] = {
            key: observations.pixels[name] for name, key in self._pixel_keys.items()
        }
        if self.spec.state_dim:
            parts["agent_pos"] = observations.agent_pos
        if len(envs) == len(self.started):  # The arrays are ours to keep, so they need no copy.
            self._latest |= parts
            return
        for key, values in parts.items():
            self._latest[key] = np.require(self._latest[key], requirements="W")
            self._latest[key][envs] = values
