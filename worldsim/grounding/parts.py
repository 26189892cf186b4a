"""Vision: a network that splits a frame into the parts that move, learned without labels.

Each pixel is shared between the usual background and a few parts, each of one colour.
The shares must redraw the frame, and each part must stay in one place in it.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.grounding.static import static
from worldsim.training.loop import Losses, Plan, fit

PARTS = 8
PART_FEATURES = 5  # x, y, size, and two numbers for the long axis.
GRID = 32  # Frames are averaged down to about this many cells a side.
FAINT = 0.15  # A smaller share of a pixel is noise, which would drag a part's centre.
EXPLAINED = 0.15  # No part is added for a colour this near, as a share of the strongest contrast.
ROBOT_MOBILITY = 0.6  # A part that moves this much of the most is taken to be of the robot.
COMPACT = 4.0  # With less, two parts often mix to redraw a third one's edge, and are dragged to it.
SAMPLE_FRAMES, BATCH, UPDATES = 1024, 12, 400
PLAIN_GROUND, FLAT_COLOURS = 0.7, 0.5  # Shares of all pixels, and of those off the ground.


class Places(nn.Module):
    """Vision that stays fixed once it has found the parts, whose first features are x, y, size."""

    shape = (PARTS, PART_FEATURES)
    mobility: Tensor  # How far each part usually moves in a step; zero for an unused one.

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mobility", torch.zeros(PARTS))

    def measure_mobility(self, frames: Tensor, rows: Tensor) -> None:
        before, after = self(frames[rows]), self(frames[rows + 1])
        visible = (before[..., 2] > 0.1) & (after[..., 2] > 0.1)
        moves = ((after - before)[..., :2].norm(dim=2) * visible).mean(0) + 1e-6
        self.mobility.copy_(moves * (visible.float().mean(0) > 0.5))

    def movable(self) -> Tensor:
        """Marks the parts that are in use, and are not of the robot."""
        return (self.mobility > 0) & (self.mobility < ROBOT_MOBILITY * self.mobility.max())

    def robot(self) -> Tensor:
        """Weights on the parts. The robot is whatever moves most."""
        return (20 * self.mobility / (self.mobility.max() + 1e-9)).softmax(0)


class Parts(Places):
    background: Tensor
    basis: Tensor
    spare: Tensor
    heeded: Tensor  # Zero for the cells that show static.

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.pool = max(1, min(height, width) // GRID)
        self.grid = rows, columns = height // self.pool, width // self.pool
        self.assign = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, PARTS + 1))
        self.register_buffer("spare", torch.zeros(PARTS + 1))  # Shuts off parts with no colour.
        self.register_buffer("background", torch.zeros(rows * columns, 3))
        self.register_buffer("heeded", torch.ones(rows * columns, 1))
        axes = [(2 * torch.arange(n) + 1 - n) / max(rows, columns) for n in (rows, columns)]
        y, x = (grid.flatten() for grid in torch.meshgrid(axes, indexing="ij"))
        basis = torch.stack([torch.ones_like(x), x, y, x * x, y * y, x * y], 1)
        self.register_buffer("basis", basis, persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        """(n, PARTS, PART_FEATURES) from uint8 canvases. Places lie within [-1, 1]."""
        weights = (self._shares(self._cells(frames))[:, 1:] - FAINT).relu_()
        mass, x, y, xx, yy, xy = self._moments(weights)
        size = 10 * (mass / len(self.basis)).sqrt()
        spread = xx + yy + 1e-3
        return torch.stack([x, y, size, (xx - yy) / spread, 2 * xy / spread], 2)

    def _cells(self, frames: Tensor) -> Tensor:
        """(n, 3, cells) in [-1, 1]. Rows are summed first, while they are long and contiguous."""
        pool, (rows, columns) = self.pool, self.grid
        strips = sum(frames[:, k : rows * pool : pool].float() for k in range(pool))
        planes = strips.permute(0, 3, 1, 2)  # type: ignore[union-attr]
        cells = planes[..., : columns * pool : pool].clone(memory_format=torch.contiguous_format)
        for k in range(1, pool):
            cells += planes[..., k : columns * pool : pool]
        return cells.flatten(2).mul_(1 / (127.5 * pool**2)).sub_(1)

    def _shares(self, cells: Tensor) -> Tensor:
        """(n, 1 + PARTS, cells), the background's first."""
        first, last = cast(nn.Linear, self.assign[0]), cast(nn.Linear, self.assign[2])
        # The layer sees each colour and its contrast with the background, which is linear in it.
        on_colour, on_contrast = first.weight[:, :3], 2 * first.weight[:, 3:]
        offset = first.bias[:, None] - on_contrast @ self.background.T
        hidden = torch.baddbmm(
            offset, (on_colour + on_contrast).expand(cells.shape[0], -1, -1), cells
        )
        offset = (last.bias + self.spare)[:, None]
        return torch.baddbmm(
            offset, last.weight.expand(cells.shape[0], -1, -1), hidden.relu_()
        ).softmax(1)

    def _moments(self, weights: Tensor) -> tuple[Tensor, ...]:
        # In double precision, so that the size of the batch does not show in the rounding.
        sums = (weights.double() @ (self.heeded * self.basis).double()).float()
        _, x, y, xx, yy, xy = (sums / (sums[..., :1] + 1e-3)).unbind(2)
        return sums[..., 0], x, y, xx - x * x, yy - y * y, xy - x * y

    def learn(self, frames: Tensor, rows: Tensor, seconds: float) -> None:
        """Train on the frames at `rows`, each of which has a next one, and then stay fixed."""
        rows = rows[torch.randperm(len(rows))[:SAMPLE_FRAMES]]
        cells = self._cells(frames[rows]).mT
        self.background.copy_(cells[:128].median(0).values)
        noisy = functional.max_pool2d(static(frames[rows[:128]])[None].float(), self.pool)
        self.heeded.copy_(1 - noisy.view(-1, 1))
        cells = cells.where(self.heeded > 0, self.background)
        colours = _distinct_colours(cells[:128], self.background)
        self.spare[1 + len(colours) :] = -1e4
        owners = torch.arange(cells.shape[1]) % len(colours)
        swatch = colours[owners].T[None]
        colours = functional.pad(colours, (0, 0, 0, PARTS - len(colours)))

        def objective() -> Losses:
            clean = cells[torch.randint(len(cells), (BATCH,))]
            shares = self._shares((clean + 0.02 * torch.randn_like(clean)).mT)
            drawn = shares[:, 1:].mT @ colours + shares[:, 0, :, None] * self.background
            mass, _, _, xx, yy, _ = self._moments(shares[:, 1:])
            scatter = (mass * (xx + yy + 1e-3).sqrt()).sum(1).mean()
            return {
                "redraw": 10 * (drawn - clean).square().sum(2).mean(),
                "scatter": COMPACT * scatter / len(self.basis),
                # Without this, a part that loses its colour early never wins it back.
                "own": 0.02
                * functional.nll_loss((self._shares(swatch)[:, 1:] + 1e-30).log(), owners[None]),
            }

        fit(self, [objective], Plan("Vision", seconds, UPDATES, rate=0.06, weight_decay=0))
        self.requires_grad_(False)
        self.measure_mobility(frames, rows)


def is_flat(frames: Tensor) -> bool:
    """Whether these uint8 frames show a few flat colours on a plain ground."""
    pixels = frames[:, ~static(frames)].reshape(-1, 3).long()
    if len(pixels) < frames[..., 0].numel() / 2:
        return False
    # A video codec moves a flat colour by a few levels.
    things = pixels[(pixels - pixels.median(0).values).abs().amax(1) > 8]
    counts = torch.bincount((things // 32 * torch.tensor([64, 8, 1])).sum(1), minlength=PARTS)
    plain = len(things) <= (1 - PLAIN_GROUND) * len(pixels)
    return plain and int(counts.topk(PARTS).values.sum()) >= FLAT_COLOURS * len(things)


def _distinct_colours(cells: Tensor, background: Tensor) -> Tensor:
    """Each next colour is that of the cells which the earlier ones explain least."""
    contrast = (cells - background).flatten(0, 1)
    strongest = contrast.norm(dim=1).topk(max(1, len(contrast) // 10)).indices
    contrast, colours = contrast[strongest], cells.flatten(0, 1)[strongest]
    unexplained = contrast.norm(dim=1)
    found: list[Tensor] = []
    enough = EXPLAINED * unexplained.max()
    while len(found) < PARTS:
        residues, indices = unexplained.topk(max(1, len(colours) // 200))
        if found and residues.median() <= enough:
            break
        worst = colours[indices]
        found.append(worst[torch.cdist(worst, worst).sum(1).argmin()])
        full = found[-1] - (colours - contrast)
        share = ((contrast * full).sum(1) / (full.square().sum(1) + 1e-6)).clamp(0, 1)
        unexplained = unexplained.minimum((contrast - share[:, None] * full).norm(dim=1))
    return torch.stack(found)
