"""Running worldsim as a user does."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

COMMAND = [sys.executable, "-m", "worldsim"]


def worldsim(*words: object, **options: object) -> Any:
    """What the command prints under --json. Options that are None are left out."""
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    return json.loads(subprocess.check_output([*COMMAND, *map(str, words), *flags, "--json"]))


def audit_gains(world: Path, data: Path, device: str) -> dict[int, dict[str, float]]:
    """By horizon, the dB by which one denoising step beats each of the audit's other columns."""
    report = world.with_name(f"{world.name}-audit")
    scores = worldsim("audit", world, "--overwrite", data=data, out=report, device=device)
    others = ("copy", "shuffled_actions", "sampled")
    return {
        int(step): {name: psnr - scores[f"psnr_{name}"][step] for name in others}
        for step, psnr in scores["psnr"].items()
    }
