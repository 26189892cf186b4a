"""Noise that depends only on a key, so an episode's frames owe nothing to its batch or device."""

import torch
from torch import Tensor

_GOLDEN, _MIX_A, _MIX_B = (
    constant - 2**64 for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def next_keys(keys: Tensor) -> Tensor:
    """SplitMix64 (Steele et al. 2014) on int64, which wraps as the unsigned kind does."""

    def folded(values: Tensor, bits: int) -> Tensor:
        return values ^ ((values >> bits) & (2 ** (64 - bits) - 1))

    return folded(folded(folded(keys + _GOLDEN, 30) * _MIX_A, 27) * _MIX_B, 31)


def gaussian(keys: Tensor, pixel_numbers: Tensor, channels: int = 3) -> Tensor:
    """Standard normal values, (n, channels, height, width), for each key's numbered pixels."""
    bits = keys[:, None, None] ^ next_keys(pixel_numbers)
    parts: list[Tensor] = []
    while len(parts) < channels:
        bits = next_keys(bits)
        parts += [(bits >> shift) & (2**21 - 1) for shift in (0, 21, 42)]
    uniform = torch.stack(parts[:channels], -1)
    return torch.erfinv((uniform + 0.5) / 2**20 - 1).permute(0, 3, 1, 2) * 2**0.5
