"""Print the table."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks import sizes
from benchmarks.sizes import commands
from benchmarks.sizes.measuring import measured
from benchmarks.table import Table

SCALES = (0.1, 10)  # Of the usual size.


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sizes", description=sizes.__doc__)
    parser.add_argument("--only", nargs="+", choices=[*commands.CASES, "calls"], default=[])
    only = parser.parse_args().only
    # A fresh process for each size, so that neither counts the other's memory.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = (pool.submit(measured, scale, only).result() for scale in SCALES)
    rows = [
        [name, f"{few.split()[0]} and {many}" if few else "", str(less), str(more)]
        for (name, few, less), (_, many, more) in zip(small, large, strict=True)
    ]
    print(Table("Time and peak memory", ["What", "Sizes", "Small", "Large"], rows).markdown())


if __name__ == "__main__":
    main()
