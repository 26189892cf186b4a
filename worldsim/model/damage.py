"""Spoiling frames as long rollouts do, while leaving things where they are."""

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.layers import warp

DENTS = 3


def damage(pictures: Tensor) -> Tensor:
    count, colours, height, width = pictures.shape
    device = pictures.device

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, 1, 1, device=device)

    def ripples(channels: int, wavelength: int) -> Tensor:
        shape = (count, channels, height // wavelength + 1, width // wavelength + 1)
        coarse = torch.randn(shape, device=device)
        return functional.interpolate(coarse, (height, width), mode="bilinear")

    # A dent drags one small spot aside, and makes it swell or shrink.
    xs = torch.arange(width, device=device)[None, :] - width * uniform(DENTS)
    ys = torch.arange(height, device=device)[:, None] - height * uniform(DENTS)
    offsets = torch.stack(torch.broadcast_tensors(xs, ys), 2)
    spots = (-offsets.square().sum(2, keepdim=True) / (1.5 + 6 * uniform(DENTS, 1))).exp()
    drags = 1.8 * torch.randn(count, DENTS, 2, 1, 1, device=device)
    dents = (spots * (drags + (2 * uniform(DENTS, 1) - 1) * offsets)).sum(1)

    flow = uniform(1) * dents + 0.7 * uniform(1) ** 2 * ripples(2, 2)
    # Unsure how a thing will shift or turn, the mover draws it both ways at once.
    doubt = 1.3 * uniform(1) ** 2 * ripples(2, 8)
    spoiled = (warp(pictures, flow + doubt) + warp(pictures, flow - doubt)) / 2
    blurred = functional.avg_pool2d(spoiled, 3, 1, 1, count_include_pad=False)
    spoiled = spoiled.lerp(blurred, 0.8 * uniform(1) ** 2)
    stains = 0.1 * uniform(1) ** 3 * ripples(colours, 4)
    return spoiled + stains + 0.05 * uniform(1) ** 2 * torch.randn_like(spoiled)
