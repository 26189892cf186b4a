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
