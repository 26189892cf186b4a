"""Results go to standard output, and everything else to standard error."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import Any


def report(args: Namespace, result: Mapping[str, Any], text: str) -> None:
    print(json.dumps(result) if args.json else text)


def refuse_given(args: Namespace, names: Iterable[str], reason: str) -> None:
    """An option that would do nothing is a misunderstanding."""
    if given := [f"--{name.replace('_', '-')}" for name in names if getattr(args, name)]:
        raise ValueError(f"{reason}. Leave out {' and '.join(given)}.")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def describe(name: str, result: dict[str, Any]) -> str:
    low, high = result["interval"]
    lines = [
        f"{name}: success {result['success']:.3f} (95% interval {low:.3f} to {high:.3f}) "
        f"over {result['episodes']} episodes, return {result['return']:.2f}, "
        f"best reward {result['best_reward']:.2f}"
    ]
    lines += [f"  {family:<20}{share:.2f}" for family, share in result["by_family"].items()]
    return "\n".join(lines)
