import numpy as np
import pytest
import torch
from gymnasium import spaces

from toy_envs import Dot, record
from worldsim.model.train import TrainOptions, train_world
from worldsim.model.transitions import Transitions
from worldsim.model.world import World


class Further(Dot):
    action_space = spaces.Box(-3, 3, (2,))

    def observe(self):
        return super().observe() | {"agent_pos": self.place.astype(np.float32) + 100}


def test_a_warm_start_reaches_as_far_as_its_new_data(tmp_path, monkeypatch):
    near = [record(Dot(with_state=True), tmp_path / name, 6, seed=ord(name)) for name in "ab"]
    far = record(Further(with_state=True), tmp_path / "far", 20)
    train_world(near, tmp_path / "first", TrainOptions(updates=1, preset="tiny"))
    widths, build = [], Transitions.__init__

    def watched(self, *args, **kwargs):
        build(self, *args, **kwargs)
        widths.append(self.states.shape[1])

    monkeypatch.setattr(Transitions, "__init__", watched)
    train_world([near[0], far], tmp_path / "more", TrainOptions(updates=1, init=tmp_path / "first"))
    world = World.load(tmp_path / "more")
    assert world.view.action_high == pytest.approx((3, 3), abs=0.3)
    assert world.sampler.dynamics.states.within_range(torch.full((3,), 108.0))[0] == 108
    assert widths == [2]  # With a tag, the new data would be learned as the old second dataset.
