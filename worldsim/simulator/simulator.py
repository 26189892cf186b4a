"""A world with episode slots: the engine behind the server and the in-process envs."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from worldsim.data.view import canvas_shape, join_canvas, split_canvas
from worldsim.model.context import Context, recall
from worldsim.model.noise import next_keys
from worldsim.model.runners import fastest_runner
from worldsim.model.sampler import Sampling
from worldsim.model.world import REWARD_FOLDER, WORDS_FOLDER, World
from worldsim.rewards.errors import RewardError
from worldsim.rewards.function import RewardFunction
from worldsim.rewards.loading import load_reward
from worldsim.rewards.reward import Reward
from worldsim.simulator.executors import SPARE_SLOT, Executor, executor_for
from worldsim.simulator.narration import Narration
from worldsim.simulator.slots import Slots
from worldsim.storage.formats import locate
from worldsim.training.devices import pick_device
from worldsim.words.network import Words
from worldsim_client.backend import (
    Floats,
    Indices,
    Observations,
    Pixels,
    ResetResult,
    Start,
    StepResult,
)

JUDGED_AT_ONCE = 64  # Starts. A reward works in floats, at many times the size of the frames.


class Simulator:
    """Without a reward, every reward is zero and no episode succeeds."""

    def __init__(
        self,
        world: World,
        reward: Reward | None,
        sampling: Sampling,
        device: torch.device,
        words: Words | None = None,
    ) -> None:
        self.spec = world.view
        self.world, self.sampling, self._device = world, sampling, device
        self.reward = reward
        if reward:
            reward.serve_on(device)
        self.runner = fastest_runner(world.sampler.dynamics, device)
        if world.sampler.vae:
            world.sampler.vae.to(device)
        config = world.sampler.dynamics.config
        frame = config.height, config.width, config.channels
        self._slots = Slots.empty(self.spec, frame, reward.memory_width if reward else 0, 2, device)
        self.state_bytes = self._slots.row_bytes()
        self.may_refuse = bool(reward and reward.on_host)
        self._taken = {SPARE_SLOT}
        self._executor = executor_for(self._advance, device)
        self.words, self.takes_words = words, words is not None
        if words:
            self._narration, self._narrator = Narration(words), executor_for(self._narrate, device)

    @cached_property
    def identity(self) -> bytes:
        """A digest of the spaces and the weights, wherever they were loaded from and onto."""
        spec, sampler = self.spec, self.world.sampler
        layout = list(spec.cameras.items()), spec.action_low, spec.action_high, self.state_bytes
        digest = hashlib.sha256(repr(layout).encode())
        for part in (sampler.dynamics, sampler.vae, self.reward):
            if isinstance(part, nn.Module):
                for _, weights in sorted(part.state_dict().items()):
                    digest.update(weights.cpu().flatten().view(torch.uint8).numpy().data)
        return digest.digest()

    def open(self, count: int) -> Indices:
        while len(self._slots) < len(self._taken) + count:
            self._slots = self._slots.doubled()
            self._executor.slots_moved()
            if self.words:
                self._narrator.slots_moved()
        slots = [slot for slot in range(len(self._slots)) if slot not in self._taken][:count]
        self._taken.update(slots)
        return np.array(slots, np.int64)

    def release(self, slots: Indices) -> None:
        self._taken.difference_update(slots.tolist())

    def reset(self, slots: Indices, starts: Sequence[Start]) -> ResetResult:
        return self._executor.call(partial(self._reset, slots, starts))

    def step(self, slots: Indices, actions: Floats) -> StepResult:
        frames, states, uncertainty, rewards, success = self._run(self._executor, slots, actions)
        return StepResult(self._observations(frames, states), rewards, success, uncertainty)

    def say(self, slots: Indices, commands: Sequence[str]) -> StepResult:
        if new := [row for row, command in enumerate(commands) if command]:
            self._executor.call(partial(self._tell, slots[new], [commands[row] for row in new]))
        steers = self._narration.steers(slots)
        frames, states, uncertainty, rewards, success = self._run(self._narrator, slots, steers)
        seen = torch.from_numpy(frames), torch.from_numpy(states)
        last = self._executor.call(partial(self._narration.see, slots, *seen))
        return StepResult(self._observations(frames, states), rewards, success, uncertainty, last)

    def save(self, slots: Indices) -> Sequence[bytes]:
        return self._executor.call(
            lambda: self._slots.saved(torch.tensor(slots, device=self._device)).to_bytes()
        )

    def load(self, slots: Indices, states: Sequence[bytes]) -> Observations:
        return self._executor.call(partial(self._load, slots, states))

    @torch.inference_mode()
    def _load(self, numbers: Indices, states: Sequence[bytes]) -> Observations:
        saved = self._slots.from_bytes(states)
        frames = self.world.sampler.decode(saved.frames[:, -1], canvas_shape(self.spec.cameras))
        self._slots.restore(torch.tensor(numbers, device=self._device), saved)
        return self._observations(frames.cpu().numpy(), saved.states[:, -1].cpu().numpy())

    @torch.inference_mode()
    def _tell(self, numbers: Indices, commands: Sequence[str]) -> None:
        now = self._slots.context(torch.tensor(numbers, device=self._device))
        frames = self.world.sampler.decode(now.frames[:, -1], canvas_shape(self.spec.cameras))
        self._narration.begin(numbers, commands, frames.cpu(), now.states[:, -1].cpu())

    @torch.inference_mode()
    def _run(self, executor: Executor, numbers: Indices, actions: Floats) -> Sequence[NDArray[Any]]:
        if not self.may_refuse:
            return executor.step(numbers, actions)
        # Such a reward can neither join a CUDA graph nor be trusted to several threads.
        slots = torch.tensor(numbers, device=self._device)
        saved = self._slots.saved(slots)
        frames, states, uncertainty = executor.step(numbers, actions)
        try:
            verdict = self._judge(slots, torch.from_numpy(frames), torch.from_numpy(states))
        except RewardError:
            self._slots.restore(slots, saved)
            raise
        return frames, states, uncertainty, *(part.numpy() for part in verdict)

    @torch.inference_mode()
    def _reset(self, numbers: Indices, starts: Sequence[Start]) -> ResetResult:
        pasts, firsts, instructions = zip(*map(self._beginning, starts), strict=True)
        context = Context(
            *(
                torch.cat(parts)
                for parts in zip(*(vars(past).values() for past in pasts), strict=True)
            )
        )
        observations = self._observations(
            context.frames[:, -1].numpy(), context.states[:, -1].numpy()
        )
        device, state = self._device, self._slots
        slots, context = torch.tensor(numbers, device=device), context.to(device)
        if self.reward:
            first = torch.from_numpy(np.stack(firsts)).to(device)
            for start in range(0, len(slots), JUDGED_AT_ONCE):
                some = slice(start, start + JUDGED_AT_ONCE)
                now = context.frames[some, -1], context.states[some, -1]
                state.memories[slots[some]] = self.reward.begin(
                    instructions[some], first[some], *now
                )
        state.remember(slots, self.world.sampler.encode(context))
        state.keys[slots] = next_keys(torch.tensor([start.seed for start in starts], device=device))
        return ResetResult(observations, list(instructions))

    def _beginning(self, start: Start) -> tuple[Context, Pixels, str]:
        """One episode's past, its task's first frame, and its instruction."""
        recorded, view = self.world.starts, self.spec
        pick = recorded.pick(start.seed, start.instruction)
        frames, states = recorded.frames[[pick]], recorded.states[[pick]]
        if start.pixels is not None:
            frames = join_canvas(start.pixels, view.cameras)
            states = (
                np.zeros((len(frames), 0), np.float32)
                if start.agent_pos is None
                else start.agent_pos
            )
        actions = np.full((len(frames), len(view.action_low)), np.nan, np.float32)
        if start.actions is not None:
            actions[:-1] = start.actions
        arrays = torch.tensor(frames), torch.tensor(actions), torch.tensor(states)
        past = recall(*arrays, rows=torch.tensor([len(frames) - 1]), oldest=torch.tensor([0]))
        first = (
            frames[0] if start.first_frame is None else join_canvas(start.first_frame, view.cameras)
        )
        return (
            past,
            first,
            str(recorded.instructions[pick]) if start.instruction is None else start.instruction,
        )

    @torch.inference_mode()
    def _advance(self, slots: Tensor, actions: Tensor) -> Sequence[Tensor]:
        return self._imagine(slots, self._slots.context(slots).acting(actions))

    @torch.inference_mode()
    def _narrate(self, slots: Tensor, steer: Tensor) -> Sequence[Tensor]:
        return self._imagine(slots, self._slots.context(slots).without_actions(), steer)

    def _imagine(
        self, slots: Tensor, context: Context, steer: Tensor | None = None
    ) -> Sequence[Tensor]:
        state, keys = self._slots, self._slots.keys[slots]
        prediction = self.world.sampler(context, keys, self.sampling, self.runner, steer)
        state.remember(slots, context.after(prediction.frames, prediction.states))
        state.keys[slots] = next_keys(keys)
        frames = self.world.sampler.decode(prediction.frames, canvas_shape(self.spec.cameras))
        outputs = frames, prediction.states, prediction.uncertainty
        if self.reward and self.reward.on_host:
            return outputs
        return *outputs, *self._judge(slots, frames, prediction.states)

    def _judge(self, slots: Tensor, frames: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        if self.reward is None:
            nothing = torch.zeros_like(slots, dtype=torch.float32)
            return nothing, nothing.bool()
        memories = self._slots.memories
        rewards, success, memories[slots] = self.reward.step(memories[slots], frames, states)
        return rewards, success

    def _observations(self, canvases: Pixels, states: Floats) -> Observations:
        pixels = split_canvas(canvases, self.spec.cameras)
        return Observations(
            {name: np.ascontiguousarray(frames) for name, frames in pixels.items()},
            np.ascontiguousarray(states) if self.spec.state_dim else None,
        )


def load_simulator(
    world: str | Path,
    *,
    steps: int | None = None,
    guidance: float = 1.0,
    device: str | None = None,
    reward: str | Path | RewardFunction | None = None,
) -> Simulator:
    """`reward` takes the place of the world's own. It may run code, so no client may choose it."""
    loaded, own = World.load(world), locate(world) / REWARD_FOLDER
    if reward is None and own.exists():
        reward = own
    judge = None if reward is None else load_reward(reward, loaded.view)
    if judge:
        _try_out(judge, loaded)
    sampling = Sampling(loaded.steps if steps is None else steps, guidance)
    taught = locate(world) / WORDS_FOLDER
    words = Words.load(taught) if taught.exists() else None
    if words and words.controls != loaded.sampler.dynamics.controls:
        raise ValueError(f"{taught} is of another world. Replace it, with `worldsim words`.")
    return Simulator(loaded, judge, sampling, pick_device(device), words)


@torch.inference_mode()
def _try_out(reward: Reward, world: World) -> None:
    """Refuse a reward that does not suit the world now, rather than at some client's first step."""
    ours, theirs = ((list(v.cameras.items()), v.state_dim) for v in (world.view, reward.view))
    if theirs not in (ours, (ours[0], 0)):
        raise ValueError(
            f"The reward takes cameras and state values {theirs}, but the world gives {ours}. "
            "Learn it with `worldsim reward DATA --world WORLD`."
        )
    starts = world.starts
    frames, states = torch.tensor(starts.frames[:1]), torch.tensor(starts.states[:1])
    memory = reward.begin([str(starts.instructions[0])], frames, frames, states)
    reward.step(memory, frames, states)
