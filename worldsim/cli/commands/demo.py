"""`worldsim demo`: the whole loop on the tabletop."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from worldsim.cli.output import report, say
from worldsim.cli.served import served
from worldsim.storage.formats import check_output, replacing, write_manifest

MINUTES, FROM_SCRATCH_MINUTES = 5, 20
PLAY_FRAMES_A_MINUTE, MOST_PLAY_FRAMES, MOST_ROLLOUTS = 10_000, 500_000, 4000


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "demo")
    seconds = 60 * (args.minutes or (FROM_SCRATCH_MINUTES if args.from_scratch else MINUTES))
    with replacing(args.out, "demo") as folder:
        write_manifest(folder, "demo", {})
    loop_seconds = min(60 * MINUTES, seconds / 4) if args.from_scratch else seconds
    deadline = args.started + 0.97 * seconds
    world = _train_from_scratch(args, deadline - loop_seconds) if args.from_scratch else "tabletop"

    say("Starting the server.")
    with served(world) as address:
        # Imported only now, so that the server loads on the other core meanwhile.
        from worldsim.cli.demo.loop import run_loop

        result: dict[str, Any] = run_loop(args, address, deadline)
    result["seconds"] = round(time.monotonic() - args.started, 1)
    write_manifest(args.out, "demo", result)
    report(
        args,
        result,
        f"Success on true physics, over {args.episodes} unseen episodes: "
        f"{result['bc']['success']:.2f} cloned, {result['rl']['success']:.2f} after RL in "
        f"imagination.\nOpen {args.out / 'report.html'}",
    )


def _train_from_scratch(args: Namespace, deadline: float) -> Path:
    from worldsim.cli.demo import recipe

    seconds = deadline - time.monotonic()
    data, world = args.out / "data", args.out / "world"
    demonstrations = recipe.record_demonstrations(data / "demonstrations")
    labelled = recipe.record_rollouts(
        data, demonstrations, min(MOST_ROLLOUTS, int(3 * seconds)), 0.08 * seconds
    )
    reward_seconds = min(0.18 * seconds, 240)
    frames = min(MOST_PLAY_FRAMES, max(200, int(PLAY_FRAMES_A_MINUTE * seconds / 60)))
    recipe.make_world(data, world, frames, deadline - reward_seconds, args.seed)
    recipe.make_reward(labelled, world, reward_seconds, args.seed)
    return world
