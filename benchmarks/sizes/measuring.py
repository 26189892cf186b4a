"""All the work at one size."""

import sys
import tempfile
from itertools import chain
from pathlib import Path

from benchmarks.sizes import calls, commands
from benchmarks.sizes.cost import Cost


def measured(scale: float, only: list[str]) -> list[tuple[str, str, Cost]]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        in_python = calls.costs(scale, Path(folder)) if not only or "calls" in only else ()
        for row in chain(commands.costs(scale, Path(folder), only), in_python):
            print("Measured:", *row, file=sys.stderr, flush=True)
            rows.append(row)
    return rows
