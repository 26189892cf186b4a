"""Building blocks of the world model. Pictures are (n, channels, height, width) in [-1, 1]."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def zeroed(layer: nn.Module) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Block(nn.Module):
    """A residual block that starts as the identity, so that it needs no normalisation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.widen = nn.Conv2d(channels, 2 * channels, 3, padding=1)
        self.narrow = zeroed(nn.Conv2d(2 * channels, channels, 1))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.narrow(self.widen(features).relu_())


class Stage(nn.Module):
    """Blocks, with the condition scaling and shifting the features before every other one."""

    def __init__(self, channels: int, depth: int, condition: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(channels) for _ in range(depth))
        self.films = -(-depth // 2)
        self.film = nn.Linear(condition, 2 * channels * self.films)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        films = self.film(condition)[:, :, None, None].chunk(2 * self.films, 1)
        for k, block in enumerate(self.blocks):
            if k % 2 == 0:
                features = features * (1 + films[k]) + films[k + 1]
            features = block(features)
        return features


def unpatch(channels: int, outputs: int, patch: int = 2) -> nn.Sequential:
    """From the features of patches to values for each of their pixels, zero at first."""
    return nn.Sequential(zeroed(nn.Conv2d(channels, patch**2 * outputs, 1)), nn.PixelShuffle(patch))


def embedding(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())


def warp(pictures: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """Each pixel takes the value found `flow` (x, y) pixels away."""
    height, width = pictures.shape[2:]
    xs = torch.arange(width, device=flow.device)[None, None, :] + flow[:, 0].float()
    ys = torch.arange(height, device=flow.device)[None, :, None] + flow[:, 1].float()
    grid = torch.stack([(2 * xs + 1) / width - 1, (2 * ys + 1) / height - 1], -1)
    return functional.grid_sample(pictures, grid, mode, padding_mode="border", align_corners=False)


def to_picture(pixels: Tensor) -> Tensor:
    """From uint8 with channels last. The memory layout stays, as convolutions prefer it."""
    return pixels.permute(0, 3, 1, 2).float().mul_(1 / 127.5).sub_(1)


def to_pixels(pictures: Tensor) -> Tensor:
    return (pictures * 127.5 + 128).clamp_(0, 255).to(torch.uint8).permute(0, 2, 3, 1)
