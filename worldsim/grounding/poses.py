"""Vision that gives the place and heading of each rigid thing, as a world finds them."""

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.data.corpus import Corpus, window_rows
from worldsim.grounding.parts import PARTS, Places
from worldsim.model.layers import to_picture
from worldsim.model.things.discovery import SAMPLE_PIXELS, discover
from worldsim.model.things.glimpses import centres, offsets, take

LOPSIDED = 0.08  # The skewness from which a thing plainly points somewhere.
SPECK = 0.2  # A smaller share of a pixel, far out, would swing the heading.


class Poses(Places):
    """A thing's last two features are the way that it points, at a length of up to one."""

    usual: Tensor
    looks: Tensor
    shading: Tensor
    found: Tensor  # How many things there are, and the side of their glimpses.

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(1, 3, height, width))
        self.register_buffer("looks", torch.zeros(PARTS, 3))
        self.register_buffer("shading", torch.zeros(PARTS))
        self.register_buffer("found", torch.tensor([1, 3]))

    def forward(self, frames: Tensor) -> Tensor:
        count, side = self.found.tolist()
        looks, shading = self.looks[:count], self.shading[:count]
        glimpses, middles = take(to_picture(frames), self.usual, looks, shading, side)
        glimpses = (glimpses - SPECK).relu()
        within, size = centres(glimpses), [int(n) for n in self.usual.shape[:1:-1]]
        places = (2 * (middles + within) + 1 - torch.tensor(size).to(within)) / max(size)
        area = 10 * (glimpses.sum((2, 3)) / (size[0] * size[1])).sqrt()
        features = torch.cat([places, area[..., None], _headings(glimpses, within)], 2)
        return functional.pad(features, (0, 0, 0, PARTS - count))

    def find(self, corpus: Corpus) -> bool:
        """Whether it has things, and one of them points somewhere."""
        # A failing robot may leave the picture, and then it is no thing of a steady size.
        successes = [
            track for track in corpus.tracks if track.goal_row not in (None, track.rows[0])
        ]
        rows = torch.from_numpy(window_rows(successes or corpus.tracks))
        rows = rows[:: 1 + len(rows) * self.usual[0, 0].numel() // SAMPLE_PIXELS]
        frames = torch.from_numpy(corpus.frames)
        pictures, following = to_picture(frames[rows]), to_picture(frames[rows + 1])
        self.usual.copy_(pictures.median(0, keepdim=True).values)
        found = discover(pictures, following, self.usual, torch.from_numpy(corpus.actions)[rows])
        if (count := len(found.looks)) < 2:
            return False
        self.looks[:count], self.shading[:count] = found.looks, found.shading
        self.found.copy_(torch.tensor([count, found.glimpse]))
        self.measure_mobility(frames, rows)
        return bool(self(frames[rows])[..., 3:].norm(dim=2).mean(0).max() > 0.95)


def _headings(glimpses: Tensor, within: Tensor) -> Tensor:
    x, y = (offsets(int(glimpses.shape[2]), within.device) - within[:, :, None, None]).unbind(4)
    weights = glimpses / (glimpses.sum((2, 3), keepdim=True) + 1e-6)
    wx, wy, radii = weights * x, weights * y, x * x + y * y
    xx, yy, xy, far_x, far_y = (
        each.sum((2, 3)) for each in (wx * x, wy * y, wx * y, wx * radii, wy * radii)
    )
    spread = xx + yy + 1e-3
    skew = torch.stack([far_x, far_y], 2) / spread[..., None] ** 1.5
    # The long axis is measured far more exactly, so the skew is projected on to it.
    stretch = ((xx - yy).square() + 4 * xy.square()).sqrt()
    along = (
        (stretch + xx - yy) * far_x + 2 * xy * far_y,
        (stretch - xx + yy) * far_y + 2 * xy * far_x,
    )
    way = torch.stack(along, 2) / spread[..., None] ** 2.5 + 0.1 * skew
    sure = (skew.norm(dim=2, keepdim=True) / LOPSIDED).clamp(max=1)
    return sure * way / (way.norm(dim=2, keepdim=True) + 1e-9)
