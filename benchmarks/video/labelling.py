"""Cloning videos that inverse dynamics has labelled."""

import json
from argparse import Namespace
from pathlib import Path

from benchmarks import kept
from benchmarks.commands import worldsim
from benchmarks.table import Table
from benchmarks.video.common import UNHURRIED, made, success, videos
from worldsim.cli.envs import TABLETOP
from worldsim.policy.policy import load_policy


def table(args: Namespace) -> Table:
    def label(out: Path) -> None:
        play = kept.play(args.work, episodes=200)
        found = worldsim("label", videos(args, 2000), "--with", play, out=out / "data")
        (out / "result.json").write_text(json.dumps(found), encoding="utf-8")

    labels = kept.kept(args.work / "labelled", label)
    demos = made(args.work / "demos", "collect", TABLETOP, policy="oracle", episodes=60, seed=4)
    alone = made(args.work / "bc-demos", "bc", demos, minutes=UNHURRIED)
    watched = made(args.work / "bc-videos", "bc", labels / "data", demos, minutes=UNHURRIED)
    rows = [
        ["60 demonstrations", success(args, load_policy(alone))],
        ["Those and 2,000 labelled videos", success(args, load_policy(watched))],
    ]
    r2 = json.loads((labels / "result.json").read_bytes())["r2"]
    note = f"From 200 episodes of play, the held-out actions' R² is {r2:.3f}."
    return Table("Labelling", ["Cloned from", "Success (95% interval)"], rows, note)
