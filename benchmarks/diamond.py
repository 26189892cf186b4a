"""The baseline's network as an action-conditioned diffusion model, after DIAMOND's recipe."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from benchmarks import kept
from benchmarks.baseline import CALLS, unet
from benchmarks.models import Model
from worldsim.model.context import Context, stacked
from worldsim.model.layers import embedding, to_picture, to_pixels, zeroed
from worldsim.model.transitions import Recordings, Transitions, cumulative, draw
from worldsim.training.devices import autocast
from worldsim.training.loop import Losses, Plan, fit
from worldsim_client.backend import HISTORY

DATA_SPREAD, OFFSET_NOISE = 0.5, 0.3
LOG_SIGMA_MEAN, LOG_SIGMA_SPREAD = -0.4, 1.2
LEAST_SIGMA, MOST_SIGMA, FIRST_SIGMA, RHO = 2e-3, 20.0, 5.0, 7
TIMESTEPS = 100  # For each unit of EDM's noise label: diffusers' embedding is made for hundreds.
CPU_BATCH, GPU_BATCH = 4, 64  # A CPU gets through so few frames that updates are what it lacks.
RATE = 2e-3
WEIGHTS = "weights.safetensors"


class Diamond(nn.Module):
    def __init__(self, action_dim: int) -> None:
        super().__init__()
        self.unet = unet(class_embed_type="identity")
        self.actions = embedding(
            HISTORY * action_dim, self.unet.time_embedding.linear_2.out_features
        )
        zeroed(self.unet.conv_out)

    def forward(self, context: Context, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """The clean frame, and the scale of the network's part in it (Karras et al. 2022)."""
        variance = (sigma**2 + OFFSET_NOISE**2)[:, None, None, None]
        total = variance + DATA_SPREAD**2
        past = to_picture(stacked(context.frames)) / DATA_SPREAD
        inputs = torch.cat([past, noisy / total.sqrt()], 1)
        actions = self.actions(context.actions.flatten(1).nan_to_num(0.0))
        output = self.unet(inputs, TIMESTEPS * variance.flatten().log() / 8, actions).sample
        scale = DATA_SPREAD * (variance / total).sqrt()
        return DATA_SPREAD**2 / total * noisy + scale * output, scale

    def losses(self, data: Transitions, rows: Tensor) -> Losses:
        target = to_picture(data.frames[rows + 1])
        sigma = LOG_SIGMA_MEAN + LOG_SIGMA_SPREAD * torch.randn(len(rows), device=rows.device)
        sigma = sigma.exp().clamp(LEAST_SIGMA, MOST_SIGMA)
        noise = sigma[:, None, None, None] * torch.randn_like(target)
        noise += OFFSET_NOISE * torch.randn_like(target[:, :, :1, :1])
        clean, scale = self(data.training_context(rows), target + noise, sigma)
        return {"denoising": ((clean - target) / scale).square().mean()}

    def next_frames(self, context: Context) -> Tensor:
        """Euler steps down the schedule of Karras et al."""
        roots = torch.linspace(FIRST_SIGMA ** (1 / RHO), LEAST_SIGMA ** (1 / RHO), CALLS)
        sample = FIRST_SIGMA * torch.randn_like(to_picture(context.frames[:, -1]))
        for sigma, after in itertools.pairwise([*(roots**RHO).tolist(), 0.0]):
            with autocast(sample.device):
                clean, _ = self(context, sample, sample.new_full([len(sample)], sigma))
            sample = clean.clamp(-1, 1).lerp(sample, after / sigma)
        return to_pixels(sample)


def _train(play: Path, out: Path, minutes: float, device: str) -> None:
    """In our own loop, so that it has our optimiser, schedule and CUDA graphs."""
    deadline = time.monotonic() + 60 * minutes
    _, data = kept.transitions(play, device)
    network = Diamond(data.actions.shape[1]).to(device, memory_format=torch.channels_last)
    evenly, batch = cumulative(data.weights), GPU_BATCH if device == "cuda" else CPU_BATCH
    plan = Plan("Baseline", deadline - time.monotonic(), rate=RATE, static=True)
    fit(network, [lambda: network.losses(data, draw(evenly, batch))], plan)
    save_file(
        {name: value.contiguous() for name, value in network.state_dict().items()}, out / WEIGHTS
    )


def diamond_model(work: Path, play: Path, minutes: float, device: str) -> Model:
    where = torch.device(device)
    folder = kept.kept(
        kept.named(work, "baseline", play.name, minutes, device),
        lambda out: _train(play, out, minutes, device),
    )

    @torch.inference_mode()
    def model(
        data: Recordings, rows: Tensor, action_rows: Tensor, horizons: Sequence[int]
    ) -> list[Tensor]:
        network = Diamond(data.actions.shape[1]).to(where, memory_format=torch.channels_last).eval()
        network.load_state_dict(load_file(folder / WEIGHTS))
        torch.manual_seed(0)
        context, frames = data.context(rows).to(where), []
        for step in range(max(horizons)):
            context = context.acting(data.actions[action_rows + step].to(where))
            frames.append(network.next_frames(context))
            context = context.after(frames[-1], context.states[:, -1])
        return [frames[step - 1].cpu() for step in horizons]

    return model
