"""The baseline: a DIAMOND-sized U-Net (Alonso et al. 2024), called three times a frame."""

import itertools
import time

import torch
from diffusers.models.unets.unet_2d import UNet2DModel
from torch import nn

from worldsim.training.devices import autocast

CALLS = 3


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
