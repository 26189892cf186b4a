"""Giving videos their actions."""

import numpy as np
import pytest

from toy_envs import Dot, record
from worldsim.data.formats import open_dataset


class Flagged(Dot):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"instruction": "wander"}

    def step(self, action):
        return *super().step(action)[:4], {"is_success": self.age >= 4}


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    return record(Dot(with_state=True), tmp_path_factory.mktemp("labelling") / "play", 60)


def test_random_actions_are_recovered_in_their_own_steps(cli, play, tmp_path):
    """No model that saw only the past could do this. The videos lack the recordings' state."""
    videos = record(Flagged(), tmp_path / "videos", 8, seed=1, actions=False)
    truth = open_dataset(record(Flagged(), tmp_path / "truth", 8, seed=1))
    out = tmp_path / "labelled"
    result = cli("label", videos, "--with", play, "--out", out, "--updates", 250, "--json")
    assert result["episodes"] == 8 and 0.8 < result["r2"] < 1
    for index in range(8):
        found, true = open_dataset(out).episode(index), truth.episode(index)
        assert np.array_equal(found.frames["pixels"], true.frames["pixels"])
        assert np.abs(found.actions - true.actions).mean() < 0.2
        assert (found.instruction, found.success, found.success_step) == ("wander", True, 4)


def test_a_lower_rate_gives_each_video_once(cli, play, tmp_path):
    videos = record(Dot(with_state=True), tmp_path / "videos", 3, seed=1, actions=False)
    cli("label", videos, "--with", play, "--out", tmp_path / "out", "--fps", 5, "--updates", 2)
    labelled = open_dataset(tmp_path / "out")
    assert labelled.lengths == [4] * 3 and labelled.info.fps == 5
    wanted = open_dataset(videos).episode(0).states[::2]
    assert np.array_equal(labelled.episode(0).states, wanted)


def test_what_cannot_be_labelled_is_refused(refused, play, tmp_path):
    videos = record(Dot(), tmp_path / "videos", 2, actions=False)
    wide = record(Dot((16, 32)), tmp_path / "wide", 2, actions=False)
    out = ("--out", tmp_path / "out")
    assert "cameras" in refused("label", wide, "--with", play, *out)
    assert "no actions" in refused("label", videos, "--with", videos, *out)
    assert "also an input" in refused("label", videos, "--with", play, "--out", play, "--overwrite")
    assert not (tmp_path / "out").exists()
