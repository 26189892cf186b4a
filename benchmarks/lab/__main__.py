"""Prints the tables of a shared server. `transport` needs `pip install dm-env-rpc`."""

import argparse
import importlib

PARTS = ("soak", "fairness", "transport", "malformed")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.lab", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--minutes", type=float, default=10, help="of the soak (default: 10)")
    parser.add_argument("--seconds", type=float, default=60, help="of fairness (default: 60)")
    parser.add_argument("--requests", type=int, default=100_000, help="malformed ones to send")
    args = parser.parse_args()
    for part in args.only:
        table = importlib.import_module(f"benchmarks.lab.{part}").table(args)
        print(table.markdown(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
