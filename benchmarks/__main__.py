"""Print the speed and fidelity tables, and plot one against the other."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks import fidelity, rivals, speed
from worldsim.audit.report import LineChart, Section, write_report
from worldsim.cli.envs import REMOTE
from worldsim.model.dynamics import PRESETS
from worldsim.model.world import REWARD_FOLDER
from worldsim.storage import locate
from worldsim.training.devices import pick_device

PARTS = ("speed", "fidelity", "rivals", "training", "plot")
STEP_COUNTS = (1, 2, 4)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def compare_rivals(work: Path, minutes: float, device: str) -> None:
    models = {
        p: fidelity.world_model(rivals.preset_world(work, p, minutes, device), device)
        for p in PRESETS
    }
    models["baseline"] = rivals.baseline_model(work, minutes, device)
    episodes = fidelity.Episodes(work, "oracle", 0.3, 40, 128 if device == "cuda" else 32)
    scores = {name: episodes.score(model) for name, model in models.items()}
    rows = [
        [
            name,
            *(f"{score['gain']:+.1f}" for score in by_step.values()),
            f"{by_step[40]['intact']:.0%}",
        ]
        for name, by_step in scores.items()
    ]
    header = ["Model", *(f"{step} steps" for step in scores["baseline"]), "Intact at 40"]
    print_table(f"dB over copying, after {minutes:g} minutes of training each", header, rows)


def plot(world: str, work: Path, minutes: float, device: str) -> None:
    worlds = {p: rivals.preset_world(work, p, minutes, device) for p in PRESETS}
    for folder in worlds.values():  # Every speed is taken with the reward.
        shutil.copytree(
            locate("tabletop") / REWARD_FOLDER, folder / REWARD_FOLDER, dirs_exist_ok=True
        )
    episodes, script = fidelity.Episodes(work, "oracle", 0.3, 10, 128), speed.play_scripts(64)
    series: dict[str, list[tuple[float, float]]] = {}
    rows = []
    for name, folder in {world: locate(world), **worlds}.items():
        for steps in STEP_COUNTS:
            gain = episodes.score(fidelity.world_model(folder, device, steps))[10]["gain"]
            with speed.server(folder, device, "--steps", str(steps)) as (address, _):
                rate = speed.vector_rate(REMOTE, 64, script, address=address)
            series.setdefault(name, []).append((rate, gain))
            rows.append([name, str(steps), f"{rate:.0f}", f"{gain:+.1f}"])
    axes = ("steps a second, 64 envs over gRPC", "dB over copying at 10 steps")
    print_table("Speed against fidelity", ["World", "Denoising steps", *axes], rows)
    note = f"From right to left, each line has {', '.join(map(str, STEP_COUNTS))} denoising steps."
    chart = LineChart("Speed against fidelity", *axes, series)
    write_report(
        work / "plot.html", "worldsim benchmarks", note, [Section("Presets", items=[chart])]
    )
    print(f"\nThe plot is {work / 'plot.html'}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--world", default="tabletop")
    parser.add_argument("--device", choices=("cpu", "cuda"))
    parser.add_argument("--minutes", type=float, default=5, help="to train each rival (default: 5)")
    parser.add_argument(
        "--work", type=Path, default=Path("build/benchmarks"), help="keeps data and rivals"
    )
    args = parser.parse_args()
    device = pick_device(args.device).type
    if "speed" in args.only:
        print_table(
            f"Speed on {device}",
            ["What", "Steps a second", ""],
            speed.speed_rows(args.world, device),
        )
    if "fidelity" in args.only:
        header = [
            "Steps",
            "PSNR / SSIM",
            "Copying",
            "Shuffled actions",
            "dB over copying",
            "Error of moved blocks, px",
            "Intact (true frames)",
        ]
        print_table("Fidelity", header, fidelity.fidelity_rows(args.world, device, args.work))
    if "rivals" in args.only:
        compare_rivals(args.work, args.minutes, device)
    if "training" in args.only:
        errors = rivals.training_errors(args.work, args.minutes, device)
        rows = [
            ["Plain", f"{args.minutes:.2f}", f"{errors['plain']:.2f}"],
            ["Ours", f"{args.minutes / 3:.2f}", f"{errors['ours']:.2f}"],
        ]
        print_table("Training", ["Loop", "Minutes", "Held-out error, grey levels"], rows)
    if "plot" in args.only:
        plot(args.world, args.work, args.minutes, device)


if __name__ == "__main__":
    main()
