"""`worldsim audit`, on a small world with two cameras and robot state."""

import json
from dataclasses import asdict, replace

import av
import gymnasium as gym
import numpy as np
import pytest
import torch

from toy_worlds import CAMERAS, WRIST, TwoCameras, two_camera_world
from worldsim.audit.fidelity import Fidelity, unseen_tracks
from worldsim.audit.metrics import psnr
from worldsim.audit.replayer import Replayer
from worldsim.audit.uncertainty import measure_detection
from worldsim.audit.verdict import verdict
from worldsim.cli.main import main
from worldsim.data.corpus import load_corpus
from worldsim.data.formats import open_dataset
from worldsim.estimates import auroc
from worldsim.model.sampler import Sampling
from worldsim.model.transitions import Recordings
from worldsim.model.world import World
from worldsim.simulator.simulator import load_simulator


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return two_camera_world(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def data(world):
    return world.parent / "data"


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


def test_uncertainty_is_scored_against_the_steps_that_went_worst(world, data, unseen):
    simulator = load_simulator(world, steps=1, device="cpu")
    corpus = load_corpus([data])
    recordings = Recordings(corpus, torch.device("cpu"))
    replayer = Replayer(simulator.world.sampler, recordings, simulator.runner, 0)
    corpus = replace(corpus, tracks=unseen_tracks(simulator.world, corpus))
    detection = measure_detection(replayer, corpus, Sampling())
    env = gym.make("worldsim/Imagined-v0", world=world, steps=1, device="cpu")
    found = []
    for episode in unseen.values():
        for step, action in enumerate(episode.actions):
            past = {name: frames[: step + 1] for name, frames in episode.frames.items()}
            states, actions = episode.states[: step + 1], episode.actions[:step]
            env.reset(options={"pixels": past, "agent_pos": states, "actions": actions})
            seen, *_, info = env.step(action)
            error, change = (
                sum(
                    np.square(seen[f"pixels.{name}"] - frames[at].astype(int)).sum()
                    for name, frames in episode.frames.items()
                )
                for at in (step + 1, step)
            )
            found.append((error, info["uncertainty"], change))
    errors, uncertainty, change = np.array(found).T
    worst = errors > np.quantile(errors, 0.9)
    assert asdict(detection) == pytest.approx(
        {
            "steps": 48,
            "auroc": auroc(uncertainty, worst),
            "auroc_pixel_change": auroc(change, worst),
        }
    )


def test_the_page_holds_everything(folder, result):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "The world follows its actions. It beats copying" in page
    assert all(f"<h2>{t}</h2>" in page for t in ("Pixels", "Perceptual distance", "Robot state"))
    assert "Camera &lt;i&gt;wrist" in page and WRIST not in page
    assert f"Episode {result['worst_episodes'][0]['episode']}, from" in page
    assert page.count("data:video/mp4") == 8
    assert f">{result['uncertainty']['auroc']:.2f}<" in page
    assert "it has no reward" in page and result["fit_for_ranking"] is result["fit_for_rl"] is None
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
