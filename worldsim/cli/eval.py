"""`worldsim eval`."""

from argparse import Namespace
from contextlib import closing
from typing import Any

import torch
from gymnasium.vector import SyncVectorEnv, VectorEnv

from worldsim.cli.drivers import named_policy
from worldsim.cli.envs import named_envs
from worldsim.cli.output import report
from worldsim.policy.evaluation import evaluate

ENVS = 32


def run(args: Namespace) -> None:
    policies = {name: named_policy(name) for name in args.policies}
    with closing(named_envs(args, min(ENVS, args.episodes))) as envs:
        torch.set_num_threads(1)  # After a world has taken its threads; the policy needs just one.
        families = _families(envs)
        results = {
            name: evaluate(policy, envs, args.episodes, args.seed, families)
            for name, policy in policies.items()
        }
    text = "\n".join(describe(name, result) for name, result in results.items())
    if not args.env:
        text += "\nThis is imagined success, as the learned reward judges it."
    report(args, results[args.policies[0]] if len(results) == 1 else {"policies": results}, text)


def describe(name: str, result: dict[str, Any]) -> str:
    low, high = result["interval"]
    lines = [
        f"{name}: success {result['success']:.3f} (95% interval {low:.3f} to {high:.3f}) "
        f"over {result['episodes']} episodes, return {result['return']:.2f}"
    ]
    lines += [f"  {family:<20}{share:.2f}" for family, share in result["by_family"].items()]
    return "\n".join(lines)


def _families(envs: VectorEnv[Any, Any, Any]) -> tuple[str, ...]:
    """An env that has `families` takes one as a reset option, so episodes can be spread evenly."""
    return (
        tuple(getattr(envs.envs[0].unwrapped, "families", ()))
        if isinstance(envs, SyncVectorEnv)
        else ()
    )
