"""`worldsim rounds`. A stage's folder appears only when it is done, which is all resuming needs."""

import shutil
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from worldsim.cli import round_stages as stages
from worldsim.cli.labelled import world_view
from worldsim.cli.output import report, say
from worldsim.data.formats import open_dataset
from worldsim.storage.formats import check_output, locate, read_manifest, replacing, write_manifest

# Of a round's minutes. RL gets the rest, and whatever the others leave.
WORLD_SHARE, REWARD_SHARE, CLONING_SHARE = 0.15, 0.22, 0.2
LEAST_RL_SHARE = 0.3  # Even if reading the data took longer than the round was given.
# Cloning undoes some of RL's gains, so it needs this many new successes for each earlier one.
WORTH_CLONING = 0.75


def run(args: Namespace) -> None:
    make = stages.Stages(args, world_view(args.world))
    _open(args, make.first_given)
    result = _rounds(args, make)
    done = len(result["rounds"])
    text = f"After {done} rounds, the policy is {result['policy']}."
    if done < args.rounds:
        text += (
            "\nRecord its successes and failures, and give this command again with that dataset "
            "at the end of --recordings."
        )
    report(args, result, text)


def _open(args: Namespace, policy: Path | None) -> None:
    """Start a new folder, or check that the one there holds the same run."""
    settings = {
        "data": [str(path.resolve()) for path in args.data + args.play],
        "world": str(locate(args.world).resolve()),
        "policy": policy and str(policy.resolve()),
        **{name: vars(args)[name] for name in ("env", "env_kwargs", "method", "rollouts", "seed")},
    }
    recordings = [str(path.resolve()) for path in args.recordings]
    if (args.out / "rounds.json").is_file() and not args.overwrite:
        earlier = read_manifest(args.out, "rounds")
        begun = {stage.parent for stage in args.out.glob("round-[1-9]*/*") if not stage.suffix}
        used = earlier["recordings"][: len(begun)]
        changed = [name for name in settings if earlier[name] != settings[name]]
        if changed or recordings[: len(used)] != used:
            raise ValueError(
                f"{args.out} holds rounds with other {', '.join(changed) or 'recordings'}. Give "
                "the same again to go on with them, or choose another --out."
            )
    else:
        check_output(args.out, args.overwrite, "rounds")
        inputs = [*settings["data"], *recordings, settings["world"], settings["policy"] or "/"]
        if any(Path(path).is_relative_to(args.out.resolve()) for path in inputs):
            raise ValueError(f"Some of the input lies in {args.out}. Choose another --out.")
        with replacing(args.out, "rounds") as staged:
            write_manifest(staged, "rounds", settings | {"recordings": recordings})
    write_manifest(args.out, "rounds", settings | {"recordings": recordings})


def _rounds(args: Namespace, make: stages.Stages) -> dict[str, Any]:
    seconds, data, rounds = 60 * args.minutes, list(args.data), []

    def stage(number: int, name: str, fill: Callable[[Path], None]) -> Path:
        out: Path = args.out / f"round-{number}" / name
        if not out.exists():
            say(f"Round {number}: {name}.")
            torch.manual_seed(args.seed * 1000 + number)
            shutil.rmtree(unfinished := out.with_suffix(".unfinished"), ignore_errors=True)
            fill(unfinished)
            unfinished.rename(out)
        return out

    first = policy = make.first_given or stage(
        0, "policy", partial(make.clone, data, None, None, 2 * CLONING_SHARE * seconds)
    )
    world, earlier = locate(args.world), sum(len(open_dataset(path)) for path in data)
    for number in range(1, args.rounds + 1):
        if args.env:
            data.append(stage(number, "rollouts", partial(make.roll_out, policy, first, number)))
        elif number <= len(args.recordings):
            data.append(args.recordings[number - 1])
        else:
            break
        successes, episodes = stages.count_successes(data[-1])
        success, deadline = successes / episodes, time.monotonic() + seconds
        say(f"Of round {number}'s true episodes, {success:.0%} succeeded.")
        if args.method == "bc" or number == 1 or successes >= WORTH_CLONING * earlier:
            cloning = partial(make.clone, data, policy, first, CLONING_SHARE * seconds)
            policy = stage(number, "cloned", cloning)
        if args.method != "bc":
            budgets = WORLD_SHARE * seconds, REWARD_SHARE * seconds
            world = stage(number, "world", partial(make.refit, data, world, policy, *budgets))
            left = max(deadline - time.monotonic(), LEAST_RL_SHARE * seconds)
            policy = stage(number, "policy", partial(make.improve, policy, world, left, number))
        earlier += successes
        rounds.append({"rollout_success": success, "policy": str(policy), "world": str(world)})
    return {"policy": str(policy), "world": str(world), "rounds": rounds}
