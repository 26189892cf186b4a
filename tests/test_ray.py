"""A real Ray cluster with two replicas, behind TLS and a token, under the conformance suite."""

import contextlib
import ipaddress
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest

from fake_engine import PLAIN, ROBOT
from outside import ROOT, serving, slow
from test_conformance import *  # noqa: F403
from test_conformance import ENGINES, Maker
from worldsim.cli.main import main

pytestmark = pytest.mark.long

REMOTE = "worldsim_client:worldsim/Remote-v0"


@dataclass
class Cluster:
    command: psutil.Process
    address: str
    credentials: str
    log: Path

    def envs(self, count, **kwargs):
        where = {"address": self.address, "credentials": self.credentials}
        return contextlib.closing(gym.make_vec(REMOTE, count, **where | kwargs))

    def latest_replica(self):
        """The process that took the latest connection."""
        lines = [line for line in self.log.read_text().splitlines() if '"relaying"' in line]
        return json.loads(lines[-1])["replica"]["pid"]


@pytest.fixture(scope="module", autouse=True)
def _ray_folder():
    # Not under pytest's own, as Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
        yield


@contextlib.contextmanager
def started(folder, *words, credentials="", **kwargs):
    with (
        (folder / "log").open("w") as log,
        serving("serve-ray", "--cpus", 1, *words, stderr=log, **kwargs) as (process, address),
    ):
        cluster = Cluster(psutil.Process(process.pid), address, credentials, folder / "log")
        yield cluster
        children = cluster.command.children(recursive=True) if process.poll() is None else []
    assert not any(map(is_running, psutil.wait_procs(children, 30)[1]))
    assert "Traceback" not in cluster.log.read_text()


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    assert main(["credentials", "--out", str(folder / "keys")]) == 0
    with started(
        folder,
        *(*ENGINES, "--credentials", folder / "keys", "--max-envs-per-client", 8),
        credentials=str(folder / "keys/client"),
        program=[ROOT / "tests/ray_worlds.py"],
    ) as cluster:
        yield cluster


@pytest.fixture
def maker_of(cluster):
    def maker_of(engine):
        maker = Maker(engine, lambda _: contextlib.nullcontext(cluster.address), stack)
        world = "plain" if engine.spec == PLAIN else "robot" if engine.spec == ROBOT else "tabletop"
        maker._kwargs |= {"world": world, "credentials": cluster.credentials}
        return maker

    with contextlib.ExitStack() as stack:
        yield maker_of


@pytest.fixture
def watched():
    pytest.skip("The engine is in another process.")


def test_nothing_reaches_past_loopback_and_no_secret_shows(cluster):
    processes = [cluster.command, *cluster.command.children(recursive=True)]
    token, ends = Path(cluster.credentials, "token").read_text().strip(), []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            words = " ".join(process.cmdline())
            assert (
                "dashboard.py" not in words and "DashboardHead" not in words and token not in words
            )
            ends += [end for c in process.net_connections() for end in (c.laddr, c.raddr) if end]
    hosts = {end.ip.removeprefix("::ffff:") for end in ends}
    assert len(ends) > 20 and all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts
    logs = list(Path(os.environ["RAY_TMPDIR"]).glob("ray/session_2*/logs/**/*.*"))
    assert logs and not any("dashboard.log" in log.name for log in logs)
    assert not any(
        token.encode() in log.read_bytes() for log in [*logs, cluster.log] if log.is_file()
    )


def test_replicas_keep_the_limits_and_ask_for_the_token(cluster, tmp_path):
    with pytest.raises(ValueError, match="from 1 to 8 envs"):
        cluster.envs(9)
    with pytest.raises(ConnectionError):
        cluster.envs(1, credentials="")
    shutil.copy(Path(cluster.credentials, "certificate.pem"), tmp_path)
    (tmp_path / "token").write_text("x" * 32)
    with pytest.raises(PermissionError):
        cluster.envs(1, credentials=str(tmp_path))


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


class Stepper:
    """Steps endless episodes, whose reward counts their steps, and resets after a loss."""

    def __init__(self, envs, replica):
        self.envs, self.replica, self.steps, self.losses = envs, replica, 0, 0

    def run(self, stop):
        actions = np.zeros((self.envs.num_envs, 2))
        self.envs.reset()
        while not stop.wait(0.002):
            try:
                _, rewards, terminated, truncated, _ = self.envs.step(actions)
            except ConnectionError:
                with pytest.raises(ConnectionError):
                    self.envs.step(actions)
                self.envs.reset()
                self.steps, self.losses = 0, self.losses + 1
                continue
            self.steps += 1
            assert (rewards == self.steps).all() and not (terminated | truncated).any()


def test_a_killed_replica_loses_only_its_own_episodes_and_is_replaced(cluster):
    with contextlib.ExitStack() as stack:
        steppers = []
        while len(steppers) < 6 or len({stepper.replica for stepper in steppers}) < 2:
            assert len(steppers) < 30, "one replica takes every client"
            envs = cluster.envs(4, world="plain", max_episode_steps=-1, timeout=120)
            steppers.append(Stepper(stack.enter_context(envs), cluster.latest_replica()))
        pool, stop = stack.enter_context(ThreadPoolExecutor(len(steppers))), threading.Event()
        stack.callback(stop.set)
        runs = [pool.submit(stepper.run, stop) for stepper in steppers]

        def all_reach(goal):
            until(lambda: any(run.done() for run in runs) or all(map(goal, steppers)))

        all_reach(lambda stepper: stepper.steps > 20)
        doomed = steppers[0].replica
        (process,) = (p for p in cluster.command.children(recursive=True) if p.pid == doomed)
        process.kill()
        marks = {s: (1, 20) if s.replica == doomed else (0, s.steps + 20) for s in steppers}
        all_reach(lambda stepper: (stepper.losses, stepper.steps) > marks[stepper])
        stop.set()
        for run in runs:
            run.result()
        assert [s.losses for s in steppers] == [s.replica == doomed for s in steppers]
        assert cluster.log.read_text().count("replica_lost") <= sum(s.losses for s in steppers)

        def reaches_a_new_replica():
            time.sleep(0.5)
            with cluster.envs(1, world="plain") as envs:
                envs.reset()
                return cluster.latest_replica() not in {stepper.replica for stepper in steppers}

        until(reaches_a_new_replica)


def test_mistakes_are_refused_before_ray_starts(refused, monkeypatch):
    monkeypatch.setattr("worldsim.cli.commands.serve_ray.private_cluster", pytest.fail)
    assert "--credentials" in refused("serve-ray", "--host", "0.0.0.0")
    assert "at most one GPU" in refused("serve-ray", "--port", 0, "--gpus", 2)
    assert "HOST:PORT" in refused("serve-ray", "--port", 0, "--ray-address", "head")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        absent = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert "Cannot join" in refused("serve-ray", "--port", 0, "--ray-address", absent)


@slow
@pytest.mark.parametrize(
    ("words", "cause"), [(["nowhere", "--replicas", "1"], "nowhere"), (["--gpus", "1"], "not fit")]
)
def test_a_mistake_that_only_the_cluster_finds_gives_one_message(words, cause, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "worldsim", "serve-ray", "--port", "0", "--cpus", "1", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout) == (1, "")
    (message,) = done.stderr.splitlines()
    assert cause in message


@slow
def test_a_stop_answers_the_steps_under_way(tmp_path):
    with (
        started(tmp_path, "--replicas", 1) as cluster,
        cluster.envs(64, timeout=120) as envs,
        ThreadPoolExecutor() as pool,
    ):
        envs.reset(seed=0)
        replica = psutil.Process(cluster.latest_replica())
        idle = replica.cpu_times().user
        steps = pool.submit(envs.step_many, np.zeros((40, 64, 2)))
        until(lambda: replica.cpu_times().user > idle + 0.3)
        assert not steps.done()
        cluster.command.terminate()
        assert len(steps.result()) == 40
        until(lambda: not is_running(cluster.command))
        with pytest.raises(ConnectionError):
            envs.step(np.zeros((64, 2)))


A_CLUSTER = """
import sys
from worldsim_server.ray_cluster import private_cluster

with private_cluster(2) as address:
    print(address, flush=True)
    sys.stdin.read()
    from ray import serve

    print(list(serve.status().applications))
"""


@slow
def test_it_joins_a_running_cluster_and_leaves_it_running(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a" * 64)
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", A_CLUSTER], **pipes) as owner:
        words = ("--ray-address", owner.stdout.readline().strip(), "--replicas", 1)
        with started(tmp_path, *words) as cluster, cluster.envs(2) as envs:
            assert envs.reset(seed=0)[0]["pixels"].shape == (2, 64, 64, 3)
            assert psutil.Process(owner.pid) in psutil.Process(cluster.latest_replica()).parents()
        assert owner.communicate(timeout=120)[0].strip() == "[]"
