import torch

from worldsim.model.detail import with_detail
from worldsim.model.layers import warp


def stripes(shift):
    return (0.3 * torch.sin((torch.arange(48) + shift) * 1.2)).expand(1, 3, 16, 48)


def test_texture_survives_many_moves_that_would_blur_it():
    flow = torch.tensor([0.5, 0]).view(1, 2, 1, 1).expand(1, 2, 16, 48)
    plain = detailed = stripes(0)
    for _ in range(10):
        plain, detailed = warp(plain, flow), with_detail(warp(detailed, flow), detailed, flow)
    plain_miss, detailed_miss = ((f - stripes(5))[..., 8:32].std() for f in (plain, detailed))
    assert detailed_miss < plain_miss / 2


def test_what_is_painted_over_does_not_show_through():
    painted = torch.full((1, 3, 16, 48), 0.9)
    frame = with_detail(painted, stripes(0), torch.zeros(1, 2, 16, 48))
    assert (frame - painted).abs().max() < 0.01
