"""Record episodes from any Gymnasium env with pixels into a store."""

import logging
import sys
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from tqdm import tqdm

from worldsim.data.actors import Actor, RandomActor
from worldsim.data.episodes import DatasetInfo, Episode
from worldsim.data.observations import read_cameras, read_instructions, read_state
from worldsim.data.store import FORMAT, StoreWriter
from worldsim_client.backend import Floats, Pixels

FIRST_SEED = 2**31  # Evaluation has the seeds below, so it never meets a recorded episode.
DEFAULT_FPS = 10.0
DEFAULT_STEP_LIMIT = 1000  # An episode is held in memory, and some envs never end one.

Env = gymnasium.Env[Any, Any]
_log = logging.getLogger(__name__)


def collect(
    env: Env,
    actor: Actor,
    out: str | Path,
    *,
    episodes: int | None = None,
    frames: int | None = None,
    seed: int = 0,
    actions: bool = True,
    labels: bool = True,
    append: bool = False,
    overwrite: bool = False,
) -> int:
    """Record this many more `episodes`, or at most this many `frames`. Returns episodes written.

    Without `labels`, no instruction, success or reward is kept: the episodes are task-free play.
    """
    _check_request(episodes, frames, seed)
    info = describe(env, seed, actions)
    step_limit = info.max_episode_steps or DEFAULT_STEP_LIMIT
    episodes_left, frames_left = episodes or sys.maxsize, frames or sys.maxsize
    with (
        StoreWriter(out, info, append, overwrite) as writer,
        tqdm(
            total=episodes or frames, desc="collect", unit="episode" if episodes else "frame"
        ) as bar,
    ):
        before = writer.count
        while episodes_left > 0 and frames_left > 1:  # A lone frame shows no step.
            reset_seed = episode_seed(seed, writer.count)
            episode = _record(env, actor, reset_seed, min(step_limit, frames_left - 1), actions)
            if not labels:
                episode = Episode(episode.frames, episode.actions, episode.states)
            writer.add(episode)
            length = len(next(iter(episode.frames.values())))
            episodes_left, frames_left = episodes_left - 1, frames_left - length
            bar.update(1 if episodes else length)
        return writer.count - before


def episode_seed(seed: int, position: int) -> int:
    """The reset seed of the episode at this position in a store, in [2**31, 2**32)."""
    return int(np.random.default_rng([seed, position]).integers(FIRST_SEED, 2**32))


def _check_request(episodes: int | None, frames: int | None, seed: int) -> None:
    if (episodes is None) == (frames is None):
        raise ValueError("Say how much to record with one of --episodes and --frames.")
    for name, value, least in (("episodes", episodes, 1), ("frames", frames, 2), ("seed", seed, 0)):
        if value is not None and value < least:
            raise ValueError(f"--{name} is {value}. Make it {least} or more.")


def describe(env: Env, seed: int, actions: bool) -> DatasetInfo:
    observation, _ = env.reset(seed=episode_seed(seed, 0))  # A render has no size before a reset.
    cameras = {name: frame.shape[:2] for name, frame in _look(env, observation).items()}
    state = read_state(observation)
    fps = env.metadata.get("render_fps")
    if not fps:
        _log.warning("The env has no render_fps in its metadata; recording %g.", DEFAULT_FPS)
    info = DatasetInfo(
        FORMAT,
        cameras,
        float(fps or DEFAULT_FPS),
        action_dim=0,
        state_dim=0 if state is None else state.size,
        max_episode_steps=env.spec.max_episode_steps if env.spec else None,
    )
    if not actions:
        return info
    if not isinstance(env.action_space, spaces.Box | spaces.Discrete):
        raise ValueError(
            f"Only Box and Discrete actions can be recorded, not {env.action_space}. "
            "Wrap the env so that it takes a Box, or pass --no-actions."
        )
    flat: Any = spaces.flatten_space(env.action_space)
    info = replace(info, action_dim=flat.low.size)
    if not flat.is_bounded():
        return info
    low, high = (tuple(map(float, bound)) for bound in (flat.low, flat.high))
    return replace(info, action_low=low, action_high=high)


def _record(env: Env, actor: Actor, seed: int, step_limit: int, keep_actions: bool) -> Episode:
    recording = Recording(env, seed, step_limit, keep_actions)
    if isinstance(actor, RandomActor):
        actor.reseed(seed)
    actor.reset()
    while recording.step(actor.act(recording.observation)):
        pass
    return recording.episode()


class Recording:
    """One episode of an env, from its reset on."""

    def __init__(self, env: Env, seed: int, step_limit: int, keep_actions: bool = True) -> None:
        self._env, self._steps_left = env, step_limit
        self.observation, info = env.reset(seed=seed)
        self._tape = Tape(env, self.observation, info, keep_actions)
        self.episode = self._tape.episode

    def step(self, action: Any) -> bool:
        """Returns whether the episode goes on."""
        action = bounded(action, self._env.action_space)
        # An env may change the action in place.
        self.observation, reward, terminated, truncated, info = self._env.step(copy(action))
        self._tape.add(action, self.observation, reward, info)
        self._steps_left -= 1
        return not (terminated or truncated) and self._steps_left > 0


class Tape:
    """What an env has shown, from some moment on."""

    def __init__(
        self, env: Env, observation: Any, info: dict[str, Any], keep_actions: bool = True
    ) -> None:
        self._env, self._keep_actions = env, keep_actions
        text = info.get("instruction")
        self._instruction = (
            text if isinstance(text, str) else (read_instructions(observation) or [""])[0]
        )
        self._views, self._states = [_look(env, observation)], [read_state(observation)]
        self._actions: list[Floats] = []
        self._rewards: list[float] = []
        self._successes = [info.get("is_success")]

    def add(
        self, action: Any, observation: Any, reward: SupportsFloat, info: dict[str, Any]
    ) -> None:
        if self._keep_actions:
            flat = spaces.flatten(self._env.action_space, action)
            self._actions.append(np.array(flat, np.float32))
        self._views.append(_look(self._env, observation))
        self._states.append(read_state(observation))
        self._rewards.append(float(reward))
        self._successes.append(info.get("is_success"))

    def episode(self) -> Episode:
        views, states = self._views, self._states
        success_step = next((k for k, flag in enumerate(self._successes) if k and flag), None)
        reported = any(flag is not None for flag in self._successes)
        return Episode(
            frames={name: np.stack([view[name] for view in views]) for name in views[0]},
            actions=np.stack(self._actions) if self._keep_actions else None,
            states=None if states[0] is None else np.array(states).reshape(len(states), -1),
            instruction=self._instruction,
            success=success_step is not None if reported else None,
            success_step=success_step,
            rewards=np.array(self._rewards, np.float32),
        )


def _look(env: Env, observation: Any) -> dict[str, Pixels]:
    cameras = read_cameras(observation)
    if not cameras and env.render_mode == "rgb_array":
        cameras = read_cameras(np.asarray(env.render()))
    if not cameras or any(frame.ndim != 3 for frame in cameras.values()):
        raise ValueError(
            "The env shows no uint8 picture of shape (height, width, 3). Put one under 'pixels' "
            """in its observation, or pass --env-kwargs '{"render_mode": "rgb_array"}'."""
        )
    return {name: frame.copy() for name, frame in cameras.items()}  # Envs may reuse buffers.


def bounded(action: Any, space: spaces.Space[Any]) -> Any:
    """The action that the env is given and the store keeps, so that the two cannot differ."""
    if isinstance(space, spaces.Box):
        values = np.asarray(action, np.float64)
        if values.shape == space.shape and np.isfinite(values).all():
            return values.clip(space.low, space.high).astype(space.dtype)
    elif space.contains(action):
        return action
    raise ValueError(
        f"The policy chose the action {action!r}, which does not fit the env's {space}. "
        "Use a policy that gives finite actions of that shape."
    )
