import json
import os
import sys
from pathlib import Path

import pytest
import torch

from worldsim.cli.main import main

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
TABLETOP = "worldsim/Tabletop-v0"

# In the commands that tests start, idle threads would spin against the other worker.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# A hub that does not answer should fail a test, and not hang it.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "120"

SLOWEST_FILES = (
    "test_docs",
    "test_fitness",
    "test_commands",
    "test_generative",
    "test_training",
    "test_breakage",
    "test_world",
)


def pytest_collection_modifyitems(items):
    """Slow files go first, so that neither worker is left to finish one alone."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST_FILES)


@pytest.fixture(autouse=True, scope="session")
def _temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORLDSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def _one_thread_a_worker():
    """The tests' tensors are small, and two workers with a thread for each core take far longer."""
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _keep_thread_count():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def _keep_priority():
    """As root, the AV1 encoder makes its caller real-time, which starves the other worker."""
    yield
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed. With --json, return its object."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        run.printed = capsys.readouterr()
        assert status == 0, run.printed.err
        return json.loads(run.printed.out) if "--json" in words else run.printed.out

    return run


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one message, and return the message."""

    def run(*words):
        capsys.readouterr()
        assert main([str(word) for word in words]) == 1
        printed = capsys.readouterr()
        assert not printed.out
        return printed.err.strip().splitlines()[-1]

    return run


@pytest.fixture(scope="session")
def demonstrations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "demonstrations"
    assert (
        main(["collect", TABLETOP, "--out", str(folder), "--policy", "oracle", "--episodes", "40"])
        == 0
    )
    return folder
