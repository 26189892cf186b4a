"""All that one page can do with a world."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import gymnasium
import numpy as np

from worldsim.data.actors import Actor
from worldsim.data.view import split_canvas
from worldsim_client.backend import HISTORY, Pixels
from worldsim_client.remote import RemoteEnv
from worldsim_client.spaces import checked_actions, pixel_keys
from worldsim_server.playground.clip import imagined_frame
from worldsim_server.playground.imagination import Imagination
from worldsim_server.playground.pictures import fitted_picture
from worldsim_server.playground.pilot import Pilot
from worldsim_server.playground.timeline import BY_WORDS, Action, Moment, Real, Task, Timeline
from worldsim_server.playground.truth import Truth

MAX_STEPS = 10_000  # This bounds the list of actions, and the true env's time to replay it.


@dataclass(frozen=True)
class Setup:
    """Each page gets envs of its own, and its own copy of the policy's memory."""

    world_name: str
    connect: Callable[[], RemoteEnv]
    make_truth: Callable[[], gymnasium.Env[Any, Any]] | None = None
    policy_name: str | None = None
    make_actor: Callable[[RemoteEnv], Actor] | None = None
    seed: int = 0


class Player:
    """A refusal is a `ValueError`, and a loss an `OSError`. Neither changes the timeline."""

    def __init__(self, setup: Setup) -> None:
        self._truth: Truth | None = None
        self._pilot: Pilot | None = None
        self._seeds = count(setup.seed)
        with ExitStack() as stack:
            self.world = stack.enter_context(closing(Imagination(setup.connect)))
            self.spec = spec = self.world.spec
            if setup.make_truth:
                self._truth = Truth(stack.enter_context(closing(setup.make_truth())), spec)
            if setup.make_actor:
                self._pilot = Pilot(setup.make_actor(self.world.env), spec.max_episode_steps)
            self.new_episode()
            self.close = stack.pop_all().close

    def new_episode(self) -> None:
        seed = next(self._seeds)
        real, options = self._truth.begin(seed) if self._truth else (None, {})
        self._begin(seed, options, real)

    def start_from(self, picture: bytes) -> None:
        """The task and the robot's state stay as they are. No true env can follow there."""
        shown = imagined_frame(self.timeline.now, self.spec.cameras)
        self._start_at(fitted_picture(picture, like=shown))

    def say(self, text: str) -> None:
        """A typed command becomes the instruction, which the policy follows and the reward judges.

        A world takes an instruction only at a reset, so it is reset to where it stands.
        """
        self.timeline.add(self._told(text))

    def imagine(self, text: str) -> int:
        """The world itself draws what a command causes. Returns how many frames that took."""
        told = self._told(text)
        clip = self.world.clip(told.imagined.snapshot, told.imagined.instruction)
        keys, moments = pixel_keys(self.spec.cameras), [told]
        task = {
            "first_frame": {name: told.task.first[key] for name, key in keys.items()},
            "instruction": told.imagined.instruction,
        }
        for number, reward in enumerate(clip["reward"].tolist()):
            frame = {key: values[number] for key, values in clip.items()}
            # A clip has no snapshots within it, so one is made of each frame, to rewind to.
            start = {"pixels": {name: frame[key] for name, key in keys.items()}, **task}
            imagined = replace(
                self.world.begin(self.seed, start | {"agent_pos": frame.get("agent_pos")}),
                success=bool(frame["success"]),
                reward=reward,
                uncertainty=float(frame["uncertainty"]),
            )
            earned = moments[-1].earned + reward
            moments.append(Moment(told.step + 1 + number, told.task, imagined, None, earned))
        for moment in moments:
            self.timeline.add(moment, None if moment is told else BY_WORDS)
        return len(moments) - 1

    def step(self, values: Any) -> None:
        now = self.timeline.now
        if now.step >= MAX_STEPS:
            raise ValueError(f"An episode has at most {MAX_STEPS:,} steps. Start a new one.")
        action: Action = tuple(checked_actions(values, self.spec).tolist())
        imagined, real = self.world.step(now.imagined.snapshot, action), None
        if self._truth and now.real:
            real = self._truth.after(self.seed, [*self.timeline.actions_so_far(), action])
        earned = now.earned + imagined.reward
        self.timeline.add(Moment(now.step + 1, now.task, imagined, real, earned), action)

    def step_by_policy(self) -> str | None:
        """Returns why the policy hands back, if it does."""
        if not self._pilot:
            raise ValueError("There is no policy. Start the playground with --policy.")
        self.step(self._pilot.act(self.timeline.now))
        return self._pilot.arrive(self.timeline.now)

    def rehearse(self) -> None:
        """A world takes seconds to compile each network when it first needs it.

        Some worlds denoise only where they are unsure, so noise is what makes them use all.
        """
        if self._pilot:
            self.step_by_policy()
        shape = imagined_frame(self.timeline.now, self.spec.cameras).shape
        with suppress(ValueError):  # A user's reward may refuse such a frame.
            self._start_at(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
            self.step(self.spec.action_high)

    def _told(self, text: str) -> Moment:
        if not (text := " ".join(text.split())):
            raise ValueError("The command is empty. Type what should be done.")
        now = self.timeline.now
        imagined = self.world.begin(self.seed, self._standing() | {"instruction": text})
        return Moment(now.step, Task(imagined.observation, typed=True), imagined, now.real)

    def _start_at(self, frame: Pixels) -> None:
        now = self.timeline.now.imagined
        options = {
            "pixels": split_canvas(frame, self.spec.cameras),
            "agent_pos": now.observation.get("agent_pos"),
            "instruction": now.instruction,
        }
        self._begin(self.seed, options, None)

    def _begin(self, seed: int, options: dict[str, Any], real: Real | None) -> None:
        imagined = self.world.begin(seed, options)
        self.seed = seed
        self.timeline = Timeline(Moment(0, Task(imagined.observation), imagined, real))

    def _standing(self) -> dict[str, Any]:
        """The reset options that leave the world where it is, moving as it was."""
        by_step = {each.step: each.imagined.observation for each in self.timeline.moments_so_far()}
        recent = list(by_step.values())[-HISTORY:]
        history = {key: np.stack([each[key] for each in recent]) for key in recent[0]}
        keys, actions = pixel_keys(self.spec.cameras), self.timeline.actions_so_far()
        actions = actions[len(actions) - len(recent) + 1 :]
        return {
            "pixels": {name: history[key] for name, key in keys.items()},
            "first_frame": {name: history[key][-1] for name, key in keys.items()},
            "agent_pos": history.get("agent_pos"),
            "actions": None if BY_WORDS in actions else actions,
        }
