"""Where a scene's objects are in a goal picture, by DINOv2 features (D3Fields, Wang et al. 2024).

Places are (x, y) from a picture's middle, with its longer side spanning -1 to 1.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from worldsim.grounding.pretrained import frozen_model, loading
from worldsim_client.backend import Pixels

PATCHES = 24  # Along a picture's longer side.
MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # What DINOv2 was trained with.
SHARPNESS = 10.0  # Of the soft match, on cosines.
ALIKE = 0.55  # Below this cosine, an object is taken to be missing from the goal.
WINDOW, TAKEN = 1.5, 1.7  # In radii: what a match averages over, and what it denies to others.


class Features:
    """A frozen DINOv2, from the hub or a folder."""

    def __init__(self, name: str) -> None:
        with loading("feature model", name, "DINOv2"):
            self._model = frozen_model(name, ("dinov2", "dinov2_with_registers"))

    @torch.no_grad()
    def __call__(self, picture: Pixels) -> Tensor:
        """(rows, columns, width), each of unit length."""
        shape = picture.shape[:2]
        grid = [max(1, round(PATCHES * side / max(shape))) for side in shape]
        values = (torch.tensor(picture) / 255 - torch.tensor(MEAN)) / torch.tensor(SPREAD)
        size = [count * self._model.config.patch_size for count in grid]
        values = functional.interpolate(
            values.permute(2, 0, 1)[None], size, mode="bicubic", antialias=True
        )
        seen = self._model(pixel_values=values, output_hidden_states=True)
        # The last layer knows best what a thing is, and the middle one exactly where.
        layers = seen.hidden_states[len(seen.hidden_states) // 2], seen.last_hidden_state
        patches = [functional.normalize(layer[0, -math.prod(grid) :], dim=1) for layer in layers]
        return functional.normalize(torch.cat(patches, 1), dim=1).unflatten(0, grid)


def radii(masks: Tensor) -> Tensor:
    """Of discs as large as the masks (objects, height, width)."""
    return (masks.sum((1, 2)) / math.pi).sqrt() * 2 / max(masks.shape[1:])


def match(features: Features, frame: Pixels, masks: Tensor, goal: Pixels) -> Tensor:
    """(objects, 2): the place in `goal` of what each mask covers in `frame`, or NaN.

    The surest match goes first and takes its place from the rest. Each is a soft match about its
    own peak alone, since one over the whole picture would average lookalikes.
    """
    scene, wanted = features(frame), features(goal)
    covered = functional.adaptive_avg_pool2d(masks, (scene.shape[0], scene.shape[1])).flatten(1)
    descriptors = functional.normalize(covered @ scene.flatten(0, 1), dim=1)
    cosines = descriptors @ wanted.flatten(0, 1).T

    height, width = frame.shape[:2]
    sides = zip(wanted.shape[:2], (height, width), strict=True)
    y, x = (((2 * torch.arange(n) + 1) / n - 1) * side / max(height, width) for n, side in sides)
    places = torch.stack(torch.meshgrid(x, y, indexing="xy"), 2).flatten(0, 1)
    apart = torch.cdist(places, places) / radii(masks).clamp(min=2 / PATCHES)[:, None, None]
    peaks = ((-2 * apart.square()).softmax(2) @ cosines[..., None])[..., 0]

    found = torch.full((len(masks), 2), math.nan)
    while peaks.max() >= ALIKE:
        which, peak = divmod(int(peaks.argmax()), len(places))
        near = (SHARPNESS * cosines[which]).masked_fill(apart[which, peak] > WINDOW, -math.inf)
        found[which] = near.softmax(0) @ places
        peaks[which] = peaks[:, apart[which, peak] < TAKEN] = -1
    return found
