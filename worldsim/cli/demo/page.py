"""The demo's page."""

from pathlib import Path
from typing import Any

from worldsim.audit.report import BarChart, Figure, LineChart, Section, Video, write_report
from worldsim.cli.demo.recipe import DEMONSTRATIONS
from worldsim.policy.experience import Curves
from worldsim.training.loop import Progress

CLONED, IMPROVED = "Cloned", "After RL in imagination"


def write_demo_report(
    out: Path, cloned: dict[str, Any], improved: dict[str, Any], cloning: Progress, curves: Curves
) -> None:
    results = {CLONED: cloned, IMPROVED: improved}
    figures = [
        Figure(
            name,
            f"{result['success']:.2f}",
            "95% interval {:.2f} to {:.2f}".format(*result["interval"]),
        )
        for name, result in results.items()
    ]
    gain = Figure(
        "Change",
        f"{improved['success'] - cloned['success']:+.2f}",
        f"from {curves.steps:,} imagined steps",
    )
    by_family = {name: result["by_family"] for name, result in results.items()}
    sections = [
        Section(
            "Success on true physics",
            f"Both policies played the same {cloned['episodes']} episodes, which no training saw.",
            [*figures, gain, BarChart("By task family", "success", by_family)],
        ),
        Section(
            "What the world imagines",
            "Beside the truth, the world was given one frame and then only the actions.",
            [
                Video(out / "world.mp4", "The scripted expert's actions"),
                Video(out / "imagined.mp4", "The improved policy, acting in imagination"),
            ],
        ),
        Section(
            "The two policies",
            "Each plays true physics, and the world replays its actions.",
            [Video(out / "bc.mp4", CLONED), Video(out / "rl.mp4", IMPROVED)],
        ),
        Section(
            "Training",
            "Imagined success is the learned reward's verdict on a policy that is still exploring.",
            [
                LineChart("Cloning", "updates", "loss", {"loss": cloning.curve}),
                LineChart(
                    "RL in imagination",
                    "imagined steps",
                    "success",
                    {"imagined success": curves.success},
                ),
                LineChart(
                    "Learned reward", "imagined steps", "return", {"return": curves.total_reward}
                ),
            ],
        ),
    ]
    summary = (
        f"A policy was cloned from {DEMONSTRATIONS} demonstrations, and then fine-tuned with PPO "
        "inside a video diffusion model, on a learned reward."
    )
    write_report(out / "report.html", "worldsim demo", summary, sections)
