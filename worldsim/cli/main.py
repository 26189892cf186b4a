"""The `worldsim` command. Each subcommand's module is imported only when it runs."""

import gc
import importlib
import sys
import time
from collections.abc import Sequence

from worldsim.cli.arguments import build_parser

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    started = time.monotonic()  # `--minutes` counts the imports too.
    gc.set_threshold(100_000)  # Importing torch and diffusers would set off a second of sweeps.
    args = build_parser().parse_args(argv)
    args.started = started
    try:
        importlib.import_module(f"worldsim.cli.{args.command.replace('-', '_')}").run(args)
    except (ValueError, OSError) as error:
        print(f"worldsim {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\nworldsim {args.command}: stopped. What was saved is usable.", file=sys.stderr)
        return INTERRUPTED
    return 0
