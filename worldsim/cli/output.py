"""Results go to standard output, and everything else to standard error."""

import json
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any


def report(args: Namespace, result: Mapping[str, Any], text: str) -> None:
    print(json.dumps(result) if args.json else text)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
