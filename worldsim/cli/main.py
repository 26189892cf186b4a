"""The `worldsim` command. Each subcommand's module is imported only when it runs."""

import errno
import gc
import importlib
import os
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NoReturn

from worldsim.cli.arguments import build_parser

INTERRUPTED = 130


def script() -> NoReturn:
    # Schedulers and containers stop a job with SIGTERM, which should save as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())


def main(argv: Sequence[str] | None = None) -> int:
    started = time.monotonic()  # `--minutes` counts the imports too.
    gc.set_threshold(100_000)  # Importing torch and diffusers would set off a second of sweeps.
    args = build_parser().parse_args(argv)
    args.started = started
    try:
        with _sole_writer(args):
            module = f"worldsim.cli.commands.{args.command.replace('-', '_')}"
            importlib.import_module(module).run(args)
    except (ValueError, OSError, MemoryError) as error:
        print(f"worldsim {args.command}: {_explained(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\nworldsim {args.command}: stopped. What was saved is usable.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _sole_writer(args: Namespace) -> AbstractContextManager[None]:
    """Two runs with one --out would replace each other's checkpoints unasked."""
    out = vars(args).get("out") or (args.command in ("reward", "words") and args.world)
    if not out or os.environ.get("RANK", "0") != "0":  # Under torchrun, only the first writes.
        return nullcontext()
    from worldsim.storage.atomic import exclusive

    return exclusive(Path(out).expanduser(), "command")


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use a smaller --size, fewer envs or shorter episodes."
    if not isinstance(error, OSError) or not error.errno:
        return str(error)
    place = f" at {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full{place}. Free some space. What was saved before is whole."
    remedy = " Check that path and its permissions." if place else ""
    return f"{error.strerror}{place}.{remedy}"
