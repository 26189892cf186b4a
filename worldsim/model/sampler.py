"""One imagined step: find where the picture will change, and denoise only there."""

import copy
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from diffusers.models.modeling_utils import ModelMixin
from diffusers.utils.constants import SAFETENSORS_WEIGHTS_NAME
from safetensors.torch import load_file
from torch import Tensor

from worldsim.model import latents
from worldsim.model.context import Context, stacked
from worldsim.model.detail import with_detail
from worldsim.model.dynamics import CHANGE_LOGIT, NOISE_SHIFT, Dynamics
from worldsim.model.layers import to_picture, to_pixels
from worldsim.model.noise import gaussian
from worldsim.model.runners import Runner, torch_runner
from worldsim.model.windows import cells_to_pixels, covering_windows, cut_history
from worldsim.storage.formats import reading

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
    frames: Tensor  # As in a context: `decode` makes canvases of them.
    states: Tensor  # (n, state_dim)
    uncertainty: Tensor  # (n,) the likely root-mean-square error of the frame, in grey levels
    signs: Tensor  # (n, 3) what that is worked out from


class WorldSampler:
    def __init__(
        self,
        dynamics: Dynamics,
        vae: ModelMixin | None = None,
        scheduling: Mapping[str, Any] | None = None,
    ) -> None:
        """`scheduling` configures diffusers' flow-matching Euler scheduler."""
        self.dynamics, self.vae = dynamics, vae
        self._scheduling = dict(scheduling or {"shift": NOISE_SHIFT})
        self._schedule = cache(self._new_schedule)

    @classmethod
    def load(cls, folder: Path) -> "WorldSampler":
        """Read what the pipeline saved, by folder name: no stored class name is followed."""
        config, scheduling, index = (
            _read_json(folder / name)
            for name in (
                "dynamics/config.json",
                "scheduler/scheduler_config.json",
                "model_index.json",
            )
        )
        with reading(folder / "dynamics"):  # `from_pretrained` would import torch's compiler.
            dynamics = Dynamics.from_config(config).eval()
            dynamics.load_state_dict(load_file(folder / "dynamics" / SAFETENSORS_WEIGHTS_NAME))
        latent = any(index.get("vae", ()))
        return cls(dynamics, latents.load_vae(str(folder / "vae")) if latent else None, scheduling)

    def save(self, folder: Path) -> None:
        from worldsim.model.pipeline import WorldPipeline

        WorldPipeline(self.dynamics, self.new_scheduler(), self.vae).save_pretrained(folder)

    def encode(self, context: Context) -> Context:
        """A context of canvases as the model takes it."""
        if not self.vae:
            return context
        # A short past repeats its frames, and each one is dear to encode.
        frames, numbers = context.frames.flatten(0, 1).unique_consecutive(
            dim=0, return_inverse=True
        )
        codes = latents.encode(self.vae, frames)[numbers].unflatten(0, context.frames.shape[:2])
        return replace(context, frames=codes)

    def decode(self, frames: Tensor, canvas: tuple[int, int]) -> Tensor:
        return latents.decode(self.vae, frames, canvas) if self.vae else frames

    @torch.inference_mode()
    def __call__(
        self,
        context: Context,
        keys: Tensor,
        sampling: Sampling,
        runner: Runner | None = None,
        steer: Tensor | None = None,
    ) -> Prediction:
        """The next frame of each episode. `keys` (int64) each seed one episode's noise.

        `steer` is what words say of the step, in a context without actions.
        """
        model = self.dynamics
        runner = runner or torch_runner(model)
        controls = [model.control(context) if steer is None else model.steered(context, steer)]
        guide = []
        if sampling.guidance != 1:
            missing = torch.full_like(context.actions[:, -1], torch.nan)
            controls.append(model.control(context.acting(missing)))
            guide = [controls[1], torch.full_like(missing[:, :1], sampling.guidance)]
        recent = to_picture(stacked(context.frames[:, -2:], planar=keys.is_cpu))
        logits, doubt, state_step, *guess = runner.survey(recent, controls[0], *guide)
        cells = logits > CHANGE_LOGIT

        frames = to_pixels(*guess) if guess else context.frames[:, -1]
        frames = frames.clone(memory_format=torch.contiguous_format)
        channels = frames.shape[3]
        marked = cells_to_pixels(cells)
        for rows, windows in covering_windows(cells, model.config.patch):
            history = cut_history(windows, context.frames, frames if guess else None, rows)
            history = to_picture(history)
            place = windows.cut_shared(model.place).permute(0, 3, 1, 2)
            sample = (
                gaussian(keys[rows], windows.pixel_numbers, channels)
                if sampling.steps > 1
                else torch.zeros_like(history[:, :channels])
            )
            scheduler = copy.copy(self._schedule(sampling.steps))  # It counts its steps.
            for timestep, sigma in zip(
                scheduler.timesteps, scheduler.sigmas.tolist(), strict=False
            ):
                level = torch.full((len(rows), 1), sigma, device=frames.device)
                outputs = [
                    runner.denoiser(history, place, control[rows], sample, level)
                    for control in controls
                ]
                clean = outputs[0][0]
                if len(outputs) > 1:
                    clean = outputs[1][0].lerp(clean, sampling.guidance)
                velocity = (sample - clean.clamp(-1, 1)) / sigma
                sample = scheduler.step(velocity, timestep, sample, return_dict=False)[0]
            if sampling.steps > 1 and model.of_camera_video:
                flow = outputs[-1][2].lerp(outputs[0][2], sampling.guidance)
                sample = with_detail(sample, history[:, -channels:], flow)
            windows.overpaint(frames, to_pixels(sample), marked, rows)
        guided = controls[-1].lerp(controls[0], sampling.guidance)
        states = model.next_state(context, guided, state_step)
        return Prediction(frames, states, *model.uncertainty(logits, doubt))

    def new_scheduler(self) -> Any:
        # Imported on first use: where SciPy is installed, it would add seconds to every start.
        # The full path, because diffusers' lazy shortcuts fail when two threads take them at once.
        from diffusers.schedulers.scheduling_flow_match_euler_discrete import (
            FlowMatchEulerDiscreteScheduler,
        )

        return FlowMatchEulerDiscreteScheduler.from_config(self._scheduling)

    def _new_schedule(self, steps: int) -> Any:
        scheduler = self.new_scheduler()
        scheduler.set_timesteps(sigmas=[1 - k / steps for k in range(steps)])
        scheduler.set_begin_index(0)
        return scheduler


def _read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads(path.read_bytes()))
