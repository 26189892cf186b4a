"""Finding static in a picture: a patch whose pixels flicker, each on its own."""

from torch import Tensor
from torch.nn import functional

CONTRAST = 24  # Levels, in some channel.
OFTEN, ROUGH = 0.03, 0.6  # Shares of all frames, and of those in which a pixel is unusual.


def static(frames: Tensor) -> Tensor:
    """Marks (height, width) where these uint8 frames show it. Nothing there is worth seeing."""
    changes = frames.short() - frames.median(0).values
    unusual = changes.abs().amax(3) > CONTRAST
    rough = unusual
    for axis in (1, 2):
        edges = (changes - changes.roll(1, axis)).abs().amax(3) > CONTRAST
        rough = rough & edges & edges.roll(-1, axis)
    counts = rough.sum(0)
    flickers = (counts > OFTEN * len(frames)) & (counts > ROUGH * unusual.sum(0))
    # A small thing is rough too, but fills no patch.
    patches = functional.avg_pool2d(flickers[None].float(), 5, 1, 2) > 0.7
    return functional.max_pool2d(patches.float(), 7, 1, 3)[0] > 0
