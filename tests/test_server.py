"""A real server on loopback: batching, isolation, limits and lost connections."""

import contextlib
import gc
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import pytest

from fake_engine import PLAIN, ROBOT, CountingEngine, wait_until
from worldsim_client import codec
from worldsim_client.backend import Start
from worldsim_client.remote import RemoteEnv, RemoteVectorEnv
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_server.ports import listening_hosts
from worldsim_server.scheduler import Scheduler
from worldsim_server.server import running

STILL = np.zeros(3, np.float32)
TESTS = Path(__file__).parent


@pytest.fixture
def engine():
    return CountingEngine(ROBOT)


@pytest.fixture
def address(engine):
    with running(engine) as address:
        yield address
        engine.gate.set()
    assert not engine.episodes


@pytest.fixture
def queued(monkeypatch):
    """Every job that has reached the scheduler."""
    jobs, add = [], Scheduler.add
    monkeypatch.setattr(
        Scheduler, "add", lambda self, job, now: (add(self, job, now), jobs.append(job))
    )
    return jobs


def started(address, seed=0, **kwargs):
    env = RemoteEnv(address, **kwargs)
    env.reset(seed=seed)
    return env


def port_of(address):
    return int(address.rpartition(":")[2])


def exchange(address, requests):
    """The responses to raw requests on one stream."""
    payloads = [r if isinstance(r, bytes) else r.SerializeToString() for r in requests]
    service = pb.DESCRIPTOR.services_by_name["Simulator"]
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        run = channel.stream_stream(f"/{service.full_name}/{service.methods[0].name}")
        return [pb.Response.FromString(reply) for reply in run(iter(payloads), timeout=10)]


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def test_steps_of_different_clients_share_a_call_and_get_their_own_rows(engine, address, queued):
    def client(count):
        envs = RemoteVectorEnv(count, address)
        envs.reset(seed=10 * count)
        return lambda: envs.step(np.full((count, 3), count / 10))

    expected = [client(count)() for count in (1, 2, 3, 4)]
    first, *others = (client(count) for count in (1, 2, 3, 4))
    engine.gate.clear()
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(first)]
        wait_until(lambda: engine.held)
        futures += [pool.submit(step) for step in others]
        wait_until(lambda: sum(job.rows for job in queued if job.work == engine.step) == 20)
        engine.gate.set()
    np.testing.assert_equal([future.result() for future in futures], expected)
    assert engine.batch_sizes[-1] >= 9


def test_bad_requests_are_refused_inside_the_stream(engine, address):
    def opening(count):
        return pb.Request(open=pb.OpenRequest(num_envs=count))

    def reset(envs, *starts):
        return codec.encode_reset_request(np.array(envs), starts)

    def step(envs, actions):
        return codec.encode_step_request(np.array(envs), np.array(actions))

    bystander = started(address)
    script = [
        (b"\xff\xff", "not a worldsim.v1.Request"),
        (pb.Request(), "open, reset, step"),
        (step([0], [STILL]), "Send open before step"),
        (opening(0), "from 1 to"),
        (opening(1025), "from 1 to 1024"),
        (opening(2), None),
        (opening(2), "already open"),
        (reset([0], Start(1)), None),
        (step([0, 1], [STILL, STILL]), "has not started"),
        (step([0, 0], [STILL, STILL]), "distinct envs"),
        (step([2], [STILL]), "from 0 to 1"),
        (step([], np.zeros((0, 3))), "one or more"),
        (step([0], [[0, np.nan, 0]]), "NaN"),
        (step([0], [[0, 0]]), "shape"),
        (step([0], [[9, 9, 9]]), None),
        (reset([0, 1], Start(1)), "one start for each"),
        (reset([0, 1], Start(1), Start(2**63)), "seed"),
        (reset([0, 1], Start(1), Start(2, "x" * 513)), "513 bytes"),
        (reset([0], Start(1, pixels={"top": np.zeros((1, 6, 8, 3))})), "cameras"),
        (step([0], [STILL]), None),
    ]
    responses = exchange(address, [request for request, _ in script])
    for response, (_, refusal) in zip(responses, script, strict=True):
        assert response.error.code == (pb.Error.CODE_REFUSED if refusal else 0)
        assert (refusal or "") in response.error.message
    assert responses[-1].step.reward == [2]
    assert bystander.step(STILL)[1] == 1
    wait_until(lambda: len(engine.episodes) == 1)


def test_closed_and_dropped_envs_free_their_slots(engine, address):
    closed, dropped = RemoteVectorEnv(3, address), started(address)
    closed.close()
    wait_until(lambda: len(engine.episodes) == 1)
    del dropped
    gc.collect()
    wait_until(lambda: not engine.episodes)


def test_a_timed_out_step_never_answers_a_later_call(engine, address):
    bystander, env = started(address), started(address, timeout=0.5)
    engine.gate.clear()
    with pytest.raises(TimeoutError, match="larger `timeout`"):
        env.step(STILL)
    engine.gate.set()
    with pytest.raises(ConnectionError, match="Reset every env"):
        env.step(STILL)
    wait_until(lambda: len(engine.episodes) == 1)
    assert bystander.step(STILL)[1] == 1


def test_the_timeout_spares_an_idle_env(address):
    env = started(address, timeout=0.5)
    threading.Event().wait(0.7)
    assert env.step(STILL)[1] == 1


def test_a_client_that_leaves_while_opening_takes_no_slots(engine, address):
    engine.gate.clear()
    with pytest.raises(TimeoutError):
        RemoteVectorEnv(4, address, timeout=0.5)
    engine.gate.set()
    with started(address):
        wait_until(lambda: len(engine.episodes) == 1)


def test_an_interrupted_step_never_answers_a_later_call(engine, address):
    def interrupt():
        wait_until(lambda: engine.held)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    env = started(address)
    engine.gate.clear()
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            env.step(STILL)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    engine.gate.set()
    with pytest.raises(ConnectionError, match="KeyboardInterrupt"):
        env.step(STILL)


def test_an_engine_failure_ends_only_its_own_streams(engine, address, monkeypatch, caplog):
    def fail(slots, actions):
        raise ValueError("private detail")

    env, bystander = started(address), started(address)
    with monkeypatch.context() as patch, pytest.raises(ConnectionError, match="log") as failure:
        patch.setattr(engine, "step", fail)
        env.step(STILL)
    assert "private detail" in caplog.text and "private detail" not in str(failure.value)
    assert bystander.step(STILL)[1] == 1
    wait_until(lambda: len(engine.episodes) == 1)


def test_a_lost_or_absent_server_is_named_and_a_restarted_one_is_found(engine):
    with running(engine) as address:
        env = started(address)
    assert not engine.episodes
    with pytest.raises(ConnectionError, match="server is stopping"):
        env.step(STILL)
    with pytest.raises(ConnectionError, match="Start one with `worldsim serve`"):
        RemoteEnv(address)
    with running(engine, port=port_of(address)):
        assert started(address).step(STILL)[1] == 1


def test_a_listener_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(TimeoutError):
        RemoteEnv(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)


def test_large_messages_go_both_ways(monkeypatch):
    frame = np.random.default_rng(0).integers(256, size=(256, 256, 3), dtype=np.uint8)
    with running(CountingEngine(replace(PLAIN, cameras={"pixels": (256, 256)}))) as address:
        envs = RemoteVectorEnv(22, address)
        assert (envs.reset(options={"pixels": frame})[0]["pixels"] == frame).all()
        monkeypatch.setattr("worldsim_client.stream.MAX_MESSAGE_BYTES", 2**20)
        with pytest.raises(ValueError, match="Reset fewer envs"):
            envs.reset(options={"pixels": frame})
        assert (envs.step(np.zeros((22, 2)))[0]["pixels"][:, 1:] == frame[1:]).all()


def test_the_env_limit_keeps_responses_within_a_message():
    engine = CountingEngine(replace(PLAIN, cameras={"pixels": (1024, 1024)}))
    with running(engine) as address, pytest.raises(ValueError, match="from 1 to 85 envs"):
        RemoteVectorEnv(86, address)


def test_a_second_server_on_a_port_is_refused(address):
    second = running(CountingEngine(), port=port_of(address))
    with pytest.raises(OSError, match="already in use"), second:
        pass
    assert started(f"localhost:{port_of(address)}").step(STILL)[1] == 1


@pytest.mark.parametrize("host", ["localhost", *listening_hosts("localhost")])
@pytest.mark.parametrize("taken", listening_hosts("localhost"))
def test_a_port_taken_on_either_loopback_is_refused(engine, host, taken):
    family = socket.AF_INET6 if ":" in taken else socket.AF_INET
    with socket.create_server((taken, 0), family=family) as other:
        server = running(engine, host, other.getsockname()[1])
        with pytest.raises(OSError, match="already in use"), server:
            pass


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "lab.invalid"])
def test_hosts_beyond_loopback_are_refused(host):
    with pytest.raises(ValueError, match="no TLS"):
        listening_hosts(host)


def test_the_example_runs_without_torch_or_worldsim(address):
    example = TESTS.parent / "clients/examples/random_actions.py"
    blocked = "import sys; sys.modules.update(torch=None, worldsim=None)\n"
    done = python("-c", blocked + example.read_text(), address)
    assert "steps a second" in done.stdout, done.stderr


def test_forking_after_use_fails_at_once_with_the_remedy(address):
    program = (
        "import gymnasium as gym\n"
        f"gym.make_vec('worldsim_client:worldsim/Remote-v0', 2, 'async', address={address!r},"
        " vector_kwargs={'context': 'fork'})"
    )
    done = python("-c", program)
    assert done.returncode and "context='spawn'" in done.stderr


SERVE_A_COUNTING_ENGINE = """
import sys
from types import SimpleNamespace as Names
from fake_engine import ROBOT, CountingEngine
from worldsim.cli.main import main
loader = Names(load_simulator=lambda world, **settings: CountingEngine(ROBOT))
sys.modules["worldsim.simulator.simulator"] = loader
sys.exit(main(["serve", "lab", "--port", "0"]))
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_serve_prints_its_address_and_stops_on_a_signal(stop):
    command, pipe = [sys.executable, "-c", SERVE_A_COUNTING_ENGINE], subprocess.PIPE
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(
            subprocess.Popen(command, cwd=TESTS, stdout=pipe, stderr=pipe, text=True)
        )
        stack.callback(server.kill)
        line = server.stdout.readline()
        assert line.startswith("Serving lab on 127.0.0.1:")
        env = started(line.split()[-1])
        server.send_signal(stop)
        assert server.communicate(timeout=30)[0] == ""
        assert server.returncode == (-stop if stop is signal.SIGKILL else 0)
        with pytest.raises(ConnectionError, match=r"Lost the server|is stopping"):
            env.step(STILL)
