"""Rectangles round the cells that change, and cutting and pasting them in batches."""

from collections.abc import Iterator

import torch
from torch import Tensor

from worldsim.model.context import stacked
from worldsim.model.networks import CELL

SMALLEST, GRAIN = 16, 8  # Windows come in few shapes, so that they batch.
FAINT = 1  # Grey levels.
CACHED_PATCHES = 1024  # A batch of more leaves the processor's cache, and is slower.


def bounds(cells: Tensor) -> tuple[Tensor, Tensor]:
    """The (y, x) corner and the size in pixels of the box round each mask (n, rows, columns)."""
    starts, stops = [], []
    for marked in (cells.any(2).byte(), cells.any(1).byte()):
        starts.append(marked.argmax(1))
        stops.append(marked.shape[1] - marked.flip(1).argmax(1))
    corners = CELL * torch.stack(starts, 1)
    sizes = CELL * torch.stack(stops, 1) - corners
    return corners, sizes * cells.flatten(1).any(1, keepdim=True)


def cells_to_pixels(cells: Tensor) -> Tensor:
    count, rows, columns = cells.shape
    spread = cells[:, :, None, :, None].expand(-1, -1, CELL, -1, CELL)
    return spread.reshape(count, rows * CELL, columns * CELL)


class Windows:
    """One window of the same shape in each of n pictures (n, height, width, channels)."""

    def __init__(self, corners: Tensor, shape: tuple[int, int], canvas: tuple[int, int]) -> None:
        device = corners.device
        ys = corners[:, 0, None] + torch.arange(shape[0], device=device)
        xs = corners[:, 1, None] + torch.arange(shape[1], device=device)
        self._shape = (len(corners), *shape, -1)
        self.pixel_numbers = ys[:, :, None] * canvas[1] + xs[:, None, :]
        self._within = self.pixel_numbers.flatten(1)
        self._area = canvas[0] * canvas[1]
        self._pictures = torch.arange(len(corners), device=device)

    def _index(self, pictures: Tensor | None) -> Tensor:
        pictures = self._pictures if pictures is None else pictures
        return (self._within + self._area * pictures[:, None]).flatten()

    def cut(self, source: Tensor, pictures: Tensor | None = None) -> Tensor:
        """The windows of `source[pictures]`, or of each picture in order."""
        return source.flatten(0, 2).index_select(0, self._index(pictures)).view(self._shape)

    def cut_each(self, clips: Tensor, pictures: Tensor | None = None) -> Tensor:
        """As `cut`, through every frame of clips (n, frames, height, width, channels)."""
        pictures = self._pictures if pictures is None else pictures
        count = clips.shape[1]
        frames = count * pictures[:, None] + torch.arange(count, device=pictures.device)
        index = (self._within[:, None] + self._area * frames[..., None]).flatten()
        return (
            clips.flatten(0, 3).index_select(0, index).view(len(pictures), count, *self._shape[1:])
        )

    def cut_shared(self, picture: Tensor) -> Tensor:
        return picture.flatten(0, 1).index_select(0, self._within.flatten()).view(self._shape)

    def overpaint(
        self, target: Tensor, contents: Tensor, marked: Tensor, pictures: Tensor | None = None
    ) -> None:
        """Write the marked pixels. Changes too faint to see are dropped, or they would pile up."""
        old, inside = self.cut(target, pictures), self.cut(marked[..., None], pictures)
        visible = (contents.maximum(old) - contents.minimum(old)).amax(3, keepdim=True) > FAINT
        contents = torch.where(inside & visible, contents, old)
        flat = target.view(-1, target.shape[3])
        flat.index_copy_(0, self._index(pictures), contents.flatten(0, 2))


def cut_history(
    windows: Windows, past: Tensor, guess: Tensor | None, pictures: Tensor | None = None
) -> Tensor:
    """What the denoiser reads: the past frames and then any guess, joined along the channels."""
    history = stacked(windows.cut_each(past, pictures))
    return history if guess is None else torch.cat([history, windows.cut(guess, pictures)], 3)


def covering_windows(cells: Tensor, patch: int) -> Iterator[tuple[Tensor, Windows]]:
    """Batches of rows, with windows that cover their marked cells. Unmarked rows are left out.

    On a GPU every row gets the whole frame: fixed shapes let a step replay as one graph.
    """
    count, canvas = len(cells), (CELL * cells.shape[1], CELL * cells.shape[2])
    if cells.is_cuda:
        corners = torch.zeros(count, 2, dtype=torch.long, device=cells.device)
        yield torch.arange(count, device=cells.device), Windows(corners, canvas, canvas)
        return
    if not cells.any():
        return
    corners, sizes = bounds(cells)
    limit = torch.tensor(canvas)
    shapes = (sizes + -sizes % GRAIN).clamp(min=SMALLEST).minimum(limit)
    corners = (corners - (shapes - sizes) // (2 * CELL) * CELL).clamp(min=0).minimum(limit - shapes)
    groups: dict[tuple[int, int], list[int]] = {}
    for row, (shape, size) in enumerate(zip(shapes.tolist(), sizes.tolist(), strict=True)):
        if size[0]:
            groups.setdefault(tuple(shape), []).append(row)
    room = CACHED_PATCHES * patch**2
    for shape, group in groups.items():
        for rows in torch.tensor(group).split(max(1, room // (shape[0] * shape[1]))):
            yield rows, Windows(corners[rows], shape, canvas)
