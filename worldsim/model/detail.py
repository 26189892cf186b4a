"""Keeping a camera's fine detail, which a small denoiser blurs away to hedge its errors."""

from torch import Tensor
from torch.nn import functional

from worldsim.model.layers import warp

FINE = 5  # Pixels. Anything wider is the denoiser's to draw.
KEPT = 0.97  # A bicubic warp rings a little, and that must die down over a long episode.
NEW_CONTENT = 0.25  # Where the denoiser painted this much, the old detail no longer belongs.


def with_detail(frame: Tensor, last: Tensor, flow: Tensor) -> Tensor:
    """`frame`, with the detail of `last` carried along `flow` in place of its own."""
    missing = warp(last, flow, "bicubic") - frame
    broad = functional.avg_pool2d(missing, FINE, 1, FINE // 2, count_include_pad=False)
    belongs = (-broad.square().mean(1, keepdim=True) / NEW_CONTENT**2).exp()
    return frame + KEPT * belongs * (missing - broad)
