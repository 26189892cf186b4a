"""`worldsim audit`."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch

from worldsim.audit.findings import Findings, audit
from worldsim.audit.fitness_page import (
    checks_table,
    detection_text,
    false_successes_table,
    outcomes_table,
)
from worldsim.audit.page import PSNR, write_page
from worldsim.audit.pairing import ENVS, Imagination
from worldsim.audit.report import Table
from worldsim.audit.transfer import Trial
from worldsim.cli.actors import named_policy
from worldsim.cli.envs import IMAGINED, REMOTE, make_env, make_envs
from worldsim.cli.output import report
from worldsim.data.actors import SmoothRandomActor
from worldsim.data.collect import collect
from worldsim.policy.evaluation import families_of, in_turn
from worldsim.simulator.simulator import load_simulator
from worldsim.storage.formats import SHIPPED, check_output, locate, replacing, write_manifest

PAGE = "report.html"
SHIPPED_POLICIES = ["tabletop-bc", "tabletop-rl"]


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "report")
    if not args.env and (args.policy or args.env_kwargs or args.by):
        raise ValueError("--policy, --by and --env-kwargs need a true env. Name it with --env.")
    if args.env and args.env.endswith((REMOTE.partition(":")[2], IMAGINED)):
        raise ValueError(f"{args.env} is a world. Give --env the true env that it imitates.")
    simulator = load_simulator(
        args.world, steps=args.steps, guidance=args.guidance, device=args.device, reward=args.reward
    )
    torch.set_num_threads(1)  # Idle threads would spin against the replays'.
    world = locate(args.world)
    if args.env and not Imagination.of(simulator):
        raise ValueError(
            "That world has no reward to compare with --env. "
            "Add one with `worldsim reward DATA --world WORLD`."
        )
    names = args.policy or (SHIPPED_POLICIES if world.parent == SHIPPED else [])
    with _truth(args, names) as truth:
        findings = audit(simulator, args.data, args.seed, args.episodes, truth)
    result = findings.to_json()
    with replacing(args.out, "report") as folder:
        write_page(folder / PAGE, world.resolve().name, findings)
        write_manifest(folder, "report", result)
    report(args, result, f"{_text(findings)}\nSee {args.out / PAGE}")


@contextmanager
def _truth(args: Namespace, names: list[str]) -> Iterator[Trial | Path | None]:
    """Policies to try on the true env or, without any, recordings of random actions there."""
    if not args.env:
        yield None
    elif names:
        policies = {name: named_policy(name) for name in names}
        with closing(make_envs(args.env, min(ENVS, args.episodes), args.env_kwargs)) as envs:
            starts = in_turn(families_of(envs), args.episodes)
            yield Trial(envs, starts, policies, args.probe, args.by)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "random"
            with closing(make_env(args.env, args.env_kwargs)) as env:
                actor = SmoothRandomActor(env.action_space, args.seed)
                collect(env, actor, folder, episodes=args.episodes, seed=args.seed)
            yield folder


def _text(findings: Findings) -> str:
    transfer = findings.transfer
    tables = (
        outcomes_table(transfer),
        false_successes_table(transfer),
        checks_table(findings.fitness),
    )
    return "\n\n".join(
        [
            f"{PSNR.unit}\n{_aligned(PSNR.table(findings.fidelity.scores))}",
            detection_text(findings.detection),
            *(_aligned(table) for table in tables if table.rows),
            findings.verdict,
        ]
    )


def _aligned(table: Table) -> str:
    rows = [table.header, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
