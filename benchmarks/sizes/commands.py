"""Every command that ends by itself. Training is brief, so that all else that it does shows."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from benchmarks.commands import COMMAND
from benchmarks.sizes.cost import Cost, cost
from worldsim.cli.envs import TABLETOP, make_env

SEED = 77  # Nothing was tuned on its episodes.
DATA = 300  # Episodes, of about 18 frames.
BRIEF = "--updates 20"

# Each command's usual size, its unit, and its words. Later ones use what earlier ones wrote.
CASES = {
    "collect": (DATA, "episodes", "collect {env} --policy oracle --episodes {n} --out data"),
    "collect --explore auto": (3000, "frames", "collect {env} --explore auto --frames {n} --out x"),
    "inspect": (DATA, "episodes", "inspect data --sheet sheet.png"),
    "export": (DATA, "episodes", "export data --out lerobot"),
    "inspect, of LeRobot": (DATA, "episodes", "inspect lerobot"),
    "train": (DATA, "episodes", f"train data --out world {BRIEF}"),
    "train, from LeRobot": (DATA, "episodes", f"train lerobot --out video-world {BRIEF}"),
    "reward": (DATA, "episodes", f"reward data --world world {BRIEF}"),
    "reward --method stg": (DATA, "episodes", f"reward data --method stg --out stg {BRIEF}"),
    "reward --method tcn": (DATA, "episodes", f"reward data --method tcn --out tcn {BRIEF}"),
    "words": (DATA, "episodes", f"words data --world world {BRIEF}"),
    "bc": (DATA, "episodes", f"bc data --out cloned {BRIEF}"),
    "label": (DATA, "episodes", f"label data --with data --out labelled {BRIEF}"),
    "subgoals": (DATA, "episodes", f"subgoals data --world tabletop --out follower {BRIEF}"),
    "hindsight": (100, "episodes", f"hindsight --episodes {{n}} --out long {BRIEF}"),
    "rl": (150, "updates", "rl tabletop-bc --world tabletop --updates {n} --out improved"),
    "rounds": (
        100,
        "rollouts",
        "rounds data --world tabletop --env {env} --policy tabletop-bc --rounds 1 --rollouts {n} "
        "--minutes 0.2 --out run",
    ),
    "eval --env": (600, "episodes", "eval tabletop-rl --env {env} --episodes {n}"),
    "eval --world": (600, "episodes", "eval tabletop-rl --world tabletop --episodes {n}"),
    "audit": (DATA, "episodes", "audit tabletop --data data --episodes {n} --out audit"),
    "rollout": (10, "episodes", "rollout --world tabletop --episodes {n} --out clip.mp4"),
    "plan": (32, "samples", "plan --world tabletop --goal goal.png --max-steps 6 --samples {n}"),
    "credentials": (10, "hosts", "credentials --out keys {hosts}"),
}
UNSEEDED = ("inspect", "export", "credentials")


def costs(scale: float, folder: Path, only: Collection[str]) -> Iterator[tuple[str, str, Cost]]:
    """Each starts with an empty cache, so that decoding counts."""
    goal = make_env(TABLETOP, {}).reset(seed=SEED)[0]["pixels"]
    Image.fromarray(goal).save(folder / "goal.png")
    for name, (usual, unit, line) in CASES.items():
        if only and name not in {"collect", *only}:
            continue
        count = round(scale * usual)
        hosts = " ".join(f"--host h{number}.example" for number in range(count))
        words = shlex.split(line.format(n=count, env=TABLETOP, hosts=hosts))
        words += [] if words[0] in UNSEEDED else ["--seed", str(SEED)]
        yield name, f"{count:,} {unit}", cost(partial(_run, words, folder), here=False)
        shutil.rmtree(folder / "cache", ignore_errors=True)


def _run(words: list[str], folder: Path) -> None:
    environment = os.environ | {"WORLDSIM_CACHE": str(folder / "cache")}
    subprocess.run([*COMMAND, *words], cwd=folder, env=environment, check=True, stdout=2)
