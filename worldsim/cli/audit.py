"""`worldsim audit`."""

from argparse import Namespace

import torch

from worldsim.audit.findings import audit
from worldsim.audit.page import PSNR, write_page
from worldsim.cli.output import report
from worldsim.simulator.simulator import load_simulator
from worldsim.storage import atomic_folder, check_output, locate, write_manifest

PAGE = "report.html"


def run(args: Namespace) -> None:
    check_output(args.out, args.overwrite, "report")
    simulator = load_simulator(
        args.world, steps=args.steps, guidance=args.guidance, device=args.device
    )
    torch.set_num_threads(1)  # Idle threads would spin against the replays'.
    world = locate(args.world)
    findings = audit(simulator, world, args.data, args.seed)
    result = findings.to_json()
    with atomic_folder(args.out) as folder:
        write_page(folder / PAGE, world.resolve().name, findings)
        write_manifest(folder, "report", result)
    table = PSNR.table(findings.fidelity.scores)
    lines = [
        "  ".join(cell.rjust(len(name)) for cell, name in zip(row, table.header, strict=True))
        for row in [table.header, *table.rows]
    ]
    report(
        args, result, "\n".join([PSNR.unit, *lines, result["verdict"], f"See {args.out / PAGE}"])
    )
