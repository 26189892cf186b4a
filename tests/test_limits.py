"""No client can take more than its share of a server, or keep it."""

import contextlib
import queue
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from fake_engine import PLAIN, ROBOT, CountingEngine, wait_until
from serving import RUN, STILL, channel_to, exchange, started
from worldsim.rewards.errors import RewardError
from worldsim.simulator.session import Session
from worldsim_client import codec
from worldsim_client.backend import Start
from worldsim_client.remote import RemoteEnv, RemoteVectorEnv
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_client.vector import BackendVectorEnv
from worldsim_server.limits import Limits
from worldsim_server.server import running


@pytest.fixture
def engine():
    return CountingEngine(ROBOT)


def when_admitted(connect):
    """The server hears of a closed stream a moment after its client has moved on."""
    made = []

    def attempt():
        with contextlib.suppress(ConnectionError):
            made.append(connect())
        return made

    wait_until(attempt)
    return made[0]


def test_envs_and_clients_are_limited_until_some_leave(engine):
    with running(engine, limits=Limits(envs_per_client=4, total_envs=6, clients=2)) as address:
        first = RemoteVectorEnv(4, address)
        for count, message in [(5, "from 1 to 4"), (3, "2 of its 6 envs free")]:
            with pytest.raises(ValueError, match=message):
                when_admitted(partial(RemoteVectorEnv, count, address))
        second = when_admitted(partial(started, address))
        with pytest.raises(ConnectionError, match="limit of 2 clients"):
            RemoteEnv(address)
        first.close()
        wait_until(lambda: len(engine.episodes) == 1)
        when_admitted(partial(RemoteVectorEnv, 4, address))
        assert second.step(STILL)[1] == 1


def test_an_idle_env_is_freed_and_told_why_and_a_reset_brings_it_back(engine):
    with running(engine, limits=Limits(idle_seconds=1)) as address:
        env = started(address)
        wait_until(lambda: not engine.episodes)
        with pytest.raises(ConnectionError, match="idle past the limit of 1 s"):
            env.step(STILL)
        env.reset()
        engine.gate.clear()  # Waiting for the model is not being idle.
        threading.Timer(1.3, engine.gate.set).start()
        assert env.step(STILL)[1] == 1


def test_a_client_that_never_reads_or_never_opens_stalls_nobody_and_is_dropped():
    engine, envs = CountingEngine(replace(PLAIN, cameras={"pixels": (256, 256)})), np.arange(16)
    requests, silence = queue.SimpleQueue(), queue.SimpleQueue()
    for request in [
        pb.Request(open={"num_envs": 16}),
        codec.encode_reset_request(envs, [Start(0)] * 16),
        codec.encode_step_many_request(envs, np.zeros((1024, 16, 2))),
    ]:
        requests.put(request.SerializeToString())
    with running(engine, limits=Limits(idle_seconds=1)) as address, channel_to(address) as channel:
        calls = [channel.stream_stream(RUN)(iter(q.get, None)) for q in (requests, silence)]
        wait_until(lambda: engine.episodes)
        with started(address) as bystander:
            assert bystander.step([0, 0])[1] == 1
        wait_until(lambda: not engine.episodes)
        assert len(engine.batch_sizes) < 100
        assert "not opened within" in pb.Response.FromString(next(calls[1])).error.message
        requests.put(None)
        silence.put(None)


def test_a_request_of_very_many_parts_is_refused_unparsed(engine):
    starts = pb.Request(reset={"envs": [0], "starts": [{}] * 40_000})
    envs = pb.Request(step={"envs": [0] * 80_000})
    with running(engine) as address:
        responses = exchange(address, [starts, pb.Request(open={"num_envs": 1}), starts, envs])
    assert "before anything large" in responses[0].error.message
    assert all("too many parts" in response.error.message for response in responses[2:])


def test_snapshots_that_would_not_fit_in_a_message_are_refused(engine):
    engine.state_bytes = codec.MAX_MESSAGE_BYTES // 3
    with running(engine) as address:
        envs = RemoteVectorEnv(3, address)
        envs.reset()
        with pytest.raises(ValueError, match="At most 2 snapshots"):
            envs.snapshot()


@pytest.mark.parametrize("remote", [False, True])
def test_a_reward_that_fails_late_takes_back_every_earlier_turn_and_step(engine, remote):
    def step(slots, actions):
        if (actions == 0.25).all(1).any():
            raise RewardError("No reward.")
        return CountingEngine.step(engine, slots, actions)

    engine.may_refuse, engine.step = True, step
    good = np.random.default_rng(0).random((3, 40, 3))
    bad = good.copy()
    bad[-1, -1] = 0.25
    twin = BackendVectorEnv(partial(Session, CountingEngine(ROBOT)), 40)
    with contextlib.ExitStack() as stack:
        if remote:
            envs = RemoteVectorEnv(40, stack.enter_context(running(engine)))
        else:
            envs = BackendVectorEnv(partial(Session, engine), 40)
        np.testing.assert_equal(envs.reset(seed=0), twin.reset(seed=0))
        with pytest.raises(ValueError, match="No reward"):
            envs.step(bad[-1])
        assert bool(engine.batch_sizes) == remote  # A server cuts the step into turns.
        with pytest.raises(ValueError, match="No reward"):
            envs.step_many(bad)
        np.testing.assert_equal(envs.step_many(good), twin.step_many(good))
