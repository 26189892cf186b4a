"""Small tools for the tests that talk to a server."""

import contextlib
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np

from worldsim_client.remote import RemoteEnv
from worldsim_client.v1 import simulator_pb2 as pb

STILL = np.zeros(3, np.float32)
TESTS = Path(__file__).parent
RUN = "/worldsim.v1.Simulator/Run"

SERVE_COUNTING_ENGINES = """
import sys
from types import SimpleNamespace as Names
from fake_engine import PLAIN, ROBOT, CountingEngine
from worldsim.cli.main import main
load = lambda world, **settings: CountingEngine(PLAIN if "plain" in world else ROBOT)
sys.modules["worldsim.simulator.simulator"] = Names(load_simulator=load)
sys.exit(main(["serve", *sys.argv[1:]]))
"""


@contextlib.contextmanager
def serve_command(*words):
    """`worldsim serve` of counting engines, with its announcement and address as attributes."""
    command, pipe = (
        [sys.executable, "-c", SERVE_COUNTING_ENGINES, *map(str, words)],
        subprocess.PIPE,
    )
    with subprocess.Popen(command, cwd=TESTS, stdout=pipe, stderr=pipe, text=True) as server:
        try:
            server.announcement = server.stdout.readline()
            assert server.announcement, server.stderr.read()
            server.address = server.announcement.split()[-1]
            yield server
        finally:
            server.kill()


def channel_to(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def started(address, seed=0, **kwargs):
    env = RemoteEnv(address, **kwargs)
    env.reset(seed=seed)
    return env


def port_of(address):
    return int(address.rpartition(":")[2])


def exchange(address, requests):
    """The responses to raw requests on one stream."""
    payloads = [r if isinstance(r, bytes) else r.SerializeToString() for r in requests]
    with channel_to(address) as channel:
        run = channel.stream_stream(RUN)
        return [pb.Response.FromString(reply) for reply in run(iter(payloads), timeout=10)]


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
