"""A policy as a robot runs it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv
from torch import Tensor

from worldsim.data.view import rate_ratio
from worldsim.grounding.own import Builder
from worldsim.grounding.watcher import Watcher, read_batch
from worldsim.imitation import captions
from worldsim.imitation.subgoals import WORLD_FOLDER, Sketcher, Subgoals
from worldsim.policy.network import PolicyNetwork
from worldsim.policy.own import OwnNetwork, split_name
from worldsim.policy.stalls import Stalls
from worldsim.storage.formats import locate, read_manifest
from worldsim_client.backend import Floats


class Policy:
    """`reset()` starts an episode, and `act(observation)` gives each next action.

    It looks, plays a whole chunk of actions out, and looks again. At a `control_fps` above its own
    rate each action lasts several calls: a target is held, and a motion is spread evenly.
    """

    def __init__(
        self,
        network: PolicyNetwork,
        control_fps: float | None = None,
        planner: Sketcher | None = None,
    ) -> None:
        """With a `planner`, the network only follows the subgoals that it draws."""
        self.network, self.view, self.planner = network, network.view, planner
        self.command: str | None = None  # For the planner, in place of the instruction.
        self.repeats = rate_ratio(
            self.view.fps if control_fps is None else control_fps, self.view.fps
        )
        self._divisors = np.where(self.view.relative, self.repeats, 1).astype(np.float32)
        self._space: spaces.Space[Any] | None = None
        self.noise = torch.zeros(())  # The spread of what is added to its scaled actions.
        self.reset()

    def reset(self) -> None:
        self._watcher = Watcher(self.network.grounding, self.view)
        self._subgoals = self.planner and Subgoals(self.planner, self.network.senses.ahead)
        self._ticks, self._stalls = np.zeros(1, np.int64), Stalls(len(self._divisors))
        self._chunks = np.zeros((1, self.network.chunk, len(self._divisors)), np.float32)

    def act(self, observation: Any) -> Floats:
        return self.act_batch(observation, self._ticks == 0)[0]

    @torch.no_grad()
    def act_batch(self, observations: Any, starting: Any) -> Floats:
        """Actions for a vector env's observations. `starting` marks those that begin an episode."""
        self._ticks = np.where(starting, 0, self._ticks)
        ticks = self._ticks % (self.repeats * self.network.chunk)
        if (due := ticks == 0).any():
            goals = self._next_subgoals(observations, starting)
            situation = self.network.grounding(self._watcher.see(observations, starting, goals))
            chunks, logits = self.network(situation)
            if self.network.categorical:  # Its likeliest action alone may never start a game.
                logits = logits + gumbel(logits.shape)
            likeliest = chunks[torch.arange(len(chunks)), logits.argmax(1)]
            if not self.network.cloned:  # One that was shown the task may be right to keep still.
                shake = self._stalls.shake(situation.features, self._ticks, due)
                likeliest += (shake * self.network.log_spread.exp())[:, None]
            if self.noise.any():
                likeliest += self.noise * torch.randn_like(likeliest)
            actions = self.network.command(likeliest) / self._divisors
            self._chunks = np.where(due[:, None, None], actions, self._chunks)
        self._ticks += 1
        return as_taken(self._chunks[np.arange(len(ticks)), ticks // self.repeats], self._space)

    def watch(self, video: str | Path) -> str:
        """From now on do what this video does, whatever the instruction. Gives that in words."""
        if not (self.planner and (folder := self.planner.folder / captions.FOLDER).exists()):
            raise ValueError(
                "This policy cannot watch. Make one with `worldsim subgoals --videos`."
            )
        self.command = captions.Captions.load(folder).describe(Path(video))[0]
        return self.command

    def _next_subgoals(self, observations: Any, starting: Any) -> Tensor | None:
        if not self._subgoals:
            return None
        canvases, states, commands = read_batch(observations, self.view, len(starting))
        commands = [self.command or command for command in commands]
        return self._subgoals.next(canvases, states, commands, starting)

    def for_env(self, env: Env[Any, Any] | VectorEnv[Any, Any, Any]) -> "Policy":
        """This policy at the env's rate. An env with other actions is refused."""
        space = env.single_action_space if isinstance(env, VectorEnv) else env.action_space
        dim = len(self._divisors)
        kind = "one-hot" if self.network.chooses else "continuous"
        policy = Policy(self.network, env.metadata.get("render_fps"), self.planner)
        policy.command = self.command
        if self.network.chooses and isinstance(space, spaces.Discrete) and space.n == dim:
            policy._space = space
            return policy
        if not isinstance(space, spaces.Box) or space.shape != (dim,):
            raise ValueError(
                f"The policy gives {dim} {kind} action values, but the env takes {space}. "
                "Use a policy that was trained for this env."
            )
        ours = np.array([self.view.action_low, self.view.action_high]) / policy._divisors
        # Bounds taken from recordings never match an env's exactly, but other units hardly overlap.
        shared = np.ptp(ours.clip(space.low, space.high), axis=0) / (np.ptp(ours, axis=0) + 1e-9)
        if shared.mean() < 0.75:
            raise ValueError(
                f"The policy's actions run from {ours[0]} to {ours[1]}, but the env takes {space}. "
                "Use a policy that was trained for this env."
            )
        return policy


def gumbel(shape: torch.Size) -> Tensor:
    """Added to logits, it makes their largest a fair draw."""
    return -torch.empty(shape).exponential_().log()


def as_taken(actions: Floats, space: spaces.Space[Any] | None) -> Any:
    """A `Discrete` env takes the number of a one-hot choice."""
    return actions.argmax(-1) + space.start if isinstance(space, spaces.Discrete) else actions


def load_policy(
    name_or_folder: str | Path, control_fps: float | None = None, model: Builder | None = None
) -> Policy:
    """A user's own module needs its class too: as `model`, or as `FOLDER@file.py:Class`."""
    if model is None:
        name_or_folder, model = split_name(name_or_folder)
    folder = locate(name_or_folder)
    is_own = read_manifest(folder, "policy").get("method") == OwnNetwork.method
    if is_own and model is None:
        raise ValueError(
            f"{folder} holds weights for a module of your own, and no code. Name its class too: "
            "FOLDER@file.py:Class, or load_policy(folder, model=Class)."
        )
    if model is not None and not is_own:
        raise ValueError(f"{folder} is a built-in kind of policy. Name it without a class.")
    network = PolicyNetwork.load(folder) if model is None else OwnNetwork.load_into(model, folder)
    return Policy(
        network, control_fps, Sketcher(folder / WORLD_FOLDER) if network.senses.ahead else None
    )
