"""The two networks: a cheap scout that finds where the picture needs work, and the denoiser.

Both read frames joined along the channels, oldest first. Where a world has things, their guess
at the next frame comes last, and is the frame that the denoiser starts from.
"""

from functools import reduce
from operator import add

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.model.layers import Block, Stage, embedding, unpatch, warp, zeroed

CELL = 4  # The scout marks squares of this many pixels.
PLACE_CHANNELS = 6  # The nearness of each edge, and the coordinates. The usual picture joins them.
CONDITION = 128
FLOW_SCALE = 4.0
FIELDS = 8  # Of flow, that the commanded motion mixes.


class Stem(nn.Conv2d):
    """Reads patches of the last frame, of how each earlier one differs from it, and of extras.

    Differences and joins are made on the weights, which are far smaller than the pictures.
    """

    def __init__(
        self, frames: int, channels: int, extras: list[int], width: int, patch: int
    ) -> None:
        super().__init__(frames * channels + sum(extras), width, patch, patch)
        self.channels, self.sizes = channels, [(frames - 1) * channels, channels, *extras]

    def forward(self, frames: Tensor, *extras: Tensor) -> Tensor:
        earlier, last, *others = self.weight.split(self.sizes, 1)
        weight = torch.cat([earlier, last - sum(earlier.split(self.channels, 1))], 1)
        features = functional.conv2d(frames, weight, self.bias, self.stride)
        for extra, weight in zip(extras, others, strict=True):
            features = features + functional.conv2d(extra, weight, None, self.stride)
        return features


def _evidence(noisy: Tensor, level: Tensor, guess: Tensor, spread: float) -> Tensor:
    """What the noisy frame says that `guess` lacks, at unit scale. Pure noise says nothing."""
    level = level[:, :, None, None]
    signal = 1 - level
    gain = (4 * signal).clamp(max=1) / ((signal * spread) ** 2 + level**2).sqrt()
    return gain * (noisy - signal * guess)


class Scout(nn.Module):
    """Looks at whole frames coarsely. It also predicts the robot's state, which has no place."""

    def __init__(
        self, frames: int, channels: int, controls: int, state_dim: int, width: int = 24
    ) -> None:
        super().__init__()
        self.condition = embedding(controls, CONDITION)
        self.stem = Stem(frames, channels, [], width, CELL)
        self.down = nn.Conv2d(width, width, 4, 2, 1)
        self.stage = Stage(width, 2, CONDITION)
        self.up = unpatch(width, width)
        self.head = nn.Sequential(nn.ReLU(), nn.Conv2d(width, 1, 3, padding=1))
        self.doubt = nn.Sequential(nn.ReLU(), nn.Conv2d(width, 8, 1), nn.ReLU(), nn.Conv2d(8, 1, 1))
        self.state = nn.Sequential(
            embedding(controls + width, CONDITION), zeroed(nn.Linear(CONDITION, max(state_dim, 1)))
        )

    def forward(self, recent: Tensor, control: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell's logit of needing work and log of expected error, and the state's step."""
        fine = self.stem(recent)
        coarse = self.stage(self.down(fine.relu()), self.condition(control))
        state_step = self.state(torch.cat([control, coarse.mean((2, 3))], 1))
        fine = fine + self.up(coarse)
        return (
            self.head(fine)[:, 0].float(),
            self.doubt(fine.detach())[:, 0].float() - 6,
            state_step,
        )


class Redraw(nn.Module):
    """Every warp blurs. This stage sees only the moved frame and restores it, so shapes heal."""

    def __init__(self, channels: int, width: int, depth: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2 * channels, width, 2, 2),
            *(Block(width) for _ in range(depth)),
            unpatch(width, channels),
        )

    def forward(self, moved: Tensor, evidence: Tensor) -> Tensor:
        return moved + self.layers(torch.cat([moved, evidence], 1))


class Denoiser(nn.Module):
    """Predicts the clean next frame from a noisy one, on any window: it moves, then redraws."""

    def __init__(
        self,
        frames: int,
        channels: int,
        controls: int,
        drives: int,
        *,
        patch: int,
        fine: int,
        coarse: int,
        depth: int,
        redraw: int,
        redraws: int,
        dropout: float,
    ) -> None:
        """The first `drives` of the controls are motions, which are zero at rest."""
        super().__init__()
        self.dropout, self.drives = nn.Dropout(dropout), drives
        self.forget = nn.Dropout(0.4 * dropout)
        self.drive = nn.Linear(drives, FIELDS, bias=False)
        self.frames, self.channels, self.patch = frames, channels, patch
        self.condition = embedding(controls + 2, CONDITION)
        self.stem = Stem(frames, channels, [channels + PLACE_CHANNELS, channels], fine, patch)
        self.see = Stage(fine, 1, CONDITION)
        self.down = nn.Conv2d(fine, coarse, 2, 2)
        self.think = Stage(coarse, depth, CONDITION)
        self.up = nn.Sequential(nn.Conv2d(coarse, 4 * fine, 1), nn.PixelShuffle(2))
        self.place = Stage(fine, 1, CONDITION)
        self.flow = unpatch(fine, 2 * (1 + FIELDS), patch if patch == 2 else 1)
        self.paint = unpatch(fine, channels, patch)
        self.redraw = Redraw(channels, redraw, redraws)

    def forward(
        self, history: Tensor, place: Tensor, control: Tensor, noisy: Tensor, level: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The frame, the frame before redrawing, and the flow in pixels.

        `noisy` is `(1 - level) * frame + level * noise`, with `level` of shape (n, 1).
        """
        last = history[:, -self.channels :]
        known = torch.cat([self.forget(control), 1 - level, (1 - level).sqrt()], 1)
        condition = self.dropout(self.condition(known))
        fine = self.see(self.stem(history, place, _evidence(noisy, level, last, 0.3)), condition)
        coarse = self.dropout(self.think(self.down(fine), condition))
        fine = self.place(fine + self.up(coarse), condition)
        # Flow is nearly linear in a robot's motion. Building that in carries over to new poses.
        mixture = functional.pad(self.drive(control[:, : self.drives]), (0, 1), value=1.0)
        fields = (part * mixture[:, :, None, None] for part in self.flow(fine).chunk(2, 1))
        # Added in order: ONNX Runtime's own sum rounds a batch of one differently from the rest.
        flow = FLOW_SCALE * torch.stack([reduce(add, part.float().unbind(1)) for part in fields], 1)
        if self.patch > 2:  # What a camera sees moves smoothly.
            flow = functional.interpolate(flow, scale_factor=self.patch, mode="bilinear")
        moved = warp(last, flow) + self.paint(fine).float()
        return self.redraw(moved, _evidence(noisy, level, moved.detach(), 0.1)), moved, flow
