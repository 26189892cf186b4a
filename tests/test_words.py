"""Words as actions: the envs' behaviour, the shipped world, and teaching a world of one's own."""

import contextlib

import av
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from conftest import TABLETOP
from fake_engine import ROBOT, CountingEngine
from serving import exchange
from test_conformance import Maker, serve  # noqa: F401
from toy_envs import Dot, places, record
from worldsim.data.actors import RandomActor
from worldsim.data.collect import collect
from worldsim.data.formats import open_dataset
from worldsim.model.world import World
from worldsim.simulator.simulator import load_simulator
from worldsim.tabletop import FAMILIES, scoring
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_server.server import running

pytestmark = pytest.mark.long

IMAGINED = "worldsim:worldsim/Imagined-v0"


@pytest.fixture
def make(serve):  # noqa: F811
    """Of an engine whose clips have a frame for each word."""
    with contextlib.ExitStack() as stack:
        yield Maker(CountingEngine(ROBOT, words=True), serve, stack)


@pytest.fixture(scope="module")
def tabletop():
    return load_simulator("tabletop", device="cpu")


def test_a_command_is_one_step_that_ends_at_its_clips_last_frame(make):
    env = make.env(action_mode="language", max_episode_steps=2)
    _, start = env.reset(seed=1)
    observation, reward, _, truncated, info = env.step("plie la serviette 🙂")
    clip = info["clip"]
    assert (clip["reward"].tolist(), reward, truncated) == ([1, 2, 3, 4], 10, False)
    assert info["instruction"] == start["instruction"]
    for key in ("pixels.top", "pixels.hand", "agent_pos"):
        np.testing.assert_array_equal(clip[key][-1], observation[key])
    env.unwrapped.restore(env.unwrapped.snapshot())
    assert env.step("and again")[1:4] == (5 + 6, False, True)


def test_it_passes_gymnasiums_checks(make):
    check_env(make.env(action_mode="language").unwrapped, skip_render_check=True)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_clips_of_different_lengths_stay_with_their_envs(make, mode):
    envs = make.vector(3, action_mode="language", max_episode_steps=2, autoreset_mode=mode)
    envs.reset(seed=0)
    _, rewards, _, _, infos = envs.step(("a b", "a", "a b c"))
    assert rewards.tolist() == [3, 1, 6]
    assert [len(clip["pixels.top"]) for clip in infos["clip"]] == [2, 1, 3]
    envs.reset(options={"reset_mask": np.array([False, True, False])})
    infos = envs.step(["a", "a b", "a"])[4]
    if mode is AutoresetMode.SAME_STEP:
        assert infos["final_info"]["_clip"].tolist() == [True, False, True]
    else:
        infos = envs.step(["a", "a b", "a"])[4]
    assert infos["_clip"].tolist() == [False, True, False]
    assert len(infos["clip"][1]["reward"]) == 2


@pytest.mark.parametrize("command", ["", " \n", "é" * 300, None, np.zeros(3), ["a"], "\ud800"])
def test_a_bad_command_changes_nothing(make, command):
    env = make.env(action_mode="language").unwrapped
    env.reset(seed=0)
    before = env.snapshot()
    with pytest.raises(ValueError, match=r"sentence|limit is 512|encode"):
        env.step(command)
    assert env.snapshot() == before


def test_one_sentence_is_not_taken_for_a_list_of_letters(make):
    envs = make.vector(2, action_mode="language")
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="one for each of the 2 envs"):
        envs.step("go")


def test_a_world_without_words_says_how_to_teach_it(serve):  # noqa: F811
    with contextlib.ExitStack() as stack:
        make = Maker(CountingEngine(), serve, stack)
        with pytest.raises(ValueError, match="worldsim words"):
            make.env(action_mode="language")
        with pytest.raises(ValueError, match="'motor' or 'language'"):
            make.env(action_mode="text")
        (env := make.env().unwrapped).reset()
        with pytest.raises(ValueError, match="worldsim words"):
            env.say("go")


def test_the_server_refuses_a_blank_command_which_would_mean_go_on():
    requests = [
        pb.Request(open=pb.OpenRequest(num_envs=1)),
        pb.Request(reset=pb.ResetRequest(envs=[0], starts=[pb.Start()])),
        *(pb.Request(say=pb.SayRequest(envs=[0], commands=[text])) for text in ("", "a b")),
    ]
    with running(CountingEngine(words=True)) as address:
        opened, _, refusal, *frames = exchange(address, requests)
    assert opened.open.takes_words and refusal.error.code == pb.Error.CODE_REFUSED
    assert [frame.step.last[:] for frame in frames] == [[False], [True]]


def test_the_shipped_world_does_what_is_said_and_not_what_is_not(tabletop, serve):  # noqa: F811
    table, done = gym.make(TABLETOP).unwrapped, []
    with contextlib.ExitStack() as stack:
        env = Maker(tabletop, serve, stack).env(action_mode="language")
        for number, family in enumerate(FAMILIES):
            seen, info = table.reset(seed=700_000 + number, options={"family": family})
            for command in (info["instruction"], "move the star down a bit"):
                env.reset(seed=0, options={"pixels": seen["pixels"]})
                frame = env.step(command)[0]["pixels"]
                done.append(table.task.solved(scoring.read_scene(frame)) and scoring.intact(frame))
    assert sum(done[::2]) >= 5 and sum(done[1::2]) <= 1


def test_a_clip_is_the_same_in_any_batch(tabletop):
    with contextlib.ExitStack() as stack:
        make, clips = Maker(tabletop, None, stack), []
        for others in ([], ["point at the cube", "slide the moon to the star"] * 2):
            envs = make.vector(1 + len(others), action_mode="language")
            envs.reset(seed=4)
            clips.append(envs.step(["put the cube at the center", *others])[4]["clip"][0])
    np.testing.assert_array_equal(clips[0]["pixels"], clips[1]["pixels"])


def test_a_reward_that_fails_within_a_clip_takes_the_clip_back(serve):  # noqa: F811
    calls = iter(range(4))
    engine = load_simulator("tabletop", device="cpu", reward=lambda _: next(calls))
    with contextlib.ExitStack() as stack:
        env = Maker(engine, serve, stack).env().unwrapped
        env.reset(seed=0)
        before = env.snapshot()
        with pytest.raises(ValueError, match="reward"):
            env.say("push the moon to the top left corner")
        assert env.snapshot() == before


def test_rollout_films_commands_one_after_another(cli, refused, tmp_path):
    command = ["rollout", "--world", "tabletop", "--say", "point at the cube", "point at the star"]
    assert "2 clips" in cli(*command, "--out", tmp_path / "clip.mp4")
    with av.open(tmp_path / "clip.mp4") as video:
        assert video.streams.video[0].frames > 4
    assert "Leave out" in refused(*command, "--env", TABLETOP, "--out", tmp_path / "other.mp4")


WAYS = {"go left": (-1, 0), "go down": (0, 1)}


class Errand(Dot):
    """The square goes where it is told, whatever the action."""

    steps = 2

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        self.told = str(self.np_random.choice(list(WAYS)))
        return observation, {"instruction": self.told}

    def motion(self, action):
        return 1.5 * np.array(WAYS[self.told])


@pytest.mark.parametrize("twins", [False, True], ids=["things", "denoiser"])
def test_a_world_learns_words_from_video_without_actions(twins, cli, refused, tmp_path):
    def env(kind):
        made = kind(with_state=True)
        if not twins:
            return made
        # Two that look alike are no things.
        double = lambda seen: seen | {"pixels": np.tile(seen["pixels"], (1, 2, 1))}  # noqa: E731
        return gym.wrappers.TransformObservation(made, double, None)

    play, world = record(env(Dot), tmp_path / "play", 60), tmp_path / "world"
    errands = record(env(Errand), tmp_path / "errands", 40, actions=False)
    cli("train", play, "--out", world, "--preset", "tiny", "--updates", 150, "--device", "cpu")
    assert "instruction" in refused("words", play, "--world", world)
    cli("words", errands, "--world", world, "--updates", 120, "--vision", "keypoints")
    assert "--overwrite" in refused("words", errands, "--world", world)

    assert bool(World.load(world).sampler.dynamics.config.things) != twins
    for guidance, least, most in ((1, 1.5, 5), (0, -0.3, 0.3)):
        how = {"world": world, "steps": 1, "guidance": guidance, "action_mode": "language"}
        envs = gym.make_vec(IMAGINED, 2, **how)
        envs.reset(seed=[0, 0])
        left, down = (clip["pixels"][0] for clip in envs.step([*WAYS])[4]["clip"])
        assert least < (places(down[:, :16]) - places(left[:, :16])).sum() < most


def test_train_teaches_words_where_there_are_instructions(cli, tmp_path):
    env, world = Errand(), tmp_path / "world"
    collect(env, RandomActor(env.action_space, 0), tmp_path / "data", episodes=20)
    assert cli("train", tmp_path / "data", "--out", world, "--minutes", 0.05, "--json")["words"]
    further = ["--init", world, "--out", tmp_path / "next", "--updates", 2, "--json"]
    assert cli("train", tmp_path / "data", *further)["words"]


def test_hindsight_recovers_actions_that_true_physics_agrees_with(cli, tmp_path):
    play = tmp_path / "play"
    cli("collect", "worldsim/Tabletop-v0", "--policy", "play", "--episodes", 30, "--out", play)
    out, options = tmp_path / "long", ["--episodes", 4, "--commands", 2, "--updates", 600]
    cli("hindsight", "--with", play, "--out", out, *options)
    dataset = open_dataset(out)
    assert len(dataset) == 4
    episode = dataset.episode(0)
    pushers = np.array([scoring.read_scene(frame).pusher for frame in episode.frames["pixels"]])
    errors = np.abs(np.diff(pushers) / 4 - episode.actions @ [1, 1j])
    assert episode.success and np.median(errors) < 0.12
