"""`worldsim inspect`: say what a dataset holds."""

import argparse
import json
from dataclasses import asdict

from worldsim.data.formats import open_dataset
from worldsim.data.summary import Summary, summarise


def run(args: argparse.Namespace) -> None:
    summary = summarise(open_dataset(args.data))
    print(json.dumps(asdict(summary)) if args.json else _as_text(summary))


def _as_text(summary: Summary) -> str:
    minutes = summary.frames / summary.fps / 60
    success = f"{summary.successes:,} of {summary.flagged:,} flagged" if summary.flagged else None
    sections = {
        "dataset": [f"{summary.path} ({summary.format})"],
        "episodes": [f"{summary.episodes:,}, of {summary.shortest} to {summary.longest} frames"],
        "frames": [f"{summary.frames:,} at {summary.fps:g} Hz ({minutes:.1f} minutes)"],
        "cameras": [f"{name}: {w} wide, {h} high" for name, (h, w) in summary.cameras.items()],
        "state": [_dimensions(summary.state_dim)],
        "actions": [_dimensions(summary.action_dim), *_action_ranges(summary)],
        "successes": [success or "not recorded"],
        "instructions": [
            f"{summary.distinct_instructions:,} distinct" if summary.instructions else "none",
            *(f"{count:,} x {text!r}" for text, count in summary.instructions.items()),
        ],
    }
    return "\n".join(
        f"{'' if row else title:<14}{line}"
        for title, lines in sections.items()
        for row, line in enumerate(lines)
    )


def _dimensions(count: int) -> str:
    return f"{count}-dimensional" if count else "none"


def _action_ranges(summary: Summary) -> list[str]:
    ranges = zip(summary.action_min or [], summary.action_max or [], strict=True)
    return [
        f"[{axis}] always {least:.4g}" if least == most else f"[{axis}] {least:.4g} to {most:.4g}"
        for axis, (least, most) in enumerate(ranges)
    ]
