"""The playground without a browser."""

import contextlib
import http.client
import io
import json
import struct

import av
import gymnasium
import numpy as np
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from fake_engine import PLAIN, ROBOT, CountingEngine, wait_until
from playgrounds import hosted, saved, setup_for
from serving import port_of
from toy_envs import Dot
from worldsim import load_policy
from worldsim.tabletop.env import SPEC
from worldsim_server.playground import hosting, messages, pictures, timeline
from worldsim_server.playground import player as player_module
from worldsim_server.playground.pictures import fitted_picture
from worldsim_server.playground.pilot import Pilot
from worldsim_server.playground.player import Player
from worldsim_server.server import running

RED, BLUE, TABLE = (220, 30, 30), (30, 30, 220), (58, 58, 62)
FRAME = np.full((16, 16, 3), TABLE, np.uint8)


@contextlib.contextmanager
def playing(spec=PLAIN, **more):
    engine = CountingEngine(spec)
    with running(engine) as address, contextlib.closing(Player(setup_for(address, **more))) as one:
        one.engine = engine
        yield one


@pytest.fixture
def player():
    with playing() as one:
        yield one


@pytest.fixture(scope="module")
def site():
    engine = CountingEngine()
    with running(engine) as address, hosted(setup_for(address)) as url:
        yield url, engine


def tabletop():
    return gymnasium.make("worldsim/Tabletop-v0", terminate_on_success=False)


def header(answer):
    return json.loads(answer[4 : 4 + struct.unpack_from("<I", answer)[0]])


def order(player, **fields):
    return header(messages.answer(player, json.dumps(fields)))


def walk(player, steps, action=(0.5, 0)):
    for _ in range(steps):
        player.step(action)


def socket_of(url, origin):
    return connect(f"ws{url[4:]}/socket", origin=origin, proxy=None)


def fetch(url, path, host=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port_of(url))) as connection:
        connection.request("GET", path, headers={"Host": host} if host else {})
        return connection.getresponse()


def test_a_step_after_a_rewind_branches_and_keeps_the_old_future(player):
    walk(player, 5)
    player.timeline.seek(2)
    player.step([-0.5, 0.25])
    now = player.timeline.now
    assert (now.step, now.imagined.reward, now.earned) == (3, 3, 1 + 2 + 3)
    assert player.timeline.actions_so_far() == [(0.5, 0), (0.5, 0), (-0.5, 0.25)]

    player.timeline.switch(1)
    player.step([0, 0])
    assert player.timeline.now.imagined.reward == 6
    assert [branch.number for branch in player.timeline.branches] == [1, 2]


def test_the_true_env_follows_a_branch_from_beyond_what_history_keeps(monkeypatch):
    monkeypatch.setattr(timeline, "MAX_BRANCH_MOMENTS", 4)
    with playing(SPEC, make_truth=tabletop, seed=7) as player:
        walk(player, 9, (0.5, -0.5))
        player.timeline.seek(0)
        assert player.timeline.now.step == 6
        walk(player, 2, (-1, 1))
        shown = player.timeline.now.real.frame
        start = player.engine.starts[0]
    env = tabletop()
    first, info = env.reset(seed=7)
    for action in [(0.5, -0.5)] * 6 + [(-1, 1)] * 2:
        observation, *_ = env.step(np.float32(action))
    assert np.array_equal(shown, observation["pixels"])
    assert np.array_equal(start.pixels["pixels"][0], first["pixels"])
    assert start.instruction == info["instruction"]


def test_a_true_env_that_has_ended_stays_put_until_a_rewind():
    with playing(make_truth=Dot) as player:
        walk(player, Dot.steps, (0.1, 0))
        last = player.timeline.now.real
        walk(player, 2, (-1, 1))
        assert last.ended and np.array_equal(player.timeline.now.real.frame, last.frame)
        player.timeline.seek(1)
        player.step([-1, 1])
        assert not player.timeline.now.real.ended


def test_history_keeps_within_its_budget(player, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_BYTES", 20 * player.timeline.now.nbytes)
    line = player.timeline
    walk(player, 10)
    for _ in range(timeline.MAX_BRANCHES + 2):
        line.seek(9)
        player.step([0, 0])
    assert [branch.number for branch in line.branches] == [4, 5, 6, 7, 8, 9]
    assert "no longer kept" in order(player, do="switch", branch=1)["error"]
    walk(player, 30)
    assert line.branches == [line.branch]
    assert [moment.step for moment in line.branch.moments] == list(range(21, 41))

    monkeypatch.setattr(player_module, "MAX_STEPS", 40)
    assert "at most 40 steps" in order(player, do="step", action=[0, 0])["error"]


def test_a_command_changes_the_task_and_leaves_the_world_where_it_was():
    with playing(ROBOT) as player:
        for k in range(5):
            player.step([k / 8, 0, 0.25])
        before = player.timeline.now.imagined.observation
        player.say("first")
        player.say("  fold the\ntowel ")
        start, now = player.engine.starts[-1], player.timeline.now
        assert (now.step, now.imagined.instruction, now.earned) == (5, "fold the towel", 0)
        assert start.actions[:, 0].tolist() == [2 / 8, 3 / 8, 4 / 8]
        assert len({frame.tobytes() for frame in start.pixels["hand"]}) == 4
        assert np.array_equal(start.first_frame["top"], before["pixels.top"])
        assert np.array_equal(now.imagined.observation["agent_pos"], before["agent_pos"])

        player.timeline.seek(0)
        player.say("from the start")
        assert player.timeline.now.step == 0 and len(player.timeline.branches) == 2


def test_an_imagined_command_can_be_rewound_into_and_driven_on_from():
    with playing(ROBOT) as player:
        player.engine.takes_words = True
        view = order(player, do="imagine", text="fold the towel")["view"]
        assert (view["step"], view["position"], view["lastPosition"]) == (0, 1, 4)
        assert view["charts"]["reward"][2:] == [1, 2, 3]
        within = order(player, do="seek", position=3)["view"]
        assert (within["action"], within["earned"]) == (None, 3)
        player.step([0, 0, 0.25])
        player.say("and now this")
        assert player.timeline.now.step == 3 and player.engine.starts[-1].actions is None


def test_the_true_env_does_not_judge_a_typed_task():
    class Solved(Dot):
        def step(self, action):
            return *super().step(action)[:4], {"is_success": True}

    with playing(make_truth=Solved) as player:
        assert order(player, do="step", action=[0, 0])["view"]["real"]["success"]
        player.say("something else")
        assert not order(player, do="step", action=[0, 0])["view"]["real"]["success"]


def test_the_policy_hands_back_on_success_or_at_the_time_limit():
    class Steady:
        action, resets = (0.5, 0), 0

        def reset(self):
            self.resets += 1

        def act(self, observation):
            return self.action

    actor = Steady()
    with playing(make_actor=lambda env: actor) as player:
        reasons = [player.step_by_policy() for _ in range(PLAIN.max_episode_steps)]
        assert reasons == [None] * 5 + ["The policy has not succeeded in 6 steps."]
        assert actor.resets == 1
        actor.action = (1, 0)
        assert player.step_by_policy() == "The policy succeeded in 1 step."


def test_a_policy_that_takes_over_midway_knows_how_the_task_began():
    env, policy = tabletop(), load_policy("tabletop-rl")
    first, _ = env.reset(seed=1, options={"family": "block_by_offset"})
    later, newcomer = first, load_policy("tabletop-rl")
    for _ in range(15):
        later, *_ = env.step(policy.act(later))
    moment = timeline.Moment(15, timeline.Task(first), timeline.Imagined(later, b"", ""), None)
    expected = policy.act(later)
    assert not np.allclose(newcomer.act(later), expected, atol=0.01)
    assert np.allclose(Pilot(newcomer, 60).act(moment), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ('{"do": "step", "action": [NaN, 0]}', "NaN"),
        ('{"do": "step", "action": [0]}', "shape"),
        ('{"do": "say", "text": " "}', "empty"),
        (json.dumps({"do": "say", "text": "é" * 300}), "limit is 512"),
        ('{"do": "policy"}', "--policy"),
        ('{"do": "seek", "position": "1"}', "does not know"),
        ("{", "does not know"),
        (b"notes", "not a PNG"),
    ],
)
def test_a_refused_order_names_its_cause_and_changes_nothing(player, message, cause):
    before = order(player, do="step", action=[0, 0])["view"]
    answer = header(messages.answer(player, message))
    assert cause in answer["error"] and answer["view"] == before and not answer["outage"]
    assert order(player, do="step", action=[0, 0])["view"]["charts"]["reward"] == [None, 1, 2]


def test_a_server_that_returns_with_another_world_is_not_driven():
    with running(CountingEngine()) as address:
        player = Player(setup_for(address))
    assert "is gone" in order(player, do="step", action=[0, 0])["outage"]
    with running(CountingEngine(ROBOT), port=port_of(address)), contextlib.closing(player):
        assert "another world" in order(player, do="new")["outage"]


def test_a_picture_fills_every_camera_and_keeps_the_robot_state():
    picture = Image.new("RGB", (130, 60), BLUE)
    picture.paste(RED, (0, 0, 80, 60))
    with playing(ROBOT) as player:
        player.step([0.5, 0, 0.25])
        before = player.timeline.now.imagined
        player.start_from(saved(picture))
        after = player.timeline.now.imagined
    assert (after.observation["pixels.top"] == RED).all()
    assert (after.observation["pixels.hand"] == BLUE).all()
    assert np.array_equal(after.observation["agent_pos"], before.observation["agent_pos"])
    assert after.instruction == before.instruction


def test_a_clip_holds_each_task_of_the_branch(player):
    walk(player, 3)
    player.say("another")
    walk(player, 2)
    answer = messages.answer(player, '{"do": "save"}')
    with av.open(io.BytesIO(answer[answer.index(b"ftyp") - 4 :])) as video:
        assert video.streams.video[0].average_rate == PLAIN.fps
        assert sum(1 for _ in video.decode()) == 4 + 3 + 2 * 8  # Each task's end is held.


def test_a_photo_is_turned_upright_and_cropped_about_its_centre():
    photo, exif = Image.new("RGB", (1200, 400), "white"), Image.Exif()
    photo.paste(RED, (400, 0, 600, 400))
    photo.paste(BLUE, (600, 0, 800, 400))
    exif[0x0112] = 6  # Shown after a quarter turn clockwise.
    frame = fitted_picture(saved(photo, "JPEG", exif=exif), FRAME)
    assert np.allclose(frame[:8], RED, atol=8) and np.allclose(frame[8:], BLUE, atol=8)


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (saved(Image.new("RGBA", (40, 30), (255, 0, 0, 0))), TABLE),
        (saved(Image.new("LA", (40, 30), (200, 128))), (129, 129, 131)),
        (saved(Image.new("P", (9, 9), 0), "GIF", transparency=0), TABLE),
        (saved(Image.new("L", (1, 1), 90)), (90, 90, 90)),
        (saved(Image.fromarray(np.full((20, 20), 90 * 257, np.uint16))), (90, 90, 90)),
        (saved(Image.new("1", (3, 500), 1), "BMP"), (255, 255, 255)),
        (saved(Image.new("RGB", (33, 17), RED).convert("CMYK"), "JPEG"), RED),
        (saved(Image.new("RGB", (33, 17), BLUE), "WEBP", lossless=True), BLUE),
    ],
    ids=["clear", "grey-alpha", "palette", "one-pixel", "16-bit", "1-bit", "cmyk", "webp"],
)
def test_pictures_of_every_kind_keep_their_colour(data, colour):
    frame = fitted_picture(data, FRAME)
    assert frame.shape == FRAME.shape and np.allclose(frame, colour, atol=2)


def test_unusable_pictures_are_refused_with_the_cause(monkeypatch):
    noise = saved(Image.effect_noise((100, 100), 50))
    with pytest.raises(ValueError, match="cut short"):
        fitted_picture(noise[: len(noise) // 2], FRAME)
    with pytest.raises(ValueError, match="not a PNG, JPEG"):
        fitted_picture(b"", FRAME)
    monkeypatch.setattr(pictures, "MAX_PICTURE_PIXELS", 9_999)
    with pytest.raises(ValueError, match="megapixels"):
        fitted_picture(noise, FRAME)


@pytest.mark.parametrize(
    ("path", "host", "status"),
    [
        ("/?x=1", "localhost:9", 200),
        ("/", "rebound.example", 403),
        ("/", "127.0.0.1.rebound.example", 403),
        ("/../site.py", None, 404),
    ],
)
def test_only_the_pages_files_are_served_and_only_by_a_loopback_name(site, path, host, status):
    assert fetch(site[0], path, host).status == status


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_only_the_pages_own_origin_opens_the_socket(site, origin):
    with pytest.raises(InvalidStatus, match="403"), socket_of(site[0], origin):
        pass


def test_pages_are_limited_and_each_frees_its_env(site):
    url, engine = site
    with contextlib.ExitStack() as stack:
        for _ in range(hosting.MAX_PAGES):
            assert header(stack.enter_context(socket_of(url, url)).recv())["view"]["step"] == 0
        assert "Close one" in header(stack.enter_context(socket_of(url, url)).recv())["outage"]
        assert len(engine.episodes) == hosting.MAX_PAGES
    wait_until(lambda: not engine.episodes)


def test_the_server_holds_the_size_limit_too(site):
    with socket_of(site[0], site[0]) as socket, pytest.raises(ConnectionClosed):
        socket.recv()
        socket.send(bytes(pictures.MAX_PICTURE_BYTES + 1))
        socket.recv()


def test_mistakes_in_the_command_are_refused_before_the_page_opens(refused):
    with running(CountingEngine(ROBOT)) as address:
        play = ("play", "--no-browser", "--port", 0, "--address", address)
        assert "already in use" in refused("play", "--port", port_of(address))
        assert "10 Hz" in refused(*play, "--policy", "tabletop-rl")
        assert "5 Hz" in refused(*play, "--env", "worldsim/Tabletop-v0")
        assert "--env" in refused(*play, "--env-kwargs", '{"a": 1}')
        assert "`serve`" in refused(*play, "--steps", 2)
        assert "kitchen" in refused(*play, "kitchen")
    assert "No worldsim server answers" in refused(*play)
