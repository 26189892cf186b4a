"""Many clients step one server for a long time, and some are killed.

Each client has a twin in another process, with the same seeds and actions. The two meet different
neighbours in their batches, so a frame from another episode shows as a difference between them.
"""

import hashlib
import itertools
import tempfile
import threading
import time
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np

from benchmarks.lab.processes import Server, child, serving
from benchmarks.table import Table
from worldsim_client.remote import RemoteVectorEnv

PROCESSES, CLIENTS_EACH, ENVS_EACH = 32, 8, 16
ALL_ENVS = PROCESSES * CLIENTS_EACH * ENVS_EACH
KILLS = 8
SAMPLES = 40


def table(args: Namespace) -> Table:
    with tempfile.TemporaryDirectory() as folder, serving(args.world) as server:
        with ExitStack() as stack:
            records = (Path(folder, str(number)) for number in itertools.count())

            def start(number: int) -> BaseProcess:
                team = number % (PROCESSES // 2)
                return stack.enter_context(child(_clients, server.address, team, next(records)))

            processes, memory = [start(number) for number in range(PROCESSES)], []
            held_at_first = _settled_envs(server, ALL_ENVS)
            for sample in range(SAMPLES):
                time.sleep(60 * args.minutes / SAMPLES)
                memory.append(server.megabytes())
                if sample % (SAMPLES // KILLS) == 2:
                    victim = sample % PROCESSES
                    processes[victim].kill()
                    processes[victim] = start(victim)
            held = _settled_envs(server, ALL_ENVS)
            crashed = sum(not process.is_alive() for process in processes)
        leaked = _settled_envs(server, 0)
        lines = [line for path in Path(folder).iterdir() for line in path.read_text().splitlines()]
        steps = server.metric("worldsim_steps_total")

    errors = [line for line in lines if line.startswith("error")]
    digests = defaultdict(list)
    for line in lines:
        if line not in errors:
            client, step, digest = line.split()
            digests[client, step].append(digest)
    twins = [group for group in digests.values() if len(group) > 1]
    differing = sum(len(set(group)) > 1 for group in twins)
    quarters = ", ".join(f"{max(part):.0f}" for part in np.array_split(memory, 4))
    rows = [
        ["Envs held at the start, and at the end", f"{held_at_first}, {held}"],
        ["Clients killed and replaced", f"{KILLS * CLIENTS_EACH}"],
        ["Steps of single envs", f"{steps:,.0f}"],
        ["Errors of the other clients", f"{len(errors) + crashed}"],
        ["Batches of frames that differ from a twin's", f"{differing} of {len(twins):,}"],
        ["The server's most memory in each quarter, MB", quarters],
        ["Envs still held once all clients are killed", f"{leaked}"],
    ]
    title = f"{PROCESSES * CLIENTS_EACH} clients for {args.minutes:g} minutes"
    return Table(title, ["What", "Result"], rows, "\n".join(sorted(set(errors))))


def _settled_envs(server: Server, expected: int) -> int:
    deadline = time.monotonic() + 120
    while (held := int(server.metric("worldsim_envs"))) != expected and time.monotonic() < deadline:
        time.sleep(0.2)
    return held


def _clients(address: str, team: int, path: Path) -> None:
    with path.open("wb", buffering=0) as record:  # A line is written whole, or not at all.

        def client(number: int) -> None:
            try:
                envs = RemoteVectorEnv(ENVS_EACH, address)
                observations, _ = envs.reset(seed=number * ENVS_EACH)
                envs.action_space.seed(number)
                for step in itertools.count():
                    digest = hashlib.sha256(b"".join(observations.values())).hexdigest()
                    record.write(f"{number} {step} {digest}\n".encode())
                    observations = envs.step(envs.action_space.sample())[0]
            except Exception as error:
                record.write(f"error {error!r}\n".encode())

        for number in range(team * CLIENTS_EACH, (team + 1) * CLIENTS_EACH):
            threading.Thread(target=client, args=[number]).start()
        threading.Event().wait()
