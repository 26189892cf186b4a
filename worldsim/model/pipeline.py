"""One imagined step: find where the picture will change, and denoise only there."""

import copy
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from diffusers.pipelines.pipeline_utils import DiffusionPipeline
from diffusers.schedulers.scheduling_flow_match_euler_discrete import (
    FlowMatchEulerDiscreteScheduler,
)
from torch import Tensor

from worldsim.model.context import Context, stacked
from worldsim.model.dynamics import CHANGE_LOGIT, NOISE_SHIFT, Dynamics
from worldsim.model.layers import to_picture, to_pixels
from worldsim.model.networks import CELL
from worldsim.model.noise import gaussian
from worldsim.model.runners import Runner, torch_runner
from worldsim.model.windows import cells_to_pixels, covering_windows
from worldsim.storage import reading

MAX_STEPS = 1000


@dataclass(frozen=True)
class Sampling:
    steps: int = 1  # One step gives the central prediction, whatever the noise.
    guidance: float = 1.0  # 1 is none. More exaggerates the action's effect, and 0 ignores it.

    def __post_init__(self) -> None:
        if not 1 <= self.steps <= MAX_STEPS:
            raise ValueError(f"Denoising steps must be from 1 to {MAX_STEPS}, not {self.steps}.")
        if not math.isfinite(self.guidance) or self.guidance < 0:
            raise ValueError(f"Guidance must be a number from 0 up, not {self.guidance}.")


@dataclass(frozen=True)
class Prediction:
    frames: Tensor  # (n, height, width, 3) uint8
    states: Tensor  # (n, state_dim)
    uncertainty: Tensor  # (n,) the expected root-mean-square error of the frame, in grey levels


class WorldPipeline(DiffusionPipeline):
    dynamics: Dynamics
    scheduler: FlowMatchEulerDiscreteScheduler

    def __init__(self, dynamics: Dynamics, scheduler: FlowMatchEulerDiscreteScheduler) -> None:
        super().__init__()
        self.register_modules(dynamics=dynamics, scheduler=scheduler)
        self._schedule = cache(self._new_schedule)

    @classmethod
    def around(cls, dynamics: Dynamics) -> "WorldPipeline":
        return cls(dynamics, FlowMatchEulerDiscreteScheduler(shift=NOISE_SHIFT))

    @classmethod
    def load(cls, folder: Path) -> "WorldPipeline":
        """Read what `save_pretrained` wrote, by folder name: no stored class name is followed."""
        with reading(folder / "dynamics"):
            dynamics, report = Dynamics.from_pretrained(
                folder / "dynamics",
                use_safetensors=True,
                local_files_only=True,
                low_cpu_mem_usage=False,
                output_loading_info=True,
            )
            if any(report.values()):
                raise ValueError("its weights do not match its configuration")
        # diffusers notes the folder, and would save that private path into a world trained on.
        dynamics.register_to_config(_name_or_path="")
        with reading(folder / "scheduler"):
            scheduler = FlowMatchEulerDiscreteScheduler.from_pretrained(
                folder / "scheduler", local_files_only=True
            )
        return cls(dynamics, scheduler)

    @torch.inference_mode()
    def __call__(
        self, context: Context, keys: Tensor, sampling: Sampling, runner: Runner | None = None
    ) -> Prediction:
        """The next frame of each episode. `keys` (int64) each seed one episode's noise."""
        model = self.dynamics
        runner = runner or torch_runner(model)
        controls = [model.control(context)]
        if sampling.guidance != 1:
            missing = torch.full_like(context.actions[:, -1], torch.nan)
            controls.append(model.control(context.acting(missing)))
        recent = to_picture(stacked(context.frames[:, -2:]))
        logits, state_step = runner.scout(recent, controls[0])
        for control in controls[1:]:
            logits = logits.maximum(runner.scout(recent, control)[0])
        cells = logits > CHANGE_LOGIT
        marked = cells_to_pixels(cells)[..., None]

        frames = context.frames[:, -1].clone(memory_format=torch.contiguous_format)
        squared_error = torch.zeros(len(frames), device=frames.device)
        for rows, windows in covering_windows(cells):
            past = windows.cut_each(context.frames, rows)
            history = to_picture(stacked(past))
            place = windows.cut_shared(model.place).permute(0, 3, 1, 2)
            sample = (
                gaussian(keys[rows], windows.pixel_numbers)
                if sampling.steps > 1
                else torch.zeros_like(history[:, :3])
            )
            scheduler = copy.copy(self._schedule(sampling.steps))  # It counts its steps.
            for timestep, sigma in zip(
                scheduler.timesteps, scheduler.sigmas.tolist(), strict=False
            ):
                level = torch.full((len(rows), 1), sigma, device=frames.device)
                outputs = [
                    runner.denoiser(history, place, c[rows], sample, level) for c in controls
                ]
                clean = outputs[0][0]
                if len(outputs) > 1:
                    clean = outputs[1][0].lerp(clean, sampling.guidance)
                if sigma == scheduler.sigmas[0]:
                    doubt = outputs[0][2]
                velocity = (sample - clean.clamp(-1, 1)) / sigma
                sample = scheduler.step(velocity, timestep, sample, return_dict=False)[0]
            inside = windows.cut(marked, rows)
            windows.paste(frames, torch.where(inside, to_pixels(sample), past[:, -1]), rows)
            errors = doubt.double().exp() * inside[:, ::CELL, ::CELL, 0]
            squared_error[rows] = errors.sum((1, 2)).float()
        uncertainty = 127.5 * (squared_error / cells[0].numel()).sqrt()
        return Prediction(frames, model.next_state(context, state_step), uncertainty)

    def _new_schedule(self, steps: int) -> FlowMatchEulerDiscreteScheduler:
        scheduler = FlowMatchEulerDiscreteScheduler.from_config(self.scheduler.config)
        scheduler.set_timesteps(sigmas=[1 - k / steps for k in range(steps)])
        scheduler.set_begin_index(0)
        return scheduler
