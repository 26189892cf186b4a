"""The two networks: a cheap scout that finds where the picture will change, and the denoiser."""

import torch
from torch import Tensor, nn

from worldsim.model.layers import Block, Stage, embedding, unpatch, warp, zeroed
from worldsim_client.backend import HISTORY

CELL = 4  # The scout marks squares of this many pixels.
PLACE_CHANNELS = 9  # The usual picture, the nearness of each edge, and the coordinates.
CONDITION = 128
FLOW_SCALE = 4.0


def _with_motion(history: Tensor) -> Tensor:
    """The last frame, after how each earlier one differs from it."""
    last = history[:, -3:]
    return torch.cat([history[:, :-3] - torch.cat([last] * (HISTORY - 1), 1), last], 1)


def _evidence(noisy: Tensor, level: Tensor, guess: Tensor, spread: float) -> Tensor:
    """What the noisy frame says that `guess` lacks, at unit scale. Pure noise says nothing."""
    level = level[:, :, None, None]
    signal = 1 - level
    gain = (4 * signal).clamp(max=1) / ((signal * spread) ** 2 + level**2).sqrt()
    return gain * (noisy - signal * guess)


class Scout(nn.Module):
    """Looks at whole frames coarsely. It also predicts the robot's state, which has no place."""

    def __init__(self, controls: int, state_dim: int, width: int = 32) -> None:
        super().__init__()
        self.condition = embedding(controls, CONDITION)
        self.stem = nn.Conv2d(6, width, CELL, CELL)
        self.down = nn.Conv2d(width, width, 4, 2, 1)
        self.stage = Stage(width, 3, CONDITION)
        self.up = unpatch(width, width)
        self.head = nn.Sequential(nn.ReLU(), nn.Conv2d(width, 1, 3, padding=1))
        self.state = nn.Sequential(
            embedding(controls + width, CONDITION), zeroed(nn.Linear(CONDITION, max(state_dim, 1)))
        )

    def forward(self, recent: Tensor, control: Tensor) -> tuple[Tensor, Tensor]:
        """From the last two frames: each cell's logit of change, and the state's scaled step."""
        before, last = recent[:, :3], recent[:, 3:]
        fine = self.stem(torch.cat([before - last, last], 1))
        coarse = self.stage(self.down(fine.relu()), self.condition(control))
        state_step = self.state(torch.cat([control, coarse.mean((2, 3))], 1))
        return self.head(fine + self.up(coarse))[:, 0], state_step


class Redraw(nn.Module):
    """Every warp blurs. This stage sees only the moved frame and restores it, so shapes heal."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(6, width, 2, 2), *(Block(width) for _ in range(depth)), unpatch(width, 3)
        )

    def forward(self, moved: Tensor, evidence: Tensor) -> Tensor:
        return moved + self.layers(torch.cat([moved, evidence], 1))


class Denoiser(nn.Module):
    """Predicts the clean next frame from a noisy one, on any window: it moves, then redraws."""

    def __init__(self, controls: int, fine: int, coarse: int, depth: int, redraws: int) -> None:
        super().__init__()
        self.condition = embedding(controls + 2, CONDITION)
        self.stem = nn.Conv2d(3 * HISTORY + PLACE_CHANNELS + 3, fine, 2, 2)
        self.see = Stage(fine, 1, CONDITION)
        self.down = nn.Conv2d(fine, coarse, 2, 2)
        self.think = Stage(coarse, depth, CONDITION)
        self.up = nn.Sequential(nn.Conv2d(coarse, 4 * fine, 1), nn.PixelShuffle(2))
        self.place = Stage(fine, 1, CONDITION)
        self.head = unpatch(fine, 5)
        self.redraw = Redraw(fine, redraws)
        self.doubt = nn.Sequential(nn.Conv2d(coarse, 16, 1), nn.ReLU(), nn.Conv2d(16, 1, 1))

    def forward(
        self, history: Tensor, place: Tensor, control: Tensor, noisy: Tensor, level: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The frame, the frame before redrawing, and the log of each cell's expected error.

        `noisy` is `(1 - level) * frame + level * noise`, with `level` of shape (n, 1).
        """
        last = history[:, -3:]
        condition = self.condition(torch.cat([control, 1 - level, (1 - level).sqrt()], 1))
        seen = torch.cat([_with_motion(history), place, _evidence(noisy, level, last, 0.3)], 1)
        fine = self.see(self.stem(seen), condition)
        coarse = self.think(self.down(fine), condition)
        motion = self.head(self.place(fine + self.up(coarse), condition)).float()
        moved = warp(last, FLOW_SCALE * motion[:, :2]) + motion[:, 2:]
        frame = self.redraw(moved, _evidence(noisy, level, moved.detach(), 0.1))
        return frame, moved, self.doubt(coarse.detach())[:, 0].float() - 6
