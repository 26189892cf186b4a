"""A world with episode slots: the engine behind the server and the in-process envs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from worldsim.data.view import join_canvas, split_canvas
from worldsim.grounding.language import tokenise
from worldsim.model.context import Context, recall
from worldsim.model.noise import next_keys
from worldsim.model.pipeline import Sampling
from worldsim.model.runners import fastest_runner
from worldsim.model.world import REWARD_FOLDER, World
from worldsim.rewards.steps import StepsReward, step_reward
from worldsim.simulator.executors import SPARE_SLOT, CpuExecutor, CudaExecutor, Executor
from worldsim.simulator.slots import Slots
from worldsim.storage import locate
from worldsim.training.devices import pick_device
from worldsim_client.backend import (
    Floats,
    Indices,
    Observations,
    Pixels,
    ResetResult,
    Start,
    StepResult,
)


class Simulator:
    """Without a reward model, every reward is zero and no episode succeeds."""

    def __init__(
        self, world: World, reward: StepsReward | None, sampling: Sampling, device: torch.device
    ) -> None:
        self.spec = world.view
        self.world, self.sampling, self._device = world, sampling, device
        self._reward = reward
        if reward:  # Its small layers round differently by batch size, which float64 hides.
            reward.to(device, torch.float64).grounding.parts.float()
        self.runner = fastest_runner(world.pipeline.dynamics, device)
        self._slots = Slots.empty(self.spec, 2, device)
        self._taken = {SPARE_SLOT}
        self._executor: Executor = (
            CudaExecutor(self._advance, device)
            if device.type == "cuda"
            else CpuExecutor(self._advance)
        )

    def open(self, count: int) -> Indices:
        while len(self._slots) < len(self._taken) + count:
            self._slots = self._slots.doubled()
            self._executor.slots_moved()
        slots = [slot for slot in range(len(self._slots)) if slot not in self._taken][:count]
        self._taken.update(slots)
        return np.array(slots, np.int64)

    def release(self, slots: Indices) -> None:
        self._taken.difference_update(slots.tolist())

    def reset(self, slots: Indices, starts: Sequence[Start]) -> ResetResult:
        return self._executor.call(partial(self._reset, slots, starts))

    def step(self, slots: Indices, actions: Floats) -> StepResult:
        frames, states, rewards, uncertainty, success = self._executor.step(slots, actions)
        return StepResult(self._observations(frames, states), rewards, success, uncertainty)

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
        state.remember(slots, context)
        state.keys[slots] = next_keys(torch.tensor([start.seed for start in starts], device=device))
        if self._reward:
            grounding = self._reward.grounding
            state.tasks[slots] = grounding.read(tokenise(instructions).to(device)).float()
            state.first_parts[slots] = grounding.parts(
                torch.from_numpy(np.stack(firsts)).to(device)
            )
            self._judge(slots, context.frames[:, -1], context.states[:, -1])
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
        state = self._slots
        context, keys = state.context(slots).acting(actions), state.keys[slots]
        prediction = self.world.pipeline(context, keys, self.sampling, self.runner)
        state.remember(slots, context.after(prediction.frames, prediction.states))
        state.keys[slots] = next_keys(keys)
        rewards, success = self._judge(slots, prediction.frames, prediction.states)
        return prediction.frames, prediction.states, rewards, prediction.uncertainty, success

    def _judge(self, slots: Tensor, frames: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        state = self._slots
        before = state.steps_left[slots]
        if self._reward is None:
            return torch.zeros_like(before), torch.zeros_like(before, dtype=torch.bool)
        grounding = self._reward.grounding
        seen = (state.tasks[slots], grounding.parts(frames), state.first_parts[slots], states)
        steps_left, logits = self._reward(grounding.relate(*(part.double() for part in seen)))
        state.steps_left[slots] = steps_left.float()
        return step_reward(before, state.steps_left[slots], logits > 0), logits > 0

    def _observations(self, canvases: Pixels, states: Floats) -> Observations:
        pixels = split_canvas(canvases, self.spec.cameras)
        return Observations(
            {name: np.ascontiguousarray(frames) for name, frames in pixels.items()},
            np.ascontiguousarray(states) if self.spec.state_dim else None,
        )


def load_simulator(
    world: str | Path, *, steps: int | None = None, guidance: float = 1.0, device: str | None = None
) -> Simulator:
    loaded, reward_folder = World.load(world), locate(world) / REWARD_FOLDER
    reward = StepsReward.load(reward_folder) if reward_folder.exists() else None
    sampling = Sampling(loaded.steps if steps is None else steps, guidance)
    return Simulator(loaded, reward, sampling, pick_device(device))
