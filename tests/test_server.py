"""A real server on loopback: batching, isolation, limits and lost connections."""

import contextlib
import gc
import json
import shutil
import signal
import socket
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from safetensors.torch import load_file, save_file

from fake_engine import PLAIN, ROBOT, CountingEngine, wait_until
from serving import RUN, STILL, TESTS, channel_to, exchange, port_of, python, serve_command, started
from worldsim.simulator.envs import ImaginedEnv
from worldsim.simulator.simulator import load_simulator
from worldsim.storage.formats import locate, read_manifest, write_manifest
from worldsim_client import codec
from worldsim_client.backend import Start
from worldsim_client.remote import RemoteEnv, RemoteVectorEnv
from worldsim_client.v1 import simulator_pb2 as pb
from worldsim_server.ports import listening_hosts
from worldsim_server.scheduler import Scheduler
from worldsim_server.server import running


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


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_serve_prints_its_address_and_stops_on_a_signal(stop):
    with serve_command("lab", "--port", 0) as server:
        assert server.announcement.startswith("Serving lab on 127.0.0.1:")
        env = started(server.address)
        server.send_signal(stop)
        printed, logged = server.communicate(timeout=30)
    assert (printed, server.returncode) == ("", -stop if stop is signal.SIGKILL else 0)
    events = [json.loads(line)["event"] for line in logged.splitlines()]
    ending = [] if stop is signal.SIGKILL else ["draining", "stream_closed", "stopped"]
    assert events == ["serving", "stream_opened", *ending]
    with pytest.raises(ConnectionError, match=r"Lost the server|is stopping"):
        env.step(STILL)


def test_after_a_kill_only_a_full_reset_or_restore_carries_on():
    actions, mask = np.zeros((2, 3)), {"reset_mask": np.array([True, False])}
    with serve_command("lab", "--port", 0) as first:
        envs, idle = RemoteVectorEnv(2, first.address), started(first.address)
        impatient = started(first.address, timeout=1)
        begun, snapshot = envs.reset(seed=0), idle.snapshot()
        expected = idle.step(STILL)
    with pytest.raises(ConnectionError, match="Lost the server"):
        envs.step(actions)
    with pytest.raises(ConnectionError, match="No worldsim server"):
        impatient.reset()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(idle.restore, snapshot)
        with serve_command("plain", "lab", "--port", port_of(first.address)):
            waiting.result()
            np.testing.assert_equal(idle.step(STILL), expected)
            for lost in (partial(envs.step, actions), partial(envs.reset, options=mask)):
                with pytest.raises(ConnectionError, match="Reset every env"):
                    lost()
            np.testing.assert_equal(envs.reset(seed=0), begun)
            assert envs.step(actions)[1].tolist() == [1, 1]


def test_a_reset_does_not_carry_on_in_a_world_of_other_spaces(engine):
    with running(engine) as address:
        env = started(address)
    with running(CountingEngine(PLAIN), port=port_of(address)):
        with pytest.raises(ValueError, match="another world"):
            env.reset()
        with pytest.raises(ConnectionError):
            env.step(STILL)


def test_stopping_answers_the_request_under_way_and_takes_no_more(engine):
    def health():
        request = health_pb2.HealthCheckRequest(service=codec.SERVICE)
        return health_pb2_grpc.HealthStub(channel).Check(request, timeout=10).status

    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        address = stack.enter_context(running(engine))
        env, channel = started(address), channel_to(address)
        assert health() == health_pb2.HealthCheckResponse.SERVING
        engine.gate.clear()
        steps = pool.submit(env.step_many, [STILL] * 3)
        wait_until(lambda: engine.held)
        stopped = pool.submit(stack.close)
        wait_until(lambda: health() == health_pb2.HealthCheckResponse.NOT_SERVING)
        with pytest.raises(ConnectionError, match="is stopping"):
            RemoteEnv(address)
        engine.gate.set()
        assert [step[1] for step in steps.result()] == [1, 2, 3]
        stopped.result()
    assert not engine.episodes


def test_reflection_describes_the_service(address):
    with channel_to(address) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert codec.SERVICE in database.get_services()
        (service,) = database.FindFileContainingSymbol(codec.SERVICE).service
    assert f"/worldsim.v1.{service.name}/{service.method[0].name}" == RUN


def test_several_worlds_are_chosen_by_name_and_counted_apart():
    with serve_command("some/lab", "b=my/plain", "--port", 0, "--metrics-port", 0) as server:
        assert server.announcement.startswith("Serving lab, b on")
        env, envs = started(server.address), RemoteVectorEnv(3, server.address, world="b")
        assert (env.world_spec.cameras, envs.world_spec) == (ROBOT.cameras, PLAIN)
        envs.reset()
        envs.step_many(np.zeros((2, 3, 2)))
        with pytest.raises(ValueError, match="another world"):
            envs.restore(env.snapshot())
        with pytest.raises(ValueError, match=r"no world 'my/plain'\. Choose from lab, b"):
            RemoteEnv(server.address, world="my/plain")
        port = json.loads(server.stderr.readline())["metrics_port"]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=10) as page:
            lines = page.read().decode().splitlines()
    assert {
        'worldsim_envs{world="lab"} 1.0',
        'worldsim_envs{world="b"} 3.0',
        'worldsim_steps_total{world="b"} 6.0',
        'worldsim_errors_total{code="refused"} 2.0',
        'worldsim_request_seconds_count{kind="reset"} 2.0',
    } <= set(lines)


def test_two_worlds_cannot_share_a_name(refused):
    assert "NAME=WORLD" in refused("serve", "a/lab", "b/lab", "--port", 0)


def test_compressed_frames_are_smaller_and_the_same():
    frame = np.zeros((64, 64, 3), np.uint8)
    reset = codec.encode_reset_request(np.arange(1), [Start(0, pixels={"pixels": frame[None]})])
    with running(CountingEngine(replace(PLAIN, cameras={"pixels": (64, 64)}))) as address:
        opening = pb.Request(open={"num_envs": 1, "compression": pb.COMPRESSION_ZLIB})
        (tensor,) = exchange(address, [opening, reset])[1].reset.observations.pixels.values()
        assert 0 < len(tensor.data) < frame.size / 10
        results = [
            (envs.reset(seed=0), envs.step(np.zeros((30, 2))), envs.restore(envs.snapshot()))
            for envs in (RemoteVectorEnv(30, address, compress=flag) for flag in (True, False))
        ]
    np.testing.assert_equal(*results)


def test_a_lone_clients_quick_steps_skip_the_queue_and_still_fail_safely(engine, address, queued):
    env = started(address)
    assert [step[1] for step in env.step_many([STILL] * 100)] == list(range(1, 101))
    assert len(queued) < 100
    (episode,) = engine.episodes.values()
    episode.agent_pos.flags.writeable = False  # A ValueError in the middle of a step.
    with pytest.raises(ConnectionError, match="server failed"):
        env.step(STILL)


def test_snapshots_follow_the_weights_and_not_the_folder(tmp_path):
    def env_of(world, **how):
        return ImaginedEnv(world, device="cpu", **how)

    copy = shutil.copytree(locate("tabletop"), tmp_path / "copy")
    with running(load_simulator("tabletop", device="cpu")) as address:
        env = started(address)
        snapshot, expected = env.snapshot(), env.step([1, 1])
    (local := env_of(copy)).restore(snapshot)
    np.testing.assert_equal(local.step([1, 1]), expected)

    manifest = read_manifest(copy, "world")
    path = copy / "dynamics/diffusion_pytorch_model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    max(weights.values(), key=lambda tensor: tensor.numel()).view(-1)[0] += 0.01
    save_file(weights, path)
    write_manifest(copy, "world", manifest)
    for other in (env_of(copy), env_of("tabletop", reward=lambda observation: 0)):
        with pytest.raises(ValueError, match="another world or reward"):
            other.restore(snapshot)
