"""Finding out, with no labels, which things a dataset has."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.things.glimpses import likeness

MOST_THINGS = 8
SAMPLE_PIXELS = 2**20  # Enough to find them in.
LARGEST_RADIUS = 24  # Pixels.
SAME_LOOK = 0.3  # The distance between two pixels' values, of a range of 2 on each channel.
EXPLAINED = 0.9  # The share of all change that things must account for to be worth their training.
UNCAUSED = 0.15  # With more motion by chance or momentum, a single guess misleads the denoiser.


@dataclass(frozen=True)
class Discovery:
    looks: Tensor  # (things, 3)
    shading: Tensor  # (things,): how far a pixel of each may lie from its look, squared
    glimpse: int  # The side of a square that holds any of them.


NOTHING = Discovery(torch.zeros(0, 3), torch.zeros(0), 0)


def discover(pictures: Tensor, following: Tensor, usual: Tensor, actions: Tensor) -> Discovery:
    """Looks that the usual picture lacks, and that every frame shows once, at a steady size.

    `actions` (n, values) took `pictures` to `following`.
    """
    looks = _common_looks(pictures, usual)
    # If the ground is among them, something stays put so often that it got into the usual picture.
    in_usual = torch.cdist(looks, usual.flatten(2)[0].T) < SAME_LOOK
    if not len(looks) or (in_usual.float().mean(1) > 0.05).any():
        return NOTHING
    masks = _masks(pictures, usual, looks)
    areas, radii = masks.sum((2, 3)).float(), _radii(masks).quantile(0.95, 0)
    low, high = areas.quantile(torch.tensor([0.05, 0.95]), 0)
    kept = (low > 0.5 * high) & (radii < LARGEST_RADIUS) & (low > 0.4 * radii.square())
    if not kept.any():
        return NOTHING

    masks, later = masks[:, kept], _masks(following, usual, looks[kept])
    covered = functional.max_pool2d((masks | later).any(1).float(), 5, 1, 2)
    change = (following - pictures).square().sum(1)
    if (change * covered).sum() <= EXPLAINED * change.sum():
        return NOTHING
    if _uncaused_share(_centres(masks), _centres(later), radii[kept], actions) > UNCAUSED:
        return NOTHING
    shading = _shading(pictures, usual, looks[kept], masks)
    return Discovery(looks[kept], shading, 2 * math.ceil(radii[kept].max() + 1.5) + 1)


def _masks(pictures: Tensor, usual: Tensor, looks: Tensor) -> Tensor:
    """Without specks: the soft edge of one thing can look like another."""
    alike = likeness(pictures, usual, looks) > 0
    solid = functional.avg_pool2d(alike.float(), 3, 1, 1) > 0.6
    return alike & (functional.max_pool2d(solid.float(), 5, 1, 2) > 0)


def _shading(pictures: Tensor, usual: Tensor, looks: Tensor, masks: Tensor) -> Tensor:
    """What no mixture of a look and the ground explains, such as an outline or a codec's noise."""
    shading = []
    for look, mask in zip(looks, masks.unbind(1), strict=True):
        ground = usual.expand_as(pictures).permute(0, 2, 3, 1)[mask]
        seen, own = pictures.permute(0, 2, 3, 1)[mask] - ground, look - ground
        share = ((seen * own).sum(1) / (own.square().sum(1) + 1e-3)).clamp(0, 1)
        shading.append((seen - share[:, None] * own).square().sum(1).quantile(0.9))
    return torch.stack(shading)


def _common_looks(pictures: Tensor, usual: Tensor) -> Tensor:
    spread = functional.max_pool2d(pictures, 2, 1) + functional.max_pool2d(-pictures, 2, 1)
    unusual = (pictures - usual).norm(dim=1) > SAME_LOOK
    flat = (spread.amax(1) < SAME_LOOK / 6) & unusual[:, 1:, 1:]
    values = pictures.permute(0, 2, 3, 1)[:, 1:, 1:][flat]
    values = values[:: max(1, len(values) // 2000)]
    looks, fewest = [torch.zeros(0, 3)], 0.01 * len(values)
    while len(values) > fewest and len(looks) <= MOST_THINGS:
        near = torch.cdist(values, values) < SAME_LOOK
        group = near[near.sum(1).argmax()]
        looks.append(values[group].median(0, keepdim=True).values)
        values = values[~group]
    return torch.cat(looks)


def _uncaused_share(before: Tensor, after: Tensor, radii: Tensor, actions: Tensor) -> float:
    """The share of the things' motion, away from each other, that the action does not explain."""
    acted = ~actions.isnan().all(1)
    before, after, actions = before[acted], after[acted], actions[acted].nan_to_num()
    gaps = (
        (before[:, :, None] - before[:, None])
        .abs()
        .minimum((after[:, :, None] - after[:, None]).abs())
    )
    alone = (gaps < radii[:, None] + radii + 2).sum(2) == 1
    shifts, uncaused = torch.view_as_real(after - before), 0.0
    for thing, rows in enumerate(alone.T):
        causes = torch.cat([actions, torch.view_as_real(before[:, thing])], 1)[rows]
        causes, moves = functional.pad(causes, (0, 1), value=1), shifts[rows, thing]
        expected = causes @ (causes.pinverse(1e-6) @ moves)
        # To stop short is no chance: a wall does that. Nor must it bend the fit.
        free = (moves.abs() + 0.5 > expected.abs() / 2).all(1)
        expected = causes @ (causes[free].pinverse(1e-6) @ moves[free])
        excused = moves.clamp(expected.clamp(max=0), expected.clamp(min=0))
        uncaused += float((moves - excused).square().sum())
    return uncaused / float(shifts[alone].square().sum() + 1e-6)


def _places(masks: Tensor) -> Tensor:
    axes = (torch.arange(float(n)) for n in masks.shape[2:])
    return torch.complex(*torch.meshgrid(*axes, indexing="ij"))


def _centres(masks: Tensor) -> Tensor:
    """Of masks (n, things, height, width), as complex numbers."""
    return (masks * _places(masks)).sum((2, 3)) / masks.sum((2, 3)).clamp(min=1)


def _radii(masks: Tensor) -> Tensor:
    return ((_places(masks) - _centres(masks)[..., None, None]).abs() * masks).amax((2, 3))
