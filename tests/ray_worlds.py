"""`worldsim`, with the conformance suite's engines in place of worlds on disk."""

import sys

from worldsim.cli import serving
from worldsim.cli.main import main


def load_engines(args):
    from test_conformance import ENGINES

    return {name: ENGINES[name]() for name in args.worlds}


if __name__ == "__main__":
    serving.load_engines = load_engines
    sys.exit(main())
