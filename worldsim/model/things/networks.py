"""The networks that move things and keep their shapes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldsim.model.layers import zeroed
from worldsim.model.things.glimpses import centred, centres, offsets, posed, resample, spread, take
from worldsim.training.scaling import ridge

NEIGHBOURS, ROUNDS = 2, 3  # A push is passed along to one more thing in each round.
LARGE = 21  # In glimpses wider than this, the spot of contact is looked at closely,
TOUCH, TOUCH_STEP = 9, 1.5  # at this many points a side, this many pixels apart.
TETHERED, PULL = 0.5, 0.5  # Pixels within which the state gives a place, and a step's share of it.
CUT_OFF = 0.85  # Of its usual area, under which a thing is partly out of sight.
STILL = 0.05  # Pixels. A thing that moves less is left alone, or errors would creep for ever.


def _residual(width: int, depth: int) -> nn.Sequential:
    hidden = (layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.SiLU()))
    return nn.Sequential(*hidden, zeroed(nn.Linear(width, width)))


class Contact(nn.Module):
    """One round in which each thing feels its neighbours."""

    def __init__(self, width: int, senses: int) -> None:
        super().__init__()
        self.own, self.other = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.geometry = nn.Linear(senses, width, bias=False)
        self.pair, self.alone = _residual(width, 2), _residual(width, 1)

    def forward(self, features: Tensor, picks: Tensor, geometry: Tensor, near: Tensor) -> Tensor:
        pairs = self.own(features)[:, None] + picks @ self.other(features)[:, None]
        felt = self.pair(functional.silu(pairs + self.geometry(geometry)))
        features = features + (felt * near).sum(1)
        return features + self.alone(features)


class Mover(nn.Module):
    def __init__(self, count: int, side: int, controls: int, width: int) -> None:
        super().__init__()
        self.count, self.side = count, side
        self.shape = nn.Sequential(nn.Linear(side**2, width), nn.SiLU(), nn.Linear(width, width))
        self.identity = nn.Parameter(0.3 * torch.randn(count, width))
        self.control, self.place = nn.Linear(controls, width), nn.Linear(6, width, bias=False)
        senses, rounds = 3 + TOUCH**2 * (side > LARGE), ROUNDS if count > 1 else 1
        self.contacts = nn.ModuleList(Contact(width, senses) for _ in range(rounds))
        self.head = zeroed(nn.Linear(width, 3))

    def forward(
        self, centred: Tensor, places: Tensor, control: Tensor, size: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each thing's shift in pixels and turn in radians, on a canvas of `size` (x, y)."""
        edges = (3 - torch.cat([places, size - 1 - places], 2) * (4.5 / self.side)).relu()
        features = self.shape(centred.flatten(2)) + self.identity + self.control(control)[:, None]
        features = features + self.place(torch.cat([edges, 2 * places / size - 1], 2))

        apart = places[:, None] - places[:, :, None]
        distances = (apart.square().sum(3) + 1e-6).sqrt()
        absent = (centred.sum((2, 3)) < 1).float()[:, None]
        others = distances + 1e4 * (torch.eye(self.count, device=places.device) + absent)
        gaps, nearest = others.topk(min(NEIGHBOURS, self.count), 2, largest=False)
        gaps = gaps.transpose(1, 2)[..., None].clamp(max=2 * self.side) / self.side
        picks = nearest.transpose(1, 2)[..., None] == torch.arange(self.count, device=gaps.device)
        picks = picks.float()
        towards = (picks @ places[:, None] - places[:, None]) / self.side
        geometry, near = 7 * torch.cat([towards, gaps - 0.6], 3), (6 - 5 * gaps).clamp(0, 1)
        if self.side > LARGE:
            geometry = torch.cat([geometry, self._touch(centred, towards * self.side)], 3)
        for contact in self.contacts:
            features = contact(features, picks, geometry, near)
        motion = self.head(features)
        return motion[..., :2] * (self.side / 7), motion[..., 2] / 3

    def _touch(self, centred: Tensor, towards: Tensor) -> Tensor:
        """Each thing's own outline round each neighbour, (n, neighbours, things, points)."""
        points = TOUCH_STEP * offsets(TOUCH, towards.device).flatten(0, 1)
        return resample(centred, towards.transpose(1, 2)[:, :, :, None] + points).transpose(1, 2)


class Mender(nn.Module):
    """Restores a thing's shape, without moving it."""

    def __init__(self, count: int, side: int, width: int) -> None:
        super().__init__()
        self.see = nn.Linear(side**2, width)
        self.identity = nn.Parameter(0.3 * torch.randn(count, width))
        self.think = _residual(width, 2)
        self.draw = zeroed(nn.Linear(width, side**2))

    def forward(self, glimpses: Tensor) -> Tensor:
        features = functional.silu(self.see(glimpses.flatten(2)) + self.identity)
        features = functional.silu(features + self.think(features))
        return glimpses + self.draw(features).view_as(glimpses)


class Things(nn.Module):
    looks: Tensor
    shading: Tensor
    usual: Tensor
    size: Tensor
    tether: Tensor  # Each thing's place, as a linear function of the robot's state,
    pull: Tensor  # and how hard it is pulled there: not at all, unless the state gives its place.
    whole: Tensor  # Each thing's usual glimpse, centred.

    def __init__(
        self,
        canvas: tuple[int, int],
        count: int,
        side: int,
        controls: int,
        pose: range,
        width: int,
    ) -> None:
        """`pose` is where the robot's state lies in a control."""
        super().__init__()
        self.canvas, self.side, self.pose = canvas, side, pose
        self.register_buffer("tether", torch.zeros(len(pose) + 1, 2 * count), bool(pose))
        self.register_buffer("pull", torch.zeros(count, 1), bool(pose))
        self.register_buffer("whole", torch.zeros(count, side, side), bool(pose))
        self.mover = Mover(count, side, controls, width)
        self.mender = Mender(count, side, 8 * width // 5)
        self.register_buffer("looks", torch.zeros(count, 3))
        self.register_buffer("shading", torch.zeros(count))
        self.register_buffer("usual", torch.zeros(1, 3, *canvas))
        self.register_buffer("size", torch.tensor([float(n) for n in reversed(canvas)]))

    def take(self, pictures: Tensor, control: Tensor) -> tuple[Tensor, Tensor]:
        """A tethered thing is whole even past the picture's edge, or it could never come back."""
        glimpses, middles = take(pictures, self.usual, self.looks, self.shading, self.side)
        if not self.pose:
            return glimpses, middles
        areas, usual_areas = glimpses.sum((2, 3))[..., None], self.whole.sum((1, 2))[:, None]
        cut_off, places = (self.pull > 0) & (areas < CUT_OFF * usual_areas), self._tethered(control)
        zero, rounded = torch.zeros_like(places), places.round()
        whole = self.whole.expand_as(glimpses)
        whole = posed(whole, zero, places - rounded, zero[..., 0], "bilinear")
        return whole.where(cut_off[..., None], glimpses), rounded.where(cut_off, middles)

    def fit_tether(self, pictures: Tensor, control: Tensor) -> None:
        """Steps are predicted apart in the picture and the state, and would drift apart too."""
        glimpses, middles = take(pictures, self.usual, self.looks, self.shading, self.side)
        places, usual = middles + centres(glimpses), glimpses.sum((2, 3)).median(0).indices
        self.whole.copy_(centred(glimpses, places - middles)[usual, range(len(usual))])
        inputs = self._pose(control).double()
        kept = torch.ones_like(inputs[:, 0], dtype=torch.bool)
        for _ in range(2):  # The second time without the worst, such as those half out of view.
            self.tether.copy_(ridge(inputs[kept], places.flatten(1).double()[kept], 1e-7))
            misses = (self._tethered(control) - places).norm(dim=2)
            nearest = misses[:, misses.median(0).values.argmin()]
            kept = nearest <= nearest.quantile(0.8)
        self.pull.copy_(PULL * (misses.quantile(0.8, 0) < TETHERED)[:, None])

    def _pose(self, control: Tensor) -> Tensor:
        return functional.pad(control[:, self.pose.start : self.pose.stop], (0, 1), value=1.0)

    def _tethered(self, control: Tensor) -> Tensor:
        return (self._pose(control) @ self.tether).reshape(-1, len(self.pull), 2)

    def forward(self, last: Tensor, control: Tensor, *guide: Tensor) -> Tensor:
        """The last frame, with the things that move drawn anew where they will be."""
        with torch.autocast(last.device.type, enabled=False):  # Hundredths of a pixel matter.
            glimpses, middles = self.take(last, control)
            old = centres(glimpses)
            seen = centred(glimpses, old), middles + old
            shift, turn = self.mover(*seen, control, self.size)
            if guide:
                without_action, guidance = guide
                free_shift, free_turn = self.mover(*seen, without_action, self.size)
                shift = free_shift + guidance[..., None] * (shift - free_shift)
                turn = free_turn + guidance * (turn - free_turn)
            if self.pose:
                shift = shift + self.pull * (self._tethered(control) - seen[1])
            # A round thing's turn is never seen, and so never learned. Turns count for less.
            reach = shift.square().sum(2) + (turn * self.side / 10).square()
            present = glimpses.sum((2, 3)) > 1
            moves = ((reach > STILL**2) & present).float()

            places = middles + old + shift * moves[..., None]
            new = places.round()
            moved = posed(glimpses, old, places - new, turn * moves, "bicubic")
            mended = (self.mender(moved) * present[..., None, None]).clamp(0, 1)
            shares = spread(mended, new, self.canvas)
            shares = shares / shares.sum(1, keepdim=True).clamp(min=1)
            drawn = (self.looks.T @ shares.flatten(2)).unflatten(2, self.canvas)
            drawn = drawn + (1 - shares.sum(1, keepdim=True)) * self.usual

            def footprints(values: Tensor, at: Tensor) -> Tensor:
                wide = functional.max_pool2d((values > 0.1).float(), 3, 1, 1)
                return spread(wide * moves[..., None, None], at, self.canvas).sum(1, keepdim=True)

            redrawn = footprints(glimpses, middles) + footprints(mended, new) > 0
            return torch.where(redrawn, drawn, last)
