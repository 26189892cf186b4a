"""The baseline: a DIAMOND-sized U-Net (Alonso et al. 2024), called three times a frame."""

import itertools
import time
from collections.abc import Iterator

import torch
from diffusers.models.unets.unet_2d import UNet2DModel
from torch import Tensor, nn

from worldsim.model.context import Context, stacked
from worldsim.model.layers import embedding, to_picture, to_pixels
from worldsim.model.transitions import Transitions, cumulative, draw
from worldsim.training.devices import autocast
from worldsim.training.loop import Losses, Plan, fit
from worldsim_client.backend import HISTORY

CALLS = 3
DATA_SPREAD, OFFSET_NOISE = 0.5, 0.3
SIGMAS = (5.0, 0.283, 0.002, 0.0)  # Three steps of the schedule of Karras et al. (2022).


def unet(**extra: str) -> UNet2DModel:
    return UNet2DModel(
        64, 15, 3,
        block_out_channels=(64,) * 4,
        layers_per_block=2,
        norm_num_groups=2,
        down_block_types=("DownBlock2D",) * 4,
        up_block_types=("UpBlock2D",) * 4,
        **extra,
    )  # fmt: skip


@torch.inference_mode()
def frames_per_second(device: torch.device, batch: int, seconds: float) -> float:
    """In process, with no reward, channels-last, in the best precision that the hardware has."""
    network = unet().to(device, memory_format=torch.channels_last).eval()
    with autocast(device):
        dtype = torch.bfloat16 if torch.is_autocast_enabled(device.type) else torch.float32
    nn.Module.to(network, dtype)
    inputs = torch.randn(batch, 64, 64, 15, device=device, dtype=dtype).permute(0, 3, 1, 2)
    level = torch.ones(batch, device=device)

    def frame() -> None:
        for _ in range(CALLS):
            output = network(inputs, level).sample
        output[0, 0, 0, 0].item()  # Waits for a GPU.

    frame()
    started = time.perf_counter()
    for count in itertools.count(1):
        frame()
        if (elapsed := time.perf_counter() - started) > seconds:
            return count * batch / elapsed
    raise AssertionError


class Baseline(nn.Module):
    """That network as an action-conditioned diffusion model, preconditioned as DIAMOND is."""

    def __init__(self, action_dim: int) -> None:
        super().__init__()
        self.unet = unet(class_embed_type="identity")
        self.actions = embedding(HISTORY * action_dim, 256)
        nn.init.zeros_(self.unet.conv_out.weight)

    def forward(self, context: Context, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        """The clean frame, and the scale of the network's part in it."""
        variance = (sigma**2 + OFFSET_NOISE**2)[:, None, None, None]
        total = variance + DATA_SPREAD**2
        inputs = torch.cat(
            [to_picture(stacked(context.frames)) / DATA_SPREAD, noisy / total.sqrt()], 1
        )
        actions = self.actions(context.actions.flatten(1).nan_to_num(0.0))
        output = self.unet(inputs, variance.flatten().log() / 8, actions).sample
        scale = DATA_SPREAD * (variance / total).sqrt()
        return DATA_SPREAD**2 / total * noisy + scale * output, scale

    def learn(self, data: Transitions, seconds: float) -> None:
        """In our own loop, so that it has the same optimiser and the same CUDA graphs."""
        evenly, batch = cumulative(data.usable), 64 if data.frames.is_cuda else 4

        def objective() -> Losses:
            rows = draw(evenly, batch)
            target = to_picture(data.frames[rows + 1])
            sigma = (1.2 * torch.randn(batch, device=rows.device) - 0.4).exp().clamp(2e-3, 20)
            noise = sigma[:, None, None, None] * torch.randn_like(target)
            noise += OFFSET_NOISE * torch.randn_like(target[:, :, :1, :1])
            clean, scale = self(data.context(rows), target + noise, sigma)
            return {"denoising": ((clean - target) / scale).square().mean()}

        fit(self, [objective], Plan("Baseline", seconds, rate=2e-3, static=True))

    @torch.inference_mode()
    def replay(self, context: Context, actions: Tensor) -> Iterator[Tensor]:
        for action in actions.unbind(1):
            context = context.acting(action)
            sample = SIGMAS[0] * torch.randn_like(to_picture(context.frames[:, -1]))
            for sigma, after in itertools.pairwise(SIGMAS):
                with autocast(action.device):
                    clean, _ = self(context, sample, torch.full_like(action[:, 0], sigma))
                sample = clean.clamp(-1, 1).lerp(sample, after / sigma)
            context = context.after(to_pixels(sample), context.states[:, -1])
            yield context.frames[:, -1].cpu()
