"""Other people's environments, and our own commands as processes."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

slow = pytest.mark.skipif(
    not os.environ.get("WORLDSIM_SLOW_TESTS"),
    reason="WORLDSIM_SLOW_TESTS=1 runs tests that install packages or start more clusters",
)


def run(*words, env=None, **kwargs):
    """What a program prints, when it cannot see this clone's packages."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, words)),
        env=inherited | (env or {}),
        capture_output=True,
        text=True,
        timeout=900,
        **kwargs,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def python_with(folder, *requirements):
    """The interpreter of a new environment, on a Python old enough for NumPy 1."""
    run("python3.11", "-m", "venv", "--without-pip", folder, env={"PYENV_VERSION": "3.11"})
    python = folder / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", *requirements)
    return python


@contextlib.contextmanager
def serving(*words, program=("-m", "worldsim"), **kwargs):
    """Runs a command that serves. Yields its process and address, and checks that it stops."""
    command = [sys.executable, *program, *map(str, words), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **kwargs) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Serving "), line
            yield process, line.split()[-1]
        finally:
            process.terminate()
            status = process.wait(120)
    assert status == 0
