"""`worldsim audit`, on a small world with two cameras and robot state."""

import json
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from gymnasium import spaces

from toy_envs import Dot, record
from worldsim.audit.fidelity import Fidelity
from worldsim.audit.metrics import psnr
from worldsim.audit.verdict import verdict
from worldsim.cli.main import main
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.model.train import TrainOptions, train_world
from worldsim.model.world import World

WRIST = "<i>wrist"  # Markup, which the page must show as text.
CAMERAS = {"top": (16, 16), WRIST: (7, 8)}


class TwoCameras(Dot):
    def __init__(self):
        super().__init__(with_state=True)
        parts = {f"pixels.{n}": spaces.Box(0, 255, (*s, 3), np.uint8) for n, s in CAMERAS.items()}
        parts["agent_pos"] = self.observation_space["agent_pos"]
        self.observation_space = spaces.Dict(parts)

    def observe(self):
        seen = super().observe()
        top = seen.pop("pixels")
        return {"pixels.top": top, f"pixels.{WRIST}": top[2::2, ::2].copy(), **seen}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return record(TwoCameras(), tmp_path_factory.mktemp("audit") / "data", 80)


@pytest.fixture(scope="module")
def world(data):
    options = TrainOptions(updates=120, preset="tiny", device="cpu")
    train_world([data], data.parent / "world", options)
    return data.parent / "world"


@pytest.fixture(scope="module")
def folder(world, data):
    out, threads = data.parent / "report", torch.get_num_threads()
    assert main(["audit", str(world), "--data", str(data), "--out", str(out), "--steps", "3"]) == 0
    torch.set_num_threads(threads)
    return out


@pytest.fixture(scope="module")
def result(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def unseen(world, data):
    """The held-out episodes by name, as the dataset gives them."""
    dataset, seen = open_dataset(data), World.load(world).seen
    return {
        dataset.name(index): dataset.episode(index)
        for index, track in enumerate(load_corpus([data]).tracks)
        if track.fingerprint not in seen
    }


def copying(episodes, cameras):
    """The PSNR of copying five steps ahead, over every start."""
    frames = [episode.frames[name] for episode in episodes for name in cameras]
    return psnr(*(np.concatenate([f[s].ravel() for f in frames]) for s in (np.s_[:-5], np.s_[5:])))


def test_a_trained_world_beats_both_controls(result):
    assert result["episodes"] == 8 and result["follows_actions"] and result["beats_copying"]
    assert list(result["psnr"]) == ["1", "5"]
    for control in ("_copy", "_shuffled_actions"):
        assert result["state_error"]["5"] < result["state_error" + control]["5"] / 2
        for scores in (result, *result["cameras"].values()):
            assert scores["psnr"]["1"] > scores["psnr" + control]["1"] + 1
        assert result["gmsd"]["1"] < result["gmsd" + control]["1"]
    assert result["psnr_sampled"] != result["psnr"]
    assert 0.3 < result["sharpness"]["1"] < 1.5
    assert result["sharpness_sampled"] != result["sharpness"]


def test_cameras_are_scored_whole_and_without_padding(result, unseen):
    assert result["psnr_copy"]["5"] == pytest.approx(copying(unseen.values(), CAMERAS))
    for name in CAMERAS:
        score = result["cameras"][name]["psnr_copy"]["5"]
        assert score == pytest.approx(copying(unseen.values(), [name]))


def test_state_error_is_in_the_datasets_units(result, unseen):
    moves = np.array([episode.states[5:] - episode.states[:-5] for episode in unseen.values()])
    assert result["state_error_copy"]["5"] == pytest.approx(np.sqrt(np.square(moves).mean()))


def test_the_worst_episodes_are_named_worst_first(result, unseen):
    scores = [worst["psnr"] for worst in result["worst_episodes"]]
    assert len(scores) == 4 and scores == sorted(scores) and scores[0] < result["psnr"]["5"]
    for worst in result["worst_episodes"]:
        assert worst["psnr_copy"] == pytest.approx(copying([unseen[worst["episode"]]], CAMERAS))


def test_the_page_holds_everything(folder, result):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "The world follows its actions. It beats copying" in page
    assert all(f"<h2>{t}</h2>" in page for t in ("Pixels", "Perceptual distance", "Robot state"))
    assert "Camera &lt;i&gt;wrist" in page and WRIST not in page
    assert f"Episode {result['worst_episodes'][0]['episode']}, from" in page
    assert page.count("data:video/mp4") == 8
    assert "<h2>Reward</h2>" not in page and result["rewards"] == []
    with av.open(str(folder / "episode-1.mp4")) as video:
        assert video.streams.video[0].frames > TwoCameras.steps


def test_a_deaf_world_is_called_out(world, data, cli, tmp_path):
    deaf = World.load(world)
    # The scalers turn every action into NaN, which the model reads as zero.
    dynamics = deaf.sampler.dynamics
    for scaler in (dynamics.actions, dynamics.action_steps, dynamics.leads):
        for buffer in scaler.buffers():
            buffer.fill_(torch.nan)
    deaf.save(tmp_path / "deaf")
    printed = cli("audit", tmp_path / "deaf", "--data", data, "--out", tmp_path / "report")
    assert "The world ignores its actions" in printed
    assert "The world ignores its actions" in (tmp_path / "report" / "report.html").read_text()
    assert not json.loads((tmp_path / "report" / "report.json").read_text())["follows_actions"]


def gaining(over_copy, over_shuffled=(3, 3, 3, 3)):
    gains = {"psnr": (0, 0, 0, 0), "psnr_copy": over_copy, "psnr_shuffled_actions": over_shuffled}
    return {
        name: {horizon: 20 - gain for horizon, gain in zip((1, 5, 10, 20), own, strict=True)}
        for name, own in gains.items()
    }


@pytest.mark.parametrize(
    "gains, words",
    [
        ((3, 3, 3, 3), "It beats copying the first frame. "),
        ((3, 3, 0, -1), "It beats copying the first frame, except at 10 and 20 steps."),
        ((1, 0, 0, 0), "It is no better than copying the first frame, except at 1 step."),
        ((0.4, 0, -2, 0), "It is no better than copying the first frame. "),
    ],
)
def test_the_verdict_says_where_copying_does_as_well(gains, words):
    assert words in verdict(Fidelity(2, gaining(gains), {}, None))


def test_the_verdict_names_a_camera_that_fails_alone():
    good, bad = gaining((3, 3, 3, 3)), gaining((0, 0, 0, 0), (0, 0, 0, 0))
    words = verdict(Fidelity(2, good, {"top": good, "wrist": bad}, None))
    assert "wrist, it ignores its actions" in words and "wrist, it is no better than" in words
    assert "top" not in words


def test_the_reward_is_shown_on_true_and_imagined_frames(cli, tmp_path):
    data, out = tmp_path / "data", tmp_path / "report"
    cli(
        "collect",
        "worldsim/Tabletop-v0",
        "--out",
        data,
        "--policy",
        "oracle",
        "--episodes",
        1,
        "--seed",
        987654,
    )
    result = cli("audit", "tabletop", "--data", data, "--out", out, "--steps", 1, "--json")
    (rewards,) = result["rewards"]
    assert len(rewards["recorded"]) == len(rewards["imagined"]) == open_dataset(data).lengths[0] - 1
    assert rewards["recorded"] != rewards["imagined"] and sum(rewards["recorded"]) > 0
    assert "state_error" not in result
    assert "sum of rewards so far" in (out / "report.html").read_text(encoding="utf-8")


def test_episodes_that_were_trained_on_are_refused(world, data, refused, tmp_path):
    everything = frozenset(track.fingerprint for track in load_corpus([data]).tracks)
    replace(World.load(world), seen=everything).save(tmp_path / "world")
    message = refused("audit", tmp_path / "world", "--data", data, "--out", tmp_path / "report")
    assert "trained on every one" in message
