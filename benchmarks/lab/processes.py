"""The server under test, and the processes that load it."""

import json
import multiprocessing
import subprocess
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.commands import COMMAND

SPAWN = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Server:
    address: str
    process: psutil.Process
    metrics_port: int

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    def metric(self, name: str) -> float:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=30) as page:
            families = text_string_to_metric_families(page.read().decode())
        return sum(
            each.value for family in families for each in family.samples if each.name == name
        )


@contextmanager
def serving(world: str) -> Iterator[Server]:
    """`worldsim serve`, with its defaults."""
    command = [*COMMAND, "serve", world, "--port", "0", "--metrics-port", "0"]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            assert process.stdout
            announcement, lines = process.stdout.readline(), Path(log.name).read_text()
            if not announcement:
                raise SystemExit(lines)
            started = json.loads(lines.splitlines()[-1])
            yield Server(started["address"], psutil.Process(process.pid), started["metrics_port"])
        finally:
            process.terminate()


@contextmanager
def child(function: Callable[..., Any], *arguments: Any) -> Iterator[BaseProcess]:
    process = SPAWN.Process(target=function, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()
