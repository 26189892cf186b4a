"""Finding out, with no labels, which things a dataset has."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.model.things.glimpses import likeness

MOST_THINGS = 8
LARGEST_RADIUS = 24  # Pixels.
SAME_LOOK = 0.3  # The distance between two pixels' values, of a range of 2 on each channel.
EXPLAINED = 0.9  # The share of all change that things must account for to be worth their training.


@dataclass(frozen=True)
class Discovery:
    looks: Tensor  # (things, 3)
    glimpse: int  # The side of a square that holds any of them.


NOTHING = Discovery(torch.zeros(0, 3), 0)


def discover(pictures: Tensor, following: Tensor, usual: Tensor) -> Discovery:
    """Looks that the usual picture lacks, and that every frame shows once, at a steady size."""
    looks = _common_looks(pictures, usual)
    if not len(looks):
        return NOTHING
    masks = likeness(pictures, usual, looks) > 0
    areas, radii = masks.sum((2, 3)).float(), _radii(masks).quantile(0.95, 0)
    low, high = areas.quantile(torch.tensor([0.05, 0.95]), 0)
    kept = (low > 0.5 * high) & (radii < LARGEST_RADIUS) & (low > 0.4 * radii.square())
    if not kept.any():
        return NOTHING

    covered = masks | (likeness(following, usual, looks) > 0)
    covered = functional.max_pool2d(covered[:, kept].any(1).float(), 5, 1, 2)
    change = (following - pictures).square().sum(1)
    if (change * covered).sum() <= EXPLAINED * change.sum():
        return NOTHING
    return Discovery(looks[kept], 2 * math.ceil(radii[kept].max() + 1.5) + 1)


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


def _radii(masks: Tensor) -> Tensor:
    """How far each mask (n, things, height, width) reaches from its centre."""
    places = torch.complex(
        *torch.meshgrid(*(torch.arange(float(n)) for n in masks.shape[2:]), indexing="ij")
    )
    centres = (masks * places).sum((2, 3)) / masks.sum((2, 3)).clamp(min=1)
    return ((places - centres[..., None, None]).abs() * masks).amax((2, 3))
