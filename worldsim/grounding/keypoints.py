"""Vision for any camera: points found by a spatial softmax (Levine et al. 2016)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.data.episodes import Cameras

POINTS = 16  # For each camera.
SIZE = 64  # Frames of twice this, or more, are averaged down first.
SHARPNESS = 4.0  # A flat softmax leaves every point in the middle, where it learns slowly.


class Keypoints(nn.Module):
    """It has no objective of its own, and learns with whatever reads it."""

    def __init__(self, cameras: Cameras) -> None:
        super().__init__()
        self.shape = (POINTS * len(cameras), 2)
        self.cameras = nn.ModuleList(_Camera(*shape) for shape in cameras.values())
        self._shapes = list(cameras.values())

    def forward(self, frames: Tensor) -> Tensor:
        """(n, points, 2) from uint8 canvases. Places lie within [-1, 1] of their own camera."""
        points, left = [], 0
        for camera, (height, width) in zip(self.cameras, self._shapes, strict=True):
            points.append(camera(frames[:, :height, left : left + width]))
            left += width
        return torch.cat(points, 1)


class _Camera(nn.Module):
    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self._pool = max(1, max(height, width) // SIZE)
        self.maps = nn.Sequential(
            nn.Conv2d(3, 16, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, POINTS, 1, bias=False),
        )

    def forward(self, frames: Tensor) -> Tensor:
        pictures = frames.permute(0, 3, 1, 2).float()
        if self._pool > 1:
            pictures = functional.avg_pool2d(pictures, self._pool, ceil_mode=True)
        # Each picture is standardised, so that exposure and white balance matter little.
        pictures = pictures - pictures.mean((2, 3), keepdim=True)
        pictures = pictures / (pictures.square().mean((1, 2, 3), keepdim=True).sqrt() + 8)
        maps = self.maps(pictures)
        weights = (SHARPNESS * maps.flatten(2)).softmax(2).view(maps.shape)
        profiles = weights.sum(2), weights.sum(3)
        return torch.stack(
            [p @ torch.linspace(-1, 1, p.shape[2], device=p.device) for p in profiles], 2
        )
