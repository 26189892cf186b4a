import contextlib
import json
import socket
import threading
import urllib.request

import gymnasium as gym
import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

import worldsim
from conftest import TABLETOP
from outside import python_with, run, serving, slow
from worldsim.cli.actors import named_policy
from worldsim.openpi import wire
from worldsim.openpi.address import PolicyAddress
from worldsim_client.spaces import encode_instruction

POLICY = "tabletop-rl"
FRAME = np.zeros((64, 64, 3), np.uint8)


@pytest.fixture(scope="module")
def url():
    with serving("serve-policy", POLICY) as (_, url):
        yield url


@contextlib.contextmanager
def answering(answer):
    """A server with no memory, like openpi's. Yields its URL and what it has been sent."""
    heard = []

    def converse(connection):
        with contextlib.suppress(ConnectionClosed):
            connection.send(wire.pack({}))
            for payload in connection:
                heard.append(
                    wire.unpack(payload) | {"key": connection.request.headers.get("Authorization")}
                )
                if (reply := answer(connection)) is not None:
                    connection.send(reply if isinstance(reply, str | bytes) else wire.pack(reply))

    with serve(converse, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}", heard


def test_a_served_policy_scores_exactly_as_it_does_in_process(cli, url, monkeypatch):
    # More episodes than envs, so that connections go on to a second episode.
    how = ["--env", TABLETOP, "--episodes", 8, "--json"]
    monkeypatch.setattr("worldsim.cli.commands.eval.SCORING_ENVS", 5)
    served = cli("eval", url, *how)
    # The server acts for one env at a time. A batch rounds differently, and contact amplifies that.
    monkeypatch.setattr("worldsim.cli.commands.eval.SCORING_ENVS", 1)
    assert served == cli("eval", POLICY, *how)
    assert served["success"] > 0.5


def test_rollout_films_the_same_episodes(cli, url, tmp_path):
    for name, policy in {"here": POLICY, "there": url}.items():
        out = tmp_path / f"{name}.gif"
        cli("rollout", "--world", "tabletop", "--policy", policy, "--episodes", 1, "--out", out)
    assert (tmp_path / "here.gif").read_bytes() == (tmp_path / "there.gif").read_bytes()


@pytest.mark.parametrize(("query", "played"), [("", [0, 1, 2, 0]), ("?horizon=2", [0, 1, 0, 1])])
def test_chunks_are_played_out_and_dropped_when_an_episode_starts(query, played):
    envs = gym.make_vec(TABLETOP, 2)
    observations, infos = envs.reset(seed=0)
    with answering(lambda _: {"actions": np.arange(3.0).repeat(2).reshape(3, 2)}) as (url, heard):
        actor = named_policy(url + query).for_env(envs)
        starts = [[True, True], [False, False], [False, False], [False, False], [False, True]]
        actions = np.array([actor.act_batch(observations, np.array(s)) for s in starts])
        actor.close()
    assert actions[:4, 0, 0].tolist() == actions[:4, 1, 0].tolist() == played
    assert actions[4, :, 0].tolist() == ([0, 0] if query else [1, 0])
    assert {message["prompt"] for message in heard} == set(infos["instruction"])
    assert heard[0].keys() == {"observation/image", "prompt", "key"}


def test_the_url_names_a_checkpoints_keys():
    observation = {
        "pixels.top": FRAME[:4],
        "pixels.hand": FRAME[:5],
        "agent_pos": np.arange(8),
        "instruction": encode_instruction("plie"),
    }
    usual = PolicyAddress.parse("ws://localhost:1").message(observation)
    assert usual.keys() == {"observation/top", "observation/hand", "observation/state", "prompt"}

    query = "channels=first&pixels.top=images:high&pixels.hand=&agent_pos[:7]=arm&agent_pos[7:]=jaw"
    message = PolicyAddress.parse(f"ws://localhost:1?{query}").message(observation)
    assert message.keys() == {"images", "arm", "jaw", "prompt"}
    assert message["images"]["high"].shape == (3, 4, 64)
    assert (message["arm"].tolist(), message["jaw"].tolist()) == (list(range(7)), [7])


@pytest.mark.parametrize(
    ("answer", "query", "cause"),
    [
        (lambda _: {"actions": np.zeros((5, 7))}, "", "shape (5, 7)"),
        (lambda _: {"actions": np.zeros((0, 2))}, "", "shape (0, 2)"),
        (lambda _: {"actions": np.full((5, 2), np.nan)}, "", "NaN"),
        (lambda _: {"action": np.zeros(2)}, "", "without an array `actions`"),
        (lambda _: b"\xc1", "", "not a msgpack map"),
        (lambda _: "Traceback:\n  ...\nKeyError: 'wrist'\n", "", "KeyError: 'wrist'"),
        (lambda connection: connection.close(), "", "No policy answers"),
        (lambda _: None, "?timeout=1", "did not answer in time"),
        (None, "?horizon=0", "whole number"),
        (None, "?horzon=2", "no option 'horzon'"),
        (None, "?pixels=prompt", "Two things"),
        (None, "?pixels=prompt:image", "Two things"),
    ],
)
def test_a_policy_that_does_not_fit_gives_one_message(refused, answer, query, cause):
    with answering(answer) as (url, _):
        assert cause in refused("eval", url + query, "--env", TABLETOP, "--episodes", 1)


def test_an_absent_server_and_another_rate_are_refused(refused, url):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        absent = f"ws://127.0.0.1:{unheard.getsockname()[1]}"
        assert "No policy answers" in refused("eval", absent, "--env", TABLETOP)
    env = gym.make(TABLETOP)
    env.metadata = env.metadata | {"render_fps": 30}
    with pytest.raises(ValueError, match="--control-fps 30"):
        named_policy(url).for_env(env)


def test_a_key_comes_from_the_environment_and_never_travels_in_the_clear(cli, refused, monkeypatch):
    monkeypatch.setenv("WORLDSIM_POLICY_KEY", "sesame")
    with answering(lambda _: {"actions": np.zeros((60, 2))}) as (url, heard):
        cli("eval", url, "--env", TABLETOP, "--episodes", 1)
    assert heard[0]["key"] == "Api-Key sesame"

    monkeypatch.setattr("worldsim.openpi.remote.connect", pytest.fail)
    assert "unencrypted" in refused("eval", "ws://robot.invalid:8000", "--env", TABLETOP)
    assert "sesame" not in refused("eval", "ws://me:sesame@localhost:1", "--env", TABLETOP)


def test_the_server_refuses_bad_observations_and_carries_on(url):
    good = {"observation/image": FRAME, "prompt": "point at the red moon"}
    pointers = {b"__ndarray__": True, b"data": bytes(8), b"dtype": "O", b"shape": [1]}
    bad = [
        ("text", "not a msgpack map"),
        (msgpack.packb([1]), "not a msgpack map"),
        (msgpack.packb({"observation/image": pointers}), "not a msgpack map"),
        (wire.pack({"prompt": ""}), "`observation/image`"),
        (wire.pack(good | {"prompt": None}), "`prompt`"),
        (wire.pack(good | {"prompt": "x" * 600}), "the limit is 512"),
        (wire.pack(good | {"reset": "yes"}), "`reset`"),
        (wire.pack(good | {"observation/image": FRAME[:0, :0]}), "`observation/image`"),
        (wire.pack(good | {"observation/image": FRAME[:20]}), "the same cameras"),
        (wire.pack(good | {"observation/image": FRAME / 255}), "uint8"),
    ]
    with connect(url, proxy=None) as connection:
        assert wire.unpack(connection.recv(30))["cameras"] == {"observation/image": [64, 64]}
        for payload, cause in bad:
            connection.send(payload)
            assert cause in connection.recv(30)
        connection.send(wire.pack(good))
        assert wire.unpack(connection.recv(30))["actions"].shape == (1, 2)


def test_the_server_turns_away_web_pages_and_a_crowd(url):
    with pytest.raises(InvalidStatus, match="403"), connect(url, origin="http://a", proxy=None):
        pass
    with pytest.raises(InvalidStatus, match="503"), contextlib.ExitStack() as stack:
        for _ in range(257):
            stack.enter_context(connect(url, proxy=None))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(url.replace("ws", "http") + "/healthz").status == 200


def test_beyond_loopback_the_server_needs_tls_and_a_token(cli, refused, tmp_path, monkeypatch):
    assert "--credentials" in refused("serve-policy", POLICY, "--host", "0.0.0.0")
    keys, episode = tmp_path / "keys", ("--env", TABLETOP, "--episodes", 1)
    cli("credentials", "--out", keys)
    with serving("serve-policy", POLICY, "--credentials", keys) as (_, url):
        assert "CERTIFICATE_VERIFY_FAILED" in refused("eval", url, *episode)
        monkeypatch.setenv("SSL_CERT_FILE", str(keys / "client/certificate.pem"))
        for key in ("", "wrong"):
            monkeypatch.setenv("WORLDSIM_POLICY_KEY", key)
            assert "Set WORLDSIM_POLICY_KEY" in refused("eval", url, *episode)
        monkeypatch.setenv("WORLDSIM_POLICY_KEY", (keys / "client/token").read_text())
        assert cli("eval", url, *episode, "--json")["episodes"] == 1


@settings(derandomize=True, deadline=None)
@given(
    arrays.arrays(
        st.sampled_from(["u1", "?", "<f4", ">f8", "<i8"]), arrays.array_shapes(min_side=0)
    )
)
def test_arrays_survive_the_wire(array):
    found = wire.unpack(wire.pack({"inner": {"array": array}}))["inner"]["array"]
    np.testing.assert_array_equal(found, array, strict=True)


anything = st.one_of(
    st.none(), st.integers(-9, 2**62), st.text("<f4,(O)U", max_size=4), st.binary()
)


@settings(derandomize=True, deadline=None)
@given(anything, anything | st.just("u1"), anything | st.lists(anything, max_size=3))
def test_a_damaged_array_is_read_whole_or_refused(data, dtype, shape):
    fields = {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape}
    with contextlib.suppress(ValueError):
        assert wire.unpack(msgpack.packb({"array": fields}))["array"].tobytes() == data


OPENPI_ROBOT = """
import json, sys
import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy

assert np.__version__ < "2"
client = WebsocketClientPolicy("127.0.0.1", int(sys.argv[1]))
policy = ActionChunkBroker(client, client.get_server_metadata()["action_horizon"])
try:
    client.infer({"prompt": "no picture"})
except RuntimeError as error:
    print(json.dumps(str(error)))
seen = np.load(sys.argv[2])
for frame, prompt, reset in zip(seen["frames"], seen["prompts"], seen["resets"]):
    message = {"observation/image": frame, "prompt": str(prompt)}
    if reset:
        message["reset"] = reset
    print(json.dumps(policy.infer(message)["actions"].tolist()))
"""


@slow
def test_openpis_own_client_gets_the_policys_actions(url, tmp_path):
    env, policy, steps = gym.make(TABLETOP), worldsim.load_policy(POLICY), []
    # The second episode is told apart by its prompt, and the third only by `reset`.
    for seed, announced in [(0, False), (1, False), (1, True)]:
        observation, info = env.reset(seed=seed)
        policy.reset()
        for step in range(7):
            action = policy.act(observation)
            steps.append(
                (observation["pixels"], info["instruction"], announced and not step, action)
            )
            observation, *_ = env.step(action)
    frames, prompts, resets, actions = zip(*steps, strict=True)
    np.savez(tmp_path / "seen.npz", frames=frames, prompts=prompts, resets=resets)

    python = python_with(tmp_path / "openpi", "openpi-client", "typing-extensions")
    printed = run(python, "-c", OPENPI_ROBOT, url.rpartition(":")[2], tmp_path / "seen.npz")
    refusal, *found = map(json.loads, printed.splitlines())
    assert "`observation/image`" in refusal
    np.testing.assert_allclose(found, actions, atol=1e-5)


def test_a_message_of_countless_tiny_items_is_refused():
    with pytest.raises(ValueError, match="msgpack"):
        wire.unpack(wire.pack({"state": [[[]] * 1000] * 1000}))
