"""Taking things out of a picture as glimpses, and painting glimpses back in.

A glimpse (n, things, side, side) holds the share of each pixel that its thing covers. Places are
(x, y) in pixels, and `usual` is the dataset's usual picture, (1, 3, height, width).
"""

import torch
from torch import Tensor
from torch.nn import functional


def likeness(pictures: Tensor, usual: Tensor, looks: Tensor) -> Tensor:
    """(n, things, height, width): 1 at a thing's own look, and 0 well before the usual picture."""

    def distances(values: Tensor) -> Tensor:
        across = functional.conv2d(values, -2 * looks[:, :, None, None], looks.square().sum(1))
        return across + (values * values).sum(1, keepdim=True)

    return (1 - distances(pictures) * (6 / distances(usual).clamp(min=0.01))).relu()


def offsets(side: int, device: torch.device) -> Tensor:
    """(side, side, 2): each pixel's place from the middle of a glimpse."""
    steps = torch.arange(side, device=device, dtype=torch.float) - side // 2
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), -1)


def take(
    pictures: Tensor, usual: Tensor, looks: Tensor, shading: Tensor, side: int
) -> tuple[Tensor, Tensor]:
    """Each thing's glimpse, and the whole pixel at the glimpse's middle."""
    count, device = len(looks), pictures.device
    height, width = usual.shape[2:]
    coarse, coarse_usual = (functional.avg_pool2d(each, 2) for each in (pictures, usual))
    weights = likeness(coarse, coarse_usual, looks).flatten(2)
    steps = (torch.arange(0.5, int(length), 2, device=device) for length in (width, height))
    places = torch.stack(torch.meshgrid(*steps, indexing="xy"), -1).flatten(0, 1)
    middles = _mean_place(weights, places).round()

    within = offsets(side, device).flatten(0, 1)
    grid = (2 * (middles[:, :, None] + within) + 1) / (places[-1] + 1.5) - 1
    seen = functional.grid_sample(pictures, grid, "nearest", align_corners=False).transpose(1, 2)
    ground = functional.grid_sample(
        usual, grid.flatten(0, 1)[None], "nearest", align_corners=False
    )[0].transpose(0, 1)
    ground = ground.reshape(-1, count, 3, side * side)

    # Where things touch, a pixel mixes this one with the nearest other.
    apart = middles[:, None] - middles[:, :, None]
    distances = apart.square().sum(3, keepdim=True) - 2 * apart @ within.T
    order = torch.arange(count, device=device)[:, None] / 16  # Breaks ties between whole numbers.
    distances = distances + order + 1e6 * torch.eye(count, device=device)[..., None]
    nearest = (distances <= distances.amin(2, keepdim=True).clamp(max=1e5)).float()
    other = looks.T @ nearest - ground if count > 1 else torch.zeros_like(ground)
    shadings = shading[:, None, None], shading[None] @ nearest
    shares = _unmixed(seen - ground, looks[:, :, None] - ground, other, *shadings)
    return shares.reshape(-1, count, side, side), middles


def _unmixed(seen: Tensor, own: Tensor, other: Tensor, shading: Tensor, theirs: Tensor) -> Tensor:
    """The share of `own` in the best mixture of the two, fading to none where no mixture fits."""

    def dot(one: Tensor, two: Tensor) -> Tensor:
        return (one * two).sum(2, keepdim=True)

    aa, bb, ab = dot(own, own) + 1e-3, dot(other, other) + 1e-3, dot(own, other)
    a, b, determinant = dot(seen, own), dot(seen, other), aa * bb - ab * ab
    share = ((a * bb - b * ab) / determinant).clamp(0, 1)
    rest = torch.minimum(((b * aa - a * ab) / determinant).relu(), 1 - share)
    left = seen - share * own - rest * other
    fit = (1.5 - 25 * (dot(left, left) - shading) / aa).clamp(0, 1)
    # The other's outline can pass for a mixture.
    unlike = seen - (b / bb).clamp(0, 1) * other
    fit = fit * ((rest < 0.3) | (dot(unlike, unlike) >= 1.2 * theirs))
    return (1.02 * share * fit - 0.02).relu()  # Noise in the ground would pull at the centre.


def centres(glimpses: Tensor) -> Tensor:
    """Each thing's centre of area, from its glimpse's middle."""
    within = offsets(int(glimpses.shape[2]), glimpses.device).flatten(0, 1)
    return _mean_place(glimpses.flatten(2), within)


def _mean_place(weights: Tensor, places: Tensor) -> Tensor:
    # ONNX Runtime's `sum` rounds by a row's place in the batch, and its products do not.
    totals = weights @ functional.pad(places, (0, 1), value=1.0)
    return totals[..., :2] / (totals[..., 2:] + 1e-6)


def resample(glimpses: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """The values at `places` (n, things, rows, columns, 2), from each glimpse's middle."""
    count, side = int(glimpses.shape[1]), int(glimpses.shape[2])
    rows, columns = int(places.shape[2]), int(places.shape[3])
    grid = places.reshape(-1, rows, columns, 2) * (2 / side)
    values = functional.grid_sample(
        glimpses.reshape(-1, 1, side, side), grid, mode, align_corners=False
    )
    return values.reshape(-1, count, rows, columns)


def posed(glimpses: Tensor, old: Tensor, new: Tensor, turn: Tensor, mode: str) -> Tensor:
    """With what was at `old` brought to `new`, and turned about it."""
    side = int(glimpses.shape[2])
    # In single precision, the last rows of a batch would be rounded unlike the rest.
    cosine, sine = turn.double().cos().float(), turn.double().sin().float()
    back = torch.stack([cosine, sine, -sine, cosine], 2).unflatten(2, (2, 2))
    affine = torch.cat([back, (old - (back * new[:, :, None]).sum(3))[..., None]], 3)
    within = functional.pad(offsets(side, glimpses.device).flatten(0, 1), (0, 1), value=1.0)
    return resample(glimpses, (affine @ within.T).transpose(2, 3).unflatten(2, (side, side)), mode)


def centred(glimpses: Tensor, at: Tensor) -> Tensor:
    """With `at` in the middle, so that a thing looks the same wherever it is."""
    return posed(glimpses, at, torch.zeros_like(at), torch.zeros_like(at[..., 0]), "bilinear")


def turning(glimpses: Tensor, about: Tensor) -> tuple[Tensor, Tensor]:
    """For a radian about this place: how each pixel's value changes, and where it looks instead."""
    slopes = torch.stack(torch.gradient(glimpses, dim=(3, 2)), 4)
    round_about = offsets(glimpses.shape[2], glimpses.device) - about[:, :, None, None]
    round_about = round_about.flip(4)
    round_about[..., 0] *= -1
    return (slopes * round_about).sum(4), round_about


def spread(glimpses: Tensor, middles: Tensor, canvas: tuple[int, int]) -> Tensor:
    """(n, things, height, width): each glimpse in its place on an empty canvas."""
    within = offsets(int(glimpses.shape[2]), glimpses.device)[0, :, :1]

    def placing(axis: int, length: int) -> Tensor:
        pixels = torch.arange(length, device=glimpses.device, dtype=torch.float)
        return (pixels - within == middles[:, :, axis, None, None]).float()

    return placing(1, canvas[0]).transpose(2, 3) @ (glimpses @ placing(0, canvas[1]))
